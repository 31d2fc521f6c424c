// Chooses between saving and recomputing. Costs are in bytes of off-chip traffic, since the two
// passes are too far apart for anything to stay on chip.

#include "lib/Autodiff/SavedValues.h"

#include "dialects/Graph/ScalarRegion.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace sn::autodiff {
namespace {

/// What computing one element is taken to be worth. With these, an FP32 tensor is recomputed from
/// another by some twenty additions or one exponential, and saved if it takes more.
constexpr double bytesPerOperation = 0.125;
constexpr double bytesPerFunction = 3;

double elementsOf(Value value) { return static_cast<double>(elementCount(graph::sizesOf(value))); }
double bytesOf(Value value) {
  return elementsOf(value) * static_cast<double>(byteWidth(graph::dtypeOf(value)));
}

/// Per element. Nothing for an operation that is never repeated.
std::optional<double> arithmeticCostOf(Operation *op) {
  if (isa<graph::CastOp>(op))
    return bytesPerOperation;
  auto map = dyn_cast<graph::MapOp>(op);
  if (!map)
    return std::nullopt;
  double cost = bytesPerOperation;
  for (const Instruction &instruction : graph::programOf(map.getBody()).instructions)
    if (instruction.opcode != Opcode::Constant)
      cost += instruction.opcode >= Opcode::Sqrt ? bytesPerFunction : bytesPerOperation;
  return cost;
}

class Supplier {
public:
  Supplier(graph::CompositeOp forward, Block &backward)
      : forward(forward), body(forward.getBody().front()), backward(backward) {
    for (Value value : body.getTerminator()->getOperands())
      yielded.insert(value);
    for (Operation &op : backward)
      for (Value operand : op.getOperands())
        if (operand.getParentBlock() == &body)
          needed.insert(operand);
  }

  void run() {
    chooseRecomputed();
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(backward)))
      supplyOperands(op);
    exportSaved();
  }

private:
  void chooseRecomputed() {
    // What a value adds to the cost of recomputing another.
    DenseMap<Value, double> costs;
    for (Value argument : body.getArguments())
      costs[argument] = bytesOf(argument);
    for (Operation &op : body.without_terminator()) {
      double fromOperands = 0;
      for (Value operand : op.getOperands())
        fromOperands += needed.contains(operand) ? 0 : costs.at(operand);
      const bool isFree = graph::isView(&op) || isa<graph::ConstantOp, graph::IotaOp>(op);
      const std::optional<double> arithmetic = arithmeticCostOf(&op);
      for (Value result : op.getResults()) {
        // A result of the operator is written in any case.
        const double saving = bytesOf(result) * (yielded.contains(result) ? 1 : 2);
        const double recomputing = fromOperands + arithmetic.value_or(0) * elementsOf(result);
        const bool recomputes = isFree || (arithmetic && recomputing < saving);
        costs[result] = recomputes ? recomputing : saving;
        if (recomputes)
          recomputed.insert(result);
      }
    }
  }

  /// Each copy goes just before its first reader.
  void supplyOperands(Operation *reader) {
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
        op = OpBuilder(reader).clone(*op, copies);
      for (OpOperand &operand : op->getOpOperands()) {
        operand.set(copies.lookupOrDefault(operand.get()));
        if (operand.get().getParentBlock() == &body)
          savedUses.push_back(&operand);
      }
    }
  }

  void exportSaved() {
    Operation *yield = body.getTerminator();
    DenseMap<Value, unsigned> positions;
    for (OpOperand &operand : yield->getOpOperands())
      positions.try_emplace(operand.get(), operand.getOperandNumber());
    for (OpOperand *use : savedUses)
      if (isa<OpResult>(use->get()) &&
          positions.try_emplace(use->get(), yield->getNumOperands()).second)
        yield->insertOperands(yield->getNumOperands(), use->get());

    if (yield->getNumOperands() > forward.getNumResults()) {
      OpBuilder at(forward);
      auto wider = graph::CompositeOp::create(at, forward.getLoc(), yield->getOperandTypes(),
                                              forward.getInputs(), forward.getOpTypeAttr(),
                                              forward.getGroupAttr(), forward.getRuleAttr());
      wider->setDiscardableAttrs(forward->getDiscardableAttrDictionary());
      wider.getBody().takeBody(forward.getBody());
      forward->replaceAllUsesWith(wider.getResults().take_front(forward.getNumResults()));
      std::exchange(forward, wider).erase();
    }
    for (OpOperand *use : savedUses) {
      const auto argument = dyn_cast<BlockArgument>(use->get());
      use->set(argument ? forward.getOperand(argument.getArgNumber())
                        : forward.getResult(positions.at(use->get())));
    }
  }

  graph::CompositeOp forward;
  Block &body;
  Block &backward;
  DenseSet<Value> yielded;
  /// What the gradient's own operations read.
  DenseSet<Value> needed;
  DenseSet<Value> recomputed;
  IRMapping copies;
  SmallVector<OpOperand *> savedUses;
};

} // namespace

void supplyForwardValues(graph::CompositeOp forward, Block &backward) {
  Supplier(forward, backward).run();
}

} // namespace sn::autodiff
