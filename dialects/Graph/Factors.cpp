// Each primitive's factors.

#include "dialects/Graph/GraphOps.h"

#include <numeric>

using namespace mlir;

namespace sn::graph {
namespace {

/// Names the factor of each dimension; dimensions with the same label move together.
using Labels = SmallVector<std::optional<int64_t>>;

Labels labelsOf(Sizes list) { return {list.begin(), list.end()}; }

/// Labels each dimension with its own number, except those that stay whole.
Labels byPosition(Value tensor, Sizes whole = {}) {
  Labels labels(sizesOf(tensor).size());
  for (int64_t dim = 0; dim < std::ssize(labels); ++dim)
    if (!llvm::is_contained(whole, dim))
      labels[dim] = dim;
  return labels;
}

/// A factor is as fine as all its dimensions allow, and reduced if no result has it.
Factors fromLabels(Operation *op, ArrayRef<Labels> operands, ArrayRef<Labels> results) {
  Factors factors;
  SmallVector<int64_t> seen;
  auto assign = [&](Value tensor, const Labels &labels, bool isOperand) {
    DimFactors dims(labels.size());
    for (auto [dim, label, size] : llvm::zip_equal(dims, labels, sizesOf(tensor))) {
      if (!label)
        continue;
      dim = llvm::find(seen, *label) - seen.begin();
      if (dim == seen.size()) {
        seen.push_back(*label);
        factors.factors.push_back({size, isOperand});
      }
      factors.factors[*dim].size = std::gcd(factors.factors[*dim].size, size);
    }
    return dims;
  };
  for (auto [result, labels] : llvm::zip_equal(op->getResults(), results))
    factors.results.push_back(assign(result, labels, false));
  for (auto [operand, labels] : llvm::zip_equal(op->getOperands(), operands))
    factors.operands.push_back(assign(operand, labels, true));
  return factors;
}

Factors uniform(Operation *op, const Labels &operand, const Labels &result) {
  return fromLabels(op, SmallVector<Labels>(op->getNumOperands(), operand),
                    SmallVector<Labels>(op->getNumResults(), result));
}

/// For operands and results of one rank.
Factors alongside(Operation *op, Sizes whole = {}) {
  const Labels labels = byPosition(op->getResult(0), whole);
  return uniform(op, labels, labels);
}

/// For views that change only the dimensions whose size they change.
Shape resizedDims(Value input, Value result) {
  Shape dims;
  for (auto [dim, from, to] : llvm::enumerate(sizesOf(input), sizesOf(result)))
    if (from != to)
      dims.push_back(static_cast<int64_t>(dim));
  return dims;
}

/// The labels of a gather's or scatter's table, its indices, and the elements that they pick.
struct IndexedLabels {
  Labels table;
  Labels indices;
  Labels picked;
};

IndexedLabels indexedLabels(ValueRange indices, Value picked) {
  IndexedLabels labels{Labels(indices.size()), byPosition(indices.front()), byPosition(picked)};
  llvm::append_range(labels.table, llvm::drop_begin(labels.picked, labels.indices.size()));
  return labels;
}

} // namespace

Factors ConstantOp::getFactors() { return alongside(*this); }
Factors IotaOp::getFactors() { return alongside(*this); }
Factors RandomOp::getFactors() { return uniform(*this, {}, byPosition(getResult())); }
Factors MapOp::getFactors() { return alongside(*this); }
Factors CastOp::getFactors() { return alongside(*this); }
Factors ScanOp::getFactors() { return alongside(*this, getDim()); }
Factors SortOp::getFactors() { return alongside(*this, getDim()); }
Factors SliceOp::getFactors() { return alongside(*this, getDim()); }
Factors ConcatOp::getFactors() { return alongside(*this, getDim()); }
Factors PadOp::getFactors() { return alongside(*this, resizedDims(getInput(), getResult())); }

Factors BroadcastOp::getFactors() {
  return uniform(*this, byPosition(getInput(), resizedDims(getInput(), getResult())),
                 byPosition(getResult()));
}

Factors TransposeOp::getFactors() {
  return uniform(*this, byPosition(getInput()), labelsOf(getPermutation()));
}

Factors ReduceOp::getFactors() {
  Labels kept = byPosition(getOperand(0), getDims());
  llvm::erase(kept, std::nullopt);
  return uniform(*this, byPosition(getOperand(0)), kept);
}

Factors ContractOp::getFactors() {
  return fromLabels(*this, {labelsOf(getLhsLabels()), labelsOf(getRhsLabels())},
                    labelsOf(getResultLabels()));
}

// Windows overlap, so both dimensions that a window spans stay whole.

Factors WindowOp::getFactors() {
  const auto last = static_cast<int64_t>(sizesOf(getInput()).size());
  return uniform(*this, byPosition(getInput(), getDim()),
                 byPosition(getResult(), {getDim(), last}));
}

Factors UnwindowOp::getFactors() {
  const auto last = static_cast<int64_t>(sizesOf(getResult()).size());
  return uniform(*this, byPosition(getInput(), {getDim(), last}),
                 byPosition(getResult(), getDim()));
}

// Two dimensions with equally many elements before them begin together, so their outermost parts
// are the same elements.
Factors ReshapeOp::getFactors() {
  const Sizes from = sizesOf(getInput());
  const Sizes to = sizesOf(getResult());
  Labels input(from.size());
  Labels result(to.size());
  for (size_t i = 0; i < from.size(); ++i)
    for (size_t j = 0; j < to.size(); ++j)
      if (elementCount(from) > 0 && std::gcd(from[i], to[j]) > 1 &&
          elementCount(from.take_front(i)) == elementCount(to.take_front(j)))
        input[i] = result[j] = static_cast<int64_t>(i);
  return uniform(*this, input, result);
}

Factors ExchangeOp::getFactors() {
  const Labels result = byPosition(getResult(), 0);
  return uniform(*this, Labels(llvm::drop_begin(result, scatters() ? 0 : 1)), result);
}

Factors GatherOp::getFactors() {
  const IndexedLabels labels = indexedLabels(getIndices(), getResult());
  SmallVector<Labels> operands{labels.table};
  operands.append(getIndices().size(), labels.indices);
  return fromLabels(*this, operands, labels.picked);
}

// Any update may land on any row, so the indices stay whole.
Factors ScatterOp::getFactors() {
  IndexedLabels labels = indexedLabels(getIndices(), getUpdates());
  std::fill_n(labels.picked.begin(), labels.indices.size(), std::nullopt);
  SmallVector<Labels> operands{labels.table};
  operands.append(getIndices().size(), Labels(labels.indices.size()));
  operands.push_back(labels.picked);
  return fromLabels(*this, operands, labels.table);
}

} // namespace sn::graph
