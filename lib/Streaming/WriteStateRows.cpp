// Writes rows of state where the state lies, and keeps readers from waiting for a single row.

#include "dialects/Graph/Sections.h"
#include "lib/Streaming/Support.h"
#include "sn/Catalog/ProgramWriter.h"
#include "sn/Streaming/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_WRITESTATEROWSPASS
#include "sn/Streaming/Passes.h.inc"

namespace {

using namespace streaming;
using catalog::Tensor;
using catalog::unwrap;
using catalog::wrap;

/// What a transpose reads and its permutation, or else the value itself and the identity.
std::pair<Value, Shape> stripTranspose(Value value) {
  if (auto transpose = value.getDefiningOp<graph::TransposeOp>())
    return {transpose.getInput(), transpose.getPermutation().vec()};
  return {value, firstDims(rankOf(value))};
}

/// An assignment of a state with some positions of one dimension replaced, as `index_copy_` gives.
struct RowWrite {
  graph::AssignOp assign;
  graph::ScatterOp scatter;
  /// From the state to the scatter's table, whose first dimension is the indexed one; and back.
  Shape toTable;
  Shape toState;

  int64_t dim() const { return toTable.front(); }
  Tensor positions() { return wrap(scatter.getIndices().front()); }
};

std::optional<RowWrite> matchRowWrite(graph::AssignOp assign) {
  const auto [written, toState] = stripTranspose(assign.getValue());
  auto scatter = written.getDefiningOp<graph::ScatterOp>();
  if (!scatter || scatter.getIndices().size() != 1 || rankOf(scatter.getIndices().front()) != 1 ||
      !scatter.getCombiner().empty() || !graph::mayShareSection(scatter, assign))
    return std::nullopt;
  const auto [state, toTable] = stripTranspose(scatter.getTable());
  if (state != assign.getParameter() || !llvm::equal(invertPermutationVector(toTable), toState))
    return std::nullopt;
  return RowWrite{assign, scatter, toTable, toState};
}

/// Counts the stages that read all of `value`. Nothing if any other reads it, but for `assign`.
std::optional<int> countWholeReaders(Value value, Operation *assign) {
  int count = 0;
  for (Operation *user : value.getUsers()) {
    std::optional<int> its;
    if (user == assign)
      its = 0;
    else if (isa<graph::ContractOp, graph::MapOp, graph::CastOp, graph::ReduceOp>(user))
      its = 1;
    else if (isa<graph::TransposeOp, graph::ReshapeOp, graph::BroadcastOp>(user))
      its = countWholeReaders(user->getResult(0), assign);
    if (!its)
      return std::nullopt;
    count += *its;
  }
  return count;
}

/// The new state, by a scatter that counts through the dimensions before the indexed one.
Tensor scatterIntoState(catalog::Builder &builder, RowWrite &write, Tensor rows) {
  Shape places = rows.shape();
  places.resize(static_cast<size_t>(write.dim()) + 1);
  Tensors indices;
  for (int64_t dim = 0; dim < write.dim(); ++dim)
    indices.push_back(builder.iota(places, dim));
  indices.push_back(builder.spread(write.positions(), {write.dim()}, places));
  return builder.scatter(wrap(write.assign.getParameter()), indices, rows, {});
}

/// The new state, as the old one streams past.
Tensor selectRow(catalog::Builder &builder, RowWrite &write, Tensor row) {
  const Tensor old = wrap(write.assign.getParameter());
  const Shape shape = old.shape();
  const DType type = computeType(old.type());
  ProgramWriter code({DType::I64, DType::I64, type, type});
  const Tensors operands{builder.iota(shape, write.dim()),
                         builder.spread(write.positions(), {write.dim()}, shape),
                         builder.broadcast(row, shape), old};
  return builder
      .map(operands, code.finish({code.select(code.apply(Opcode::Equal, 0, 1), 2, 3)}),
           {old.type()})
      .front();
}

void rewrite(RowWrite &write) {
  const bool forwards =
      write.positions().shape().front() == 1 && countWholeReaders(write.scatter, write.assign) > 0;
  if (!forwards && write.dim() == 0)
    return;
  catalog::Builder builder = buildInPlaceOf(write.scatter);
  const Tensor rows = builder.transpose(wrap(write.scatter.getUpdates()), write.toState);
  const Tensor seen =
      forwards ? selectRow(builder, write, rows) : scatterIntoState(builder, write, rows);
  write.scatter.replaceAllUsesWith(unwrap(builder.transpose(seen, write.toTable)));
  catalog::Builder late = catalog::buildAt(OpBuilder(write.assign), write.scatter.getLoc(),
                                           graph::inheritedAttributes(write.scatter));
  write.assign.getValueMutable().set(unwrap(forwards ? scatterIntoState(late, write, rows) : seen));
}

/// The operations that do nothing but write buffers which the step does not read.
DenseSet<Operation *> findBlindWrites(Block &block) {
  DenseSet<Operation *> writes;
  const auto onlyWrites = [&](Operation *op) {
    return !op->use_empty() &&
           llvm::all_of(op->getUsers(), [&](Operation *user) { return writes.contains(user); });
  };
  for (Operation &op : llvm::reverse(block)) {
    auto assign = dyn_cast<graph::AssignOp>(op);
    if (!graph::mayShareSection(&op, block.getTerminator()))
      continue;
    if (assign ? assign.getParameter().getDefiningOp<graph::ParameterOp>().getRole() ==
                     graph::Role::Buffer
               : isa<graph::Primitive, graph::ParameterOp>(op) && !isa<graph::ContractOp>(op) &&
                     onlyWrites(&op))
      writes.insert(&op);
  }
  return writes;
}

/// Moves each such write up to the last value that it needs, which then need not wait in memory.
void writeEarly(Block &block) {
  const DenseSet<Operation *> writes = findBlindWrites(block);
  for (graph::AssignOp assign : llvm::to_vector(block.getOps<graph::AssignOp>())) {
    if (!writes.contains(assign) || !writes.contains(assign.getParameter().getDefiningOp()))
      continue;
    SetVector<Operation *> own;
    own.insert(assign);
    Operation *needed = nullptr;
    for (size_t next = 0; next < own.size(); ++next)
      for (Value operand : own[next]->getOperands())
        if (Operation *source = operand.getDefiningOp(); writes.contains(source))
          own.insert(source);
        else if (source != nullptr && (needed == nullptr || needed->isBeforeInBlock(source)))
          needed = source;
    if (needed == nullptr)
      continue;
    SmallVector<Operation *> late = own.takeVector();
    llvm::erase_if(late, [&](Operation *op) { return op->isBeforeInBlock(needed); });
    llvm::sort(late, [](Operation *a, Operation *b) { return b->isBeforeInBlock(a); });
    for (Operation *op : late)
      op->moveAfter(needed);
  }
}

struct WriteStateRowsPass : impl::WriteStateRowsPassBase<WriteStateRowsPass> {
  void runOnOperation() override {
    if (failed(rewriteFunctions(getOperation(), [](Block &block, const flow::Target &) {
          for (graph::AssignOp assign : block.getOps<graph::AssignOp>())
            if (std::optional<RowWrite> write = matchRowWrite(assign))
              rewrite(*write);
        })))
      return signalPassFailure();
    // Only now are the scatters that were replaced gone.
    if (failed(rewriteFunctions(getOperation(),
                                [](Block &block, const flow::Target &) { writeEarly(block); })))
      signalPassFailure();
  }
};

} // namespace
} // namespace sn
