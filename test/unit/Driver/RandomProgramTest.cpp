// Random graphs through every phase onto one or several random small chips, against the reference
// interpreter.

#include "runtime/Arch/ArchLoader.h"
#include "runtime/Arch/Topology.h"
#include "runtime/Base/Error.h"
#include "runtime/Session/Session.h"
#include "sn/Driver/Compiler.h"
#include "sn/Eval/Eval.h"
#include "test/unit/Driver/RandomModel.h"

#include <gtest/gtest.h>

namespace sn::test {
namespace {

class RandomProgram : public testing::TestWithParam<uint64_t> {
protected:
  /// On this computer's node, a session would wait for the tiles that other processes hold.
  RandomProgram() { setenv("OPENRDU_NODE_DIR", (model.folder / "node").c_str(), 1); }

  /// Some seeds stop after a phase and go on from its IR.
  Path compileModel() {
    CompileOptions options = model.onRandomChip(random);
    writeFile(model.folder / "chip.yaml", printArch(loadArch("tiny", options.target.overrides)));
    options.fusion = random.below(4) == 0 ? FusionLevel::PerOperator : FusionLevel::WholeGraph;
    options.seed = random.below(100);
    if (hasRepeats()) {
      // Few stages keep short loops rolled.
      options.mapping.maxStages = random.between(1, 6);
      options.target.overrides.push_back(fmt::format("launch.loops={}", random.below(2) == 0));
    }
    if (random.below(hasRepeats() ? 8 : 2) == 0)
      chooseMesh(options);
    if (random.below(hasRepeats() ? 8 : 3) == 0)
      addPipeline(options);
    // MLIR's own clean-ups must be safe after each phase.
    for (const Phase phase : {Phase::Import, Phase::Graph, Phase::Flow, Phase::Tile})
      if (GetParam() % 4 == 1)
        options.userPasses.push_back({phase, "canonicalize,cse"});
    if (const int64_t phase = random.below(8); phase <= static_cast<int64_t>(Phase::Tile)) {
      options.stopAfter = static_cast<Phase>(phase);
      options.model = compile(options, {}).file;
      options.stopAfter.reset();
      // The IR names the chips that are not idle.
      options.target.chips = options.target.pipelineStages = 0;
    }
    return compile(options, {}).file;
  }

  void chooseMesh(CompileOptions &options) {
    const auto set = [&](std::string_view key, auto value) {
      options.target.overrides.push_back(fmt::format("{}={}", key, value));
    };
    // Multiples of the small sizes leave room for a second cut.
    options.target.chips = random.below(2) == 0 ? 2 * random.between(2, 8) : random.between(2, 5);
    set("chip_link.topology", topologyNames[random.below(topologyNames.size())]);
    set("chip_link.ports", random.between(1, 3));
    set("node.chips", random.between(2, 16));
    const int64_t mode = random.below(4);
    if (mode == 0)
      options.parallel.mode = TensorParallel::Weight;
    if (mode == 1 && std::ranges::any_of(inputs, [](const Tensor &input) {
          return !input.shape().empty() && input.shape().front() > 1;
        }))
      options.parallel.mode = TensorParallel::Batch;
    // Slow links make the compiler scatter even small sums before it gathers them.
    if (random.below(3) == 0)
      set("chip_link.gigabytes_per_second", 0.1);
    // On slow chips, even so small a graph is worth dividing.
    if (random.below(8) != 0) {
      set("pcu.efficiency", 0.001);
      set("ddr.efficiency", random.below(2) == 0 ? 0.001 : 1);
    }
    // Without trials, a candidate is compiled whether or not it is the fastest.
    if (random.below(4) != 0) {
      options.mapping.effort = Effort::Fast;
      options.parallel.rank = random.below(2);
    }
  }

  /// Of as many stages as the graph has operations for.
  void addPipeline(CompileOptions &options) {
    const auto batched = std::ranges::find_if(inputs, [](const Tensor &input) {
      return !input.shape().empty() && input.shape().front() > 1;
    });
    const int64_t batch = batched == inputs.end() ? 1 : batched->shape().front();
    for (options.parallel.microbatches = random.between(2, 7);
         batch % options.parallel.microbatches != 0;)
      --options.parallel.microbatches;
    const int64_t chips = std::max<int64_t>(options.target.chips, 1);
    for (int64_t stages = random.between(1, 4); stages > 0; --stages) {
      options.target.pipelineStages = stages;
      options.target.chips = chips * stages;
      try {
        CompileOptions trial = options;
        trial.stopAfter = Phase::Flow;
        compile(trial, {});
        return;
      } catch (const Error &error) {
        if (std::string_view(error.what()).find("too few for") == std::string_view::npos)
          throw;
      }
    }
  }

  static bool hasRepeats() { return GetParam() % 3 == 2; }

  Random random{GetParam()};
  RandomModel model{random, GetParam(), hasRepeats()};
  const std::vector<Tensor> &inputs = model.inputs;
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
        eval::evaluate(*model.module->getOps<mlir::func::FuncOp>().begin(), inputs, state);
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

INSTANTIATE_TEST_SUITE_P(Seeds, RandomProgram, testing::ValuesIn(seeds(180)),
                         testing::PrintToStringParamName());

} // namespace
} // namespace sn::test
