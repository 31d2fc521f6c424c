#include "lib/Streaming/Rowwise.h"

#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/WholeFactors.h"
#include "lib/Catalog/Value.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace sn::streaming {
namespace {

using catalog::joined;

bool mayBeRowwise(Operation *op) {
  return isa_and_present<graph::MapOp, graph::CastOp, graph::ReduceOp, graph::ConcatOp,
                         graph::ReshapeOp, graph::TransposeOp, graph::BroadcastOp, graph::SliceOp>(
             op) &&
         op->getNumResults() == 1;
}

} // namespace

Shape Rows::shape() const {
  Shape sizes = graph::shapeOf(value);
  sizes.erase(sizes.begin() + dim);
  return sizes;
}

std::optional<SmallVector<Rows, 2>> sourcesOf(Rows rows) {
  SmallVector<Rows, 2> sources;
  Operation *op = rows.value.getDefiningOp();
  if (graph::splatValueOf(rows.value))
    return sources;
  if (!mayBeRowwise(op))
    return std::nullopt;
  const graph::Factors factors = cast<graph::Primitive>(op).getFactors();
  const std::optional<size_t> factor = factors.results[0][rows.dim];
  for (auto [operand, dims] : llvm::zip_equal(op->getOperands(), factors.operands)) {
    const std::optional<int64_t> dim = graph::dimWith(dims, factor);
    if (!dim && isa<graph::BroadcastOp>(op))
      continue;
    if (!dim || graph::sizesOf(operand)[*dim] != graph::sizesOf(rows.value)[rows.dim])
      return std::nullopt;
    sources.push_back({operand, *dim});
  }
  return sources;
}

std::optional<Rows> resultOf(OpOperand &use, int64_t dim) {
  Operation *op = use.getOwner();
  if (!mayBeRowwise(op))
    return std::nullopt;
  const graph::Factors factors = cast<graph::Primitive>(op).getFactors();
  const std::optional<int64_t> kept =
      graph::dimWith(factors.results[0], factors.operands[use.getOperandNumber()][dim]);
  if (!kept || !sourcesOf({op->getResult(0), *kept}))
    return std::nullopt;
  return Rows{op->getResult(0), *kept};
}

Tensor repeatRowwise(catalog::Builder &builder, Rows rows, const Shape &lead,
                     const Tensors &operands) {
  const Shape shape = joined(lead, rows.shape());
  if (const std::optional<Scalar> splat = graph::splatValueOf(rows.value))
    return builder.splat(graph::dtypeOf(rows.value), shape, *splat);
  Operation *op = rows.value.getDefiningOp();
  if (operands.empty()) {
    const Rows one{op->getOperand(0), rows.dim};
    return builder.broadcast(
        builder.reshape(catalog::wrap(one.value), joined(Shape(lead.size(), 1), one.shape())),
        shape);
  }
  const int64_t before = sourcesOf(rows).value_or(SmallVector<Rows, 2>{rows}).front().dim;
  const auto moved = [&](Shape dims) {
    std::erase(dims, before);
    for (int64_t &dim : dims)
      dim += std::ssize(lead) - (dim > before ? 1 : 0);
    return dims;
  };
  const Tensor first = operands.front();
  return TypeSwitch<Operation *, Tensor>(op)
      .Case([&](graph::ReshapeOp) { return builder.reshape(first, shape); })
      .Case([&](graph::BroadcastOp) { return builder.broadcast(first, shape); })
      .Case([&](graph::TransposeOp transpose) {
        return builder.transpose(
            first, joined(firstDims(std::ssize(lead)), moved(transpose.getPermutation().vec())));
      })
      .Case([&](graph::SliceOp slice) {
        const int64_t dim = moved({slice.getDim()}).front();
        return builder.slice(first, dim, slice.getStart(), shape[dim], slice.getStep());
      })
      .Case([&](graph::ConcatOp concat) {
        return builder.concat(operands, moved({concat.getDim()}).front());
      })
      .Case([&](graph::ReduceOp reduce) {
        return builder
            .reduce(operands, moved(reduce.getDims().vec()), graph::programOf(reduce.getCombiner()),
                    graph::scalarsOf(reduce.getInitial()))
            .front();
      })
      .Default([&](Operation *) { return repeatPointwise(builder, op, operands); });
}

Tensor rowsFirst(catalog::Builder &builder, Rows rows) {
  Shape order = firstDims(rankOf(rows.value));
  std::rotate(order.begin(), order.begin() + rows.dim, order.begin() + rows.dim + 1);
  return builder.transpose(catalog::wrap(rows.value), order);
}

} // namespace sn::streaming
