#include "runtime/Base/Text.h"
#include "runtime/Base/CommandLine.h"
#include "runtime/Base/Escaping.h"
#include "runtime/Base/Json.h"
#include "runtime/Base/Random.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Version.h"
#include "runtime/Base/Yaml.h"
#include "test/unit/Base/Scratch.h"

namespace sn::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(FormatVersion, EveryEarlierOneIsRead) {
  const JsonDocument file("[0, 1, 2, 3]", "f.json");
  EXPECT_ERROR(checkFormatVersion(file.root().at(0), 2), "f.json: [0]: '0' is no format version");
  EXPECT_NO_THROW(checkFormatVersion(file.root().at(1), 2));
  EXPECT_NO_THROW(checkFormatVersion(file.root().at(2), 2));
  EXPECT_ERROR(checkFormatVersion(file.root().at(3), 2), "reads up to 2; upgrade OpenRDU");
}

TEST(Text, SuggestsOnlyCloseNames) {
  const std::vector<std::string> names = {"child", "relu", "clock_ghz"};
  EXPECT_EQ(nearestName("chlid", names), "child");
  EXPECT_EQ(nearestName("ReLLU", names), "relu");
  EXPECT_EQ(nearestName("clock", names), "clock_ghz");
  EXPECT_EQ(didYouMean("softmax", names), "");
}

TEST(Text, RoundsUpIntoTheNextUnit) {
  EXPECT_EQ(formatBytes(1023), "1023 B");
  EXPECT_EQ(formatBytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(formatBytes(INT64_MAX), "8.0 EiB");
  EXPECT_EQ(formatSeconds(20e-6), "20.0 us");
  EXPECT_EQ(formatSeconds(0.00099999), "1.00 ms");
  EXPECT_EQ(formatSeconds(1234), "1234 s");
}

TEST(Text, KeepsUsersTextInert) {
  EXPECT_EQ(escapeXml("<a b=\"é\">&'"), "&lt;a b=&quot;é&quot;&gt;&amp;&#39;");
  EXPECT_EQ(escapeXml("\1\xFF"), "\uFFFD\uFFFD");
  EXPECT_EQ(escapeCsv("=SUM(1,\"2\")"), "\"'=SUM(1,\"\"2\"\")\"");
  EXPECT_EQ(escapeCsv("-1+1"), "'-1+1");
  EXPECT_EQ(escapeCsv("-1.5"), "-1.5");
  EXPECT_EQ(quote("a\x1b"), "'a\\x1b'");
}

TEST(Text, ParsesWholeNumbersOnly) {
  EXPECT_EQ(parseInteger("+010"), 10);
  EXPECT_EQ(parseReal("1e-3"), 0.001);
  for (const char *text : {"", "1.5", "1 ", "+-1", "9223372036854775808"})
    EXPECT_EQ(parseInteger(text), std::nullopt) << text;
  for (const char *text : {"nan", "inf", "1,5", "1e999"})
    EXPECT_EQ(parseReal(text), std::nullopt) << text;
}

TEST(Random, IsSplitMix64) { EXPECT_EQ(Random(0).next(), 0xE220A8397B1DCDAF); }

TEST(Random, DrawsEvenly) {
  Random random(1);
  constexpr int draws = 6000;
  std::map<std::string, int> orders;
  double squares = 0;
  for (int draw = 0; draw < draws; ++draw) {
    std::string order = "abc";
    random.shuffle(order);
    ++orders[order];
    squares += std::pow(random.normal(), 2);
  }
  // Both tolerances are five standard deviations.
  EXPECT_EQ(orders.size(), 6U);
  for (const auto &[order, count] : orders)
    EXPECT_NEAR(count, draws / 6.0, 145) << order;
  EXPECT_NEAR(squares / draws, 1, 0.09);
}

TEST(Json, NamesThePlaceOfAnError) {
  const JsonDocument document(R"({"a": [{"b": "x"}, 18446744073709551615]})", "f.json");
  const JsonView list = document.root()["a"];
  EXPECT_ERROR(list.at(0)["b"].integer(), "f.json: a[0].b: expected an integer, found a string");
  EXPECT_ERROR(list.at(0)["c"], "a[0]: the key 'c' is missing");
  EXPECT_ERROR(list.at(1).integer(), "below 2^63");
  EXPECT_ERROR(list.at(2), "at least 3 elements");
  EXPECT_ERROR(JsonDocument("[1,\n x]", "f.json"), "f.json:2:2: not valid JSON");
  EXPECT_ERROR(JsonDocument("[1,", "f.json"), "ends too early");
  EXPECT_ERROR(JsonDocument(R"({"a": 1, "a": 2})", "f.json"), "'a' appears twice");
  EXPECT_ERROR(JsonDocument(std::string(100'000, '['), "f.json"), "nested deeper");
}

TEST(Json, NamesTheSlipsOfAHandWrittenFile) {
  EXPECT_ERROR(JsonDocument("[1,\n]", "f.json"), "2:1: not valid JSON: remove the comma");
  EXPECT_ERROR(JsonDocument("// mine\n{}", "f.json"), "no comments");
  EXPECT_ERROR(JsonDocument("```json\n{}\n```", "f.json"), "Markdown fence");
  EXPECT_ERROR(JsonDocument("{'a': 1}", "f.json"), "double quotes");
  EXPECT_ERROR(JsonDocument("[1,\n 2;", "f.json"), "at the end of ' 2;'");
  EXPECT_ERROR(JsonDocument("1.0", "f.json").root().integer(), "expected an integer, found 1.0");
}

TEST(Json, ReadsPythonsNumbersAndWritesAnyText) {
  const JsonDocument document(R"({"z\"NaN": -Infinity, "a": ["NaN", NaN, ""]})", "f.json");
  EXPECT_EQ(document.root().members()[0].first, "z\"NaN");
  EXPECT_EQ(document.root()["z\"NaN"].number(), -INFINITY);
  EXPECT_EQ(document.root()["a"].at(0).string(), "NaN");
  EXPECT_TRUE(std::isnan(document.root()["a"].at(1).number()));
  EXPECT_EQ(document.root()["a"].at(2).string(), "");
  EXPECT_EQ(quoteJson("\xFF\n"), "\"\uFFFD\\n\"");
}

YamlNode yaml(std::string_view text) { return YamlNode::parse(text, "f.yaml"); }

TEST(Yaml, ExpandsAliasesAndMerges) {
  const YamlNode root = yaml("base: &base {a: 1, b: [x]}\nmore:\n  <<: *base\n  a: 2.5\n---\n");
  EXPECT_EQ(root["more"]["a"].number(), 2.5);
  EXPECT_EQ(root["more"]["b"].elements().at(0).string(), "x");
  EXPECT_EQ(root["more"]["a"].place(), "f.yaml:4:6");
}

TEST(Yaml, RefusesAQuoteThatIsNeverClosed) {
  EXPECT_ERROR(yaml("a: \"x\\\"\nb: 1\n"), "f.yaml:1:4: this quote is never closed");
  EXPECT_ERROR(yaml("a: 1\nb: 'x''\n"), "f.yaml:2:4: this quote is never closed");
  const YamlNode root = yaml("\"é\": ''\nb: \"\\\\\"\nc: '\\'\nd: |\n  \"x\n");
  EXPECT_EQ(root["é"].string() + root["b"].string() + root["c"].string() + root["d"].string(),
            "\\\\\"x\n");
}

TEST(Yaml, NamesThePlaceOfAnError) {
  const std::vector<std::string> known = {"child"};
  EXPECT_ERROR(yaml("a: 1\na: 2"), "f.yaml:2:1: duplicate key 'a'; it is also on line 1");
  EXPECT_ERROR(yaml("a:\n\nb: 1")["a"].integer(), "f.yaml:1:1: expected a whole number");
  EXPECT_ERROR(yaml("chlid: 1").checkKeys(known), "did you mean 'child'?");
  EXPECT_ERROR(yaml("a:\n\tb: 1"), "f.yaml:2:1: indent with plain spaces");
  EXPECT_ERROR(yaml("a: [1\nb: 2"), "not valid YAML");
  EXPECT_ERROR(yaml("a: 1\n---\nb: 2"), "f.yaml:3:1: a second document");
  EXPECT_ERROR(yaml("a:\u00A01"), "no-break space");
  EXPECT_ERROR(yaml("```yaml\na: 1"), "Markdown fence");
  EXPECT_ERROR(yaml(","), "not valid YAML");
}

TEST(Yaml, RefusesWhatWouldGrowWithoutBound) {
  std::string doubling = "k0: &k0 x\n";
  for (int level = 1; level < 40; ++level)
    doubling += fmt::format("k{0}: &k{0} [*k{1}, *k{1}]\n", level, level - 1);
  EXPECT_ERROR(yaml(doubling), "aliases expanded");
  EXPECT_ERROR(yaml("&a [*a]"), "inside what it names");
  EXPECT_ERROR(yaml(std::string(5000, '[')), "nested deeper");
}

class Tool : public testing::Test {
protected:
  /// The exit status, a space, and what went to standard error.
  std::string run(std::vector<const char *> arguments, const std::function<void()> &job = [] {}) {
    CommandLine line("tool", "Does a job.", {"tool model.pt2"});
    line.option("MODEL", "", model, "The model");
    line.option("-n,--steps", "N", steps, "Steps", 1);
    line.option("--set", "KEY=VALUE", settings, "Settings");
    line.choice("--mode", {"fast", "exact"}, mode, "The mode");
    line.flag("--plot", plot, "Plots");
    arguments.insert(arguments.begin(), "tool");
    testing::internal::CaptureStderr();
    const int status = line.run(static_cast<int>(arguments.size()), arguments.data(), job);
    return fmt::format("{} {}", status, testing::internal::GetCapturedStderr());
  }

  std::string model;
  std::string mode;
  int64_t steps = 1;
  std::vector<std::string> settings;
  bool plot = false;
};

TEST_F(Tool, ReadsItsOptions) {
  EXPECT_EQ(run({"--set", "a=1", "m.pt2", "--set=b=2,3", "-n", "2", "--steps=010", "--plot"}),
            "0 tool: warning: --steps '2' is not used, since '010' follows it\n");
  EXPECT_EQ(model, "m.pt2");
  EXPECT_EQ(steps, 10);
  EXPECT_TRUE(plot);
  EXPECT_THAT(settings, ElementsAre("a=1", "b=2,3"));
}

TEST_F(Tool, GivesHelpWithoutRunning) {
  testing::internal::CaptureStdout();
  EXPECT_EQ(run({"--help"}, [] { fail("ran"); }), "0 ");
  EXPECT_THAT(testing::internal::GetCapturedStdout(),
              testing::AllOf(HasSubstr("--steps N"), HasSubstr("Examples:\n  tool model.pt2")));
}

TEST_F(Tool, TellsAWrongCommandLineFromAFailedJob) {
  EXPECT_THAT(run({"--stpes=2"}),
              HasSubstr("2 tool: error: unknown option '--stpes'; did you mean '--steps'?"));
  EXPECT_THAT(run({"a", "b"}), HasSubstr("2 tool: error: unexpected argument 'b'"));
  EXPECT_THAT(run({"-n", "0"}), HasSubstr("2 tool: error: -n,--steps expects a whole number"));
  EXPECT_THAT(run({"--mode", "exakt"}), HasSubstr("did you mean 'exact'?"));
  EXPECT_EQ(run({}, [] { fail("bad"); }), "1 tool: error: bad\n");
  EXPECT_EQ(run({}, [] { throw ReportedFailure(); }), "1 ");
  EXPECT_THAT(run({}, [] { throw std::bad_alloc(); }), HasSubstr("out of memory"));
  EXPECT_EQ(run({}, [] { warn("odd"); }), "0 tool: warning: odd\n");
}

} // namespace
} // namespace sn::test
