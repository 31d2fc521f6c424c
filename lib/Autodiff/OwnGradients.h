// Gradients that the model computes itself, in a `torch.autograd.Function` or a hook.
//
// The tracer appends that code to the forward pass, between three kinds of marker:
//
//   pin(x, after)                names the value that `x` has at that point, which follows `after`
//   gradient_of(x, site)         stands for the whole gradient of `x`, which goes no further
//   give_gradient(x, term, site) adds `term` to the gradient of `x`, after all that the site takes
//
// So a hook takes from and gives to one value, and a function takes from its results and gives to
// its operands. Of the sites on one value, that with the lower number comes first.

#pragma once

#include "lib/Autodiff/Pullback.h"
#include "lib/Autodiff/TrainingStep.h"

namespace sn::autodiff {

class OwnGradients {
public:
  /// Throws `Error` if the forward pass depends on a gradient.
  explicit OwnGradients(TrainingStep &step);

  /// Whether the operator is such code or a marker, and so no part of the forward pass.
  bool owns(mlir::Operation *op) const { return waiting.contains(op); }
  /// The values to which the model's code passes the gradient of `value`.
  llvm::SmallVector<mlir::Value> receiversOf(mlir::Value value) const;

  /// For when the gradients of the results of `producer` are complete. Hands them to the model's
  /// code, moves that to `at`, and adds what it gives to `gradients`.
  void passOn(mlir::Operation *producer, const ActiveValues &active, GradientSums &gradients,
              mlir::OpBuilder &at);
  /// Does the same for weights and inputs, and removes the markers and the code that never ran.
  void finish(const ActiveValues &active, GradientSums &gradients, mlir::OpBuilder &at);

private:
  struct Site {
    llvm::SmallVector<graph::CompositeOp> takers;
    llvm::SmallVector<graph::CompositeOp> givers;
    size_t served = 0;
    bool hasGradient = false;
  };

  void findWaitingCode(mlir::Operation *firstMarker);
  void serve(graph::CompositeOp taker, Site &site, const ActiveValues &active,
             GradientSums &gradients, mlir::OpBuilder &at);
  void moveCodeOf(mlir::Value term, mlir::OpBuilder &at);
  void joinBackwardPass(graph::CompositeOp op);

  TrainingStep &step;
  std::map<uint64_t, Site> sites;
  /// By the operator whose result they take, or by null for weights and inputs.
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<std::pair<graph::CompositeOp, Site *>>>
      takersAfter;
  /// What has not moved to the backward pass, with its distance from the function's end.
  llvm::DenseMap<mlir::Operation *, size_t> waiting;
};

} // namespace sn::autodiff
