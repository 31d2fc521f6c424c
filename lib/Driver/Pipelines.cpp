#include "sn/Driver/Pipelines.h"

#include "dialects/Tile/TileOps.h"
#include "lib/Driver/SectionTiming.h"
#include "lib/Driver/Unrolling.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "sn/Autodiff/Passes.h"
#include "sn/Eval/Passes.h"
#include "sn/Fusion/Passes.h"
#include "sn/Mapping/Passes.h"
#include "sn/Partition/Passes.h"
#include "sn/Pipelining/Passes.h"
#include "sn/PlaceRoute/Passes.h"
#include "sn/Precision/Passes.h"
#include "sn/Simplify/Passes.h"
#include "sn/Streaming/Passes.h"
#include "sn/Upstream/Passes.h"

#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

namespace sn {
namespace {

void addStochasticRounding(OpPassManager &passes, const CompileOptions &options) {
  const RoundStochasticallyOptions wanted{.results = options.precision.stochasticResults,
                                          .accumulators = options.precision.stochasticAccumulators,
                                          .weightGradients =
                                              options.training && options.training->narrowGradients,
                                          .seed = options.seed};
  if (wanted.results || wanted.accumulators || wanted.weightGradients)
    passes.addPass(createRoundStochastically(wanted));
  if (wanted.weightGradients)
    passes.addPass(createPlaceCasts());
}

void addRowGrouping(OpPassManager &passes, const CompileOptions &options, int64_t parts) {
  // Lookups are grouped together if they have the same indices, which each has wrapped for itself.
  passes.addPass(createEliminateDuplicates());
  passes.addPass(createGroupRowsPass({.parts = parts, .explain = options.explain}));
}

void buildImportPhase(OpPassManager &passes) {
  buildUpstreamConversion(passes);
  passes.addPass(createCanonicalize());
}

void buildGraphPhase(OpPassManager &passes, const CompileOptions &options) {
  passes.addPass(createDecideChecks());
  if (options.fusion == FusionLevel::PerOperator)
    passes.addPass(createGroupOperators());
  if (options.fusion == FusionLevel::Rules)
    passes.addPass(createMatchRulesPass({.files = llvm::to_vector(options.rules.files),
                                         .addBuiltinRules = options.rules.addBuiltin,
                                         .explain = options.explain}));
  if (options.training)
    passes.addPass(createDifferentiate(*options.training));
  // Without an optimizer on the chip the host updates the weights, and needs all their digits.
  const bool hostTrains = options.training && options.training->optimizers.empty();
  passes.addPass(
      createAssignPrecision(options.precision.policy, {.keepTrainedWeights = hostTrains}));
  if (options.training)
    passes.addPass(createApplyOptimizer(*options.training));
  passes.addPass(createInlineComposites());
  passes.addPass(createSimplifyRepeats());
  passes.addPass(createUnrollRepeats(unrollingFor(options)));
  if (!options.precision.policy.changesNothing())
    passes.addPass(createQuantize(options.precision.policy, options.precision.calibration));
  // Once for the codes of experts, and again below, when the indices are folded.
  passes.addPass(createSimplifyLookupsPass());
  passes.addPass(createDeferWidening());
  // Moving a model's own casts would take operators out of the groups that the user asked for.
  if (options.fusion == FusionLevel::WholeGraph || !options.precision.policy.changesNothing())
    passes.addPass(createPlaceCasts());
  passes.addPass(createFoldConstants());
  passes.addPass(createCanonicalize());
  addStochasticRounding(passes, options);
  if (options.training && options.fusion == FusionLevel::WholeGraph)
    passes.addPass(createRecomputeActivations({.isAsked = options.recompute == Recompute::Layers}));
  passes.addPass(createSimplifyLookupsPass());
  passes.addPass(createExpandPrimitives());
  if (options.target.pipelineStages > 1 || options.parallel.microbatches > 1)
    passes.addPass(
        createSplitMicrobatches({.count = options.parallel.microbatches, .explain = true}));
  // Each chip groups the rows that partitioning gives it, unless the chips are to divide the
  // groups.
  if (options.parallel.expertGroups > 1)
    addRowGrouping(passes, options, options.parallel.expertGroups);
  if (options.target.chips > 1)
    passes.addPass(createPartition({.mode = options.parallel.mode,
                                    .narrowsSums = options.parallel.narrowsSums,
                                    .rank = options.parallel.rank,
                                    .extents = llvm::to_vector(options.mapping.extents),
                                    .pins = llvm::to_vector(options.parallel.pins),
                                    .explain = options.explain}));
  addRowGrouping(passes, options, 1);
  passes.addPass(createWriteStateRowsPass());
  passes.addPass(createSkipMaskedKeysPass({.explain = true}));
  // An index that was an iota may now come from data, and bands are joined.
  passes.addPass(createExpandPrimitives());
  passes.addPass(createSimplifyRepeats());
  // Under the user's own limits, an attention may have to be cut.
  const bool isLimited = !options.mapping.resourceShares.empty() ||
                         options.mapping.maxStages < MappingOptions().maxStages;
  passes.addPass(createStreamAttentionPass({.extents = llvm::to_vector(options.mapping.extents),
                                            .everywhere = options.fusion == FusionLevel::WholeGraph,
                                            .forbidCuts = !isLimited,
                                            .explain = true}));
  if (options.tileConvolutions)
    passes.addPass(createTileConvolutionsPass({.explain = true}));
  passes.addPass(createEliminateDuplicates());
}

void buildFlowPhase(OpPassManager &passes, const CompileOptions &options,
                    const std::shared_ptr<SolvedSections> &solved) {
  passes.addPass(createRecomputeLayers({.all = options.recompute == Recompute::Layers,
                                        .freedBytes = options.missingBytes,
                                        .explain = true}));
  // Blocks of attention and microbatches have been cut from widened tensors since.
  passes.addPass(createDeferWidening());
  passes.addPass(createEliminateDuplicates());
  passes.addPass(createOutlineTasks(
      {.replicaShares = options.parallel.shardsOptimizer ? options.minReplicas : 1,
       .explain = true}));
  passes.addPass(createGraphToFlowPass());
  passes.addPass(createUpdateInPlacePass());
  const MappingOptions &mapping = options.mapping;
  passes.addPass(createSpanRepeatsPass({.maxStages = mapping.maxStages, .explain = true}));
  passes.addPass(createRefineLoopsPass());
  passes.addPass(createMarkExtentsPass({.extents = llvm::to_vector(mapping.extents)}));
  passes.addPass(createApplyDecisionsPass({.file = mapping.decisions,
                                           .microbatch = mapping.microbatch,
                                           .spatial = mapping.spatial,
                                           .spatialBatches = mapping.spatialBatches}));
  const auto seed = static_cast<uint64_t>(options.seed);
  passes.addPass(createMapSectionsPass(
      {.maxStages = mapping.maxStages, .explain = true, .emitDecisions = mapping.emitDecisions},
      mapping.effort, timeOnSimulator(solved, seed), tryRouting(solved, seed)));
}

void buildTilePhase(OpPassManager &passes, const CompileOptions &options,
                    const std::shared_ptr<SolvedSections> &solved) {
  passes.addPass(createConvertFlowToTile());
  passes.addPass(createTileStreamWeights());
  // A model that does not fit the memory is refused before the slow work.
  passes.addPass(createTilePlanMemory());
  passes.addPass(createTilePlace(static_cast<uint64_t>(options.seed), solved));
  passes.addPass(createTileRoute(solved));
  passes.addPass(createTileCheckLegality());
}

/// Others' passes may fail in silence, or report an error and go on. Here they do neither.
struct RunUserPasses : PassWrapper<RunUserPasses, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RunUserPasses)

  RunUserPasses(OpPassManager passes, std::string text)
      : passes(std::move(passes)), text(std::move(text)) {}

  StringRef getArgument() const override { return "passes-after"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    passes.getDependentDialects(registry);
  }

  void runOnOperation() override {
    bool hasError = false;
    const ScopedDiagnosticHandler watcher(&getContext(), [&](Diagnostic &diagnostic) {
      hasError |= diagnostic.getSeverity() == DiagnosticSeverity::Error;
      return failure();
    });
    if (succeeded(runPipeline(passes, getOperation())) && !hasError)
      return;
    emitError(UnknownLoc::get(&getContext())) << "--passes-after " << quote(text) << " failed";
    signalPassFailure();
  }

  OpPassManager passes;
  std::string text;
};

struct GraphOptions : PassPipelineOptions<GraphOptions> {
  Option<bool> perOperator{*this, "o0", llvm::cl::desc("One section per operator")};
};

struct TileOptions : PassPipelineOptions<TileOptions> {
  Option<int64_t> seed{*this, "seed", llvm::cl::desc("Selects one of many good placements")};
};

} // namespace

void buildPhase(OpPassManager &passes, Phase phase, const CompileOptions &options,
                const std::shared_ptr<SolvedSections> &solved) {
  switch (phase) {
  case Phase::Import:
    return buildImportPhase(passes);
  case Phase::Graph:
    return buildGraphPhase(passes, options);
  case Phase::Flow:
    return buildFlowPhase(passes, options, solved);
  case Phase::Tile:
    return buildTilePhase(passes, options, solved);
  }
}

void addUserPasses(OpPassManager &passes, Phase phase, const CompileOptions &options) {
  for (const auto &[after, pipeline] : options.userPasses) {
    if (after != phase)
      continue;
    // Nested in the module's own pipeline, this anchor would match nothing.
    StringRef inner = StringRef(pipeline).trim();
    if (inner.ends_with(")") && inner.consume_front("builtin.module("))
      inner = inner.drop_back();
    std::string reason;
    llvm::raw_string_ostream stream(reason);
    OpPassManager own(ModuleOp::getOperationName(), OpPassManager::Nesting::Implicit);
    if (failed(parsePassPipeline(inner, own, stream)))
      fail("--passes-after: {} is no pipeline; sn-opt --help lists the passes and their options, "
           "and a plugin's need --load-pass-plugin\n{}",
           quote(pipeline), StringRef(reason).rtrim().str());
    passes.addPass(std::make_unique<RunUserPasses>(std::move(own), pipeline));
    if (phase == Phase::Tile)
      passes.addPass(createTileCheckLegality());
  }
}

Phase phaseOf(ModuleOp module) {
  if (!module.getOps<tile::ProgramOp>().empty())
    return Phase::Tile;
  return module.getOps<flow::SectionOp>().empty() ? Phase::Import : Phase::Flow;
}

void registerPipelines() {
  PassPipelineRegistration<>("sn-import", "From tosa, linalg, tensor, arith and math to composites",
                             buildImportPhase);
  PassPipelineRegistration<GraphOptions>(
      "sn-graph", "From composites to the primitives that the mapper takes",
      [](OpPassManager &passes, const GraphOptions &given) {
        buildGraphPhase(passes, {.fusion = given.perOperator ? FusionLevel::PerOperator
                                                             : FusionLevel::WholeGraph});
      });
  PassPipelineRegistration<>("sn-flow", "From primitives to tiled sections with their units",
                             [](OpPassManager &passes) {
                               buildFlowPhase(passes, {}, std::make_shared<SolvedSections>());
                             });
  PassPipelineRegistration<TileOptions>("sn-tile", "From sections to a placed and routed program",
                                        [](OpPassManager &passes, const TileOptions &given) {
                                          buildTilePhase(passes, {.seed = given.seed},
                                                         std::make_shared<SolvedSections>());
                                        });
}

} // namespace sn
