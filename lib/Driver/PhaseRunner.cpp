#include "lib/Driver/PhaseRunner.h"

#include "dialects/Graph/Sections.h"
#include "lib/Driver/Capacity.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Progress.h"
#include "runtime/Base/Text.h"
#include "sn/Driver/Pipelines.h"
#include "sn/PlaceRoute/Passes.h"

#include "mlir/Pass/PassInstrumentation.h"

#include <chrono>

using namespace mlir;

namespace sn {
namespace {

/// Shows progress, logs each pass's time, and remembers which one failed.
class PassWatcher : public PassInstrumentation {
public:
  PassWatcher(Messages &messages, std::string &failedPass)
      : messages(messages), failedPass(failedPass) {}

  void runBeforePass(Pass *pass, Operation *) override {
    progress.emplace("running " + pass->getArgument().str());
    start = std::chrono::steady_clock::now();
  }
  void runAfterPass(Pass *pass, Operation *) override {
    progress.reset();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    messages.note(fmt::format("{} took {} on this computer", pass->getArgument().str(),
                              formatSeconds(elapsed.count())));
  }
  void runAfterPassFailed(Pass *pass, Operation *) override {
    progress.reset();
    failedPass = pass->getArgument();
  }

private:
  Messages &messages;
  std::string &failedPass;
  std::optional<Progress> progress;
  std::chrono::steady_clock::time_point start;
};

bool hasBackwardPass(ModuleOp module) {
  auto visit = [](Operation *op) {
    return graph::sectionTypeOf(op) == SectionType::Backward ? WalkResult::interrupt()
                                                             : WalkResult::advance();
  };
  return module.walk(visit).wasInterrupted();
}

} // namespace

void PhaseRunner::runTo(Phase last) {
  const Phase first = phaseOf(*module);
  if (first < Phase::Graph && last >= Phase::Graph)
    messages.check(runPhase(Phase::Graph));
  if (first == Phase::Tile || last < Phase::Flow)
    return;
  if (first < Phase::Flow && last == Phase::Tile) {
    // What replicas share is known only once the optimizer is a task.
    if (!options.parallel.shardsOptimizer)
      messages.check(checkParametersFit(*module));
    return mapUntilItFits();
  }
  map();
  if (last == Phase::Tile)
    messages.check(runPhase(Phase::Tile));
}

LogicalResult PhaseRunner::runPhase(Phase phase) {
  PassManager passes(module->getContext());
  passes.addInstrumentation(std::make_unique<PassWatcher>(messages, failedPass));
  buildPhase(passes, phase, options, solved);
  addUserPasses(passes, phase, options);
  return passes.run(*module);
}

void PhaseRunner::map() {
  if (phaseOf(*module) < Phase::Flow)
    messages.check(runPhase(Phase::Flow));
  if (ruleRecorder != nullptr)
    ruleRecorder->recordLaunches(*module);
  if (resources != nullptr)
    resources->recordFlow(*module);
}

void PhaseRunner::mapUntilItFits() {
  const bool trains = hasBackwardPass(*module);
  while (true) {
    // The passes work in place, and only the last of them shows whether the graph is needed again.
    OwningOpRef<ModuleOp> unmapped = module->clone();
    map();
    const LogicalResult result = runPhase(Phase::Tile);
    if (succeeded(result) || !(shortenSections() || (trains && recomputeMore())))
      return messages.check(result);
    messages.clearErrors();
    module = std::move(unmapped);
  }
}

/// The mapper cuts a crowded section itself, unless that is a round of a loop, whose length an
/// earlier pass has chosen. A section of one loop nest can always be routed.
bool PhaseRunner::shortenSections() {
  if (failedPass != "tile-route" || options.mapping.maxStages == 1)
    return false;
  options.mapping.maxStages /= 2;
  messages.note(fmt::format("the links are too crowded; trying sections of at most {} loop nests",
                            options.mapping.maxStages));
  return true;
}

/// Only the memory plan knows whether a step fits, so that one that does is left alone.
bool PhaseRunner::recomputeMore() {
  const auto missing = (*module)->getAttrOfType<IntegerAttr>(missingBytesAttrName);
  if (!missing)
    return false;
  const Location nowhere = UnknownLoc::get(module->getContext());
  if (options.recompute != Recompute::Auto) {
    emitError(nowhere) << (options.recompute == Recompute::None
                               ? "or try --recompute auto, which keeps fewer activations"
                               : "that is with every layer recomputed");
    return false;
  }
  emitRemark(nowhere) << "the step needs " << formatBytes(missing.getInt())
                      << " more than the chip has, and is mapped again with more recomputed";
  // If that has gained too little once, small steps would take many more attempts.
  if (options.missingBytes > 0 && 2 * missing.getInt() > lastMissingBytes)
    options.recompute = Recompute::Layers;
  lastMissingBytes = missing.getInt();
  options.missingBytes += lastMissingBytes;
  return true;
}

} // namespace sn
