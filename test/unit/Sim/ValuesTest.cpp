#include "runtime/Base/Random.h"
#include "runtime/Program/Pef.h"
#include "runtime/Session/Session.h"
#include "runtime/Sim/Executor.h"
#include "test/unit/Sim/ProgramBuilder.h"

#include <gmock/gmock.h>

namespace sn::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Floats = std::vector<float>;

const SessionOptions unchecked{.threads = 1, .checkLegality = false};

TensorView viewOf(const Floats &values, Shape shape) {
  return {DType::F32, std::move(shape), std::as_bytes(std::span(values))};
}

Floats floatsOf(const TensorView &tensor) {
  const auto *first = reinterpret_cast<const float *>(tensor.bytes.data());
  return {first, first + elementCount(tensor.shape)};
}

/// Small integers, so that sums are exact in any order.
Floats sample(int64_t count) {
  Random random(static_cast<uint64_t>(count));
  Floats values(static_cast<size_t>(count));
  for (float &value : values)
    value = static_cast<float>(random.between(1, 9));
  return values;
}

Floats expectedProduct(const Shape &sizes) {
  const Floats x = sample(sizes[0] * sizes[2]);
  const Floats w = sample(sizes[2] * sizes[1]);
  Floats y(static_cast<size_t>(sizes[0] * sizes[1]));
  for (int64_t m = 0; m < sizes[0]; ++m)
    for (int64_t n = 0; n < sizes[1]; ++n)
      for (int64_t k = 0; k < sizes[2]; ++k)
        y[m * sizes[1] + n] += 2 * x[m * sizes[2] + k] * w[k * sizes[1] + n];
  return y;
}

/// Runs two steps on sample inputs, and returns `y`.
Floats outputOf(const Program &program, const SessionOptions &options = unchecked) {
  Session session(program, {}, options);
  std::vector<Floats> inputs;
  for (const DeviceTensor &input : program.graphs[0].inputs)
    session.setInput(input.name,
                     viewOf(inputs.emplace_back(sample(elementCount(input.shape))), input.shape));
  session.run();
  session.run();
  return floatsOf(session.output("y"));
}

/// The calls and the scratchpad bytes of one execution.
std::pair<int64_t, int64_t> hostCostOf(const Program &program, bool aliased = false) {
  const Netlist netlist = loadSection(program.sections[0], program.fabric());
  const std::unique_ptr<Executor> executor =
      makeExecutor(netlist, program.extents, Aliases(netlist.arguments.size(), {aliased}));
  return {executor->callCount(), executor->scratchpadBytes()};
}

void mutate(Section &section, Random &random) {
  const auto pick = [&](auto &items) -> auto & { return items[random.below(std::ssize(items))]; };
  const int64_t change = random.below(2) == 0 ? -random.between(1, 2) : random.between(1, 2);
  SwitchSetting &setting = pick(section.switches);
  switch (random.below(8)) {
  case 0:
    pick(pick(section.units).share).begin += change;
    break;
  case 1:
    pick(pick(section.units).share).end += change;
    break;
  case 2:
    pick(section.pmus).addresses.end += change;
    break;
  case 3:
    pick(section.pmus).depth += change;
    break;
  case 4:
    setting.flow += change;
    break;
  case 5:
    pick(setting.to) = {static_cast<Direction>(random.below(4))};
    break;
  case 6:
    setting.to.push_back({std::nullopt, static_cast<int>(random.below(2)), 0});
    break;
  default:
    pick(pick(pick(section.kernels).inputs).indices).offset += change;
  }
}

TEST(Values, AreRightForAnyBlocksAndShares) {
  Random random(2);
  for (int round = 0; round < 60; ++round) {
    ProductSpec spec{.depth = random.between(1, 3), .pmus = random.between(1, 3)};
    for (size_t loop = 0; loop < 3; ++loop) {
      spec.blocks[loop] = random.between(2, 6);
      spec.sizes[loop] = random.between(spec.blocks[loop], 20);
      spec.split[loop] = random.between(1, 2);
    }
    Program program = productProgram(spec);
    EXPECT_EQ(outputOf(program, {.threads = 1}), expectedProduct(spec.sizes)) << round;

    // Writing the result over an input rules out the views of both.
    if (spec.sizes[1] <= spec.sizes[2] && spec.blocks[1] == spec.sizes[1]) {
      Graph &graph = program.graphs[0];
      graph.outputs[0].region.address = graph.launches[0].iterations[0][2].address = 0;
      EXPECT_EQ(outputOf(program), expectedProduct(spec.sizes)) << round;
    }
  }
}

TEST(Values, ViewsCopyNothingAndMergeFirings) {
  EXPECT_EQ(hostCostOf(doublingProgram(10, 64, 2)), std::pair(1L, 0L));
  // Whatever the blocks, one product and one doubling, through an array of 70 floats.
  EXPECT_EQ(hostCostOf(productProgram({{10, 7, 30}, {4, 4, 4}})), std::pair(2L, 320L));
  EXPECT_EQ(hostCostOf(productProgram({{10, 7, 30}, {1, 2, 7}})), std::pair(2L, 320L));
  // However deep the buffers, only two slots are live at a time.
  EXPECT_EQ(hostCostOf(doublingProgram(10, 64, 8), true), std::pair(30L, 2 * 256L));
}

TEST(Values, LargeArraysPassInTiles) {
  const ProductSpec spec{{1001, 500, 3}, {64, 50, 3}};
  const Program program = productProgram(spec);
  const auto [calls, bytes] = hostCostOf(program);
  EXPECT_GT(calls, 2);
  EXPECT_LT(calls, 100);
  EXPECT_EQ(bytes, 0);
  const Floats right = expectedProduct(spec.sizes);
  for (const int threads : {1, 2, 3})
    EXPECT_TRUE(outputOf(program, {.threads = threads}) == right) << threads;
}

TEST(Values, AnUpdateInPlaceIsMergedOnlyIfElementwise) {
  Program program = doublingProgram(4, 8, 2);
  Section &section = program.sections[0];
  section.units.back().argument = 0;
  EXPECT_EQ(hostCostOf(program).first, 1);
  // Backwards, later blocks load what earlier ones have stored.
  Affine &index = section.kernels[0].inputs[0].indices[0];
  index.offset = 31;
  for (int64_t &coefficient : index.coefficients)
    coefficient = -coefficient;
  EXPECT_EQ(hostCostOf(program).first, 3 * 4);
}

TEST(Values, ReaderOfPaddingGetsTheFillAndNoView) {
  Program program = doublingProgram(2, 4, 2);
  Access &array = program.sections[0].kernels[0].inputs[0];
  array.indices[0].offset = -1;
  array.guards = {{array.indices[0], 8}};
  array.fill = Scalar::ofReal(50);
  const Floats x = sample(8);
  const Floats y = outputOf(program);
  EXPECT_EQ(y[0], 100);
  EXPECT_EQ(y[7], 2 * x[6]);
}

TEST(Values, ExtentCutsTheLoops) {
  Program program = productProgram({{4, 4, 8}, {4, 4, 8}});
  program.extents["filled"] = 8;
  program.sections[0].kernels[2].loops[2].extent = "filled";
  const Floats ones(32, 1);
  Session session(program, {}, unchecked);
  session.setInputs({{"x", viewOf(ones, {4, 8})}, {"w", viewOf(ones, {8, 4})}});
  for (const int64_t filled : {8, 3, 5}) {
    session.setExtent("filled", filled);
    session.run();
    EXPECT_EQ(floatsOf(session.output("y")), Floats(16, static_cast<float>(2 * filled)));
    EXPECT_EQ(session.report().flops, 2 * 16 * filled);
  }
  EXPECT_THAT([&] { session.setExtent("filled", 9); }, ThrowsMessage<Error>(HasSubstr("1 to 8")));
}

TEST(Values, EveryUnitsSettingsCount) {
  const ProductSpec spec{.sizes = {4, 4, 4}, .split = {2, 1, 2}};
  const Floats right = expectedProduct(spec.sizes);
  Program program = productProgram(spec);
  Section &section = program.sections[0];
  StageUnit &lowerRows = section.units[7];

  section.kernels.emplace_back(section.kernels[3]).body = selfOperation(Opcode::Mul);
  lowerRows.kernel = 5;
  Floats y = outputOf(program);
  EXPECT_EQ(y[0], right[0]);
  EXPECT_EQ(y[15], right[15] * right[15] / 4);

  lowerRows.kernel = 3;
  lowerRows.share[0].end = 3;
  y = outputOf(program);
  EXPECT_EQ(y[11], right[11]);
  EXPECT_EQ(y[12], 0);

  // The second half of K now starts one early, which counts that term twice.
  section.units[4].share[2].begin = 1;
  EXPECT_EQ(outputOf(program)[0], right[0] + 2 * sample(16)[1] * sample(16)[4]);
}

TEST(Values, UnownedAddressesReadAsZero) {
  Program program = doublingProgram(1, 4, 2);
  program.sections[0].pmus[0].addresses = {1, 3};
  const Floats x = sample(4);
  EXPECT_THAT(outputOf(program), ElementsAre(0, 2 * x[1], 2 * x[2], 0));
}

TEST(Values, MutationsAreNoticedAndNeverCrash) {
  const Program original = productProgram({{9, 10, 11}, {4, 4, 4}, {2, 2, 2}, 2, 2});
  const Floats right = outputOf(original);
  const int64_t cycles = Session(original, {}, unchecked).report().cycles;
  Random random(3);
  int shown = 0;
  int refused = 0;
  for (int round = 0; round < 400; ++round) {
    Program program = original;
    while (program == original)
      mutate(program.sections[0], random);
    try {
      shown +=
          outputOf(program) != right || Session(program, {}, unchecked).report().cycles != cycles;
    } catch (const Deadlock &) {
      ++shown;
    } catch (const Error &) {
      ++refused;
    }
  }
  EXPECT_GE(shown + refused, 380);
  EXPECT_GE(shown, 150);
}

TEST(Loader, RefusesAccessesOutsideSlotsAndRegions) {
  Program program = doublingProgram(2, 4, 2);
  program.sections[0].kernels[1].inputs[0].indices[0].offset = 1;
  EXPECT_THAT([&] { outputOf(program); },
              ThrowsMessage<Error>(HasSubstr("may read indices 1 to 4 of dimension 0")));
  program = doublingProgram(2, 4, 2);
  program.graphs[0].launches[0].iterations[0][1].bytes = 16;
  EXPECT_THROW(outputOf(program), Error);
}

TEST(Session, IndexErrorNamesTheSourceLine) {
  ProgramBuilder b;
  const int64_t indices = b.buffer(2, 1, 1, {}, DType::I64);
  const int64_t rows = b.buffer(2);
  Kernel load = transferOf(KernelKind::Load, {2}, {2}, {}, {});
  load.inputs[0].type = load.outputs[0].type = DType::I64;
  b.stage({"load", load, {b.input("index", {2}, DType::I64), indices}});
  Kernel gather = transferOf(KernelKind::Gather, {3}, {2}, {}, {});
  gather.inputs = {{.shape = {3}, .indices = {{0, {0}}}}, load.outputs[0]};
  gather.indirections = {{3, 1}};
  b.stage({"lookup", gather, {b.resident("table", {3}), indices, rows}});
  b.stage({"store", transferOf(KernelKind::Store, {2}, {2}, {}, {}), {rows, b.output("y", {2})}});

  const Floats table{10, 20, 30};
  std::array<int64_t, 2> index{2, 0};
  Session session(b.program, {viewOf(table, {}).bytes});
  session.setInput("index", {DType::I64, {2}, std::as_bytes(std::span(index))});
  session.run();
  EXPECT_THAT(floatsOf(session.output("y")), ElementsAre(30, 10));
  index[1] = 3;
  EXPECT_THAT([&] { session.run(); }, ThrowsMessage<Error>(HasSubstr("model.py:7")));
  session.setRandomInputs(1);
  session.run();
  EXPECT_THAT(floatsOf(session.output("y")), testing::Each(testing::AnyOf(10, 20)));
}

TEST(Session, StateCarriesOverAndLeavesTheWeightsAlone) {
  Program program = doublingProgram(2, 1, 2);
  Graph &graph = program.graphs[0];
  program.residents.push_back({.tensor = graph.inputs[0], .aliases = {"tied"}, .updated = true});
  graph.launches[0].iterations[0][1] = graph.inputs[0].region;
  graph.inputs = graph.outputs = {};
  const Floats initial{1, 2};
  Session session(program, {viewOf(initial, {}).bytes});
  session.run();
  session.run({.sectionTypes = {SectionType::Backward}});
  session.run();
  EXPECT_THAT(floatsOf(session.resident("tied")), ElementsAre(4, 8));
  EXPECT_THAT(initial, ElementsAre(1, 2));
  session.writeResident("x", viewOf({5, 6}, {2}));
  session.run();
  EXPECT_THAT(floatsOf(session.resident("x")), ElementsAre(10, 12));

  program.residents[0].hasValues = false;
  EXPECT_THAT([&] { Session(program, {}); }, ThrowsMessage<Error>(HasSubstr("--timing-only")));
  EXPECT_GT(Session(program, {}, {.timingOnly = true}).report().cycles, 0);
}

TEST(Session, AWeightMayChangeAfterItWasPacked) {
  const ProductSpec spec{{40, 48, 32}, {8, 8, 8}};
  Program program = productProgram(spec);
  std::vector<DeviceTensor> &inputs = program.graphs[0].inputs;
  program.residents.push_back({.tensor = inputs.back()});
  inputs.pop_back();
  const Floats x = sample(40 * int64_t{32});
  const Floats w = sample(32 * int64_t{48});
  const Path path = Path(testing::TempDir()) / fmt::format("packed-{}.pef", getpid());
  writePef(path, program, [&](size_t, const ByteSink &sink) { sink(viewOf(w, {}).bytes); });
  setenv("OPENRDU_NODE_DIR", (path.string() + ".node").c_str(), 1);
  {
    Session session(path, unchecked);
    session.setInput("x", viewOf(x, {40, 32}));
    for (int step = 0; step < 3; ++step) {
      session.run();
      EXPECT_EQ(floatsOf(session.output("y")), expectedProduct(spec.sizes));
    }
    EXPECT_EQ(floatsOf(session.resident("w")), w);
    session.writeResident("w", viewOf(Floats(w.size()), {32, 48}));
    session.run();
    EXPECT_THAT(floatsOf(session.output("y")), testing::Each(0));
  }
  remove(path);
  std::filesystem::remove_all(path.string() + ".node");
}

TEST(Session, ACallFillsItsOwnOutputsAndKeepsNone) {
  Session session(doublingProgram(1, 2, 2), {});
  const Floats x{1, 2};
  Floats y(2);
  const LentTensor lent{"", DType::F32, {2}, std::as_writable_bytes(std::span(y))};
  session.call(std::array{viewOf(x, {2})}, {}, {&lent, 1});
  EXPECT_THAT(y, ElementsAre(2, 4));
  session.setInput("x", viewOf(y, {2}));
  session.run();
  EXPECT_THAT(floatsOf(session.output("y")), ElementsAre(4, 8));
  EXPECT_THAT(y, ElementsAre(2, 4));
}

TEST(Session, NamesEveryWrongInput) {
  Session session(productProgram({}), {});
  const Floats values(8);
  EXPECT_THAT(
      [&] { session.setInputs({{"x", viewOf(values, {2, 4})}, {"v", viewOf(values, {8})}}); },
      ThrowsMessage<Error>(
          AllOf(HasSubstr("'x' is float32[2, 4], but the program expects float32[8, 8]"),
                HasSubstr("'w' is missing"), HasSubstr("no input 'v'"))));
  EXPECT_THAT([&] { session.run(); }, ThrowsMessage<Error>(HasSubstr("'x' is not set")));
}

TEST(Session, StopsWhenAskedTo) {
  EXPECT_THROW(outputOf(productProgram({}), {.progress = [](double) { return false; }}), Cancelled);
}

} // namespace
} // namespace sn::test
