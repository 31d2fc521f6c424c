#include "lib/Precision/Exactness.h"

#include "dialects/Graph/RepeatOp.h"
#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/Sections.h"
#include "sn/Precision/Operators.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <cmath>

using namespace mlir;

namespace sn::precision {
namespace {

using graph::dtypeOf;

/// An outer product sums one term, and a transform of homogeneous coordinates four.
constexpr int64_t mostTermsOfGeometry = 4;

bool isLayer(Operation *op) {
  auto product = dyn_cast<graph::ContractOp>(op);
  if (!product || !holdsFloats(product))
    return false;
  int64_t terms = 1;
  for (auto [label, size] : llvm::zip(product.getLhsLabels(), graph::sizesOf(product.getLhs())))
    terms *= llvm::is_contained(product.getResultLabels(), label) ? 1 : size;
  return terms > mostTermsOfGeometry;
}

/// As an embedding does. The table is an operand of the composite, or stands in the function.
bool looksUpWeights(Operation *op) {
  if (!isa<graph::GatherOp>(op))
    return false;
  Value table = graph::stripViews(op->getOperand(0));
  if (auto argument = dyn_cast<BlockArgument>(table);
      argument && isa<graph::CompositeOp>(op->getParentOp()))
    table = op->getParentOp()->getOperand(argument.getArgNumber());
  return table.getDefiningOp<graph::ParameterOp>() != nullptr;
}

bool isPeriodic(Opcode opcode) {
  return opcode == Opcode::Sin || opcode == Opcode::Cos || opcode == Opcode::Tan;
}

bool hasProgram(Operation *op) { return isa<graph::MapOp, graph::ReduceOp, graph::ScanOp>(op); }

/// A combiner takes each operand twice.
Value operandFor(Operation *op, size_t argument) {
  return op->getOperand(argument % op->getNumOperands());
}

bool isIndex(OpOperand &operand) {
  if (auto scatter = dyn_cast<graph::ScatterOp>(operand.getOwner()))
    return llvm::is_contained(scatter.getIndices(), operand.get());
  return isa<graph::GatherOp>(operand.getOwner()) && operand.getOperandNumber() > 0;
}

Descent merged(Descent a, Descent b) {
  return {a.isCounted || b.isCounted, a.isEstimated || b.isEstimated, a.isGiven || b.isGiven,
          a.isMasked || b.isMasked};
}

Descent heldAs(DType type, Descent descent) {
  return isFloat(type) ? descent : Descent{.isCounted = descent.isCounted && type != DType::Bool};
}

bool overflowsBf16(Scalar value) {
  return std::isfinite(value.real) && std::abs(value.real) > 0x1.FEp127F;
}

bool addsMask(Descent scores, Descent mask) {
  return scores.isEstimated && mask.isGiven && !mask.isEstimated;
}

/// A comparison picks among floats, and its outcome may change with any error in them.
Need passedThrough(DType type, Need need) {
  return type == DType::Bool ? std::min(need, Need::ToLayers) : need;
}

} // namespace

Exactness::Exactness(ModuleOp module) {
  SmallVector<Block *> functions;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    llvm::append_range(functions, llvm::make_pointer_range(function));
  for (Block *function : functions) {
    for (Value input : function->getArguments())
      if (graph::isGraphTensor(input.getType()))
        descents[input] = heldAs(dtypeOf(input), {.isGiven = true});
    traceDescent(*function);
  }
  do {
    stateHasChanged = false;
    for (Block *function : functions)
      findNeeds(*function);
  } while (stateHasChanged);
}

Precision Exactness::narrowestFor(graph::CompositeOp composite) const {
  auto isNeeded = [&](Value value) { return holdsFloats(value) && needOf(value) != Need::None; };
  bool multiplies = false;
  bool multipliesExactly = false;
  composite.walk([&](graph::ContractOp product) {
    multiplies = true;
    multipliesExactly |= needOf(product) > (isLayer(product) ? Need::ToLayers : Need::None);
  });
  if (multipliesExactly)
    return Precision::Model;
  if (llvm::any_of(composite.getResults(), isNeeded))
    return multiplies ? Precision::Mixed : Precision::Model;
  return llvm::any_of(composite.getBody().getArguments(), isNeeded) ? Precision::Bf16Result
                                                                    : Precision::Bf16;
}

void Exactness::traceDescent(Block &block) {
  // Says whether anything is new.
  auto pass = [&](ValueRange from, ValueRange to) {
    bool changed = false;
    for (auto [source, value] : llvm::zip_equal(from, to)) {
      const Descent descent = merged(descents.lookup(source), descents.lookup(value));
      changed |= std::exchange(descents[value], descent) != descent;
    }
    return changed;
  };
  for (Operation &op : block) {
    if (isa<graph::CompositeOp, graph::RepeatOp>(op)) {
      Block &body = op.getRegion(0).front();
      auto repeat = dyn_cast<graph::RepeatOp>(op);
      pass(op.getOperands(), graph::argumentsByOperand(&op));
      do
        traceDescent(body);
      while (repeat && pass(repeat.getNext(), repeat.getCarried()));
      pass(graph::yieldedByResult(&op), op.getResults());
    } else if (isa<graph::Primitive>(op)) {
      traceDescent(&op);
    }
  }
}

void Exactness::traceDescent(Operation *op) {
  if (hasProgram(op)) {
    const ScalarProgram program = graph::programOf(op->getRegion(0));
    const std::vector<Descent> registers = descentOfRegisters(op, program);
    for (auto [result, reg] : llvm::zip_equal(op->getResults(), program.results))
      descents[result] =
          heldAs(dtypeOf(result), merged(registers[reg], {.isCounted = isa<graph::ScanOp>(op)}));
    return;
  }
  Descent descent{.isCounted = isa<graph::IotaOp>(op),
                  .isEstimated = looksUpWeights(op),
                  .isMasked =
                      overflowsBf16(graph::splatValueOf(op->getResult(0)).value_or(Scalar()))};
  for (OpOperand &operand : op->getOpOperands())
    if (!isIndex(operand))
      descent = merged(descent, descents.lookup(operand.get()));
  for (Value result : op->getResults())
    descents[result] =
        heldAs(dtypeOf(result), isLayer(op) ? Descent{.isEstimated = true} : descent);
}

std::vector<Descent> Exactness::descentOfRegisters(Operation *op,
                                                   const ScalarProgram &program) const {
  std::vector<Descent> registers;
  for (size_t argument = 0; argument < program.arguments.size(); ++argument)
    registers.push_back(descents.lookup(operandFor(op, argument)));
  for (const Instruction &instruction : program.instructions) {
    const auto [first, second, third] = instruction.operands;
    Descent descent{.isMasked = overflowsBf16(instruction.constant) ||
                                (instruction.opcode == Opcode::Add &&
                                 (addsMask(registers[first], registers[second]) ||
                                  addsMask(registers[second], registers[first])))};
    for (const int operand : instruction.usedOperands())
      descent = merged(descent, registers[operand]);
    descent.isCounted &= !isPeriodic(instruction.opcode);
    registers.push_back(heldAs(instruction.type, descent));
  }
  return registers;
}

void Exactness::findNeeds(Block &block) {
  const bool isFunction = isa<func::FuncOp>(block.getParentOp());
  for (Operation &op : llvm::reverse(block)) {
    if (isa<graph::YieldOp>(op))
      continue;
    // A gradient depends on the forward pass, but decides nothing there.
    const bool isLive = op.getNumResults() == 0 ||
                        llvm::any_of(op.getResults(), [&](Value v) { return needs.contains(v); });
    if (!isLive || graph::sectionTypeOf(&op) != SectionType::Forward)
      continue;
    if (isFunction)
      for (Value result : op.getResults())
        seed(result);
    findNeeds(&op);
  }
}

/// For what one of the model's operators hands to the others.
void Exactness::seed(Value result) {
  if (!needs.contains(result) || !graph::isGraphTensor(result.getType()))
    return;
  const Descent descent = descents.lookup(result);
  if (!holdsFloats(result)) // Floats become bytes to be stored, as pixels or as codes.
    raise(result, byteWidth(dtypeOf(result)) > 1 ? Need::ToInputs : Need::ToLayers);
  else if (descent.isCounted && !descent.isEstimated)
    raise(result, Need::ToLayers);
}

void Exactness::findNeeds(Operation *op) {
  if (auto parameter = dyn_cast<graph::ParameterOp>(op)) {
    Need &known = needsOfState[parameter.getNames()];
    stateHasChanged |= needOf(parameter) > known;
    known = std::max(known, needOf(parameter));
  } else if (auto assign = dyn_cast<graph::AssignOp>(op)) {
    auto state = assign.getParameter().getDefiningOp<graph::ParameterOp>();
    raise(assign.getValue(), needsOfState.lookup(state.getNames()));
  } else if (isa<graph::CompositeOp, graph::RepeatOp>(op)) {
    findNeedsThroughBody(op);
  } else if (hasProgram(op)) {
    findNeedsThroughProgram(op);
  } else {
    findNeedsOfAllOperands(op);
  }
}

void Exactness::findNeedsThroughBody(Operation *op) {
  // Says whether anything is new.
  auto pass = [&](ValueRange from, ValueRange to) {
    bool changed = false;
    for (auto [source, value] : llvm::zip_equal(from, to))
      if (needs.contains(source)) {
        changed |= !needs.contains(value) || needOf(value) < needOf(source);
        raise(value, needOf(source));
      }
    return changed;
  };
  Block &body = op->getRegion(0).front();
  auto repeat = dyn_cast<graph::RepeatOp>(op);
  pass(op->getResults(), graph::yieldedByResult(op));
  do
    findNeeds(body);
  while (repeat && pass(repeat.getCarried(), repeat.getNext()));
  pass(graph::argumentsByOperand(op), op->getOperands());
}

void Exactness::findNeedsThroughProgram(Operation *op) {
  const ScalarProgram program = graph::programOf(op->getRegion(0));
  const std::vector<Descent> descent = descentOfRegisters(op, program);
  std::vector<Need> registers(descent.size());
  auto raiseRegister = [&](int reg, Need need) { registers[reg] = std::max(registers[reg], need); };
  for (auto [result, reg] : llvm::zip_equal(op->getResults(), program.results))
    raiseRegister(reg, needOf(result));
  for (size_t reg = registers.size(); reg-- > program.arguments.size();) {
    const Instruction &instruction = program.instructions[reg - program.arguments.size()];
    // These turn an absolute error into a relative one. The exponent is that of a softmax whose
    // scores are masked, or biased by position.
    if (isPeriodic(instruction.opcode) ||
        (instruction.opcode == Opcode::Exp && (descent[reg].isCounted || descent[reg].isMasked)))
      raiseRegister(instruction.operands[0], Need::ToLayers);
    for (const int operand : instruction.usedOperands())
      raiseRegister(operand, passedThrough(instruction.type, registers[reg]));
  }
  for (size_t argument = 0; argument < program.arguments.size(); ++argument)
    raise(operandFor(op, argument), registers[argument]);
}

void Exactness::findNeedsOfAllOperands(Operation *op) {
  Need need = Need::None;
  for (Value result : op->getResults()) {
    const bool isOrder = isa<graph::SortOp>(op) && result != op->getResult(0);
    need = std::max(need, passedThrough(isOrder ? DType::Bool : dtypeOf(result), needOf(result)));
  }
  if (need == Need::ToLayers && isLayer(op))
    need = Need::None;
  for (OpOperand &operand : op->getOpOperands())
    raise(operand.get(), isIndex(operand) ? Need::ToLayers : need);
}

void Exactness::raise(Value value, Need need) {
  Need &known = needs[value];
  known = std::max(known, need);
}

} // namespace sn::precision
