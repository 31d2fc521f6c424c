// Reshapes between stages, which only give a tensor's storage another shape.

#pragma once

#include "dialects/Graph/GraphOps.h"

namespace sn {

/// The value whose storage `value` is: itself, or what it is a reshape of.
inline mlir::Value stripReshapes(mlir::Value value) {
  while (auto reshape = value.getDefiningOp<graph::ReshapeOp>())
    value = reshape.getInput();
  return value;
}

/// A stage's result that a reshape reads would have to reach off-chip memory.
inline void eraseUnreadReshapes(mlir::Block &block) {
  for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (llvm::isa<graph::ReshapeOp>(op) && op.use_empty())
      op.erase();
}

} // namespace sn
