// Operators that depend on the order of values.

#include "lib/Catalog/Table.h"

#include <algorithm>

namespace sn::catalog {
namespace {

Values sort(Value x, int64_t dim, bool descending) {
  Scope &scope = x.scope();
  if (x.count() == 0 || countOver(x, {dim}) == 1)
    return {x, scope.full(DType::I64, x.shape(), 0)};
  const Tensors results = scope.builder().sort(x.tensor(), x.dim(dim), descending);
  return {cast(scope.wrap(results[0]), x.type()), scope.wrap(results[1])};
}

/// `count` of the sorted values, from `start`, and their positions.
Values ranked(Value x, int64_t dim, bool descending, int64_t start, int64_t count) {
  Values results = sort(x, dim, descending);
  for (Value &result : results)
    result = x.rank() == 0 ? result : slice(result, dim, start, count);
  return results;
}

Values dropUnless(Keep keep, Values results, int64_t dim) {
  for (Value &result : results)
    result = keep == Keep::Yes ? result : squeeze(result, {dim});
  return results;
}

Values kthValue(Value x, int64_t k, int64_t dim, Keep keep) {
  require(k > 0, "k must be positive");
  return dropUnless(keep, ranked(x, dim, false, k - 1, 1), dim);
}

/// The lower median, or the first NaN.
Values median(Value x, int64_t dim, Keep keep) {
  const int64_t size = countOver(x, {dim});
  const Value numbers = sum(elementwise({x}, [](Expr e) { return !isNan(e); }), {dim}, Keep::Yes);
  const Value place = elementwise(
      {numbers}, [&](Expr count) { return where(count < size, count, (size - 1) / 2); });
  const Values sorted = sort(x, dim, false);
  return dropUnless(keep, {takeAlong(sorted[0], dim, place), takeAlong(sorted[1], dim, place)},
                    dim);
}

/// Counts the boundaries below each value, which needs no branch and no random access.
Value searchSorted(Value boundaries, Operand values, bool narrow, bool right,
                   const std::optional<std::string> &side) {
  const bool inclusive = side ? *side == "right" : right;
  const Value column =
      unsqueeze(asTensor(boundaries.scope(), values, promote({boundaries, values})), -1);
  const Value row = boundaries.rank() > 1 ? unsqueeze(boundaries, -2) : boundaries;
  const Value below = elementwise(DType::I64, {row, column}, [&](Expr bound, Expr value) {
    return !(inclusive ? bound > value : bound >= value);
  });
  return cast(sum(below, {-1}), narrow ? DType::I32 : DType::I64);
}

/// PyTorch's `histc`, between fixed limits.
Value histogram(Value x, int64_t bins, double low, double high) {
  require(bins > 0 && low < high, "it needs bins, and a minimum below its maximum");
  Scope &scope = x.scope();
  // Values outside the limits go to a spare bin at the end.
  const Value bin = elementwise({flatten(x)}, [&](Expr e) {
    const Expr inside = min(((e - low) * bins / (high - low)).to(DType::I64), bins - 1);
    return where(e >= low && e <= high, inside, bins);
  });
  const Value counts = scatter(scope.full(DType::I64, {std::min(bins, maxElements) + 1}, 0), {bin},
                               scope.full(DType::I64, {}, 1), plus);
  return cast(slice(counts, 0, 0, bins), x.type());
}

} // namespace

void addSorting(Table &table) {
  // Every sort is stable.
  table.add("sort(self, dim=-1, descending=False, stable=None)",
            [](Value x, int64_t dim, bool descending, std::optional<bool>) {
              return sort(x, dim, descending);
            });
  table.add(
      "argsort(self, dim=-1, descending=False, stable=False)",
      [](Value x, int64_t dim, bool descending, bool) { return sort(x, dim, descending)[1]; });
  table.add("topk(self, k, dim=-1, largest=True, sorted=True)",
            [](Value x, int64_t k, int64_t dim, bool largest, bool) {
              return ranked(x, dim, largest, 0, k);
            });
  table.add("kthvalue(self, k, dim=-1, keepdim=False)", kthValue);
  table.add("median(self)", [](Value x) { return median(flatten(x), 0, Keep::No).front(); });
  table.add("median.dim(self, dim, keepdim=False)", median);
  table.add("searchsorted(sorted_sequence, self, out_int32=False, right=False, side=None)",
            searchSorted);
  table.add("bucketize(boundaries, self, out_int32=False, right=False, side=None)", searchSorted);
  table.add("histc(self, bins=100, min=0, max=0)", histogram);
}

} // namespace sn::catalog
