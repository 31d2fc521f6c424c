// Reading and writing at positions that come from data.

#include "lib/Catalog/Table.h"

#include <algorithm>

namespace sn::catalog {
namespace {

/// NumPy's advanced indexing, as in `x[:, i, j]`.
struct Subscripts {
  Shape dims;
  Values indices;
  /// Of the indices, broadcast together.
  Shape shape;

  Subscripts(Value x, const OptionalValues &list) {
    for (int64_t dim = 0; dim < std::ssize(list); ++dim) {
      if (!list[dim])
        continue;
      dims.push_back(dim);
      indices.push_back(wrapNegative(*list[dim], x.size(dim)));
      shape = broadcastShapes(shape, list[dim]->shape());
    }
    require(!dims.empty(), "it needs at least one index");
  }

  Shape leading() const { return dimRange(0, std::ssize(dims)); }
  Shape indexDims() const { return dimRange(0, std::ssize(shape)); }
  /// Where the indices' dimensions go: in place if they were neighbours, and otherwise first.
  Shape placedDims() const {
    const int64_t first = dims.back() - dims.front() + 1 == std::ssize(dims) ? dims.front() : 0;
    return dimRange(first, first + std::ssize(shape));
  }
};

Value index(Value x, const OptionalValues &list) {
  const Subscripts at(x, list);
  return moveDims(gather(moveDims(x, at.dims, at.leading()), at.indices), at.indexDims(),
                  at.placedDims());
}

/// `x[.., mask] = values`, for values that do not depend on how many elements are chosen.
Value putMasked(Value x, int64_t dim, Value mask, Value values, bool accumulate) {
  const int64_t rest = x.rank() - dim - mask.rank();
  require(rest >= 0 && values.count() ==
                           elementCount(sizesOf(values, std::max<int64_t>(values.rank() - rest, 0),
                                                values.rank())),
          "through a mask, only one value or row can be assigned; use torch.where instead");
  const Value row = squeeze(values, dimRange(0, values.rank() - rest));
  return elementwise(x.type(), {reshape(mask, joined(mask.shape(), Shape(rest, 1))), row, x},
                     [&](Expr chosen, Expr value, Expr old) {
                       return where(chosen, accumulate ? old + value : value, old);
                     });
}

Value indexPut(Value x, const OptionalValues &list, Value values, bool accumulate) {
  values = cast(values, x.type());
  if (std::ranges::count_if(list, &OptionalValue::has_value) == 1 && list.back() &&
      list.back()->type() == DType::Bool)
    return putMasked(x, std::ssize(list) - 1, *list.back(), values, accumulate);
  const Subscripts at(x, list);
  const Value table = moveDims(x, at.dims, at.leading());
  const int64_t rank = x.rank() - std::ssize(at.dims) + std::ssize(at.shape);
  values = squeeze(values, dimRange(0, values.rank() - rank));
  values = reshape(values, joined(Shape(rank - values.rank(), 1), values.shape()));
  const Value updates = moveDims(values, at.placedDims(), at.indexDims());
  return moveDims(scatter(table, at.indices, updates, accumulate ? plus : nullptr), at.leading(),
                  at.dims);
}

Value indexSelect(Value x, int64_t dim, Value at) {
  const Value rows = take(atLeast1d(x), dim, flatten(at));
  return x.rank() == 0 ? reshape(rows, {}) : rows;
}

/// The inverse of `indexSelect`. Rank-0 updates broadcast.
Value putRows(Value x, int64_t dim, Value at, Value updates, Combiner combiner) {
  const Value rows = updates.rank() == 0 ? updates : moveDims(updates, {dim}, {0});
  const Value table = scatter(moveDims(atLeast1d(x), {dim}, {0}), {flatten(at)}, rows, combiner);
  return reshape(moveDims(table, {0}, {dim}), x.shape());
}

Value takeAlongDim(Value x, Value at, std::optional<int64_t> dim) {
  if (!dim)
    return gather(flatten(x), {flatten(at)});
  Shape source = x.shape();
  source[x.dim(*dim)] = 1;
  Shape shape = broadcastShapes(source, at.shape());
  at = broadcast(wrapNegative(at, x.size(*dim)), shape);
  shape[x.dim(*dim)] = x.size(*dim);
  return takeAlong(broadcast(x, shape), *dim, at);
}

Reduction reductionNamed(const std::string &name) {
  if (name == "sum" || name == "add" || name == "mean")
    return Reduction::Sum;
  if (name == "prod" || name == "multiply")
    return Reduction::Product;
  require(name == "amax" || name == "amin", "the reduction must be sum, prod, mean, amax or amin");
  return name == "amax" ? Reduction::Max : Reduction::Min;
}

/// The source may be larger than the index.
Value scatterElements(Value x, int64_t dim, Value at, Operand source,
                      const std::optional<std::string> &reduction) {
  Value updates = asTensor(x.scope(), source, x.type());
  for (int64_t each = 0; each < std::min(at.rank(), updates.rank()); ++each)
    updates = slice(updates, each, 0, at.size(each));
  return scatterAlong(x, dim, at, updates,
                      reduction ? combinerOf(reductionNamed(*reduction)) : nullptr);
}

Value scatterReduce(Value x, int64_t dim, Value at, Value source, const std::string &reduction,
                    bool includeSelf) {
  const Value start =
      includeSelf
          ? x
          : scatterElements(x, dim, at, identityOf(reductionNamed(reduction), x.type()), {});
  const Value combined = scatterElements(start, dim, at, source, reduction);
  if (reduction != "mean")
    return combined;
  const Value counts =
      scatterElements(x.scope().full(DType::I64, x.shape(), includeSelf), dim, at, 1, "sum");
  return elementwise(x.type(), {combined, counts}, [](Expr total, Expr count) {
    const Expr divisor = max(count, 1);
    return total.isReal() ? total / divisor : total / divisor - (total % divisor < 0);
  });
}

Value maskedScatter(Value x, Value mask, Value source) {
  if (source.count() == 0)
    return x;
  const Shape shape = broadcastShapes(x.shape(), mask.shape());
  const Value chosen = scan(cast(flatten(broadcast(mask, shape)), DType::I64), 0, Reduction::Sum);
  const Value at = elementwise({chosen}, [](Expr count) { return max(count - 1, 0); });
  return elementwise(x.type(), {mask, reshape(gather(flatten(source), {at}), shape), x}, where);
}

Value oneHot(Value labels, int64_t classes) {
  require(classes >= 0, "it needs num_classes, as shapes cannot depend on data");
  // Looking the labels up makes a run fail on one that is out of range.
  const Value numbers = labels.scope().arange(classes);
  return elementwise(DType::I64, {unsqueeze(gather(numbers, {labels}), -1), numbers},
                     [](Expr label, Expr number) { return label == number; });
}

/// Without the three further results that PyTorch keeps for its backward pass.
Value embedding(Value weight, Value at, int64_t paddingIndex, bool scaleGradient, bool /*sparse*/) {
  Builder &builder = weight.scope().builder();
  if (paddingIndex >= 0)
    builder.note("autodiff.padding_idx", paddingIndex);
  if (scaleGradient)
    builder.note("autodiff.scale_grad_by_freq", 1);
  return gather(weight, {at});
}

Value embeddingBag(Value weight, Value at, Value offsets, bool scaleGradient, int64_t mode,
                   bool /*sparse*/, const OptionalValue &sampleWeights, bool includeLastOffset,
                   std::optional<int64_t> paddingIndex) {
  enum Mode : int64_t { Sum, Mean, Max };
  Scope &scope = weight.scope();
  const int64_t count = at.size(0);
  const int64_t bags = offsets.size(0) - (includeLastOffset ? 1 : 0);
  // An element's bag is the number of offsets up to it. Padding goes to a spare bag at the end.
  const Value starts = scatter(scope.full(DType::I64, {count + 1}, 0), {offsets},
                               scope.full(DType::I64, {}, 1), plus);
  const Value bag = elementwise(
      {scan(slice(starts, 0, 0, count), 0, Reduction::Sum), at}, [&](Expr seen, Expr row) {
        if (!paddingIndex)
          return seen - 1;
        return where(row == (*paddingIndex < 0 ? *paddingIndex + weight.size(0) : *paddingIndex),
                     bags, seen - 1);
      });
  auto perBag = [&](Value items, Reduction reduction) {
    const Value empty =
        scope.full(items.type(), {bags + 1, items.size(1)}, identityOf(reduction, items.type()));
    return slice(scatter(empty, {bag}, items, combinerOf(reduction)), 0, 0, bags);
  };
  const Operand factor = sampleWeights ? Operand(unsqueeze(*sampleWeights, 1)) : Operand(1);
  const Value pooled =
      perBag(elementwise({embedding(weight, at, -1, scaleGradient, false), factor}, times),
             mode == Max ? Reduction::Max : Reduction::Sum);
  if (mode == Sum)
    return cast(pooled, weight.type());
  return elementwise(
      weight.type(), {pooled, perBag(scope.full(DType::I64, {count, 1}, 1), Reduction::Sum)},
      [&](Expr e, Expr size) { return mode == Mean ? e / max(size, 1) : where(size == 0, 0, e); });
}

} // namespace

void addIndexing(Table &table) {
  table.add("embedding(weight, indices, padding_idx=-1, scale_grad_by_freq=False, sparse=False)",
            embedding);
  table.add(
      "embedding_bag(weight, indices, offsets, scale_grad_by_freq=False, mode=0, sparse=False, "
      "per_sample_weights=None, include_last_offset=False, padding_idx=None)",
      embeddingBag);
  table.add("one_hot(self, num_classes=-1)", oneHot);
  table.add("index|_unsafe_index(self, indices)", index);
  table.add("index_select(self, dim, index)", indexSelect);
  table.add("gather(self, dim, index, sparse_grad=False)",
            [](Value x, int64_t dim, Value at, bool) { return takeAlong(x, dim, at); });
  table.add("take(self, index)",
            [](Value x, Value at) { return gather(flatten(x), {wrapNegative(at, x.count())}); });
  table.add("take_along_dim(self, indices, dim=None)", takeAlongDim);

  table.add("index_put|_unsafe_index_put(self, indices, values, accumulate=False)", indexPut);
  table.add("index_copy(self, dim, index, source)",
            [](Value x, int64_t dim, Value at, Value source) {
              return putRows(x, dim, at, source, nullptr);
            });
  table.add("index_add(self, dim, index, source, alpha=1)",
            [](Value x, int64_t dim, Value at, Value source, Number alpha) {
              return putRows(x, dim, at, elementwise(x.type(), {source, alpha}, times), plus);
            });
  table.add("index_fill(self, dim, index, value)",
            [](Value x, int64_t dim, Value at, Operand value) {
              return putRows(x, dim, wrapNegative(at, countOver(x, {dim})),
                             asTensor(x.scope(), value, x.type()), nullptr);
            });
  table.add("scatter(self, dim, index, src, reduce=None)", scatterElements);
  table.add("scatter.value|scatter.value_reduce(self, dim, index, value, reduce=None)",
            scatterElements);
  table.add("scatter_add(self, dim, index, src, reduce='sum')", scatterElements);
  table.add("scatter_reduce(self, dim, index, src, reduce, include_self=True)", scatterReduce);
  table.add("masked_scatter(self, mask, source)", maskedScatter);
}

} // namespace sn::catalog
