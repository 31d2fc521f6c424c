// Simplifications that change no bit of any result. Chains fold in place, so that the last
// operation keeps its location and its group.

#include "dialects/Graph/GraphOps.h"

using namespace mlir;

namespace sn::graph {
namespace {

bool keepsType(Operation *op) { return op->getOperand(0).getType() == op->getResult(0).getType(); }

/// Makes `op` read what the operation before it read.
OpFoldResult bypassProducer(Operation *op) {
  op->setOperand(0, op->getOperand(0).getDefiningOp()->getOperand(0));
  return op->getResult(0);
}

/// For an operation that its result type alone describes.
template <typename Op>
OpFoldResult foldChain(Op op) {
  if (keepsType(op))
    return op.getInput();
  return op.getInput().template getDefiningOp<Op>() ? bypassProducer(op) : nullptr;
}

/// Whether the cast keeps every value, as arithmetic sees it.
bool isExact(CastOp cast) {
  const DType from = dtypeOf(cast.getInput());
  const DType to = dtypeOf(cast.getResult());
  return from == DType::Bool || (areOfOneKind(from, to) && holdsAll(to, from));
}

/// A composite has no such pattern, since its gradient and its notes depend on all its results.
LogicalResult dropDeadResults(MapOp op, PatternRewriter &rewriter) {
  llvm::BitVector dead(op->getNumResults());
  for (OpResult result : op->getResults())
    dead[result.getResultNumber()] = result.use_empty();
  if (dead.none() || dead.all())
    return failure();

  Block &body = op.getBody().front();
  Operation *yield = body.getTerminator();
  rewriter.modifyOpInPlace(yield, [&] { yield->eraseOperands(dead); });
  for (Operation &inner : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&inner))
      rewriter.eraseOp(&inner);
  rewriter.eraseOpResults(op, dead);
  return success();
}

LogicalResult dropUnreadInputs(MapOp map, PatternRewriter &rewriter) {
  Block &body = map.getBody().front();
  llvm::BitVector unread(body.getNumArguments());
  for (BlockArgument argument : body.getArguments())
    unread[argument.getArgNumber()] = argument.use_empty();
  if (unread.all())
    unread.reset(0); // A map needs an input.
  if (unread.none())
    return failure();
  rewriter.modifyOpInPlace(map, [&] {
    body.eraseArguments(unread);
    map->eraseOperands(unread);
  });
  return success();
}

} // namespace

OpFoldResult CastOp::fold(FoldAdaptor) {
  if (keepsType(*this))
    return getInput();
  auto producer = getInput().getDefiningOp<CastOp>();
  return producer && isExact(producer) ? bypassProducer(*this) : nullptr;
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) { return foldChain(*this); }
OpFoldResult BroadcastOp::fold(FoldAdaptor) { return foldChain(*this); }

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (llvm::is_sorted(getPermutation()))
    return getInput();
  auto producer = getInput().getDefiningOp<TransposeOp>();
  if (!producer)
    return nullptr;
  setPermutation(transposedShape(producer.getPermutation(), getPermutation()));
  return bypassProducer(*this);
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  const int64_t size = sizesOf(getResult())[getDim()];
  if (keepsType(*this) && (getStep() == 1 || size <= 1))
    return getInput();
  auto producer = getInput().getDefiningOp<SliceOp>();
  if (!producer || producer.getDim() != getDim() || size == 0)
    return nullptr;
  setStart(producer.getStart() + getStart() * producer.getStep());
  // The step of a single element is arbitrary, and might overflow.
  setStep(size == 1 ? 1 : getStep() * producer.getStep());
  return bypassProducer(*this);
}

OpFoldResult PadOp::fold(FoldAdaptor) { return keepsType(*this) ? getInput() : nullptr; }
OpFoldResult ConcatOp::fold(FoldAdaptor) { return keepsType(*this) ? getOperand(0) : nullptr; }

LogicalResult MapOp::canonicalize(MapOp op, PatternRewriter &rewriter) {
  return success(succeeded(dropDeadResults(op, rewriter)) ||
                 succeeded(dropUnreadInputs(op, rewriter)));
}

} // namespace sn::graph
