// Data movement that needs more ports or counters than a unit has, or that moves nothing.

#include "dialects/Graph/ScalarRegion.h"
#include "lib/Simplify/Expansions.h"
#include "runtime/Base/Error.h"
#include "sn/Catalog/ProgramWriter.h"

namespace sn::simplify {
namespace {

using catalog::Tensor;
using catalog::wrap;

/// `outer * innerSize + inner`, or -1 if either is out of range, so that the run still fails.
ScalarProgram mergeIndices(int64_t outerSize, int64_t innerSize) {
  ProgramWriter code({DType::I64, DType::I64});
  auto isBelow = [&](int index, int64_t size) {
    const int isNatural = code.apply(Opcode::LessEqual, code.integer(0), index);
    return code.apply(Opcode::And, isNatural, code.apply(Opcode::Less, index, code.integer(size)));
  };
  const int isOuterValid = isBelow(0, outerSize);
  const int isValid = code.apply(Opcode::And, isOuterValid, isBelow(1, innerSize));
  const int merged =
      code.apply(Opcode::Add, code.apply(Opcode::Mul, 0, code.integer(innerSize)), 1);
  return code.finish({code.select(isValid, merged, code.integer(-1))});
}

struct LinearAccess {
  /// With the indexed dimensions merged.
  Tensor table;
  Tensor index;
};

LinearAccess linearize(Builder &builder, Tensor table, const Tensors &indices) {
  Shape shape = table.shape();
  Tensor linear = indices.front();
  for (Tensor index : llvm::drop_begin(indices)) {
    linear = builder.map({linear, index}, mergeIndices(shape[0], shape[1]), {DType::I64}).front();
    shape[1] *= shape[0];
    shape.erase(shape.begin());
  }
  return {builder.reshape(table, shape), linear};
}

void requireIndexable(mlir::Value table, mlir::ValueRange indices) {
  if (!isEmpty(indices.front()) &&
      elementCount(graph::sizesOf(table).take_front(indices.size())) == 0)
    fail("cannot index a dimension of size 0: every index is out of range");
}

/// What result `index` is made of when there are no operand elements to make it from.
Scalar valueOfNothing(mlir::Operation *op, unsigned index) {
  if (auto reduce = llvm::dyn_cast<graph::ReduceOp>(op))
    return graph::scalarOf(reduce.getInitial()[index]);
  if (auto pad = llvm::dyn_cast<graph::PadOp>(op))
    return graph::scalarOf(pad.getFill());
  return {}; // A sum of no terms, or a result without elements.
}

} // namespace

// Zeros between a window's elements take the place of its dilation.
Tensors spreadWindows(Builder &builder, graph::UnwindowOp op) {
  Tensor windows = wrap(op.getInput());
  Shape shape = windows.shape();
  const int64_t size = shape.back();
  const int64_t dilation = op.getDilation();
  if (size > 1) {
    const Tensor column = builder.reshape(windows, {elementCount(shape), 1});
    const Tensor spread = builder.pad(column, {0, 0}, {0, dilation - 1}, Scalar());
    shape.back() *= dilation;
    windows = builder.slice(builder.reshape(spread, shape), windows.rank() - 1, 0,
                            (size - 1) * dilation + 1);
  }
  const int64_t length = graph::sizesOf(op.getResult())[op.getDim()];
  return {builder.unwindow(windows, op.getDim(), length, op.getStride(), 1)};
}

// One level of the tree; branches that are still too wide are expanded in their turn.
Tensors nestConcat(Builder &builder, graph::ConcatOp op) {
  const mlir::ValueRange inputs = op.getInputs();
  Tensors branches;
  for (size_t branch = 0; branch < maxConcatInputs; ++branch) {
    const size_t begin = branch * inputs.size() / maxConcatInputs;
    const size_t end = (branch + 1) * inputs.size() / maxConcatInputs;
    branches.push_back(builder.concat(wrap(inputs.slice(begin, end - begin)), op.getDim()));
  }
  return {builder.concat(branches, op.getDim())};
}

Tensors linearizeGather(Builder &builder, graph::GatherOp op) {
  const LinearAccess access = linearize(builder, wrap(op.getTable()), wrap(op.getIndices()));
  return {builder.gather(access.table, {access.index})};
}

Tensors linearizeScatter(Builder &builder, graph::ScatterOp op) {
  const LinearAccess access = linearize(builder, wrap(op.getTable()), wrap(op.getIndices()));
  const Tensor updated = builder.scatter(access.table, {access.index}, wrap(op.getUpdates()),
                                         graph::programOf(op.getCombiner()));
  return {builder.reshape(updated, graph::shapeOf(op.getTable()))};
}

bool isEmpty(mlir::Value tensor) { return llvm::is_contained(graph::sizesOf(tensor), 0); }

Tensors expandEmpty(Builder &builder, mlir::Operation *op) {
  if (auto gather = llvm::dyn_cast<graph::GatherOp>(op))
    requireIndexable(gather.getTable(), gather.getIndices());
  if (auto scatter = llvm::dyn_cast<graph::ScatterOp>(op)) {
    requireIndexable(scatter.getTable(), scatter.getIndices());
    return {wrap(scatter.getTable())};
  }
  if (auto concat = llvm::dyn_cast<graph::ConcatOp>(op); concat && !isEmpty(concat)) {
    const auto kept = llvm::to_vector(llvm::make_filter_range(
        concat.getInputs(), [](mlir::Value input) { return !isEmpty(input); }));
    return {builder.concat(wrap(kept), concat.getDim())};
  }
  Tensors results;
  for (mlir::OpResult result : op->getResults())
    results.push_back(builder.splat(graph::dtypeOf(result), graph::shapeOf(result),
                                    valueOfNothing(op, result.getResultNumber())));
  return results;
}

} // namespace sn::simplify
