#include "lib/Autodiff/Activity.h"

using namespace mlir;

namespace sn::autodiff {
namespace {

using graph::CompositeOp;

bool holdsAny(const ActiveValues &marked, ValueRange values) {
  return llvm::any_of(values, [&](Value value) { return marked.contains(value); });
}

void follow(ActiveValues &marked, ValueRange from, ValueRange to) {
  for (auto [source, value] : llvm::zip_equal(from, to))
    if (marked.contains(source))
      marked.insert(value);
}

bool canHaveGradient(Value value) {
  return isFloat(graph::dtypeOf(value)) && elementCount(graph::sizesOf(value)) > 0;
}

} // namespace

void markActive(Block &body, ActiveValues &active) {
  for (Operation &op : body)
    if (holdsAny(active, op.getOperands()))
      active.insert_range(llvm::make_filter_range(op.getResults(), canHaveGradient));
}

void markActive(Block &function, const OwnGradients &own, ActiveValues &active) {
  for (CompositeOp op : function.getOps<CompositeOp>()) {
    if (holdsAny(active, op.getInputs()) && !conventionsOf(op).detaches) {
      Block &body = op.getBody().front();
      follow(active, op.getInputs(), body.getArguments());
      markActive(body, active);
      follow(active, body.getTerminator()->getOperands(), op.getResults());
    }
    for (Value result : op.getResults())
      if (canHaveGradient(result) && holdsAny(active, own.receiversOf(result)))
        active.insert(result);
  }
}

void markReached(Block &block, const OwnGradients &own, const ActiveValues &active,
                 ActiveValues &reached) {
  const auto reach = [&](ValueRange values) {
    reached.insert_range(
        llvm::make_filter_range(values, [&](Value value) { return active.contains(value); }));
  };
  for (Operation &op : llvm::reverse(block)) {
    if (!holdsAny(reached, op.getResults()))
      continue;
    auto composite = dyn_cast<CompositeOp>(op);
    if (!composite) {
      reach(op.getOperands());
      continue;
    }
    for (Value result : op.getResults())
      if (reached.contains(result))
        reach(own.receiversOf(result));
    Block &body = composite.getBody().front();
    for (auto [result, value] :
         llvm::zip_equal(op.getResults(), body.getTerminator()->getOperands()))
      if (reached.contains(result))
        reach(value);
    markReached(body, own, active, reached);
    follow(reached, body.getArguments(), composite.getInputs());
  }
}

} // namespace sn::autodiff
