#include "lib/Catalog/Compute.h"

#include <algorithm>
#include <cmath>

namespace sn::catalog {
namespace {

DType promotePair(DType a, DType b) {
  if (a == b)
    return a;
  if (kindOf(a) != kindOf(b))
    return kindOf(a) > kindOf(b) ? a : b;
  for (const DType holder : {a, b, DType::I16, DType::I32, DType::BF16, DType::F32})
    if (areOfOneKind(holder, a) && holdsAll(holder, a) && holdsAll(holder, b))
      return holder;
  return DType::I64;
}

Shape reducedShape(Value x, const Shape &dims, Keep keep) {
  Shape shape;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (!contains(dims, dim))
      shape.push_back(x.size(dim));
    else if (keep == Keep::Yes)
      shape.push_back(1);
  }
  return shape;
}

/// An operand of a contraction.
struct Factor {
  Value value;
  Shape labels;

  std::optional<int64_t> sizeOf(int64_t label) const {
    const auto found = std::ranges::find(labels, label);
    return found == labels.end() ? std::nullopt : std::optional(value.size(found - labels.begin()));
  }

  /// Forgets the labels that `pick` chooses, and gives their dimensions.
  Shape takeLabels(const std::function<bool(int64_t)> &pick) {
    Shape dims;
    Shape kept;
    for (int64_t dim = 0; dim < std::ssize(labels); ++dim) {
      if (pick(labels[dim]))
        dims.push_back(dim);
      else
        kept.push_back(labels[dim]);
    }
    labels = kept;
    return dims;
  }

  void dropBroadcastDims(const Factor &other) {
    value = squeeze(value, takeLabels([&](int64_t label) {
                      return sizeOf(label) == 1 && other.sizeOf(label).value_or(1) != 1;
                    }));
  }

  void sumUnsharedDims(const Factor &other, const Shape &resultLabels) {
    const Shape dims = takeLabels(
        [&](int64_t label) { return !other.sizeOf(label) && !contains(resultLabels, label); });
    if (!dims.empty())
      value = sum(value, dims);
  }
};

} // namespace

DType promote(const std::vector<Operand> &operands) {
  // Tensors with dimensions, tensors without, and scalars. A later group counts only if its kind
  // of number is higher.
  std::array<DType, 3> groups = {DType::Bool, DType::Bool, DType::Bool};
  for (const Operand &operand : operands) {
    const Value *tensor = operand.tensor();
    DType &group = tensor == nullptr ? groups[2] : groups[tensor->rank() == 0 ? 1 : 0];
    group = promotePair(group, operand.type());
  }
  return *std::ranges::max_element(groups, {}, kindOf);
}

Value cast(Value x, DType type) {
  if (x.type() == type)
    return x;
  return x.scope().wrap(x.scope().builder().cast(x.tensor(), type));
}

Value convert(Value x, DType type) {
  if (type != DType::F8E4M3FN || holdsAll(type, x.type()))
    return cast(x, type);
  // PyTorch saturates this type. Unlike a clamp, this keeps the sign of a NaN.
  const auto [least, greatest] = rangeOf(type);
  return elementwise(
      type, {x}, [&](Expr e) { return where(e > greatest, greatest, where(e < least, least, e)); });
}

Value asTensor(Scope &scope, const Operand &operand, DType type) {
  const Value *tensor = operand.tensor();
  return tensor != nullptr ? convert(*tensor, type) : scope.full(type, {}, *operand.number());
}

Value mapOperands(std::optional<DType> type, std::span<const Operand> operands,
                  const std::function<Expr(std::span<const Expr>)> &body) {
  ScalarProgram program;
  std::vector<Expr> arguments;
  Values tensors;
  Shape shape;
  // As in PyTorch, a double without dimensions does not widen other tensors.
  const bool inDoubles =
      type == DType::F64 || promote({operands.begin(), operands.end()}) == DType::F64;
  for (const Operand &operand : operands) {
    if (const Value *tensor = operand.tensor()) {
      arguments.push_back(Expr::argument(program, static_cast<int>(tensors.size()), inDoubles));
      tensors.push_back(tensor->type() == DType::F64 && !inDoubles ? cast(*tensor, DType::F32)
                                                                   : *tensor);
      program.arguments.push_back(computeType(tensors.back().type()));
      shape = broadcastShapes(shape, tensor->shape());
    } else {
      arguments.emplace_back(program, *operand.number());
    }
  }
  require(!tensors.empty(), "it needs at least one tensor");
  const Expr result = body(arguments);
  const DType stored = type.value_or(result.type());
  program.results = {result.materialize(program, computeType(stored))};

  Scope &scope = tensors.front().scope();
  if (contains(shape, 0))
    return scope.full(stored, shape, 0);
  if (program.instructions.empty())
    return broadcast(cast(tensors[program.results[0]], stored), shape).copy();
  for (Value &tensor : tensors)
    tensor = broadcast(tensor, shape);
  return scope.wrap(scope.builder().map(tensorsOf(tensors), program, {stored}).front());
}

Combiner combinerOf(Reduction reduction) {
  constexpr std::array<Combiner, 4> combiners = {plus, times, max, min};
  return combiners[static_cast<size_t>(reduction)];
}

Number identityOf(Reduction reduction, DType type) {
  if (reduction == Reduction::Max)
    return lowestOf(type);
  if (reduction == Reduction::Min)
    return highestOf(type);
  return reduction == Reduction::Sum ? 0 : 1;
}

Value reduce(Value x, const Shape &dims, Reduction reduction, Keep keep) {
  Shape sorted = wrapDims(dims, x.rank());
  std::ranges::sort(sorted);
  Scope &scope = x.scope();
  const DType type = computeType(x.type());
  const Number identity = identityOf(reduction, type);
  const Shape shape = reducedShape(x, sorted, keep);
  if (x.count() == 0)
    return scope.full(type, shape, identity);
  if (countOver(x, sorted) == 1)
    return reshape(cast(x, type), shape);
  const Tensors results = scope.builder().reduce(
      {x.tensor()}, sorted, recordCombiner(combinerOf(reduction), type), {identity.as(type)});
  return reshape(scope.wrap(results.front()), shape);
}

Value sum(Value x, const Shape &dims, Keep keep) {
  return reduce(x.type() == DType::Bool ? cast(x, DType::I64) : x, dims, Reduction::Sum, keep);
}

Value sumAll(Value x) { return sum(x, dimRange(0, x.rank())); }

void checkAll(Value holds, std::string message) {
  const Value all = reduce(holds, dimRange(0, holds.rank()), Reduction::Min);
  holds.scope().addCheck({all.tensor(), std::move(message)});
}

void checkEach(Value x, const std::function<Expr(Expr)> &holds, std::string message) {
  checkAll(elementwise(DType::Bool, {x}, holds), std::move(message));
}

Value scan(Value x, int64_t dim, Reduction reduction) {
  const DType type = computeType(x.type());
  x = cast(x, type);
  if (x.count() == 0 || countOver(x, {dim}) == 1)
    return x;
  const Tensors results = x.scope().builder().scan({x.tensor()}, x.dim(dim),
                                                   recordCombiner(combinerOf(reduction), type),
                                                   {identityOf(reduction, type).as(type)});
  return x.scope().wrap(results.front());
}

int64_t countOver(Value x, const Shape &dims) {
  int64_t count = 1;
  for (int64_t dim : wrapDims(dims, x.rank()))
    count *= x.size(dim);
  return count;
}

Value mean(Value x, const Shape &dims, Keep keep, std::optional<DType> type) {
  return elementwise(type, {sum(x, dims, keep), countOver(x, dims)}, over);
}

Value vectorNorm(Value x, double order, const Shape &dims, Keep keep) {
  if (std::isinf(order))
    return reduce(elementwise({x}, abs), dims, order > 0 ? Reduction::Max : Reduction::Min, keep);
  if (order == 0)
    return sum(elementwise(DType::F32, {x}, [](Expr e) { return e != 0; }), dims, keep);
  // With a negative order one zero makes the norm 0, and then no gradient passes.
  const Value powers = elementwise({x}, [&](Expr e) {
    const Expr power = pow(order == 2 ? e : abs(e), order);
    return order < 0 ? where(e == 0, infinity, power) : power;
  });
  return elementwise({sum(powers, dims, keep)}, [&](Expr total) {
    const Expr root = pow(total, 1 / order);
    return order < 0 ? where(total == infinity, 0.0, root) : root;
  });
}

Value limitNorms(Value x, double order, int64_t dim, double limit) {
  Shape others = dimRange(0, x.rank());
  std::erase(others, x.dim(dim));
  // PyTorch's margin keeps the result under the limit.
  const Value scale = elementwise({vectorNorm(x, order, others, Keep::Yes)}, [&](Expr length) {
    return where(length > limit, limit / (length + 1e-7), 1.0);
  });
  return elementwise(x.type(), {x, scale}, times);
}

Value softmax(Value x, int64_t dim, DType type, MaskedRows maskedRows) {
  const bool zeroMasked = maskedRows == MaskedRows::Zero;
  Value peak = reduce(x, {dim}, Reduction::Max, Keep::Yes);
  if (zeroMasked)
    peak = elementwise({peak, -largestFinite(peak.type())}, max);
  const Value powers = elementwise({x, peak}, [](Expr e, Expr top) { return exp(e - top); });
  // The peak adds 1 to the sum, so only a masked row's sum is less.
  const Value scale = elementwise({sum(powers, {dim}, Keep::Yes)}, [&](Expr total) {
    return 1.0 / (zeroMasked ? max(total, 0.5) : total);
  });
  return elementwise(type, {powers, scale}, times);
}

Value logSoftmax(Value x, int64_t dim, std::optional<DType> type) {
  const Value shifted = elementwise({x, reduce(x, {dim}, Reduction::Max, Keep::Yes)}, minus);
  const Value total = sum(elementwise({shifted}, exp), {dim}, Keep::Yes);
  return elementwise(type, {shifted, elementwise({total}, log)}, minus);
}

Values extremeWithPosition(Value x, Value positions, const Shape &dims, Reduction reduction,
                           Keep keep) {
  const Value extreme = reduce(x, dims, reduction, Keep::Yes);
  const Value candidates = elementwise({x, extreme, positions}, [](Expr e, Expr best, Expr at) {
    return where(e.isReal() ? e == best || isNan(e) : e == best, at, highestOf(DType::I64));
  });
  const Value position = reduce(candidates, dims, Reduction::Min, keep);
  return {cast(reshape(extreme, position.shape()), x.type()), position};
}

Value contract(Value lhs, Shape lhsLabels, Value rhs, Shape rhsLabels, const Shape &resultLabels) {
  require(std::ssize(lhsLabels) == lhs.rank() && std::ssize(rhsLabels) == rhs.rank(),
          "it needs tensors of ranks {} and {}, not {} and {}", lhsLabels.size(), rhsLabels.size(),
          lhs.rank(), rhs.rank());
  Factor left{lhs, std::move(lhsLabels)};
  Factor right{rhs, std::move(rhsLabels)};
  left.dropBroadcastDims(right);
  right.dropBroadcastDims(left);
  left.sumUnsharedDims(right, resultLabels);
  right.sumUnsharedDims(left, resultLabels);

  Scope &scope = lhs.scope();
  Shape shape;
  for (int64_t label : resultLabels)
    shape.push_back(left.sizeOf(label).value_or(right.sizeOf(label).value_or(1)));
  checkShape(shape);
  const DType type = promotePair(promotePair(left.value.type(), right.value.type()), DType::U2);
  if (left.value.count() == 0 || right.value.count() == 0)
    return scope.full(computeType(type), shape, 0);
  const auto operandOf = [&](Value x) {
    return (computeType(x.type()) == DType::I64 && !isFloat(type) ? x : cast(x, type)).tensor();
  };
  return scope.wrap(scope.builder().contract(operandOf(left.value), left.labels,
                                             operandOf(right.value), right.labels, resultLabels));
}

Value multiplyMatrices(Value a, Value b) {
  const int64_t row = std::max<int64_t>(std::max(a.rank(), b.rank()) - 2, 0);
  const int64_t column = row + 1;
  const int64_t inner = row + 2;
  auto labelsOf = [&](Value x, const Shape &matrix) {
    return x.rank() < 2 ? Shape{inner} : joined(dimRange(row - (x.rank() - 2), row), matrix);
  };
  Shape result = dimRange(0, row);
  if (a.rank() > 1)
    result.push_back(row);
  if (b.rank() > 1)
    result.push_back(column);
  return contract(a, labelsOf(a, {row, inner}), b, labelsOf(b, {inner, column}), result);
}

Value project(Value x, Value weight) {
  const int64_t inner = x.dim(-1);
  const Shape rows = dimRange(0, inner);
  return contract(x, joined(rows, {inner}), weight, {inner + 1, inner}, joined(rows, {inner + 1}));
}

Value wrapNegative(Value index, int64_t size) {
  require(kindOf(index.type()) == kindOf(DType::I64) && index.type() != DType::U8,
          "indexing with a mask gives a shape that depends on data; use torch.where instead");
  return elementwise({index}, [&](Expr at) { return where(at < 0 && at >= -size, at + size, at); });
}

Value dropout(Value x, double probability, const Shape &maskShape) {
  require(probability >= 0 && probability <= 1, "the probability {} is not from 0 to 1",
          probability);
  if (probability == 0)
    return x;
  const double scale = probability == 1 ? 0 : 1 / (1 - probability);
  return elementwise(x.type(), {x, x.scope().random(maskShape)},
                     [&](Expr e, Expr draw) { return e * where(draw < probability, 0.0, scale); });
}

} // namespace sn::catalog
