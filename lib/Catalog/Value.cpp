#include "lib/Catalog/Value.h"

#include "runtime/Base/Text.h"

#include <algorithm>
#include <cassert>

namespace sn::catalog {

void checkShape(const Shape &shape) {
  require(std::ssize(shape) <= maxRank, "a tensor has {} dimensions, and the limit is {}",
          shape.size(), maxRank);
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 0)
      fail("the shape {} has a negative size", formatShape(shape));
    if (size > maxElements / count)
      fail("the shape {} is past the limit of {} elements", formatShape(shape), maxElements);
    count *= std::max<int64_t>(size, 1);
  }
}

int64_t Value::dim(int64_t index) const { return wrapDim(index, rank()); }

Value Scope::wrap(Tensor tensor) {
  Value value(*this, tensor);
  if (std::ranges::find(viewBases, tensor) != viewBases.end())
    value.trailIndex = 0;
  return value;
}

Values Scope::wrapAll(const Tensors &tensors) {
  Values values;
  for (Tensor tensor : tensors)
    values.push_back(wrap(tensor));
  return values;
}

Value Scope::full(DType type, const Shape &shape, Number value) {
  checkShape(shape);
  return wrap(target.splat(type, shape, value.as(type)));
}

Value Scope::iota(const Shape &shape, int64_t dim) {
  checkShape(shape);
  return elementCount(shape) == 0 ? full(DType::I64, shape, 0) : wrap(target.iota(shape, dim));
}

Value Scope::constant(const Shape &shape, std::span<const int64_t> elements) {
  return wrap(target.constant(DType::I64, shape, std::as_bytes(elements)));
}

Value Scope::constant(const Shape &shape, std::span<const float> elements) {
  return wrap(target.constant(DType::F32, shape, std::as_bytes(elements)));
}

Value Scope::constant(DType type, const Shape &shape, std::span<const double> elements) {
  std::vector<std::byte> stored(elements.size() * byteWidth(type));
  convertElements(DType::F64, std::as_bytes(elements).data(), sizeof(double), std::ssize(elements),
                  type, stored.data());
  return wrap(target.constant(type, shape, stored));
}

void Scope::enableRandom(Tensor state, int64_t &streamCount) {
  seed = state;
  nextStream = &streamCount;
}

Value Scope::random(const Shape &shape) {
  assert(seed && "the operator must be registered as drawing random numbers");
  checkShape(shape);
  if (elementCount(shape) == 0)
    return full(DType::F32, shape, 0);
  return wrap(target.random(seed, (*nextStream)++, shape));
}

Value Scope::noteView(Value operand, const ViewStep &step, Tensor result) {
  Value value(*this, result);
  if (operand.trailIndex >= 0) {
    value.trailIndex = static_cast<int>(trail.size());
    trail.push_back({operand.trailIndex, step});
  }
  return value;
}

std::optional<View> Scope::viewOf(Value value) const {
  if (value.trailIndex < 0)
    return std::nullopt;
  View view;
  for (int index = value.trailIndex; index != 0; index = trail[index].previous)
    view.push_back(trail[index].step);
  std::ranges::reverse(view);
  return view;
}

Tensors tensorsOf(const Values &values) {
  Tensors tensors;
  for (Value value : values)
    tensors.push_back(value.tensor());
  return tensors;
}

int64_t wrapDim(int64_t dim, int64_t rank) {
  require(dim >= -rank && dim < rank, "a tensor of rank {} has no dimension {}", rank, dim);
  return dim < 0 ? dim + rank : dim;
}

Shape wrapDims(const Shape &dims, int64_t rank) {
  Shape wrapped;
  for (int64_t dim : dims) {
    dim = wrapDim(dim, std::max<int64_t>(rank, 1));
    require(!contains(wrapped, dim), "dimension {} is named twice", dim);
    wrapped.push_back(dim);
  }
  return rank == 0 ? Shape() : wrapped;
}

Shape dimRange(int64_t begin, int64_t end) {
  Shape dims;
  for (int64_t dim = begin; dim < end; ++dim)
    dims.push_back(dim);
  return dims;
}

Shape sizesOf(Value x, int64_t begin, int64_t end) {
  const Shape shape = x.shape();
  require(0 <= begin && begin <= end && end <= x.rank(),
          "a tensor of rank {} has too few dimensions", x.rank());
  return {shape.begin() + begin, shape.begin() + end};
}

Shape joined(Shape head, const Shape &tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

bool contains(const Shape &list, int64_t item) {
  return std::ranges::find(list, item) != list.end();
}

Shape perDim(const Shape &list, int64_t count, std::string_view what, int64_t least) {
  // Small enough that the product of two cannot overflow.
  constexpr int64_t most = int64_t{1} << 30;
  require(list.size() == 1 || std::ssize(list) == count, "'{}' needs 1 or {} values, not {}", what,
          count, list.size());
  for (int64_t each : list)
    require(each >= least && each <= most, "'{}' must be from {} to {}, not {}", what, least, most,
            each);
  return list.size() == 1 ? Shape(count, list[0]) : list;
}

Shape withInferredSize(Shape shape, int64_t count) {
  if (const auto unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    *unknown = 1;
    checkShape(shape);
    *unknown = count / std::max<int64_t>(elementCount(shape), 1);
  }
  return shape;
}

Shape broadcastShapes(const Shape &a, const Shape &b) {
  if (a.size() < b.size())
    return broadcastShapes(b, a);
  Shape result = a;
  for (size_t dim = 0; dim < b.size(); ++dim) {
    int64_t &size = result[a.size() - b.size() + dim];
    if (size == 1)
      size = b[dim];
    else if (b[dim] != 1 && b[dim] != size)
      fail("the shapes {} and {} do not broadcast", formatShape(a), formatShape(b));
  }
  return result;
}

} // namespace sn::catalog
