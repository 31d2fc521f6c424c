// Random graphs through every phase onto one or several random small chips, against the reference
// interpreter. SN_SEEDS=FIRST:COUNT runs other seeds.

#include "runtime/Arch/ArchLoader.h"
#include "runtime/Base/Error.h"
#include "runtime/Session/Session.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Driver/Compiler.h"
#include "sn/Driver/Registration.h"
#include "sn/Eval/Eval.h"
#include "test/unit/Driver/RandomGraph.h"

#include <gtest/gtest.h>
#include <unistd.h>

namespace sn::test {
namespace {

TargetOptions randomChip(Random &random) {
  TargetOptions target{.arch = "tiny"};
  auto set = [&](std::string_view key, int64_t value) {
    target.overrides.push_back(fmt::format("{}={}", key, value));
  };
  const int64_t inputPorts = random.between(4, 6);
  set("tiles", random.between(1, 3));
  set("tile.rows", random.between(3, 6));
  set("tile.columns", random.between(6, 9));
  set("tile.address_generators", random.between(inputPorts + 3, 24));
  set("pcu.lanes", int64_t{1} << random.between(1, 4));
  set("pcu.stages", random.between(3, 6));
  set("pcu.passes", random.between(8, 12));
  set("pcu.input_ports", inputPorts);
  set("pmu.capacity_kib", int64_t{1} << random.between(0, 5));
  set("pmu.readers", random.between(1, 6));
  set("network.hop_cycles", random.between(1, 5));
  set("network.vectors_per_link", random.between(1, 2));
  set("network.flows_per_link", 2 * (inputPorts + 3));
  return target;
}

class RandomProgram : public testing::TestWithParam<uint64_t> {
protected:
  void SetUp() override {
    mlir::DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
    module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
    catalog::Builder builder = catalog::buildFunction(*module);
    inputs = buildRandomGraph(builder, random, folder / "weights.bin");
  }

  void TearDown() override {
    if (HasFailure())
      std::cerr << "The model is in " << folder << '\n';
    else
      std::filesystem::remove_all(folder);
  }

  /// Some seeds stop after a phase and go on from its IR.
  Path compileModel() {
    std::string text;
    llvm::raw_string_ostream stream(text);
    module->print(stream, mlir::OpPrintingFlags().enableDebugInfo());
    CompileOptions options{
        .model = folder / "model.mlir", .outputFolder = folder, .target = randomChip(random)};
    writeFile(options.model, text);
    writeFile(folder / "chip.yaml", printArch(loadArch("tiny", options.target.overrides)));
    options.fusion = random.below(4) == 0 ? FusionLevel::PerOperator : FusionLevel::WholeGraph;
    options.seed = random.below(100);
    if (random.below(2) == 0) {
      options.target.chips = random.below(8) == 0 ? random.between(5, 16) : random.between(2, 4);
      options.parallel.byBatch =
          random.below(3) != 0 && std::ranges::any_of(inputs, [](const Tensor &input) {
            return !input.shape().empty() && input.shape().front() > 1;
          });
      // Slow links make the compiler scatter even small sums before it gathers them.
      if (random.below(2) == 0)
        options.target.overrides.emplace_back("chip_link.gigabytes_per_second=0.1");
    }
    if (const int64_t phase = random.below(8); phase <= static_cast<int64_t>(Phase::Tile)) {
      options.stopAfter = static_cast<Phase>(phase);
      options.model = compile(options, {}).file;
      options.stopAfter.reset();
    }
    return compile(options, {}).file;
  }

  Random random{GetParam()};
  const Path folder = Path(testing::TempDir()) / fmt::format("openrdu-{}-{}", getpid(), GetParam());
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::vector<Tensor> inputs;
};

void expectEqual(std::string_view name, const TensorView &view, const Tensor &expected) {
  ASSERT_EQ(view.shape, expected.shape()) << name;
  const Tensor actual = Tensor::borrow(view.type, view.shape, view.bytes);
  for (int64_t index = 0; index < expected.elementCount(); ++index)
    ASSERT_EQ(actual.at(index).real, expected.at(index).real) << name << " at " << index;
}

TEST_P(RandomProgram, EqualsTheInterpreterAndBeatsNoPeak) {
  Session session(compileModel(), {.threads = 1});
  for (size_t index = 0; index < inputs.size(); ++index)
    session.setInput(fmt::format("x{}", index),
                     {inputs[index].type(), inputs[index].shape(), inputs[index].bytes()});
  eval::State state;
  for (int step = 0; step < 2; ++step) {
    session.run();
    const auto expected =
        eval::evaluate(*module->getOps<mlir::func::FuncOp>().begin(), inputs, state);
    ASSERT_TRUE(mlir::succeeded(expected));
    expectEqual("last", session.output("last"), expected->at(0));
    expectEqual("any", session.output("any"), expected->at(1));
    expectEqual("state", session.resident("state"), state.at("state"));
  }
  const Report report = session.report();
  EXPECT_GE(report.seconds, static_cast<double>(report.flops) / report.peakFlopsPerSecond);
  EXPECT_GE(report.seconds,
            static_cast<double>(report.offChipBytes) / report.peakOffChipBytesPerSecond);
}

auto seeds() {
  uint64_t first = 0;
  uint64_t count = 150;
  if (const char *range = std::getenv("SN_SEEDS")) {
    const auto [from, length] = llvm::StringRef(range).split(':');
    if (from.getAsInteger(10, first) || length.getAsInteger(10, count))
      fail("SN_SEEDS is FIRST:COUNT");
  }
  return testing::Range(first, first + count);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomProgram, seeds(), testing::PrintToStringParamName());

} // namespace
} // namespace sn::test
