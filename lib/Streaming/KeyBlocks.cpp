#include "lib/Streaming/KeyBlocks.h"

using namespace mlir;

namespace sn::streaming {
namespace {

using graph::sizesOf;

/// Keeps the copies of a mask that several layers compute from being merged, and so stored, again.
constexpr StringLiteral copyAttrName = "streaming.attention";
/// A mask of more maps and casts than this is read from memory instead.
constexpr int64_t mostRepeatedOperations = 12;

/// Given the places of a view's dimensions, those of its operand's; nothing if it mixes them.
std::optional<Shape> placesBefore(Operation *view, const Shape &places) {
  if (isa_and_nonnull<graph::BroadcastOp>(view))
    return places;
  if (!isa_and_nonnull<graph::TransposeOp, graph::ReshapeOp>(view))
    return std::nullopt;
  const ArrayRef<int64_t> from = sizesOf(view->getOperand(0));
  Shape before(from.size());
  if (auto transpose = dyn_cast<graph::TransposeOp>(view)) {
    for (auto [source, place] : llvm::zip_equal(transpose.getPermutation(), places))
      before[source] = place;
    return before;
  }
  size_t dim = 0;
  for (auto [size, place] : llvm::zip_equal(sizesOf(view->getResult(0)), places)) {
    if (size == 1)
      continue;
    while (from[dim] == 1)
      ++dim;
    if (from[dim] != size)
      return std::nullopt;
    before[dim++] = place;
  }
  return before;
}

/// Whether it has a row of keys for each query, and so grows with the square of the sequence.
bool isSquare(Value value, const Shape &places, int64_t keyPlace) {
  auto runsAlong = [&](int64_t wanted) {
    return llvm::any_of(llvm::zip_equal(places, sizesOf(value)), [&](auto dim) {
      return std::get<0>(dim) == wanted && std::get<1>(dim) != 1;
    });
  };
  return runsAlong(keyPlace) && runsAlong(keyPlace - 1);
}

/// What it takes to compute a mask for each score.
struct Recipe {
  int64_t operations = 0;
  int64_t inputs = 0;
  int64_t squareInputs = 0;

  bool isCheap() const { return operations <= mostRepeatedOperations && squareInputs <= 1; }

  void add(Value value, const Shape &places, int64_t keyPlace) {
    Operation *op = value.getDefiningOp();
    if (!isCheap() || isGenerated(value))
      return;
    if (const std::optional<Shape> before = placesBefore(op, places))
      return add(op->getOperand(0), *before, keyPlace);
    const bool square = isSquare(value, places, keyPlace);
    if (!square || !isPointwise(op)) {
      ++inputs;
      squareInputs += square ? 1 : 0;
      return;
    }
    ++operations;
    for (Value operand : op->getOperands())
      add(operand, places, keyPlace);
  }
};

} // namespace

Shape KeyBlocks::splitShape(ArrayRef<int64_t> sizes, int64_t dim) const {
  Shape shape = sizes.vec();
  shape[dim] = blockSize;
  shape.insert(shape.begin() + dim, count());
  return shape;
}

Tensor KeyBlocks::split(catalog::Builder &builder, Tensor tensor, int64_t dim) const {
  const Shape none(tensor.rank());
  Shape high = none;
  high[dim] = padding();
  return builder.reshape(builder.pad(tensor, none, high, Scalar()),
                         splitShape(tensor.shape(), dim));
}

Tensor KeyBlocks::keyNumbers(catalog::Builder &builder, const Shape &shape, int64_t first) {
  Shape merged(shape.begin(), shape.end() - 1);
  merged.back() *= shape.back();
  return builder.reshape(countFrom(builder, first, merged, std::ssize(merged) - 1), shape);
}

Tensor KeyBlocks::splitMask(catalog::Builder &builder, Value mask) const {
  return rebuild(builder, mask, firstDims(rankOf(mask)),
                 splitShape(sizesOf(mask), rankOf(mask) - 1));
}

/// `places` says which dimension of the scores, before they are split, each of `value` is.
Tensor KeyBlocks::rebuild(catalog::Builder &builder, Value value, const Shape &places,
                          const Shape &shape) const {
  const int64_t keyPlace = std::ssize(shape) - 2;
  Operation *op = value.getDefiningOp();
  if (const std::optional<Shape> before = placesBefore(op, places))
    return rebuild(builder, op->getOperand(0), *before, shape);
  if (const std::optional<Scalar> splat = graph::splatValueOf(value))
    return builder.splat(graph::dtypeOf(value), shape, *splat);
  if (const std::optional<Count> count = matchCount(value);
      count && sizesOf(value)[count->dim] > 1) {
    const int64_t place = places[count->dim];
    return builder.cast(place == keyPlace ? keyNumbers(builder, shape, count->first)
                                          : countFrom(builder, count->first, shape, place),
                        graph::dtypeOf(value));
  }
  Recipe recipe;
  recipe.add(value, places, keyPlace);
  if (recipe.operations > 0 && recipe.isCheap() && recipe.inputs <= mostMaskInputs) {
    Tensors operands;
    for (Value operand : op->getOperands())
      operands.push_back(rebuild(builder, operand, places, shape));
    const Tensor copy = repeatPointwise(builder, op, operands);
    catalog::unwrap(copy).getDefiningOp()->setDiscardableAttr(
        copyAttrName, mlir::Builder(op->getContext()).getI64IntegerAttr(serial));
    return copy;
  }
  Tensor stored = catalog::wrap(value);
  Shape splitPlaces = places;
  for (auto [dim, size] : llvm::enumerate(sizesOf(value)))
    if (places[dim] == keyPlace && size != 1) {
      const auto position = static_cast<int64_t>(dim);
      stored = split(builder, stored, position);
      splitPlaces.insert(splitPlaces.begin() + position + 1, keyPlace + 1);
    }
  return builder.spread(stored, splitPlaces, shape);
}

} // namespace sn::streaming
