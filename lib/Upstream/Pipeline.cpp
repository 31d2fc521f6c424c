#include "dialects/Flow/FlowOps.h"
#include "dialects/Graph/GraphOps.h"
#include "sn/Upstream/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace sn {

void registerUpstreamDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, cf::ControlFlowDialect, linalg::LinalgDialect,
                  scf::SCFDialect, tensor::TensorDialect, tosa::TosaDialect>();
  func::registerInlinerExtension(registry);
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
}

bool needsImport(ModuleOp module) {
  bool hasOwn = false;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    for (Operation &op : function.getOps()) {
      const bool isOwn = isa_and_present<graph::GraphDialect, flow::FlowDialect>(op.getDialect());
      if (!isOwn && !isa<func::ReturnOp>(op))
        return true;
      hasOwn |= isOwn;
    }
  return !hasOwn;
}

void buildUpstreamConversion(OpPassManager &passes) {
  passes.addPass(createInlinerPass());
  passes.addPass(createSymbolDCEPass());
  // Without TOSA's validation, which refuses types that its lowering takes.
  tosa::addTosaToLinalgPasses(passes, {}, {}, std::nullopt);
  passes.addPass(createTosaToArithPass({.includeApplyRescale = true}));
  passes.addPass(createTosaToTensorPass());
  passes.addPass(createConvertElementwiseToLinalgPass());
  passes.addPass(createCanonicalizerPass());
  passes.addPass(createLowerAffinePass());
  passes.addPass(createConvertUpstreamToGraph());
}

} // namespace sn
