// The shapes of primitives' results, for those who build them and for their verifiers.
//
// Arguments that do not fit give an arbitrary shape, so that a builder can leave the complaint to
// the verifier.

#pragma once

#include "runtime/Base/Shape.h"

#include "mlir/IR/ValueRange.h"

namespace sn::graph {

using Sizes = llvm::ArrayRef<int64_t>;

inline bool hasDim(Sizes shape, int64_t dim) { return dim >= 0 && dim < std::ssize(shape); }

/// 0, 1, .., `count` - 1.
Shape firstDims(int64_t count);

/// How many windows of `size` elements fit in `length`.
int64_t windowCount(int64_t length, int64_t size, int64_t stride, int64_t dilation);

Shape withSize(Sizes shape, int64_t dim, int64_t size);
Shape reducedShape(Sizes shape, Sizes dims);
Shape contractedShape(Sizes lhs, Sizes lhsLabels, Sizes rhs, Sizes rhsLabels, Sizes resultLabels);
Shape transposedShape(Sizes shape, Sizes permutation);
Shape paddedShape(Sizes shape, Sizes low, Sizes high);
Shape concatenatedShape(mlir::ValueRange inputs, int64_t dim);
Shape windowedShape(Sizes shape, int64_t dim, int64_t size, int64_t stride, int64_t dilation);
Shape unwindowedShape(Sizes shape, int64_t dim, int64_t length);
Shape gatheredShape(Sizes table, mlir::ValueRange indices);

} // namespace sn::graph
