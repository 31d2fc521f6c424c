#include "lib/Driver/Unrolling.h"

#include "dialects/Flow/Target.h"
#include "sn/Driver/Pipelines.h"
#include "sn/Simplify/Unrolling.h"

using namespace mlir;

namespace sn {
namespace {

/// So many layers compile in seconds when unrolled, and the mapper can then cut them anywhere.
constexpr int64_t mostUnrolledLayers = 128;

bool looksAtEachOperator(const CompileOptions &options) {
  const PrecisionOptions &precision = options.precision;
  return options.fusion != FusionLevel::WholeGraph || !options.rules.emit.empty() ||
         !precision.policy.changesNothing() || precision.errorBudget || precision.numericsReport;
}

/// Chips exchange their parts, draws differ, and a batch is followed, trip by trip.
bool needsEachTrip(const CompileOptions &options, int64_t chips) {
  return chips > 1 || options.parallel.microbatches > 1 || options.precision.stochasticResults ||
         options.precision.stochasticAccumulators || options.mapping.spatial ||
         options.mapping.microbatch != 0;
}

bool namesEachLayer(const CompileOptions &options) {
  return options.training || !options.mapping.decisions.empty() ||
         !options.mapping.emitDecisions.empty();
}

} // namespace

LogicalResult unrollForFlags(ModuleOp module, const CompileOptions &options) {
  if (phaseOf(module) != Phase::Import)
    return success();
  const flow::Target target = flow::readTarget(module).value_or(flow::Target());
  const int64_t chips = target.chips * target.pipelineStages;
  return unrollRepeatedOperators(module, [&](graph::RepeatOp repeat) {
    if (looksAtEachOperator(options))
      return true;
    if (!repeat.getLayers())
      return false;
    // Only operations of the function itself update state in place.
    const auto isAssigned = [](Value result) {
      return llvm::any_of(result.getUsers(), llvm::IsaPred<graph::AssignOp>);
    };
    return repeat.getTrips() * repeat.getPeriod() <= mostUnrolledLayers ||
           needsEachTrip(options, chips) || namesEachLayer(options) ||
           llvm::any_of(repeat.getOutputs(), isAssigned);
  });
}

UnrollRepeatsOptions unrollingFor(const CompileOptions &options) {
  // A loop's cuts cost up to a launch. A training step gains that back sooner, from its gradients.
  const int64_t sections = options.training ? 2 : 4;
  return {.mostOperations = sections * options.mapping.maxStages,
          .all = needsEachTrip(options, options.target.chips) || !options.mapping.extents.empty()};
}

} // namespace sn
