#include "lib/Driver/Frontend.h"

#include "dialects/Flow/FlowOps.h"
#include "dialects/Flow/Target.h"
#include "lib/Driver/Layers.h"
#include "lib/Driver/Multigraph.h"
#include "lib/Driver/Unrolling.h"
#include "runtime/Arch/ArchLoader.h"
#include "runtime/Arch/Mismatches.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/ModelFiles.h"
#include "sn/Autodiff/OperatorGradients.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Driver/Parsing.h"
#include "sn/Driver/Pipelines.h"
#include "sn/Eval/Constants.h"
#include "sn/Import/Onnx.h"
#include "sn/Import/Pt2.h"
#include "sn/Mapping/Passes.h"
#include "sn/Precision/Passes.h"
#include "sn/Upstream/Passes.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/MemoryBufferRef.h"

using namespace mlir;

namespace sn {
namespace {

std::string readIr(const Path &path) {
  if (std::error_code ignored; is_regular_file(path, ignored))
    if (const MappedFile file(path); isBytecode(llvm::MemoryBufferRef(asText(file.bytes()), "")))
      return std::string(asText(file.bytes()));
  return readTextFile(path);
}

OwningOpRef<ModuleOp> parseModule(MLIRContext &context, const CompileOptions &options,
                                  const Messages &messages) {
  if (!options.dims.empty())
    fail("{}: --dim has nothing to bind, since all sizes in an .mlir file are fixed",
         options.model);
  if (!options.constants.empty())
    fail("{}: --constant needs a .pt2 or ONNX file; in an .mlir file, write the constant",
         options.model);
  OwningOpRef<ModuleOp> module = parseIr(context, readIr(options.model), options.model);
  messages.check(success(static_cast<bool>(module)));
  if (phaseOf(*module) != Phase::Tile && module->getOps<func::FuncOp>().empty())
    fail("{}: there is no function; a model is a 'func.func @main'", options.model);
  if (phaseOf(*module) == Phase::Import && needsImport(*module)) {
    PassManager passes(&context);
    buildPhase(passes, Phase::Import, options, nullptr);
    messages.check(passes.run(*module));
  }
  return module;
}

OwningOpRef<ModuleOp> importModule(MLIRContext &context, const CompileOptions &options,
                                   Messages &messages) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  std::vector<GraphFile> graphs{{options.graphName, options.model}};
  llvm::append_range(graphs, options.otherGraphs);
  const ImportOptions wanted{options.dims, options.training.has_value(), options.constants};
  for (const auto &[name, model] : graphs) {
    catalog::Builder builder = catalog::buildFunction(*module, name);
    const ImportResult result =
        isOnnxFile(model) ? importOnnx(model, wanted, builder,
                                       std::bind_front(eval::evaluateConstants, std::ref(context)))
                          : importPt2(model, wanted, builder, pullBackOperator);
    for (const std::string &warning : result.warnings)
      messages.warn(warning);
    typePackedWeights(&module->getBody()->back());
    try {
      if (result.layers)
        repeatLayers(cast<func::FuncOp>(module->getBody()->back()), *result.layers);
    } catch (const Error &error) {
      fail("{}: {}; trace every layer", model, error.what());
    }
  }
  return module;
}

/// A number that the flags leave out stays as in `target`, and so does one chip for each stage.
void divideChips(flow::Target &target, const CompileOptions &options) {
  const TargetOptions &wanted = options.target;
  const int64_t stages = wanted.pipelineStages != 0 ? wanted.pipelineStages : target.pipelineStages;
  const int64_t earlier = target.chips > 1 ? target.chips * target.pipelineStages : stages;
  const int64_t chips = wanted.chips != 0 ? wanted.chips : earlier;
  if (chips % stages != 0)
    fail("{}: {} pipeline stages cannot share {} chips; give both --n-chips and "
         "--pipeline-parallel, to replace the file's",
         options.model, stages, chips);
  target.chips = chips / stages;
  target.pipelineStages = stages;
}

void chooseTarget(ModuleOp module, const CompileOptions &options, Messages &messages) {
  std::optional<flow::Target> recorded;
  if (module->hasAttr(flow::targetAttrName)) {
    const FailureOr<flow::Target> read = flow::readTarget(module);
    messages.check(read);
    recorded = read;
  }
  const TargetOptions &wanted = options.target;
  flow::Target target = recorded.value_or(flow::Target{});
  if (!recorded || !wanted.arch.empty() || !wanted.overrides.empty()) {
    const bool isFilesChip = recorded && wanted.arch.empty();
    target.arch = isFilesChip
                      ? overrideArch(recorded->arch, wanted.overrides)
                      : loadArch(wanted.arch.empty() ? defaultArch : wanted.arch, wanted.overrides);
    for (const std::string &mismatch : findMismatches(target.arch))
      messages.warn(fmt::format("{}: {}", target.arch.name, mismatch));
    const bool keepsTiles = isFilesChip ? recorded->tiles < recorded->arch.tiles
                                        : recorded && recorded->arch == target.arch;
    if (!keepsTiles)
      target.tiles = target.arch.tiles;
  }
  target.tiles = wanted.tiles != 0 ? wanted.tiles : target.tiles;
  divideChips(target, options);
  // The command line was checked without the pipeline stages that an `.mlir` file names.
  if (phaseOf(module) < Phase::Flow)
    requireOptionsToSuit(options, target.chips, target.pipelineStages);
  if (target.chips * target.pipelineStages > 1 && target.arch.chipLink.ports == 0)
    fail("{} has no links between chips; leave out --n-chips, or set chip_link.ports",
         target.arch.name);
  if (target.tiles > target.arch.tiles)
    fail("--num-tiles is {}, but {} has {}", target.tiles, target.arch.name, target.arch.tiles);
  if (recorded && phaseOf(module) != Phase::Import && target != *recorded)
    fail("{}: it is already mapped to {} with --num-tiles {}; leave the chip's flags out, or start "
         "from the model",
         options.model, recorded->arch.name, recorded->tiles);
  flow::setTarget(module, target);
  if (const std::vector<double> &shares = options.mapping.resourceShares; !shares.empty())
    module->setAttr(resourcesAttrName, DenseF64ArrayAttr::get(module.getContext(), shares));
}

} // namespace

OwningOpRef<ModuleOp> loadModel(MLIRContext &context, const CompileOptions &options,
                                Messages &messages, llvm::function_ref<Path()> weightsStem) {
  const bool isMlir = isIrFile(options.model);
  if (!options.otherGraphs.empty() && (isMlir || options.training))
    fail("{}: several graphs are {}", options.model,
         isMlir ? "several functions in an .mlir file, so leave --graph out"
                : "for inference only; compile a training step on its own");
  OwningOpRef<ModuleOp> module =
      isMlir ? parseModule(context, options, messages) : importModule(context, options, messages);
  outlineWeights(*module, weightsStem);
  bindRegions(*module, options.regions);
  if (!options.otherGraphs.empty() || !options.regions.empty())
    shareParameters(*module);
  chooseTarget(*module, options, messages);
  if (phaseOf(*module) == Phase::Import) {
    PassManager passes(&context);
    addUserPasses(passes, Phase::Import, options);
    messages.check(passes.empty() ? success() : passes.run(*module));
  }
  messages.check(unrollForFlags(*module, options));
  return module;
}

} // namespace sn
