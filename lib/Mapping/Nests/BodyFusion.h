#pragma once

#include "dialects/Graph/GraphOps.h"
#include "runtime/Program/Program.h"

namespace sn {

bool isSplat(mlir::Operation *op);

/// Decides which operands are computed inside the body of their user, and not read from a buffer.
class BodyFusion {
public:
  BodyFusion(mlir::Block &block, const Arch::Pcu &pcu);

  bool isFused(mlir::OpOperand &operand) const { return fused.contains(&operand); }
  int64_t inputLimit() const { return limit.inputs; }

private:
  /// Upper bounds on what a value takes of a PCU.
  struct Size {
    int64_t inputs = 0;
    int64_t operations = 0;
  };

  std::optional<Size> sizeIfFused(mlir::OpOperand &operand) const;
  void plan(mlir::Operation *op, int64_t ownOperations);

  Size limit;
  llvm::DenseMap<mlir::Operation *, Size> sizes;
  llvm::DenseSet<mlir::OpOperand *> fused;
};

} // namespace sn
