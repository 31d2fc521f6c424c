#include "lib/Pipelining/Shares.h"

#include "dialects/Graph/Sections.h"
#include "sn/Catalog/IrBuilder.h"

using namespace mlir;

namespace sn::pipelining {
namespace {

/// Smaller ones would save less memory than their alignment takes.
constexpr int64_t leastShareElements = 16;

int64_t countOf(Value value) { return elementCount(graph::sizesOf(value)); }

/// All its elements are one number. Padding has another.
bool isUniform(Value value) {
  const Value source = graph::stripViews<graph::PadOp>(value);
  return isScalar(source) || graph::splatValueOf(source);
}

} // namespace

DenseSet<Operation *> findShareable(const Dataflow &dataflow, int64_t replicas) {
  DenseSet<Operation *> found;
  for (Operation *op : dataflow.placed())
    if (isa<graph::MapOp, graph::CastOp, graph::AssignOp>(op) && !dataflow.repeats(op) &&
        graph::sectionTypeOf(op) == SectionType::Optimizer &&
        countOf(op->getOperand(0)) % replicas == 0 &&
        countOf(op->getOperand(0)) >= leastShareElements * replicas)
      found.insert(op);
  const auto isFound = [&](Operation *op) { return found.contains(op); };
  const auto isAtHand = [&](Value operand) {
    return operand.getDefiningOp<graph::ParameterOp>() || isUniform(operand) ||
           isFound(operand.getDefiningOp());
  };
  for (auto work = llvm::to_vector(dataflow.placed()); !work.empty();) {
    Operation *op = work.pop_back_val();
    if (!isFound(op) ||
        (llvm::all_of(op->getOperands(), isAtHand) && llvm::all_of(op->getUsers(), isFound)))
      continue;
    found.erase(op);
    llvm::append_range(work, op->getUsers());
    for (const Value operand : op->getOperands())
      work.push_back(operand.getDefiningOp());
  }
  return found;
}

void shrinkToShare(func::FuncOp task, int64_t replicas) {
  SmallVector<Value> shrunk;
  for (Operation &op : task.front()) {
    if (isa<graph::ParameterOp, graph::MapOp, graph::CastOp>(op) && !isScalar(op.getResult(0)))
      llvm::append_range(shrunk, op.getResults());
    if (!isa<graph::MapOp, graph::CastOp, graph::AssignOp>(op))
      continue;
    catalog::Builder builder =
        catalog::buildAt(OpBuilder(&op), op.getLoc(), graph::inheritedAttributes(&op));
    for (OpOperand &use : op.getOpOperands()) {
      if (isScalar(use.get()) || !isUniform(use.get()))
        continue;
      const Value source = graph::stripViews(use.get());
      const Shape shape = {countOf(use.get()) / replicas};
      const std::optional<Scalar> splat = graph::splatValueOf(source);
      use.set(catalog::unwrap(
          splat ? builder.splat(graph::dtypeOf(source), shape, *splat)
                : builder.broadcast(builder.reshape(catalog::wrap(source), {1}), shape)));
    }
  }
  for (Value value : shrunk) {
    value.setType(cast<RankedTensorType>(value.getType()).clone({countOf(value) / replicas}));
    value.getDefiningOp()->removeDiscardableAttr(graph::shardAttrName);
  }
  graph::eraseDeadPrimitives(task.front());
}

} // namespace sn::pipelining
