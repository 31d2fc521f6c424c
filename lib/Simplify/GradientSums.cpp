#include "lib/Simplify/GradientSums.h"

#include "dialects/Graph/ScalarRegion.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Catalog/ProgramWriter.h"

using namespace mlir;

namespace sn::simplify {
namespace {

using catalog::unwrap;
using catalog::wrap;
using graph::RepeatOp;

ScalarProgram addition() { return binaryProgram(Opcode::Add); }

bool adds(Operation *op) {
  return isa<graph::MapOp, graph::ReduceOp>(op) && graph::dtypeOf(op->getResult(0)) == DType::F32 &&
         graph::programOf(op->getRegion(0)) == addition();
}

/// The additions that lead from a carried value to its next one, if nothing else reads the sum.
SmallVector<graph::MapOp> findAdditions(RepeatOp repeat, size_t number) {
  SmallVector<graph::MapOp> additions;
  for (Value sum = repeat.getCarried()[number]; sum.hasOneUse();) {
    if (sum == repeat.getNext()[number])
      return additions;
    auto map = dyn_cast<graph::MapOp>(*sum.user_begin());
    if (!map || !adds(map) || map.getOperand(0) != sum)
      break;
    sum = additions.emplace_back(map).getResult(0);
  }
  return {};
}

bool rearranges(Operation *op) { return isa_and_present<graph::ReshapeOp, graph::TransposeOp>(op); }

/// Any other term is cheaper to add where it is than to store.
bool isBetterSummedAfterwards(RepeatOp repeat, Value term) {
  while (rearranges(term.getDefiningOp()))
    term = term.getDefiningOp()->getOperand(0);
  if (auto reduce = term.getDefiningOp<graph::ReduceOp>(); reduce && adds(reduce))
    term = reduce.getOperand(0);
  else if (term.getDefiningOp<graph::ContractOp>())
    return true;
  return llvm::is_contained(repeat.getStacked(), term);
}

/// Builds before `end`, which follows the repeat.
Value sumOverTrips(RepeatOp &repeat, Value term, Operation *end) {
  Operation *op = term.getDefiningOp();
  if (rearranges(op)) {
    const Value input = sumOverTrips(repeat, op->getOperand(0), end);
    Operation *copy = OpBuilder(end).clone(*op);
    copy->setOperand(0, input);
    return copy->getResult(0);
  }
  catalog::Builder builder =
      catalog::buildAt(OpBuilder(end), term.getLoc(), graph::inheritedAttributes(repeat));
  if (auto product = dyn_cast_if_present<graph::ContractOp>(op)) {
    int64_t trip = 0;
    while (llvm::is_contained(product.getLhsLabels(), trip) ||
           llvm::is_contained(product.getRhsLabels(), trip))
      ++trip;
    const auto withTrip = [&](ArrayRef<int64_t> labels) {
      Shape all{trip};
      llvm::append_range(all, labels);
      return all;
    };
    // Adding the second stack would replace the first.
    graph::stackOf(repeat, product.getLhs());
    const Value rhs = graph::stackOf(repeat, product.getRhs());
    return unwrap(builder.contract(
        wrap(graph::stackOf(repeat, product.getLhs())), withTrip(product.getLhsLabels()), wrap(rhs),
        withTrip(product.getRhsLabels()), product.getResultLabels().vec()));
  }
  Shape dims{0};
  if (auto reduce = dyn_cast_if_present<graph::ReduceOp>(op); reduce && adds(reduce)) {
    for (const int64_t dim : reduce.getDims())
      dims.push_back(dim + 1);
    term = reduce.getOperand(0);
  }
  return unwrap(builder.reduce({wrap(graph::stackOf(repeat, term))}, dims, addition(), {{}})[0]);
}

/// Adds the sum of `term` to the last of a carried value.
void addAfterwards(RepeatOp &repeat, size_t number, Value term) {
  Operation *end = repeat->getNextNode();
  const Value total = sumOverTrips(repeat, term, end);
  Value last = repeat.getLast()[number];
  const std::optional<Scalar> initial = graph::splatValueOf(repeat.getInitial()[number]);
  if (repeat.getNext()[number] == repeat.getCarried()[number] && initial && initial->real == 0)
    return last.replaceAllUsesWith(total);
  const Value sum =
      unwrap(catalog::buildAt(OpBuilder(end), term.getLoc(), graph::inheritedAttributes(repeat))
                 .map({wrap(last), wrap(total)}, addition(), {DType::F32})[0]);
  last.replaceAllUsesExcept(sum, sum.getDefiningOp());
}

} // namespace

bool sumGradientsAfterwards(RepeatOp &repeat) {
  bool changed = false;
  for (size_t number = 0; number < repeat.getInitial().size(); ++number) {
    if (!repeat->hasAttr(graph::sumsGradientsAttrName) ||
        graph::dtypeOf(repeat.getInitial()[number]) != DType::F32)
      continue;
    for (graph::MapOp map : findAdditions(repeat, number)) {
      const Value term = map.getOperand(1);
      if (!isBetterSummedAfterwards(repeat, term))
        continue;
      map.getResult(0).replaceAllUsesWith(map.getOperand(0));
      map.erase();
      addAfterwards(repeat, number, term);
      changed = true;
    }
  }
  return changed;
}

} // namespace sn::simplify
