#include "lib/Partition/LateSums.h"

#include "dialects/Graph/ScalarRegion.h"
#include "runtime/Base/Real.h"

using namespace mlir;

namespace sn::partition {
namespace {

bool isWideFloat(DType type) {
  return type == DType::F32 || type == DType::BF16 || type == DType::F16;
}

/// What each of `parts` chips computes from its part of one argument, so that their results add up
/// to the program's. Nothing unless the program is affine in that argument.
std::optional<ScalarProgram> onParts(const ScalarProgram &whole, int argument, int64_t parts) {
  ScalarProgram own{.arguments = whole.arguments};
  auto registers = llvm::to_vector(llvm::seq(static_cast<int>(whole.arguments.size())));
  DenseSet<int> partial{argument};
  const auto asPart = [&](int reg) {
    if (partial.contains(reg))
      return reg;
    const int count = own.append({.constant = Scalar::ofReal(real(parts))});
    return own.append({.opcode = Opcode::Div, .operands = {reg, count}});
  };
  for (Instruction step : whole.instructions) {
    const std::span<int> operands = step.usedOperands();
    for (int &operand : operands)
      operand = registers[operand];
    const auto partials = llvm::count_if(operands, [&](int reg) { return partial.contains(reg); });
    if (partials > 0 && step.opcode == Opcode::Round && isWideFloat(step.stored)) {
      registers.push_back(operands[0]);
      continue;
    }
    const bool adds = step.opcode == Opcode::Add || step.opcode == Opcode::Sub;
    const bool scales = step.opcode == Opcode::Mul || step.opcode == Opcode::Neg ||
                        (step.opcode == Opcode::Div && partial.contains(operands[0]));
    if (partials > 0 && (adds || step.opcode == Opcode::Select))
      for (int &term : operands.last(2))
        term = asPart(term);
    else if (partials > (scales ? 1 : 0))
      return std::nullopt;
    registers.push_back(own.append(step));
    if (partials > 0)
      partial.insert(registers.back());
  }
  own.results = {registers[whole.results[0]]};
  return partial.contains(own.results[0]) ? std::optional(own) : std::nullopt;
}

std::optional<ScalarProgram> onParts(OpOperand &use, int64_t parts) {
  return onParts(graph::programOf(use.getOwner()->getRegion(0)),
                 static_cast<int>(use.getOperandNumber()), parts);
}

std::optional<LateSum> matchLateSum(const Plan &plan, graph::ContractOp product) {
  LateSum found{product};
  for (Value value = product; value.hasOneUse() && isWideFloat(graph::dtypeOf(value));) {
    OpOperand &use = *found.steps.emplace_back(&*value.use_begin());
    Operation *op = use.getOwner();
    if (op->getNumResults() != 1)
      break;
    value = op->getResult(0);
    if (isa<graph::ReduceOp>(op) && plan.problem.edges[plan.edgeOf(value)].sumsFloats)
      return found;
    if (!isa<graph::ReshapeOp, graph::TransposeOp, graph::CastOp>(op) &&
        !(isa<graph::MapOp>(op) && onParts(use, 1)))
      break;
  }
  return std::nullopt;
}

/// Also makes whole the views, lookups and weights that only `op` reads, which leaves less or
/// nothing to send.
void makeWhole(Operation *op, Plan &plan) {
  plan.choice[plan.numberOf(op)].clear();
  for (Value operand : op->getOperands())
    if (Operation *writer = operand.getDefiningOp();
        operand.hasOneUse() &&
        (graph::isView(writer) || isa_and_present<graph::GatherOp, graph::CastOp>(writer) ||
         (isa_and_present<graph::ParameterOp>(writer) && !plan.nodeOf(writer).isPinned &&
          !plan.isAssigned(writer))))
      makeWhole(writer, plan);
}

} // namespace

std::vector<LateSum> findLateSums(Plan &plan) {
  std::vector<LateSum> found;
  DenseSet<Operation *> sums;
  for (Operation *op : plan.ops) {
    auto product = dyn_cast<graph::ContractOp>(op);
    const auto late = product ? matchLateSum(plan, product) : std::nullopt;
    if (!late || !sums.insert(late->sum()).second)
      continue;
    const double share =
        real(graph::sizeInBytes(late->sum()->getResult(0))) / real(graph::sizeInBytes(product));
    for (OpOperand *step : late->steps)
      plan.problem.edges[plan.edgeOf(step->get())].elementBytes *= share;
    found.push_back(*late);
  }
  return found;
}

void applyLateSums(ArrayRef<LateSum> lateSums, Plan &plan) {
  for (const LateSum &late : lateSums) {
    const Layout layout = plan.given(late.product->getResult(0));
    if (layout.size() != 1 || !isPartial(layout))
      continue;
    for (OpOperand *step : late.steps) {
      Operation *op = step->getOwner();
      Value result = op->getResult(0);
      makeWhole(op, plan);
      plan.relabel(step->get(), {});
      result.setType(
          cast<RankedTensorType>(result.getType()).clone(Float32Type::get(op->getContext())));
      if (const auto program =
              isa<graph::MapOp>(op) ? onParts(*step, layout[0].parts) : std::nullopt) {
        op->getRegion(0).getBlocks().clear();
        graph::buildScalarRegion(op->getRegion(0), *program, op->getLoc());
      }
    }
    plan.relabel(late.sum()->getResult(0), layout);
  }
}

} // namespace sn::partition
