// A pass plugin that turns each ReLU into one with an upper limit, as in ReLU6.

#include "dialects/Graph/GraphOps.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Catalog/ProgramWriter.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;
using namespace sn;

namespace {

/// Puts a minimum between the operator's body and its result.
void clip(graph::CompositeOp relu, float limit) {
  Operation *yield = relu.getBody().front().getTerminator();
  const catalog::Tensor result = catalog::wrap(yield->getOperand(0));
  const DType type = computeType(result.type());

  ProgramWriter code({type});
  const int clipped = code.apply(Opcode::Min, 0, code.constant(type, Scalar::ofReal(limit)));
  catalog::Builder builder = catalog::buildAt(OpBuilder(yield), relu.getLoc());
  const catalog::Tensors limited = builder.map({result}, code.finish({clipped}), {result.type()});
  yield->setOperands(catalog::unwrap(limited));
}

struct ClipActivations : PassWrapper<ClipActivations, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ClipActivations)

  ClipActivations() = default;
  // MLIR copies the options by itself.
  ClipActivations(const ClipActivations &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "clip-activations"; }
  StringRef getDescription() const override { return "Give each ReLU an upper limit"; }

  void runOnOperation() override {
    getOperation().walk([&](graph::CompositeOp op) {
      if (op.getOpType() == "relu" && isFloat(graph::dtypeOf(op.getResult(0))))
        clip(op, limit);
    });
  }

  Option<float> limit{*this, "limit", llvm::cl::desc("The largest result"), llvm::cl::init(6)};
};

} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "ClipActivations", "1",
          [] { PassRegistration<ClipActivations>(); }};
}
