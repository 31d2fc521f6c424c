#include "sn/PlaceRoute/Passes.h"

#include "dialects/Flow/KernelAttrs.h"
#include "dialects/Flow/PipelineOps.h"
#include "dialects/Flow/Target.h"
#include "dialects/Graph/TaskOps.h"
#include "dialects/Tile/TileOps.h"
#include "lib/PlaceRoute/ProgramBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_CONVERTFLOWTOTILE
#include "sn/PlaceRoute/Passes.h.inc"

namespace {

std::string bufferName(int64_t buffer) { return "buffer" + std::to_string(buffer); }

/// Adds the stage's units, the buffers that it writes, and the streams to and from it.
void convertStage(OpBuilder &builder, flow::StageOp op, const SectionStage &stage, size_t number) {
  const Location location = op.getLoc();
  const Kernel &kernel = stage.kernel;
  const auto collective = op->getAttrOfType<StringAttr>(graph::collectiveAttrName);
  const std::string name =
      (collective ? collective.str() : std::string(nameOf(kernel.kind))) + std::to_string(number);
  tile::Stage units;
  if (runsOnPcu(kernel.kind))
    units = tile::PcusOp::create(builder, location, name, op.getKernel(), stage.split,
                                 stage.expectedCycles, tile::SeatsAttr(), op.getTurnAttr());
  else
    units = tile::AddressGeneratorsOp::create(builder, location, name, op.getKernel(), stage.split,
                                              stage.expectedCycles, tile::SeatsAttr(),
                                              stage.argument());
  units.getBody().takeBody(op.getBody());
  units.getCombiner().takeBody(op.getCombiner());

  for (int64_t port = 0; port < std::ssize(stage.inputs); ++port)
    if (!kernel.readsOffChip(port))
      tile::StreamOp::create(builder, location, bufferName(stage.inputs[port]), name, port,
                             stage.inputBytes[port]);
  for (int64_t port = 0; port < std::ssize(stage.outputs) && !kernel.writesOffChip(); ++port) {
    const std::string buffer = bufferName(stage.outputs[port]);
    tile::PmusOp::create(builder, location, buffer, TypeAttr::get(op.getOutputs()[port].getType()),
                         tile::SeatsAttr());
    tile::StreamOp::create(builder, location, name, buffer, port, stage.outputBytes[port]);
  }
}

/// Leaves `op` without its scalar programs, for the caller to erase.
LogicalResult convertSection(flow::SectionOp op) {
  const FailureOr<Pipeline> pipeline = flow::readPipeline(op);
  if (failed(pipeline))
    return failure();
  OpBuilder builder(op);
  auto section = tile::SectionOp::create(
      builder, op.getLoc(), op.getSymName(), op.getType(), op.getRuleAttr(),
      static_cast<int64_t>(op.getArguments().size() + op.getYielded().size()),
      pipeline->expectedCycles, FloatAttr(), pipeline->overlapsIterations);
  builder.createBlock(&section.getBody());
  for (size_t number = 0; flow::StageOp stage : op.getBody().getOps<flow::StageOp>()) {
    convertStage(builder, stage, pipeline->stages[number], number);
    ++number;
  }
  return success();
}

struct ConvertFlowToTile : impl::ConvertFlowToTileBase<ConvertFlowToTile> {
  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  static LogicalResult convert(ModuleOp module) {
    const FailureOr<flow::Target> target = flow::readTarget(module);
    if (failed(target))
      return failure();
    const auto sections = llvm::to_vector(module.getOps<flow::SectionOp>());
    auto functions = llvm::to_vector_of<Operation *>(module.getOps<graph::PipelinesOp>());
    llvm::append_range(functions, module.getOps<func::FuncOp>());
    if (!functions.empty() && failed(convertFunctions(module, *target)))
      return failure();
    for (Operation *function : functions)
      function->erase();
    for (flow::SectionOp section : sections) {
      if (failed(convertSection(section)))
        return failure();
      section.erase();
    }
    return success();
  }
};

} // namespace
} // namespace sn
