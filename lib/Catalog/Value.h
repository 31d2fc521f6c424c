// The tensors that operators are written on.

#pragma once

#include "lib/Catalog/Expr.h"
#include "runtime/Base/Error.h"
#include "sn/Catalog/Catalog.h"

namespace sn::catalog {

/// Refuses arguments that PyTorch would refuse, or that the catalogue does not support.
template <typename... Args>
void require(bool holds, fmt::format_string<Args...> format, Args &&...args) {
  if (!holds)
    fail(format, std::forward<Args>(args)...);
}

/// How many pieces or steps one operator may unroll into.
inline constexpr int64_t maxPieces = int64_t{1} << 16;

/// A tensor that knows the composite it is in.
class Value {
public:
  Value(Scope &scope, Tensor tensor) : owner(&scope), handle(tensor) {}

  DType type() const { return handle.type(); }
  Shape shape() const { return handle.shape(); }
  int64_t rank() const { return handle.rank(); }
  int64_t count() const { return elementCount(shape()); }
  /// Checks a dimension, which counts from the end if it is negative, and gives it from the start.
  int64_t dim(int64_t index) const;
  int64_t size(int64_t index) const { return handle.size(dim(index)); }

  Scope &scope() const { return *owner; }
  Tensor tensor() const { return handle; }
  /// The same elements, known to share no memory with an argument.
  Value copy() const { return {*owner, handle}; }

private:
  friend class Scope;

  Scope *owner;
  Tensor handle;
  /// If it is a view of a tensor that the scope follows: its place in the scope's trail.
  int trailIndex = -1;
};

using Values = std::vector<Value>;
using OptionalValue = std::optional<Value>;

/// The inside of one composite.
class Scope {
public:
  explicit Scope(Builder &builder) : target(builder) {}

  Builder &builder() const { return target; }
  Value wrap(Tensor tensor);
  Values wrapAll(const Tensors &tensors);

  Value full(DType type, const Shape &shape, Number value);
  Value iota(const Shape &shape, int64_t dim);
  Value arange(int64_t count) { return iota({count}, 0); }
  Value constant(const Shape &shape, std::span<const int64_t> elements);
  Value constant(const Shape &shape, std::span<const float> elements);
  Value constant(DType type, const Shape &shape, std::span<const double> elements);

  /// Uniform in [0, 1), and independent of every other draw.
  Value random(const Shape &shape);
  void enableRandom(Tensor state, int64_t &streamCount);

  /// Gives a new value to an argument of the operator.
  void update(Value argument, Value value) { updated.emplace_back(argument, value); }
  const std::vector<std::pair<Value, Value>> &updates() const { return updated; }

  /// `checkAll` is the way to call it.
  void addCheck(Check check) { checked.push_back(std::move(check)); }
  const std::vector<Check> &checks() const { return checked; }

  /// Starts recording the views that are taken of `base`.
  void followViewsOf(Tensor base) { viewBases.push_back(base); }
  /// `result`, which `step` made from `operand`.
  Value noteView(Value operand, const ViewStep &step, Tensor result);
  std::optional<View> viewOf(Value value) const;

private:
  struct TrailEntry {
    int previous = 0;
    ViewStep step;
  };

  Builder &target;
  Tensor seed;
  int64_t *nextStream = nullptr;
  std::vector<std::pair<Value, Value>> updated;
  std::vector<Check> checked;
  Tensors viewBases;
  /// The first entry stands for any of `viewBases`.
  std::vector<TrailEntry> trail{1};
};

Tensors tensorsOf(const Values &values);

/// Like `Value::dim`, for a tensor of this rank.
int64_t wrapDim(int64_t dim, int64_t rank);
/// Refuses a dimension that is named twice. A tensor of rank 0 accepts 0 and -1, and has neither.
Shape wrapDims(const Shape &dims, int64_t rank);
/// `begin`, `begin + 1`, ..., without `end`.
Shape dimRange(int64_t begin, int64_t end);
/// The sizes from `begin`, without `end`.
Shape sizesOf(Value x, int64_t begin, int64_t end);
Shape joined(Shape head, const Shape &tail);
bool contains(const Shape &list, int64_t item);
/// A size, stride or padding for each of `count` dimensions, from one for all or one for each.
Shape perDim(const Shape &list, int64_t count, std::string_view what, int64_t least);
/// Replaces a size of -1 by the one that makes `count` elements.
Shape withInferredSize(Shape shape, int64_t count);
Shape broadcastShapes(const Shape &a, const Shape &b);

} // namespace sn::catalog
