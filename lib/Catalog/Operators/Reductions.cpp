// Reductions and running totals. An empty list of dimensions means all of them.

#include "lib/Catalog/Table.h"
#include "sn/Catalog/Notes.h"

#include <algorithm>

namespace sn::catalog {
namespace {

/// Sums and products of integers and booleans are `I64`.
DType totalType(Value x, OptionalType type) {
  return type.value_or(isFloat(x.type()) ? x.type() : DType::I64);
}

auto total(Reduction reduction) {
  return [reduction](Value x, const Shape &dims, Keep keep, OptionalType dtype) {
    const DType type = totalType(x, dtype);
    return cast(reduce(cast(x, type), orAll(x, dims), reduction, keep), type);
  };
}

auto runningTotal(Reduction reduction) {
  return [reduction](Value x, int64_t dim, OptionalType dtype) {
    const DType type = totalType(x, dtype);
    return cast(scan(cast(x, type), dim, reduction), type);
  };
}

Value nanSum(Value x, const Shape &dims, Keep keep, OptionalType type) {
  const Value numbers =
      elementwise(x.type(), {x}, [](Expr e) { return where(isNan(e), false, e); });
  return total(Reduction::Sum)(numbers, dims, keep, type);
}

Value average(Value x, const Shape &dims, Keep keep, OptionalType dtype) {
  const DType type = dtype.value_or(x.type());
  return mean(cast(x, type), orAll(x, dims), keep, type);
}

Value nanMean(Value x, const Shape &dims, Keep keep, OptionalType type) {
  const Value numbers = elementwise({x}, [](Expr e) { return !isNan(e); });
  return elementwise(type.value_or(x.type()),
                     {nanSum(x, dims, keep, realComputeType(type.value_or(x.type()))),
                      sum(numbers, orAll(x, dims), keep)},
                     over);
}

Value sumToSize(Value x, const Shape &shape) {
  const int64_t extra = x.rank() - std::ssize(shape);
  Shape dims = dimRange(0, x.rank());
  std::erase_if(dims,
                [&](int64_t dim) { return dim >= extra && shape[dim - extra] == x.size(dim); });
  return dims.empty() ? x : reshape(total(Reduction::Sum)(x, dims, Keep::No, {}), shape).copy();
}

auto extreme(Reduction reduction) {
  return [reduction](Value x, const Shape &dims, Keep keep) {
    return cast(reduce(x, orAll(x, dims), reduction, keep), x.type());
  };
}

Value positionsAlong(Value x, int64_t dim) {
  return x.rank() == 0 ? x.scope().full(DType::I64, {}, 0) : x.scope().iota(x.shape(), x.dim(dim));
}

auto extremeAndIndex(Reduction reduction) {
  return [reduction](Value x, int64_t dim, Keep keep) {
    x.scope().builder().note(positionCountNote, countOver(x, {dim}));
    return extremeWithPosition(x, positionsAlong(x, dim), {dim}, reduction, keep);
  };
}

auto indexOfExtreme(Reduction reduction) {
  return [reduction](Value x, std::optional<int64_t> dim, Keep keep) {
    if (dim)
      return extremeAndIndex(reduction)(x, *dim, keep)[1];
    const Value index = extremeAndIndex(reduction)(flatten(x), 0, Keep::No)[1];
    return reshape(index, Shape(keep == Keep::Yes ? x.rank() : 0, 1));
  };
}

auto runningExtreme(Reduction reduction) {
  return [reduction](Value x, int64_t dim) {
    const Value values = scan(x, dim, reduction);
    // Of equal elements, PyTorch reports the last.
    const Value records =
        elementwise({x, values, positionsAlong(x, dim)},
                    [](Expr e, Expr best, Expr at) { return where(e == best || isNan(e), at, 0); });
    return Values{cast(values, x.type()), scan(records, dim, Reduction::Max)};
  };
}

/// Here an empty list does mean no dimension.
auto truthOf(Reduction reduction) {
  return [reduction](Value x, const std::optional<Shape> &dims, Keep keep) {
    const Value result =
        reduce(cast(x, DType::Bool), dims.value_or(dimRange(0, x.rank())), reduction, keep);
    return x.type() == DType::U8 ? cast(result, DType::U8) : result;
  };
}

enum class Spread : bool { Variance, Deviation };

/// The spread and the mean. Two passes, since `E[x^2] - E[x]^2` cancels far from zero.
Values moments(Value x, const Shape &dims, double correction, Keep keep, Spread spread) {
  const Value center = mean(x, dims, Keep::Yes);
  const Value squares = elementwise({x, center}, [](Expr e, Expr mid) { return square(e - mid); });
  const double freedom = std::max(static_cast<double>(countOver(x, dims)) - correction, 0.0);
  const Value result = elementwise(x.type(), {sum(squares, dims, keep)}, [&](Expr e) {
    return spread == Spread::Variance ? e / freedom : sqrt(e / freedom);
  });
  return {result, cast(reshape(center, result.shape()), x.type())};
}

auto spreadOf(Spread spread, bool withMean) {
  return
      [=](Value x, const Shape &dims, bool unbiased, std::optional<double> correction, Keep keep) {
        const Values both =
            moments(x, orAll(x, dims), correction.value_or(unbiased ? 1 : 0), keep, spread);
        return withMean ? both : Values{both.front()};
      };
}

Value logSumExp(Value x, const Shape &listed, Keep keep) {
  const Shape dims = orAll(x, listed);
  const Value peak = elementwise({reduce(x, dims, Reduction::Max, Keep::Yes)},
                                 [](Expr e) { return where(abs(e) == infinity, 0.0, e); });
  const Value powers =
      sum(elementwise({x, peak}, [](Expr e, Expr top) { return exp(e - top); }), dims, keep);
  return elementwise(realType(x.type()), {powers, reshape(peak, powers.shape())},
                     [](Expr e, Expr top) { return log(e) + top; });
}

/// `spacing` is a step, or the tensor of the samples' positions.
Value trapezoidAreas(Value y, Operand spacing, int64_t dim) {
  dim = y.dim(dim) - y.rank();
  auto neighbours = [&](Value x, Combiner combine) {
    const int64_t count = std::max<int64_t>(x.size(dim) - 1, 0);
    return elementwise({slice(x, dim, 1, count), slice(x, dim, 0, count)}, combine);
  };
  if (const Value *x = spacing.tensor())
    spacing = neighbours(x->rank() == 1 ? alongDim(*x, dim, y.rank()) : *x, minus);
  return elementwise({neighbours(y, plus), spacing},
                     [](Expr heights, Expr width) { return heights * 0.5 * width; });
}

Value trapezoids(Value y, const Operand &spacing, int64_t dim) {
  return cast(sum(trapezoidAreas(y, spacing, dim), {y.dim(dim) - y.rank()}),
              realType(promote({y, spacing})));
}

Value runningTrapezoids(Value y, const Operand &spacing, int64_t dim) {
  const Value areas = trapezoidAreas(y, spacing, dim);
  return cast(scan(areas, y.dim(dim) - y.rank(), Reduction::Sum), realType(promote({y, spacing})));
}

} // namespace

void addReductions(Table &table) {
  table.add("sum(self, dim=None, keepdim=False, dtype=None)", total(Reduction::Sum));
  table.add("prod(self, dim=None, keepdim=False, dtype=None)", total(Reduction::Product));
  table.add("nansum(self, dim=None, keepdim=False, dtype=None)", nanSum);
  table.add("mean(self, dim=None, keepdim=False, dtype=None)", average);
  table.add("nanmean(self, dim=None, keepdim=False, dtype=None)", nanMean);
  table.add("sum_to_size(self, size)", sumToSize, viewIfOnlyRearranged());
  table.add("trapezoid.x|trapz.x(y, x, dim=-1)", trapezoids);
  table.add("trapezoid.dx|trapz.dx(y, dx=1, dim=-1)", trapezoids);
  table.add("cumulative_trapezoid.x(y, x, dim=-1)", runningTrapezoids);
  table.add("cumulative_trapezoid.dx(y, dx=1, dim=-1)", runningTrapezoids);
  table.add("trace(self)",
            [](Value x) { return total(Reduction::Sum)(diagonal(x, 0, 0, 1), {}, Keep::No, {}); });
  table.add("count_nonzero(self, dim=None)",
            [](Value x, const Shape &dims) { return sum(cast(x, DType::Bool), orAll(x, dims)); });
  table.add("any|_is_any_true(self, dim=None, keepdim=False)", truthOf(Reduction::Max));
  table.add("all|_is_all_true(self, dim=None, keepdim=False)", truthOf(Reduction::Min));
  table.add("logsumexp|special_logsumexp(self, dim, keepdim=False)", logSumExp);

  table.add("amax|max(self, dim=None, keepdim=False)", extreme(Reduction::Max));
  table.add("amin|min(self, dim=None, keepdim=False)", extreme(Reduction::Min));
  table.add("aminmax(self, dim=None, keepdim=False)", [](Value x, const Shape &dims, Keep keep) {
    return Values{extreme(Reduction::Min)(x, dims, keep), extreme(Reduction::Max)(x, dims, keep)};
  });
  table.add("max.dim(self, dim, keepdim=False)", extremeAndIndex(Reduction::Max));
  table.add("min.dim(self, dim, keepdim=False)", extremeAndIndex(Reduction::Min));
  table.add("argmax(self, dim=None, keepdim=False)", indexOfExtreme(Reduction::Max));
  table.add("argmin(self, dim=None, keepdim=False)", indexOfExtreme(Reduction::Min));

  const std::string spread = "(self, dim=None, unbiased=True, correction=None, keepdim=False)";
  table.add("var" + spread, spreadOf(Spread::Variance, false));
  table.add("std" + spread, spreadOf(Spread::Deviation, false));
  table.add("var_mean" + spread, spreadOf(Spread::Variance, true));
  table.add("std_mean" + spread, spreadOf(Spread::Deviation, true));

  table.add("cumsum(self, dim, dtype=None)", runningTotal(Reduction::Sum));
  table.add("cumprod(self, dim, dtype=None)", runningTotal(Reduction::Product));
  table.add("cummax(self, dim)", runningExtreme(Reduction::Max));
  table.add("cummin(self, dim)", runningExtreme(Reduction::Min));
}

} // namespace sn::catalog
