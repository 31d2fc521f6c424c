// A training step that the host runs one type of section at a time. Every value here is exact.

#include "runtime/Session/Session.h"
#include "sn/Driver/Compiler.h"
#include "test/unit/Base/Scratch.h"

#include <cstdlib>
#include <cstring>

namespace sn {
namespace {

using testing::ElementsAre;
using enum SectionType;

/// `y = (x * w + shift) * count`, where `count` doubles with each step. The gradient of `shift` is
/// a view, which no stage writes.
constexpr std::string_view model = R"(
func.func @main(%x: tensor<2xf32> {graph.name = "x"}) -> (tensor<2xf32> {graph.name = "y"}) {
  %w = graph.parameter weight ["w"] trainable fill(3.0 : f32) : tensor<2xf32>
  %shift = graph.parameter weight ["shift"] trainable fill(0.0 : f32) : tensor<2xf32>
  %count = graph.parameter buffer ["count"] fill(1.0 : f32) : tensor<2xf32>
  %reversed = graph.slice %shift dim 0 start 1 step -1 : tensor<2xf32> -> tensor<2xf32>
  %y = graph.map %x, %w, %reversed, %count
      : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
      with (%a: f32, %b: f32, %c: f32, %d: f32) {
    %product = arith.mulf %a, %b : f32
    %sum = arith.addf %product, %c : f32
    %scaled = arith.mulf %sum, %d : f32
    graph.yield %scaled : f32
  }
  %doubled = graph.composite "add" %count : (tensor<2xf32>) -> tensor<2xf32>
      with (%old: tensor<2xf32>) {
    %new = graph.map %old : (tensor<2xf32>) -> tensor<2xf32> with (%a: f32) {
      %sum = arith.addf %a, %a : f32
      graph.yield %sum : f32
    }
    graph.yield %new : tensor<2xf32>
  }
  graph.assign %count = %doubled : tensor<2xf32>
  return %y : tensor<2xf32>
})";

using Pair = std::array<float, 2>;

TensorView viewOf(const Pair &pair) { return {DType::F32, {2}, std::as_bytes(std::span(pair))}; }

Pair pairOf(const TensorView &view) {
  Pair pair{};
  std::memcpy(pair.data(), view.bytes.data(), sizeof pair);
  return pair;
}

class PartialStep : public testing::TestWithParam<FusionLevel> {
protected:
  /// The errors that are injected must not become faults of this computer's node.
  PartialStep() { setenv("OPENRDU_NODE_DIR", (scratch / "node").c_str(), 1); }

  Session open(TrainingOptions training) {
    CompileOptions options{.model = scratch.write("model.mlir", model),
                           .outputFolder = scratch / "out"};
    options.training = std::move(training);
    options.minReplicas = 1;
    options.fusion = GetParam();
    Session session(
        compile(options, {[](const std::string &text) { ADD_FAILURE() << text; }}).file);
    session.setInput("x", viewOf(x));
    return session;
  }

  Session openWithSgd() {
    return open({.keepGradients = true, .optimizers = {{.hyperparameters = {{"lr", 0.5}}}}});
  }

  test::Scratch scratch;
  Pair x = {1, 2};
};

TEST_P(PartialStep, BackwardPassStartsFromTheSeedThatTheHostWrote) {
  Session session = open({.inputGradients = {"x"}});
  session.run({.sectionTypes = {Forward}});
  EXPECT_THAT(pairOf(session.output("y")), ElementsAre(3, 6));
  session.writeResident("seed/0", viewOf({10, 100}));
  session.run({.sectionTypes = {Backward, Optimizer}});
  EXPECT_THAT(pairOf(session.resident("grad/w")), ElementsAre(10, 200));
  EXPECT_THAT(pairOf(session.resident("grad/shift")), ElementsAre(100, 10));
  EXPECT_THAT(pairOf(session.resident("input_grad/x")), ElementsAre(30, 300));
  EXPECT_THAT(pairOf(session.resident("count")), ElementsAre(2, 2));
  EXPECT_THAT(pairOf(session.resident("w")), ElementsAre(3, 3));
}

TEST_P(PartialStep, OptimizerReadsTheGradientsThatTheHostWrote) {
  Session session = openWithSgd();
  session.run({.sectionTypes = {Forward, Backward}});
  EXPECT_THAT(pairOf(session.resident("grad/w")), ElementsAre(1, 2));
  session.writeResident("grad/w", viewOf({4, 8}));
  session.writeResident("grad/shift", viewOf({-2, 6}));
  session.run({.sectionTypes = {Optimizer}});
  EXPECT_THAT(pairOf(session.resident("w")), ElementsAre(1, -1));
  EXPECT_THAT(pairOf(session.resident("shift")), ElementsAre(1, -3));
}

TEST_P(PartialStep, OptimizerClipsByTheNormOfTheGradientsThatItReads) {
  Session session = open(
      {.keepGradients = true, .optimizers = {{.hyperparameters = {{"lr", 1}}, .maxGradNorm = 64}}});
  session.run({.sectionTypes = {Forward, Backward, GradientNorm}});
  session.writeResident("grad/w", viewOf({0, 128}));
  session.writeResident("grad/shift", viewOf({0, 0}));
  session.run({.sectionTypes = {Optimizer}});
  EXPECT_THAT(pairOf(session.resident("w")), ElementsAre(3, -61));
}

TEST_P(PartialStep, SectionsThatWouldReadWhatIsGoneAreRefused) {
  Session session = open({.optimizers = {OptimizerOptions()}});
  EXPECT_THROW(session.run({.sectionTypes = {Optimizer}}), Error);
  session.run({.sectionTypes = {Forward, Backward}});
  EXPECT_THROW(session.run({.sectionTypes = {Backward}}), Error);
  EXPECT_THROW(session.run(), Error);
  session.run({.sectionTypes = {Optimizer}});
  EXPECT_NO_THROW(session.run());
}

TEST_P(PartialStep, ReplicaAveragesOnceThoughItsStepIsReplayed) {
  Session session = openWithSgd();
  session.enableReplay(ErrorSite::Dram);
  session.injectError(ErrorSite::Dram, 1);
  int sums = 0;
  // The three other replicas' gradients add up to 7 everywhere.
  const auto sum = [&](std::span<float> gradients) {
    ++sums;
    for (float &gradient : gradients)
      gradient += 7;
  };
  session.run({.replication = Replication{.replicas = 4, .sum = sum}});
  EXPECT_EQ(sums, 1);
  EXPECT_THAT(pairOf(session.resident("grad/w")), ElementsAre(2, 2.25));
  EXPECT_THAT(pairOf(session.resident("w")), ElementsAre(2, 1.875));
  EXPECT_THAT(pairOf(session.resident("shift")), ElementsAre(-1, -1));
  EXPECT_THAT(pairOf(session.output("y")), ElementsAre(3, 6));
}

TEST_P(PartialStep, IsReplayedFromWhereItBegan) {
  Session session = openWithSgd();
  session.enableReplay(ErrorSite::Dram);
  session.injectError(ErrorSite::Dram, 2);
  session.run({.sectionTypes = {Forward}});
  session.run({.sectionTypes = {Backward, Optimizer}});
  EXPECT_THAT(pairOf(session.resident("w")), ElementsAre(2.5, 2));
  EXPECT_THAT(pairOf(session.resident("count")), ElementsAre(2, 2));
}

TEST_P(PartialStep, ErrorWithoutReplayCorruptsStateWhichIsThenNotSaved) {
  Session intact = openWithSgd();
  Session struck = openWithSgd();
  for (Session *session : {&intact, &struck})
    session->run({.sectionTypes = {Forward, Backward}});
  intact.run({.sectionTypes = {Optimizer}});
  struck.injectError(ErrorSite::Dram, 2);
  EXPECT_THROW(struck.run({.sectionTypes = {Optimizer}}), UncorrectableError);

  // A resident that the step had not reached would differ too, but would still be whole halves.
  EXPECT_TRUE(std::ranges::any_of(struck.program().residents, [&](const Resident &resident) {
    const std::string &name = resident.tensor.name;
    return resident.updated && pairOf(struck.resident(name)) != pairOf(intact.resident(name)) &&
           (std::bit_cast<uint32_t>(pairOf(struck.resident(name))[0]) & 1U) != 0;
  }));
  EXPECT_THROW(struck.saveState(scratch / "state.safetensors"), UncorrectableError);
  EXPECT_THROW(struck.run(), UncorrectableError);
}

INSTANTIATE_TEST_SUITE_P(Levels, PartialStep,
                         testing::Values(FusionLevel::PerOperator, FusionLevel::WholeGraph));

} // namespace
} // namespace sn
