// What both training passes do to the model's function.

#pragma once

#include "dialects/Graph/GraphOps.h"
#include "sn/Autodiff/Options.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringMap.h"

namespace sn::autodiff {

std::string gradientNameOf(graph::ParameterOp weight);

class TrainingStep {
public:
  explicit TrainingStep(mlir::func::FuncOp function);

  mlir::func::FuncOp function() const { return main; }
  mlir::Block &block() { return main.front(); }

  /// By any of its names. Null if there is none.
  graph::ParameterOp find(llvm::StringRef name) const { return parameters.lookup(name); }
  /// The trainable weights among those that `optimizer` names, in the model's order.
  llvm::SmallVector<graph::ParameterOp> weightsOf(const OptimizerOptions &optimizer);
  /// Throws `Error` if the name is taken.
  mlir::Value addParameter(graph::Role role, const std::string &name, const Shape &shape,
                           Scalar fill = {}, DType type = DType::F32);
  mlir::Value addHyperparameter(const std::string &name, double value);
  /// Of one that nothing uses, and that an earlier pass added.
  void removeParameter(graph::ParameterOp parameter);

  bool hasGroups() const { return nextGroup > 0; }
  mlir::IntegerAttr newGroup();

private:
  mlir::func::FuncOp main;
  llvm::StringMap<graph::ParameterOp> parameters;
  /// New parameters stand first in the function, in the order in which they were added.
  mlir::Operation *lastAdded = nullptr;
  int64_t nextGroup = 0;
};

/// Calls `change` on the module's model, with `given` or else the options that `configFile` holds.
/// An `Error` becomes a diagnostic.
mlir::LogicalResult changeModel(
    mlir::ModuleOp module, const std::optional<TrainingOptions> &given,
    const std::string &configFile,
    llvm::function_ref<mlir::LogicalResult(TrainingStep &, const TrainingOptions &)> change);

} // namespace sn::autodiff
