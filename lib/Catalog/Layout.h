// Moving elements without computing. Dimensions may be negative, and what changes nothing builds
// nothing.

#pragma once

#include "lib/Catalog/Value.h"

namespace sn::catalog {

Value applyStep(Value x, const ViewStep &step);
Value applyView(Value base, const View &view);
/// `base`, with `value` in place of the elements that `view` picks.
Value replaceView(Value base, std::span<const ViewStep> view, Value value);
/// The same for the view that `pick` takes of its argument.
Value replacePart(Value base, const std::function<Value(Value)> &pick, Value value);

Value reshape(Value x, const Shape &shape);
Value flatten(Value x);
Value atLeast1d(Value x);
Value atLeast2d(Value x);
Value atLeast3d(Value x);
Value unsqueeze(Value x, int64_t dim);
/// The dimensions must have size 1.
Value squeeze(Value x, const Shape &dims);
/// Replaces a dimension with several, of which one may be -1.
Value splitDim(Value x, int64_t dim, Shape sizes);
Value mergeDims(Value x, int64_t first, int64_t last);
/// A vector as a tensor that broadcasts along all but `dim` of a tensor of this rank.
Value alongDim(Value vector, int64_t dim, int64_t rank);

Value permute(Value x, const Shape &permutation);
Value moveDims(Value x, const Shape &sources, const Shape &destinations);
Value swapDims(Value x, int64_t a, int64_t b);
/// By NumPy's rules, so the rank may grow.
Value broadcast(Value x, const Shape &shape);

Value slice(Value x, int64_t dim, int64_t start, int64_t size, int64_t step = 1);
Value select(Value x, int64_t dim, int64_t index);
Value flip(Value x, int64_t dim);
/// The diagonal becomes the last dimension.
Value diagonal(Value x, int64_t offset, int64_t dim1, int64_t dim2);
/// As `Builder::window`.
Value window(Value x, int64_t dim, int64_t size, int64_t stride, int64_t dilation = 1);

/// Pads the last dimensions. A negative amount crops.
Value pad(Value x, const Shape &low, const Shape &high, Number fill);
Value concat(const Values &parts, int64_t dim);
Value stack(const Values &parts, int64_t dim);
/// Moves the first `count` elements along `dim` to the end.
Value rotateLeft(Value x, int64_t dim, int64_t count);
/// Each element along `dim`, `times` in a row.
Value repeatEach(Value x, int64_t dim, int64_t times);

/// As `Builder::gather`, with indices that broadcast against each other.
Value gather(Value table, const Values &indices);
/// Replaces dimension `dim` with those of `index`.
Value take(Value x, int64_t dim, Value index);
/// `result[.., i, ..] = x[.., index[.., i, ..], ..]`, with the shape of `index`.
Value takeAlong(Value x, int64_t dim, Value index);

/// Merges an old and a new element. Null keeps the new one.
using Combiner = Expr (*)(Expr, Expr);
ScalarProgram recordCombiner(Combiner combiner, DType type);

/// The inverses of `gather` and `takeAlong`. The updates broadcast.
Value scatter(Value table, const Values &indices, Value updates, Combiner combiner = nullptr);
Value scatterAlong(Value x, int64_t dim, Value index, Value updates, Combiner combiner = nullptr);

} // namespace sn::catalog
