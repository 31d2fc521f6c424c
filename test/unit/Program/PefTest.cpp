#include "runtime/Program/Pef.h"
#include "runtime/Arch/ArchLoader.h"
#include "runtime/Base/Random.h"
#include "runtime/Base/Zip.h"
#include "runtime/Program/Structure.h"
#include "test/unit/Base/Scratch.h"

#include <bit>
#include <cmath>
#include <sstream>

namespace sn::test {
namespace {

Section sampleSection() {
  const Access row{.shape = {8}, .indices = {{0, {1}}}};
  const Access padded{.shape = {8},
                      .indices = {{-1, {1}}},
                      .guards = {{{-1, {1}}, 8}},
                      .fill = Scalar::ofReal(-INFINITY),
                      .level = 1};
  const Kernel gather{.kind = KernelKind::Gather,
                      .loops = {{8, 4, false, "length"}},
                      .inputs = {row, {.type = DType::I32}},
                      .outputs = {row},
                      .indirections = {{1, 8}}};
  Kernel reduce{.kind = KernelKind::Reduce,
                .loops = {{8, 4, true}},
                .inputs = {padded},
                .outputs = {{}},
                .counters = {{3, {2}}},
                .body = {{DType::F32, DType::I64}, {}, {0}},
                .combiner = {{DType::F32, DType::F32}, {{Opcode::Max, DType::F32, {0, 1}}}, {2}},
                .initial = {Scalar::ofReal(INFINITY)}};
  for (const float value : {-0.0F, 0.1F, 1e-45F, std::bit_cast<float>(0xFFC00001U)})
    reduce.body.append({.constant = Scalar::ofReal(value)});
  reduce.body.append({.type = DType::I64, .constant = Scalar::ofInteger(INT64_MIN)});
  reduce.body.append({.opcode = Opcode::Round, .stored = DType::BF16});

  Section section{.name = "a \"section\"",
                  .type = SectionType::Backward,
                  .rule = "rule",
                  .argumentCount = 2,
                  .kernels = {gather, reduce},
                  .units = {{{{0, 0}, 1}, 0, 0, {{0, 4}}, 1}, {{{1, 1}, 0}, 1, 1, {{1, 3}}}},
                  .pmus = {{{0, 1}, 5, DType::BF16, {2, 8}, 3}},
                  .stages = {{"gather", {0}}, {"max", {}}},
                  .operators = {{"embedding", "net.é", "net.py:3"}}};
  for (int flow = 0; flow < 12; ++flow)
    section.switches.push_back({{3, 7}, flow, {Direction::West}, {{Direction::North}, {{}, 1, 2}}});
  section.switches.push_back({{0, 0}, 99, {{}, 1, 0}, {}});
  return section;
}

/// Well-formed, with every member in use, but not legal.
Program sampleProgram() {
  const Region weight{Memory::Ddr, 0, 32};
  const Region input{Memory::Hbm, 0, 32};
  return {
      .name = "sample",
      .arch = loadArch("sn40"),
      .tiles = 2,
      .chips = 4,
      .extents = {{"length", 8}},
      .residents = {{{"w", DType::F32, {8}, weight}, {"tied"}, Resident::Role::Parameter, true},
                    {.tensor = {"meta", DType::F32, {}, {Memory::Ddr, 64, 4}}, .hasValues = false},
                    {{"b", DType::U8, {3}, {Memory::Ddr, 128, 3}}}},
      .sections = {sampleSection()},
      .graphs = {{"forward",
                  {{"x", DType::F32, {2, 4}, input}},
                  {{"y", DType::F32, {0}, {}}},
                  {{0, {{input, weight}, {weight, input}}}}}}};
}

class PefTest : public testing::Test {
protected:
  /// Every byte of resident `i` is letter `i` of the alphabet.
  Path write(const Program &program, std::string_view name = "m.pef") {
    writePef(scratch / name, program, [&](size_t resident, const ByteSink &sink) {
      for (int64_t at = 0; at < program.residents[resident].tensor.region.bytes; ++at)
        sink(asBytes(std::string(1, static_cast<char>('a' + resident))));
    });
    return scratch / name;
  }

  /// Opens the sample with another `program.json` and sound checksums.
  Pef openEdited(const std::function<void(std::string &)> &edit) {
    const ZipReader original(sample);
    std::filesystem::remove(scratch / "edited.pef");
    ZipWriter edited(scratch / "edited.pef");
    for (const ZipEntry &entry : original.entries()) {
      std::string contents(asText(original.read(entry).bytes));
      if (entry.name == "program.json")
        edit(contents);
      edited.add(entry.name, asBytes(contents));
    }
    edited.commit();
    return Pef::open(scratch / "edited.pef");
  }

  Pef openReplacing(std::string_view from, std::string_view to) {
    return openEdited([&](std::string &json) { json.replace(json.find(from), from.size(), to); });
  }

  Scratch scratch;
  Path sample = write(sampleProgram());
};

TEST_F(PefTest, KeepsTheProgramAndAlignsItsValues) {
  const Pef pef = Pef::open(sample);
  EXPECT_TRUE(pef.program() == sampleProgram());
  EXPECT_EQ(asText(pef.values(0)), std::string(32, 'a'));
  EXPECT_TRUE(pef.values(1).empty());
  EXPECT_EQ(asText(pef.values(2)), "ccc");
  EXPECT_EQ(reinterpret_cast<uintptr_t>(pef.values(2).data()) % 64, 0U);
  EXPECT_TRUE(contentsOf(write(pef.program(), "again.pef")) == contentsOf(sample));
}

TEST_F(PefTest, RefusesAnyFlippedBitAndAnyCut) {
  const std::string whole = contentsOf(sample);
  const ZipEntry json = ZipReader(sample).at("program.json");
  Random random(1);
  for (int64_t at = 0; at < std::ssize(whole); ++at) {
    // One CRC covers all of the JSON, so a sample of it will do.
    if (at > json.offset && at < json.offset + json.bytes && at % 100 != 0)
      continue;
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << random.below(8)));
    EXPECT_ERROR(Pef::open(scratch.write("bad.pef", flipped)), "bad.pef: ") << at;
    EXPECT_ERROR(Pef::open(scratch.write("bad.pef", whole.substr(0, at))), "bad.pef: ") << at;
  }
  EXPECT_ERROR(Pef::open(scratch.write("bad.pef", whole + "x")), "damaged");
}

TEST_F(PefTest, SaysWhatIsWrongWithAnIntactFile) {
  EXPECT_ERROR(Pef::open(scratch.write("m.pt2", "text")), "not a PEF");
  EXPECT_ERROR(openReplacing("\"version\": 2", "\"version\": 3"), "upgrade OpenRDU");
  EXPECT_ERROR(openReplacing("\"max\"", "\"mix\""),
               "program.sections[0].kernels[1].combiner.instructions[0].opcode: unknown name");
  EXPECT_ERROR(openReplacing("f0 W>", "f0 X>"), "switches[0]: expected a number");
  EXPECT_ERROR(openReplacing("\"bytes\": 3}", "\"bytes\": 4}"), "values of 'b' are not 4");
  EXPECT_ERROR(openReplacing("3,7 f0", "30,7 f0"), "switch setting 0: site (30,7) is off the mesh");
}

TEST(StoredNames, ThoseThatNoFrozenSampleHasAreKeptToo) {
  std::istringstream opcodes(
      "constant convert round select add sub mul div rem min max abs equal not_equal less "
      "less_equal and or xor shift_left shift_right shift_right_logical neg floor ceil trunc "
      "round_even sqrt rsqrt exp expm1 log log1p sin cos tan asin acos atan tanh erf pow atan2 "
      "copy_sign round_stochastic");
  for (std::string name; opcodes >> name;)
    EXPECT_TRUE(parseOpcode(name).has_value()) << name;
  for (const char *name : {"bool", "int8", "uint8", "int16", "int32", "float16", "float64"})
    EXPECT_TRUE(parseDType(name).has_value()) << name;
  EXPECT_EQ(parseSectionType("gradnorm"), SectionType::GradientNorm);
}

TEST_F(PefTest, SurvivesAnyNumberInAnyPlace) {
  constexpr std::array numbers = {"-1", "0", "1000", "2147483647", "9223372036854775807", "1e99"};
  Random random(2);
  int refused = 0;
  for (int trial = 0; trial < 400; ++trial) {
    auto edit = [&](std::string &json) {
      constexpr const char *digits = "0123456789";
      const size_t at = json.find_first_of(digits, random.below(std::ssize(json) - 100));
      json.replace(at, json.find_first_not_of(digits, at) - at,
                   numbers[random.below(numbers.size())]);
    };
    refused += errorOf([&] { openEdited(edit); }) != "no error" ? 1 : 0;
  }
  EXPECT_GT(refused, 200);
}

std::string defectAfter(void (*change)(Program &, Section &, Launch &)) {
  Program program = sampleProgram();
  change(program, program.sections[0], program.graphs[0].launches[0]);
  return findDefect(program).value_or("none");
}

#define EXPECT_DEFECT(change, text)                                                                \
  EXPECT_THAT(defectAfter([]([[maybe_unused]] Program &program, [[maybe_unused]] Section &section, \
                             [[maybe_unused]] Launch &launch) { change; }),                        \
              testing::HasSubstr(text))

TEST(Structure, NamesEachDefect) {
  EXPECT_DEFECT(program.arch.clockGhz = NAN, "clock_ghz must be");
  EXPECT_DEFECT(program.tiles = 5, "5 tiles");
  EXPECT_DEFECT(program.chips = 0, "0 chips");
  EXPECT_DEFECT(program.chips = 257, "257 chips, and the limit is 256");
  EXPECT_DEFECT(program.extents.clear(), "no extent 'length'");
  EXPECT_DEFECT(program.extents["length"] = INT64_MAX, "the extent 'length' has size");
  EXPECT_DEFECT(program.graphs.clear(), "no graph");
  EXPECT_DEFECT(program.residents[0].tensor.shape.assign(4, 1 << 16), "does not fit its 32 bytes");
  EXPECT_DEFECT(program.residents[2].tensor.region.address = 31, "'w' and 'b' overlap");
  EXPECT_DEFECT(program.graphs[0].inputs[0].region.address = INT64_MAX, "do not lie in a memory");
  EXPECT_DEFECT(section.kernels[1].loops[0].block = 0, "section 0: kernel 1: a loop");
  EXPECT_DEFECT(section.kernels[1].inputs[0].guards[0].size = INT64_MAX, "a guard has size");
  EXPECT_DEFECT(section.kernels[0].combiner.append({Opcode::Neg}),
                "kernel 0: in the combiner, 'neg' reads register 0");
  EXPECT_DEFECT(section.units[1].kernel = 2, "unit 1: there is no kernel 2");
  EXPECT_DEFECT(section.units[1].stage = -1, "no stage -1");
  EXPECT_DEFECT(section.units[0].argument = 2, "no argument 2");
  EXPECT_DEFECT(section.units[0].share.clear(), "0 counters for 1 loops");
  EXPECT_DEFECT(section.units[0].share[0].end = 5, "in a block of 4");
  EXPECT_DEFECT(section.pmus[0].depth = -1, "of -1 slots");
  EXPECT_DEFECT(section.pmus[0].addresses.end = INT64_MAX, "cannot hold addresses");
  EXPECT_DEFECT(section.switches[0].to[1].port = -1, "a port that no switch has");
  EXPECT_DEFECT(section.operators.clear(), "no operator 0");
  EXPECT_DEFECT(launch.section = 1, "no section 1");
  EXPECT_DEFECT(launch.iterations.clear(), "no iteration");
  EXPECT_DEFECT(launch.iterations[1].pop_back(), "iteration 1: it passes 1 arguments");
  EXPECT_DEFECT(launch.iterations[0][1].bytes = 31, "the section addresses 32");
}

TEST(Kernel, ScalesMoveOnlyWithTheirCodes) {
  const Access row{.shape = {8}, .indices = {{0, {0, 1}}}};
  const Access column{.shape = {4}, .indices = {{0, {1, 0}}}};
  Kernel kernel{.kind = KernelKind::Contract,
                .loops = {{.size = 4, .block = 1}, {.size = 8, .block = 8, .reduced = true}},
                .inputs = {row, row, column},
                .outputs = {column},
                .body = {.arguments = {DType::F32, DType::F32, DType::F32},
                         .instructions = {{Opcode::Mul, DType::F32, {1, 2}}},
                         .results = {0, 3}}};
  EXPECT_EQ(findDefect(kernel), "a zero or a scale moves along a loop that its factor does not");
  // Each slot of the codes now holds one step of that loop.
  kernel.inputs[1].level = 1;
  EXPECT_EQ(findDefect(kernel), std::nullopt);
}

} // namespace
} // namespace sn::test
