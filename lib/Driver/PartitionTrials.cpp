#include "lib/Driver/PartitionTrials.h"

#include "dialects/Flow/Target.h"
#include "dialects/Graph/GraphOps.h"
#include "lib/Driver/PhaseRunner.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Real.h"
#include "runtime/Base/Text.h"
#include "runtime/Session/Session.h"
#include "sn/Driver/Pipelines.h"
#include "sn/Emit/Emit.h"
#include "sn/Partition/Passes.h"

#include <cmath>
#include <set>

using namespace mlir;

namespace sn {
namespace {

using Kind = Messages::Entry::Kind;

constexpr int64_t mostTrials = 8;
/// Of all trials together, as imported. A training step counts each three times.
constexpr int64_t mostOperations = 40'000;
constexpr int64_t bestEffortFactor = 4;
/// A rival is compiled only if it might save this share of the best time so far.
constexpr double leastGain = 0.015;
/// A rival "comes close" if its estimate is under this multiple of the first candidate's.
constexpr double closeRatio = 1.5;
/// A rival is taken to exceed its estimate by `leastRatio` to this power.
constexpr double sharedLosses = 0.7;

int64_t affordableTrials(ModuleOp module, const CompileOptions &options) {
  if (options.mapping.effort == Effort::Fast)
    return 1;
  int64_t operations = 1;
  module.walk([&](graph::Primitive) { operations += options.training ? 3 : 1; });
  const int64_t factor = options.mapping.effort == Effort::Best ? bestEffortFactor : 1;
  return std::min(factor * mostTrials, factor * mostOperations / operations);
}

class Contest {
public:
  Contest(ModuleOp model, CompileOptions options) : model(model), options(std::move(options)) {}

  PartitionTrial run() {
    PartitionTrial best = compile(0);
    int64_t trials = prospects.size() > 1 ? affordableTrials(model, options) - 1 : 0;
    double least = trials > 0 ? time(best) : 0;
    for (const int64_t rank : orderOfRivals()) {
      if (trials <= 0 || (1 + leastGain) * hopeFor(prospects[rank]) >= least)
        continue;
      --trials;
      PartitionTrial rival = compile(rank);
      if (const double seconds = time(rival); seconds < least) {
        least = seconds;
        best = std::move(rival);
      }
    }
    llvm::append_range(best.messages, findings);
    return best;
  }

private:
  PartitionTrial compile(int64_t rank) {
    const CompileListener nobody;
    Messages messages(*model.getContext(), nobody, /*explain=*/false);
    PartitionTrial trial{rank, model.clone()};
    takeProspects(*trial.module);
    options.parallel.rank = rank;
    std::optional<std::string> failure;
    try {
      PhaseRunner(trial.module, options, messages).runTo(Phase::Tile);
    } catch (const Error &error) {
      failure = error.what();
    }
    if (std::vector<Prospect> listed = takeProspects(*trial.module); !listed.empty())
      prospects = std::move(listed);
    trial.messages = messages.entries();
    if (failure) {
      trial.messages.push_back({Kind::Error, *failure});
      trial.module = nullptr;
    }
    return trial;
  }

  /// Of several graphs, the geometric mean. Idle chips count against a trial.
  double time(const PartitionTrial &trial) try {
    const CompileListener nobody;
    const Messages unheard(*model.getContext(), nobody, /*explain=*/false);
    if (!trial.module)
      return HUGE_VAL;
    const FailureOr<Program> program = buildProgram(trial.module.get(), "trial");
    if (failed(program))
      return HUGE_VAL;
    Session session(*program, {}, {.timingOnly = true});
    double seconds = 1;
    for (const Graph &graph : program->graphs)
      seconds *= std::pow(session.report({.graph = graph.name}).seconds,
                          1 / real(std::ssize(program->graphs)));
    const double expected = prospects[trial.rank].expectedSeconds;
    leastRatio = std::min(leastRatio, seconds / expected);
    findings.push_back(
        {Kind::Explanation,
         fmt::format(
             "a partition for {} of the chips was expected to take {}; simulated, it takes {}",
             program->allChips(), formatSeconds(expected), formatSeconds(seconds))});
    return seconds * (idleChipsOf(trial.module.get()) > 0 ? 1 + leastGainOfIdling : 1);
  } catch (const Error &) {
    // If no other does better, whoever runs the program meets the same fault.
    return HUGE_VAL;
  }

  /// The best for each number of chips comes before any second best.
  SmallVector<int64_t> orderOfRivals() const {
    SmallVector<int64_t> ranks;
    SmallVector<int64_t> runnersUp;
    std::set<int64_t> seenChips;
    for (int64_t rank = 0; rank < std::ssize(prospects); ++rank)
      if (const bool isFirst = seenChips.insert(prospects[rank].chips).second; rank > 0)
        (isFirst ? ranks : runnersUp).push_back(rank);
    llvm::append_range(ranks, runnersUp);
    return ranks;
  }

  /// The estimate leaves out the mapping's losses, most of which a rival will share. One on another
  /// number of chips that comes close is granted none, so that more chips are not slower.
  double hopeFor(const Prospect &rival) const {
    if (std::isinf(leastRatio))
      return 0;
    const Prospect &first = prospects.front();
    if (rival.chips != first.chips && rival.expectedSeconds < closeRatio * first.expectedSeconds)
      return rival.leastSeconds *
             std::min(leastRatio * first.expectedSeconds / first.leastSeconds, 1.0);
    return rival.expectedSeconds * std::min(leastRatio, std::pow(leastRatio, sharedLosses));
  }

  ModuleOp model;
  CompileOptions options;
  /// By rank.
  std::vector<Prospect> prospects;
  /// Of a simulated time to the expected one.
  double leastRatio = HUGE_VAL;
  std::vector<Messages::Entry> findings;
};

} // namespace

bool hasPartitionsToTry(ModuleOp module, const CompileOptions &options) {
  return options.parallel.mode == TensorParallel::Auto && phaseOf(module) == Phase::Import &&
         flow::readTarget(module).value_or(flow::Target()).chips > 1 &&
         affordableTrials(module, options) > 1;
}

PartitionTrial tryPartitions(ModuleOp module, CompileOptions options) {
  options.mapping.emitDecisions.clear();
  return Contest(module, std::move(options)).run();
}

} // namespace sn
