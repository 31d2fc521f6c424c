#include "lib/Autodiff/OwnGradients.h"

#include "dialects/Graph/Sections.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "sn/Catalog/Notes.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace sn::autodiff {
namespace {

using catalog::giveGradientNote;
using catalog::gradientOfNote;
using catalog::pinNote;
using graph::CompositeOp;

/// The marker's site, if `op` is that marker.
std::optional<uint64_t> siteOf(CompositeOp op, StringRef marker) {
  const auto site = op->getAttrOfType<IntegerAttr>(marker);
  if (!site)
    return std::nullopt;
  const unsigned operands = marker == giveGradientNote ? 2 : 1;
  if (op.getNumOperands() < operands || op.getNumResults() != 1 ||
      op.getOperand(0).getType() != op.getResult(0).getType() ||
      graph::sizesOf(op.getOperand(0)) != graph::sizesOf(op.getOperand(operands - 1)))
    fail("an operator with '{}' needs {} and a result, all of one shape", marker.str(),
         countOf(operands, "operand"));
  return site.getValue().getLimitedValue();
}

bool isMarker(Operation *op) {
  return op->hasAttrOfType<IntegerAttr>(gradientOfNote) ||
         op->hasAttrOfType<IntegerAttr>(giveGradientNote);
}

} // namespace

OwnGradients::OwnGradients(TrainingStep &step) : step(step) {
  Operation *firstMarker = nullptr;
  for (CompositeOp op : llvm::make_early_inc_range(step.block().getOps<CompositeOp>())) {
    if (siteOf(op, pinNote)) {
      op.getResult(0).replaceAllUsesWith(op.getOperand(0));
      op.erase();
      continue;
    }
    if (const auto site = siteOf(op, gradientOfNote))
      sites[*site].takers.push_back(op);
    if (const auto site = siteOf(op, giveGradientNote))
      sites[*site].givers.push_back(op);
    if (firstMarker == nullptr && isMarker(op))
      firstMarker = op;
  }
  for (auto &[number, site] : sites)
    for (CompositeOp taker : site.takers)
      takersAfter[taker.getOperand(0).getDefiningOp<CompositeOp>()].emplace_back(taker, &site);
  if (firstMarker != nullptr)
    findWaitingCode(firstMarker);
}

/// Fusion rules reorder the function, so operators of the forward pass may stand among the rest.
void OwnGradients::findWaitingCode(Operation *firstMarker) {
  const auto isForBackward = [&](OpOperand &use) {
    return owns(use.getOwner()) && !(isMarker(use.getOwner()) && use.getOperandNumber() == 0);
  };
  for (Operation &op :
       llvm::reverse(llvm::make_range(firstMarker->getIterator(), step.block().end()))) {
    if (isa<CompositeOp>(op) && llvm::all_of(op.getUses(), isForBackward))
      waiting.try_emplace(&op, waiting.size());
    else if (isMarker(&op))
      fail("a custom backward or a hook writes a gradient to a buffer or an output, which the "
           "forward pass has finished by then; let it only return gradients");
  }
}

SmallVector<Value> OwnGradients::receiversOf(Value value) const {
  SmallVector<Value> receivers;
  for (auto [taker, site] : takersAfter.lookup(value.getDefiningOp()))
    if (taker.getOperand(0) == value)
      for (CompositeOp giver : site->givers)
        receivers.push_back(giver.getOperand(0));
  return receivers;
}

void OwnGradients::passOn(Operation *producer, const ActiveValues &active, GradientSums &gradients,
                          OpBuilder &at) {
  for (auto [taker, site] : takersAfter.lookup(producer))
    serve(taker, *site, active, gradients, at);
}

void OwnGradients::finish(const ActiveValues &active, GradientSums &gradients, OpBuilder &at) {
  passOn(nullptr, active, gradients, at);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(step.block())))
    if (waiting.erase(&op))
      op.erase();
}

void OwnGradients::serve(CompositeOp taker, Site &site, const ActiveValues &active,
                         GradientSums &gradients, OpBuilder &at) {
  const Value value = taker.getOperand(0);
  SmallVector<Value> taken;
  if (const Value sum = gradients.lookup(value))
    taken.push_back(sum);
  gradients.erase(value);
  site.hasGradient |= !taken.empty();
  CompositeOp gradient =
      buildSum(at, taker.getLoc(), taken, graph::dtypeOf(value), graph::shapeOf(value));
  joinBackwardPass(gradient);
  taker->replaceAllUsesWith(gradient);
  // As in PyTorch, code that no gradient reaches does not run.
  if (++site.served < site.takers.size() || !site.hasGradient)
    return;

  for (CompositeOp giver : site.givers) {
    const Value receiver = giver.getOperand(0);
    if (!active.contains(receiver))
      continue;
    moveCodeOf(giver.getOperand(1), at);
    SmallVector<Value> terms{giver.getOperand(1)};
    if (const Value earlier = gradients.lookup(receiver))
      terms.push_back(earlier);
    CompositeOp sum =
        buildSum(at, giver.getLoc(), terms, gradientTypeOf(receiver), graph::shapeOf(receiver));
    joinBackwardPass(sum);
    gradients[receiver] = sum.getResult(0);
  }
}

void OwnGradients::moveCodeOf(Value term, OpBuilder &at) {
  llvm::SetVector<Operation *> needed;
  const auto need = [&](Value value) {
    if (owns(value.getDefiningOp()))
      needed.insert(value.getDefiningOp());
  };
  need(term);
  for (size_t next = 0; next < needed.size(); ++next) {
    if (isMarker(needed[next]))
      fail("a custom backward or a hook uses a gradient that is computed after it; let it use only "
           "the gradients that it is given");
    llvm::for_each(needed[next]->getOperands(), need);
  }
  auto code = needed.takeVector();
  llvm::sort(code, [&](Operation *a, Operation *b) { return waiting.at(a) > waiting.at(b); });
  for (Operation *op : code) {
    waiting.erase(op);
    op->moveBefore(at.getInsertionBlock(), at.getInsertionPoint());
    joinBackwardPass(cast<CompositeOp>(op));
  }
}

void OwnGradients::joinBackwardPass(CompositeOp op) {
  graph::setSectionType(op, SectionType::Backward);
  // A rule may have matched it together with operators of the forward pass.
  op.removeRuleAttr();
  if (step.hasGroups())
    op.setGroupAttr(step.newGroup());
}

} // namespace sn::autodiff
