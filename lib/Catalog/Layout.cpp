#include "lib/Catalog/Layout.h"

#include "lib/Catalog/Compute.h"
#include "runtime/Base/Text.h"

#include <algorithm>

namespace sn::catalog {
namespace {

using Kind = ViewStep::Kind;

Tensor buildStep(Builder &builder, Tensor x, const ViewStep &step) {
  const Shape &a = step.arguments;
  switch (step.kind) {
  case Kind::Reshape:
    return builder.reshape(x, a);
  case Kind::Transpose:
    return builder.transpose(x, a);
  case Kind::Broadcast:
    return builder.broadcast(x, a);
  case Kind::Slice:
    return builder.slice(x, a[0], a[1], a[2], a[3]);
  case Kind::Window:
    break;
  }
  return builder.window(x, a[0], a[1], a[2], a[3]);
}

Value replaceStep(Value base, const ViewStep &step, Value value) {
  const Shape &a = step.arguments;
  if (step.kind == Kind::Reshape)
    return reshape(value, base.shape());
  if (step.kind == Kind::Transpose)
    return moveDims(value, dimRange(0, value.rank()), a);
  if (step.kind == Kind::Slice && a[3] == 1) {
    const int64_t dim = a[0];
    const int64_t end = a[1] + a[2];
    return concat({slice(base, dim, 0, a[1]), value, slice(base, dim, end, base.size(dim) - end)},
                  dim);
  }
  // Any other step tells where its elements come from when it is applied to their positions.
  const Value positions = applyStep(reshape(base.scope().arange(base.count()), base.shape()), step);
  return reshape(scatter(flatten(base), {positions}, value), base.shape());
}

Values broadcastIndices(const Values &indices) {
  Shape shape;
  for (Value index : indices) {
    require(kindOf(index.type()) == kindOf(DType::I64), "indices must be integers, not {}",
            nameOf(index.type()));
    shape = broadcastShapes(shape, index.shape());
  }
  Values result;
  for (Value index : indices)
    result.push_back(broadcast(index, shape));
  return result;
}

Shape gatheredShape(Value table, const Values &indices) {
  return joined(indices.front().shape(), sizesOf(table, std::ssize(indices), table.rank()));
}

Values coordinatesAlong(Value x, int64_t dim, Value index) {
  require(index.rank() == x.rank(), "the index has rank {}, but the tensor has rank {}",
          index.rank(), x.rank());
  Values coordinates;
  for (int64_t each = 0; each < x.rank(); ++each)
    coordinates.push_back(each == x.dim(dim) ? index : x.scope().iota(index.shape(), each));
  return coordinates;
}

} // namespace

Value applyStep(Value x, const ViewStep &step) {
  return x.scope().noteView(x, step, buildStep(x.scope().builder(), x.tensor(), step));
}

Value applyView(Value base, const View &view) {
  for (const ViewStep &step : view)
    base = applyStep(base, step);
  return base;
}

Value replaceView(Value base, std::span<const ViewStep> view, Value value) {
  if (view.empty())
    return value;
  if (value.count() == 0)
    return base;
  if (view.size() > 1)
    value = replaceView(applyStep(base, view.front()), view.subspan(1), value);
  return replaceStep(base, view.front(), value);
}

Value replacePart(Value base, const std::function<Value(Value)> &pick, Value value) {
  Scope tracer(base.scope().builder());
  tracer.followViewsOf(base.tensor());
  const Value part = pick(tracer.wrap(base.tensor()));
  return replaceView(base, *tracer.viewOf(part), broadcast(cast(value, base.type()), part.shape()));
}

Value reshape(Value x, const Shape &shape) {
  if (shape == x.shape())
    return x;
  checkShape(shape);
  return applyStep(x, {Kind::Reshape, shape});
}

Value flatten(Value x) { return reshape(x, {x.count()}); }
Value atLeast1d(Value x) { return x.rank() == 0 ? flatten(x) : x; }
Value atLeast2d(Value x) { return x.rank() < 2 ? reshape(x, {1, x.count()}) : x; }
Value atLeast3d(Value x) { return x.rank() < 3 ? unsqueeze(atLeast2d(x), -1) : x; }

Value unsqueeze(Value x, int64_t dim) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + wrapDim(dim, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value squeeze(Value x, const Shape &dims) {
  const Shape dropped = wrapDims(dims, x.rank());
  Shape shape;
  for (int64_t dim = 0; dim < x.rank(); ++dim)
    if (!contains(dropped, dim))
      shape.push_back(x.size(dim));
  return reshape(x, shape);
}

Value splitDim(Value x, int64_t dim, Shape sizes) {
  dim = x.dim(dim);
  sizes = withInferredSize(std::move(sizes), x.size(dim));
  return reshape(x, joined(joined(sizesOf(x, 0, dim), sizes), sizesOf(x, dim + 1, x.rank())));
}

Value mergeDims(Value x, int64_t first, int64_t last) {
  const int64_t begin = x.dim(first);
  const int64_t end = x.dim(last) + 1;
  const Shape head = joined(sizesOf(x, 0, begin), {elementCount(sizesOf(x, begin, end))});
  return reshape(x, joined(head, sizesOf(x, end, x.rank())));
}

Value alongDim(Value vector, int64_t dim, int64_t rank) {
  Shape shape(rank, 1);
  shape[wrapDim(dim, rank)] = vector.count();
  return reshape(vector, shape);
}

Value permute(Value x, const Shape &permutation) {
  const Shape dims = wrapDims(permutation, x.rank());
  return dims == dimRange(0, x.rank()) ? x : applyStep(x, {Kind::Transpose, dims});
}

Value moveDims(Value x, const Shape &sources, const Shape &destinations) {
  const Shape from = wrapDims(sources, x.rank());
  const Shape to = wrapDims(destinations, x.rank());
  require(from.size() == to.size(), "{} dimensions cannot move to {} places", from.size(),
          to.size());
  Shape permutation(x.rank(), -1);
  for (size_t index = 0; index < from.size(); ++index)
    permutation[to[index]] = from[index];
  for (int64_t dim = 0; dim < x.rank(); ++dim)
    if (!contains(from, dim))
      *std::ranges::find(permutation, -1) = dim;
  return permute(x, permutation);
}

Value swapDims(Value x, int64_t a, int64_t b) {
  return x.rank() == 0 || x.dim(a) == x.dim(b) ? x : moveDims(x, {a, b}, {b, a});
}

Value broadcast(Value x, const Shape &shape) {
  if (shape == x.shape())
    return x;
  checkShape(shape);
  if (broadcastShapes(x.shape(), shape) != shape)
    fail("the shape {} does not broadcast to {}", formatShape(x.shape()), formatShape(shape));
  x = reshape(x, joined(Shape(shape.size() - x.rank(), 1), x.shape()));
  return shape == x.shape() ? x : applyStep(x, {Kind::Broadcast, shape});
}

Value slice(Value x, int64_t dim, int64_t start, int64_t size, int64_t step) {
  if (size == 0)
    start = 0;
  if (size <= 1)
    step = 1;
  if (start == 0 && step == 1 && size == x.size(dim))
    return x;
  return applyStep(x, {Kind::Slice, {x.dim(dim), start, size, step}});
}

Value select(Value x, int64_t dim, int64_t index) {
  const int64_t size = x.size(dim);
  require(index >= -size && index < size, "index {} is outside a dimension of size {}", index,
          size);
  return squeeze(slice(x, dim, index < 0 ? index + size : index, 1), {dim});
}

Value flip(Value x, int64_t dim) { return slice(x, dim, x.size(dim) - 1, x.size(dim), -1); }

Value diagonal(Value x, int64_t offset, int64_t dim1, int64_t dim2) {
  const int64_t rows = x.size(dim1);
  const int64_t columns = x.size(dim2);
  offset = std::clamp(offset, -rows, columns);
  const int64_t length =
      offset >= 0 ? std::min(rows, columns - offset) : std::min(rows + offset, columns);
  const Value flat = mergeDims(moveDims(x, {dim1, dim2}, {-2, -1}), -2, -1);
  return slice(flat, -1, offset >= 0 ? offset : -offset * columns, length, columns + 1);
}

Value window(Value x, int64_t dim, int64_t size, int64_t stride, int64_t dilation) {
  return applyStep(x, {Kind::Window, {x.dim(dim), size, stride, dilation}});
}

Value pad(Value x, const Shape &low, const Shape &high, Number fill) {
  const int64_t first = x.rank() - std::ssize(low);
  require(first >= 0, "a tensor of rank {} cannot be padded in {} dimensions", x.rank(),
          low.size());
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  Shape shape = x.shape();
  for (int64_t dim = first; dim < x.rank(); ++dim) {
    const int64_t head = std::clamp(low[dim - first], -maxElements, maxElements);
    const int64_t tail = std::clamp(high[dim - first], -maxElements, maxElements);
    const int64_t start = std::max<int64_t>(-head, 0);
    const int64_t kept = shape[dim] - start + std::min<int64_t>(tail, 0);
    x = slice(x, dim, start, std::max<int64_t>(kept, 0));
    before[dim] = std::max<int64_t>(head, 0);
    after[dim] = std::max<int64_t>(tail, 0);
    shape[dim] += head + tail;
  }
  if (shape == x.shape())
    return x;
  checkShape(shape);
  Scope &scope = x.scope();
  if (x.count() == 0)
    return scope.full(x.type(), shape, fill);
  return scope.wrap(scope.builder().pad(x.tensor(), before, after, fill.as(x.type())));
}

Value concat(const Values &parts, int64_t dim) {
  require(!parts.empty(), "it needs at least one tensor");
  Values filled = parts;
  std::erase_if(filled, [&](Value part) { return part.size(dim) == 0; });
  if (filled.size() <= 1)
    return filled.empty() ? parts.front() : filled.front();
  Scope &scope = parts.front().scope();
  return scope.wrap(scope.builder().concat(tensorsOf(filled), filled.front().dim(dim)));
}

Value stack(const Values &parts, int64_t dim) {
  Values layers;
  for (Value part : parts)
    layers.push_back(unsqueeze(part, dim));
  return concat(layers, dim);
}

Value rotateLeft(Value x, int64_t dim, int64_t count) {
  return concat({slice(x, dim, count, x.size(dim) - count), slice(x, dim, 0, count)}, dim);
}

Value repeatEach(Value x, int64_t dim, int64_t times) {
  dim = x.dim(dim);
  if (times == 1)
    return x;
  const Value column = unsqueeze(x, dim + 1);
  Shape shape = column.shape();
  shape[dim + 1] = times;
  return mergeDims(broadcast(column, shape), dim, dim + 1);
}

Value gather(Value table, const Values &indices) {
  Scope &scope = table.scope();
  const Values full = broadcastIndices(indices);
  if (const Shape shape = gatheredShape(table, full); contains(shape, 0))
    return scope.full(table.type(), shape, 0);
  require(table.count() > 0, "an empty tensor cannot be indexed");
  return scope.wrap(scope.builder().gather(table.tensor(), tensorsOf(full)));
}

Value take(Value x, int64_t dim, Value index) {
  dim = x.dim(dim);
  const Value rows = gather(moveDims(x, {dim}, {0}), {index});
  return moveDims(rows, dimRange(0, index.rank()), dimRange(dim, dim + index.rank()));
}

Value takeAlong(Value x, int64_t dim, Value index) {
  if (index.count() == 0)
    return x.scope().full(x.type(), index.shape(), 0);
  x = atLeast1d(x);
  return reshape(gather(x, coordinatesAlong(x, dim, atLeast1d(index))), index.shape());
}

ScalarProgram recordCombiner(Combiner combiner, DType type) {
  ScalarProgram program;
  if (combiner == nullptr)
    return program;
  type = computeType(type);
  program.arguments = {type, type};
  const Expr result = combiner(Expr::argument(program, 0), Expr::argument(program, 1));
  program.results = {result.materialize(program, type)};
  return program;
}

Value scatter(Value table, const Values &indices, Value updates, Combiner combiner) {
  Scope &scope = table.scope();
  const Values full = broadcastIndices(indices);
  updates = broadcast(updates, gatheredShape(table, full));
  if (updates.count() == 0)
    return table;
  require(table.count() > 0, "an empty tensor cannot be indexed");
  return scope.wrap(scope.builder().scatter(table.tensor(), tensorsOf(full), updates.tensor(),
                                            recordCombiner(combiner, table.type())));
}

Value scatterAlong(Value x, int64_t dim, Value index, Value updates, Combiner combiner) {
  if (index.count() == 0)
    return x;
  const Value table = atLeast1d(x);
  const Values coordinates = coordinatesAlong(table, dim, atLeast1d(index));
  return reshape(scatter(table, coordinates, updates, combiner), x.shape());
}

} // namespace sn::catalog
