// Follows the dimensions of an image through convolutions, pools and what lies between them.

#pragma once

#include "mlir/IR/Block.h"

#include <vector>

namespace sn::streaming {

/// A number for each *axis*: an image dimension that may be tiled.
using PerAxis = llvm::SmallVector<int64_t, 2>;

/// Along an axis, element `i` of a result reads `span` elements from `i * stride + offset` on.
struct Reach {
  int64_t stride = 1;
  int64_t offset = 0;
  int64_t span = 1;
};

/// An operation with one result, which can be computed tile by tile.
struct ImageOp {
  mlir::Operation *op = nullptr;
  /// Which dimensions of the result the spatial dimensions are.
  PerAxis dims;
  /// Likewise of the operands, all of which are images unless `op` is a contraction.
  PerAxis operandDims;
  /// Of a contraction, the operand that is not an image.
  mlir::OpOperand *weight = nullptr;
  llvm::SmallVector<Reach, 2> reach;
  /// How many pixels of the run's first image lie between two of the result's.
  PerAxis pitch;

  /// Whether a convolution or a pool begins with it.
  bool beginsWindows() const;
};

struct ImageRun {
  /// In program order.
  std::vector<ImageOp> ops;
  /// The images are a batch of this many, which the mapper can divide by itself.
  int64_t batchSize = 1;
};

/// The longest runs of operations in one group that agree on their spatial dimensions. A run ends
/// where something reads one of its images in another way.
std::vector<ImageRun> findImageRuns(mlir::Block &block);

} // namespace sn::streaming
