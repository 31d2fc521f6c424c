#include "runtime/Arch/ArchLoader.h"
#include "runtime/Base/Error.h"
#include "runtime/Profile/Comparison.h"
#include "runtime/Profile/Describe.h"
#include "runtime/Profile/ReportFile.h"
#include "runtime/Profile/ReportSum.h"
#include "runtime/Profile/Statistics.h"
#include "runtime/Profile/Table.h"
#include "runtime/Profile/Trace.h"

#include <gmock/gmock.h>

#include <cmath>
#include <regex>

namespace sn {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// A step of 10000 cycles on two of an SN30's tiles, of which one does nothing.
Report sampleReport() {
  SectionReport quick{.name = "quick", .calls = 1, .dispatchCycles = 1500, .executionCycles = 500};
  SectionReport slow{.name = "slow",
                     .operators = {{"view", "", "net.py:1"},
                                   {"relu", "", "net.py:2"},
                                   {"linear", "fc", "net.py:3"}},
                     .calls = 1,
                     .programLoadCycles = 750,
                     .argumentLoadCycles = 250,
                     .executionCycles = 7000,
                     .pcus = 16,
                     .stages = {{.name = "relu", .operators = {1}, .busyCycles = 100},
                                {.name = "fc",
                                 .kind = KernelKind::Contract,
                                 .operators = {2},
                                 .busyCycles = 5000}},
                     .buffers = {{.writer = 1, .readers = {0}, .pmus = 1, .depth = 2}},
                     .links = {{.direction = Direction::West, .utilization = 0.5}},
                     .why = {1e-6, {{Cause::Padding, 4e-6}}}};
  return {.program = "net",
          .arch = loadArch("sn30"),
          .tilesPerChip = 2,
          .extents = {{"length", 7}},
          .cycles = 10000,
          .hostSeconds = {0.25},
          .sections = {quick, slow},
          .tiles = {{0, 0, 1500, 750, 250, 7500}, {0, 1, 10000, 0, 0, 0}},
          .launches = {{0, 1, 0, 1500, 0, 0, 500}, {1, 1, 2000, 0, 750, 250, 7000}},
          .transfers = {{"prefetch", 0, 64, 100, 200}},
          .pipelineStages = {{.busyCycles = 10000, .channels = {{"ddr", 0.25}}}},
          .why = {1e-6, {{Cause::Launches, 2e-6}, {Cause::Links, 1e-6}}, {{Resource::Link, 3e-6}}}};
}

Report parse(const std::string &text) { return parseReport(JsonDocument(text, "run.json").root()); }

TEST(Analysis, TileTableHasTheVendorsLayout) {
  Report report = sampleReport();
  EXPECT_THAT(formatTileTable(analyzeTiles(report)),
              testing::StartsWith(
                  "TILE                 %idle %exec %pload %aload %chkpt %quiesce    PID     USER "
                  "COMMAND\n"
                  "/XRDU_0/RDU_0/TILE_0  15.0  75.0    7.5    2.5    0.0      0.0      -        - "
                  "net\n"
                  "/XRDU_0/RDU_0/TILE_1 100.0   0.0    0.0    0.0    0.0      0.0      -        - "
                  "net\n"
                  "/XRDU_0/RDU_0/TILE_2 100.0   0.0    0.0    0.0    0.0      0.0\n"));
}

TEST(Analysis, RduNumbersRestartInEachXrdu) {
  Report report = sampleReport();
  report.chips = 3;
  EXPECT_EQ(analyzeTiles(report).back().name, "/XRDU_1/RDU_0/TILE_7");
}

TEST(Analysis, SlowestSectionAndBusiestLineComeFirst) {
  Report report = sampleReport();
  SectionUse first = analyzeSections(report).front();
  EXPECT_EQ(first.section->name, "slow");
  EXPECT_DOUBLE_EQ(first.percentOfStep, 80);
  EXPECT_THAT(first.sources, ElementsAre("net.py:3", "net.py:2", "net.py:1"));
}

TEST(ReportFile, InVersion1TheResourceThatIsBusyLongestIsTheBound) {
  Report report = sampleReport();
  report.why = {};
  SectionReport &slow = report.sections[1];
  auto bound = [&] {
    std::string text = formatReportJson(report);
    text = std::regex_replace(text, std::regex(R"("version": 2)"), R"("version": 1)");
    text = std::regex_replace(text, std::regex(R"("link")"), R"("network")");
    return analyzeSections(parse(text)).front().bound;
  };
  EXPECT_EQ(analyzeSections(report).back().bound, Bound::Launch);
  EXPECT_EQ(bound(), Bound::Compute);

  slow.stages[1].limit = Limit::Link;
  EXPECT_EQ(bound(), Bound::UnitPort) << "no link is nearly as busy as the stage";
  slow.links[0].utilization = 0.8;
  EXPECT_EQ(bound(), Bound::Link);
  slow.ddr.readBytes = std::llround(6000 * Fabric(report.arch, 2).bytesPerCycle(Memory::Ddr));
  EXPECT_EQ(bound(), Bound::Memory);
  report.chips = 2; // The same bytes now have twice the channels.
  EXPECT_EQ(bound(), Bound::Link);
}

TEST(ReportFile, SurvivesARoundTrip) {
  std::string text = formatReportJson(sampleReport());
  Report report = parse(text);
  EXPECT_EQ(report.arch, loadArch("sn30"));
  EXPECT_EQ(report.sections[1].links[0].direction, Direction::West);
  EXPECT_EQ(report.why.gap.at(Cause::Links), 1e-6);
  EXPECT_EQ(formatReportJson(report), text);
}

TEST(ReportFile, CountsFlopsAndBytesPastTheIntegers) {
  Report report = sampleReport();
  report.flops = report.sections[1].flops = 0x1p70;
  report.offChipBytes = report.sections[1].hbm.readBytes = 0x1p62;
  const std::string text = formatReportJson(report);
  EXPECT_THAT(text, HasSubstr("\"offchip_bytes\": 4611686018427387904,"));
  EXPECT_EQ(parse(text).flops, 0x1p70);
  EXPECT_THAT(formatSummary(parse(text)), HasSubstr("1.18 ZFLOP"));
  EXPECT_THAT(formatSectionTable(parse(text)), HasSubstr("4.0 EiB"));
}

TEST(ReportFile, NamesTheIndexThatPointsNowhere) {
  Report report = sampleReport();
  report.sections[1].buffers[0].readers = {2};
  EXPECT_THAT([&] { parse(formatReportJson(report)); },
              ThrowsMessage<Error>(HasSubstr("run.json: sections[1].buffers[0].readers[0]")));
}

TEST(ReportFile, AnyNumberMayBeWrong) {
  const std::string text = formatReportJson(sampleReport());
  int accepted = 0;
  int refused = 0;
  for (size_t end = 0, begin = 0; (begin = text.find(' ', end)) != std::string::npos;) {
    end = text.find_first_not_of("0123456789.e+", ++begin);
    if (end == begin)
      continue;
    for (const char *value :
         {"0", "-1", "3", "1152921504606846975", "1e308", "NaN", "null", "[]"}) {
      try {
        Report report = parse(std::string(text).replace(begin, end - begin, value));
        std::vector<TileUse> tiles = analyzeTiles(report);
        EXPECT_THAT(formatSummary(report) + formatTileTable(tiles) + formatSectionTable(report) +
                        formatSectionDetails(report, "slow"),
                    testing::Not(HasSubstr(" nan")));
        ++accepted;
      } catch (const Error &error) {
        EXPECT_THAT(error.what(), HasSubstr("run.json"));
        ++refused;
      }
    }
  }
  EXPECT_GT(accepted, 100);
  EXPECT_GT(refused, 100);
}

TEST(ReportSum, TakesThePeakOfTheFastestTypeInAnyStep) {
  ReportSum sum;
  Report step = sampleReport();
  for (int64_t program = 0; const double peak : {1e12, 2e12, 1e12}) {
    step.peakNarrowFlopsPerSecond = peak;
    sum.add(step, program++, 0);
  }
  EXPECT_EQ(sum.total().peakNarrowFlopsPerSecond, 2e12);
}

TEST(Trace, OverlappingFiringsGetTracksOfTheirOwn) {
  Report report = sampleReport();
  report.firings = {{1, 1, 0, 3000, 4000}, {1, 1, 1, 3500, 4500}, {1, 1, 2, 4000, 5000}};
  JsonDocument trace(formatTrace(report), "trace");
  std::vector<int64_t> threads;
  for (const JsonView &event : trace.root()["traceEvents"].elements())
    if (event["ph"].string() == "X" && event["cat"].string() == "firing")
      threads.push_back(event["tid"].integer());
  ASSERT_EQ(threads.size(), 3U);
  EXPECT_NE(threads[0], threads[1]);
  EXPECT_EQ(threads[0], threads[2]);
}

TEST(Table, AlignsCharactersAndDisarmsControlCodes) {
  Table table({"NAME", ">N"});
  table.addRow({"größe", "1"});
  table.addRow({"a\n\x1b", "200"});
  EXPECT_EQ(table.render(), "NAME     N\ngröße    1\na??    200\n");
}

TEST(Table, CountsTheItemsThatDoNotFit) {
  Table table({"A", "B"});
  std::string item(40, 'x');
  table.addRow({"a"}, {item, item, item, item});
  EXPECT_EQ(table.render(), "A  B\na  " + item + " " + item + " +2\n");
}

TEST(Describe, MergesTemporariesButNotNamedTensors) {
  Region input{Memory::Ddr, 0, 64};
  Program program{.arch = loadArch("tiny"), .sections = {{.name = "only"}}};
  program.graphs = {{.inputs = {{"x", DType::F32, {16}, input}},
                     .launches = {{0, {{input, {Memory::Ddr, 64, 64}, {Memory::Ddr, 96, 96}}}}}}};
  EXPECT_THAT(describeProgram(program), testing::EndsWith("0x0000000000   64 B  input      x\n"
                                                          "0x0000000040  128 B  temporary\n"));
  EXPECT_THAT([&] { describeSection(program, "onlyy"); },
              ThrowsMessage<Error>(HasSubstr("did you mean 'only'")));
}

template <typename Element>
Comparison compare(DType type, std::vector<Element> actual, std::vector<Element> expected) {
  auto tensor = [&](std::span<const Element> values) {
    return Tensor::copyOf(type, {std::ssize(values)}, std::as_bytes(values));
  };
  return compareTensors(tensor(actual), tensor(expected), 0.01);
}

TEST(Comparison, ToleranceScalesWithTheLargestFiniteValue) {
  EXPECT_TRUE(compare<float>(DType::F32, {100, 0.9F, INFINITY}, {100, 0, INFINITY}).matches());
  Comparison off = compare<float>(DType::F32, {100, 1.1F, INFINITY}, {100, 0, INFINITY});
  EXPECT_FALSE(off.matches());
  EXPECT_EQ(off.position, 1);
}

TEST(Comparison, NanMatchesOnlyNan) {
  EXPECT_TRUE(compare<float>(DType::F32, {NAN}, {NAN}).matches());
  EXPECT_FALSE(compare<float>(DType::F32, {NAN}, {1}).matches());
  EXPECT_FALSE(compare<float>(DType::F32, {1}, {NAN}).matches());
}

TEST(Comparison, IntegersAreExact) {
  EXPECT_FALSE(compare<int64_t>(DType::I64, {INT64_MAX}, {INT64_MAX - 1}).matches());
}

} // namespace
} // namespace sn
