// Looking up rows of a table, singly or in bags.

#include "lib/Catalog/Table.h"
#include "sn/Catalog/Notes.h"

namespace sn::catalog {
namespace {

Value embedding(Value weight, Value at, int64_t paddingIndex, bool scaleGradient, bool /*sparse*/) {
  Builder &builder = weight.scope().builder();
  if (paddingIndex >= 0)
    builder.note(paddingRowNote, paddingIndex);
  if (scaleGradient)
    builder.note(averagesRowsNote, 1);
  return gather(weight, {at});
}

/// Without the three further results that PyTorch keeps for its backward pass.
Value embeddingBag(Value weight, Value at, Value offsets, bool scaleGradient, int64_t mode,
                   bool /*sparse*/, const OptionalValue &sampleWeights, bool includeLastOffset,
                   std::optional<int64_t> paddingIndex) {
  enum Mode : int64_t { Sum, Mean, Max };
  Scope &scope = weight.scope();
  const int64_t count = at.size(0);
  const int64_t bags = offsets.size(0) - (includeLastOffset ? 1 : 0);
  // A scatter's table must be complete in an earlier section. Made first, these let the rows go
  // from the gather to the scatter on chip.
  const Reduction reduction = mode == Max ? Reduction::Max : Reduction::Sum;
  const DType type = computeType(weight.type());
  const Value noRows = scope.full(type, {bags + 1, weight.size(1)}, identityOf(reduction, type));
  const DType counter = counterFor(std::max(count, offsets.size(0)));
  const Value noCounts = scope.full(counter, {bags + 1, 1}, 0);
  const Value one = scope.full(counter, {}, 1);
  // An element's bag is the number of offsets up to it. Padding goes to a spare bag at the end.
  const Value starts = scatter(scope.full(counter, {count + 1}, 0), {offsets}, one, plus);
  const Value bag = elementwise(
      {scan(slice(starts, 0, 0, count), 0, Reduction::Sum), at}, [&](Expr seen, Expr row) {
        const Expr own = (seen - 1).to(DType::I64);
        if (!paddingIndex)
          return own;
        return where(row == (*paddingIndex < 0 ? *paddingIndex + weight.size(0) : *paddingIndex),
                     bags, own);
      });
  auto perBag = [&](Value empty, Value items, Combiner combiner) {
    return slice(scatter(empty, {bag}, items, combiner), 0, 0, bags);
  };
  const Operand factor = sampleWeights ? Operand(unsqueeze(*sampleWeights, 1)) : Operand(1);
  const Value pooled = perBag(
      noRows, elementwise(type, {embedding(weight, at, -1, scaleGradient, false), factor}, times),
      combinerOf(reduction));
  if (mode == Sum)
    return cast(pooled, weight.type());
  return elementwise(weight.type(), {pooled, perBag(noCounts, one, plus)}, [&](Expr e, Expr size) {
    return mode == Mean ? e / max(size, 1) : where(size == 0, 0, e);
  });
}

/// In the core form, a negative padding index is none.
Value coreEmbeddingBag(Value weight, Value at, Value offsets, bool scaleGradient, int64_t mode,
                       bool sparse, const OptionalValue &sampleWeights, bool includeLastOffset,
                       int64_t paddingIndex) {
  return embeddingBag(weight, at, offsets, scaleGradient, mode, sparse, sampleWeights,
                      includeLastOffset,
                      paddingIndex < 0 ? std::nullopt : std::optional(paddingIndex));
}

Value embeddingBackward(Value g, Value at, int64_t rows, int64_t paddingIndex, bool byFrequency) {
  Scope &scope = g.scope();
  auto addUp = [&](Value terms) {
    return scatter(scope.full(terms.type(), {rows, terms.size(-1)}, 0), {at}, terms, plus);
  };
  const Operand reads = byFrequency ? Operand(addUp(scope.full(DType::F32, {1}, 1))) : Operand(1);
  return elementwise(
      g.type(), {addUp(cast(g, computeType(g.type()))), reads, scope.iota({rows, 1}, 0)},
      [&](Expr total, Expr count, Expr row) {
        return where(row == paddingIndex, 0.0, byFrequency ? total / max(count, 1) : total);
      });
}

Value limitRows(Value weight, Value at, double limit, double order) {
  const Value rows = wrapNegative(flatten(at), weight.size(0));
  return scatter(weight, {rows}, limitNorms(gather(weight, {rows}), order, 0, limit));
}

} // namespace

void addEmbeddings(Table &table) {
  table.add("embedding(weight, indices, padding_idx=-1, scale_grad_by_freq=False, sparse=False)",
            embedding);
  const std::string bag =
      "(weight, indices, offsets, scale_grad_by_freq=False, mode=0, sparse=False, "
      "per_sample_weights=None, include_last_offset=False, padding_idx=";
  table.add("embedding_bag" + bag + "None)", embeddingBag);
  table.add("_embedding_bag|_embedding_bag_forward_only" + bag + "-1)", coreEmbeddingBag);
  table.add("embedding_dense_backward(grad_output, indices, num_weights, padding_idx, "
            "scale_grad_by_freq)",
            embeddingBackward);
  table.add("embedding_renorm(self, indices, max_norm, norm_type)", limitRows);
}

} // namespace sn::catalog
