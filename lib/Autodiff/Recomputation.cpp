#include "lib/Autodiff/Recomputation.h"

#include "dialects/Graph/ScalarRegion.h"
#include "runtime/Base/Real.h"

using namespace mlir;

namespace sn::autodiff {
namespace {

double elementsOf(Value value) { return real(elementCount(graph::sizesOf(value))); }

double multiplyAddsOf(graph::ContractOp op) {
  double count = elementsOf(op.getResult());
  for (auto [label, size] : llvm::zip_equal(op.getLhsLabels(), graph::sizesOf(op.getLhs())))
    count *= llvm::is_contained(op.getResultLabels(), label) ? 1 : real(size);
  return count;
}

} // namespace

double bytesOf(Value value) { return real(graph::sizeInBytes(value)); }

std::optional<double> arithmeticCostOf(Operation *op, const Prices &prices) {
  if (graph::isView(op) || isa<graph::ConstantOp, graph::IotaOp>(op))
    return 0;
  if (auto contract = dyn_cast<graph::ContractOp>(op); contract && prices.multiplyAdd)
    return *prices.multiplyAdd * multiplyAddsOf(contract);
  if (!isa<graph::CastOp, graph::MapOp>(op))
    return std::nullopt;
  double cost = prices.operation;
  if (auto map = dyn_cast<graph::MapOp>(op))
    for (const Instruction &instruction : graph::programOf(map.getBody()).instructions)
      if (instruction.opcode != Opcode::Constant)
        cost += instruction.opcode >= Opcode::Sqrt ? prices.function : prices.operation;
  return cost * elementsOf(op->getResult(0));
}

SmallVector<Operation *> Recomputer::supply(Operation *reader) {
  SmallVector<Operation *> made;
  SmallVector<Operation *> pending = {reader};
  while (!pending.empty()) {
    Operation *op = pending.back();
    const auto missing = llvm::find_if(op->getOperands(), [&](Value operand) {
      return recomputed.contains(operand) && !copies.contains(operand);
    });
    if (missing != op->getOperands().end()) {
      pending.push_back((*missing).getDefiningOp());
      continue;
    }
    pending.pop_back();
    if (op != reader)
      made.push_back(OpBuilder(reader).clone(*op, copies));
  }
  for (OpOperand &operand : reader->getOpOperands())
    operand.set(copies.lookupOrDefault(operand.get()));
  return made;
}

} // namespace sn::autodiff
