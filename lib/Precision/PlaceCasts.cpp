// Moves casts to where they cost least. Arithmetic reads any stored type for nothing, and a map
// rounds its own result for nothing, while a cast that stands alone is a stage with a buffer.

#include "dialects/Graph/RepeatOp.h"
#include "lib/Precision/Casts.h"
#include "runtime/Program/Training.h"
#include "sn/Precision/Operators.h"
#include "sn/Precision/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_PLACECASTS
#include "sn/Precision/Passes.h.inc"

namespace {

using namespace precision;
using graph::CastOp;
using graph::dtypeOf;

/// The operands whose elements the operation only rearranges.
MutableArrayRef<OpOperand> movedOperands(Operation *op) {
  if (graph::isView(op) || isa<graph::GatherOp, graph::ExchangeOp>(op))
    return op->getOpOperands().take_front();
  return isa<graph::ConcatOp>(op) ? op->getOpOperands() : MutableArrayRef<OpOperand>();
}

/// False only for padding with a value that the type would round.
bool fillFits(Operation *op, DType type) {
  auto pad = dyn_cast<graph::PadOp>(op);
  if (!pad)
    return true;
  const Scalar fill = graph::scalarOf(pad.getFill());
  return asStored(type, fill) == fill;
}

SmallVector<Operation *> operationsOf(Block &block) {
  return llvm::to_vector(llvm::make_pointer_range(block));
}

/// The narrower float that `value` is an exact cast of, or null.
Value beforeWidening(Value value) {
  auto cast = value.getDefiningOp<CastOp>();
  if (!cast || !holdsFloats(value) || !holdsFloats(cast.getInput()))
    return nullptr;
  return byteWidth(dtypeOf(cast.getInput())) < byteWidth(dtypeOf(value)) ? cast.getInput()
                                                                         : Value();
}

void sinkThroughMovement(Operation *op) {
  const MutableArrayRef<OpOperand> moved = movedOperands(op);
  const Value first = moved.empty() ? nullptr : beforeWidening(moved.front().get());
  if (!first || !fillFits(op, dtypeOf(first)) || llvm::any_of(moved, [&](OpOperand &operand) {
        const Value narrow = beforeWidening(operand.get());
        return !narrow || dtypeOf(narrow) != dtypeOf(first);
      }))
    return;
  for (OpOperand &operand : moved)
    operand.set(beforeWidening(operand.get()));
  Value result = op->getResult(0);
  OpBuilder builder(op->getBlock(), std::next(op->getIterator()));
  CastOp widening = buildCast(builder, op, result, dtypeOf(result));
  result.replaceAllUsesExcept(widening, widening);
  setElementType(result, dtypeOf(first));
}

void sinkWideningCasts(Block &block) {
  for (Operation *op : operationsOf(block)) {
    if (!isa<CastOp, graph::MapOp, graph::ReduceOp, graph::ContractOp, graph::ScanOp,
             graph::UnwindowOp>(op)) {
      sinkThroughMovement(op);
      continue;
    }
    for (OpOperand &operand : op->getOpOperands())
      if (const Value narrow = beforeWidening(operand.get()))
        operand.set(narrow);
    if (auto cast = dyn_cast<CastOp>(op); cast && cast.getInput().getType() == cast.getType())
      cast.replaceAllUsesWith(cast.getInput());
  }
  // A dead reader must not keep a value wide.
  graph::eraseDeadPrimitives(block);
}

bool isNarrowing(Operation *op) {
  auto cast = dyn_cast<CastOp>(op);
  return cast && dtypeOf(cast.getResult()) == DType::BF16 && holdsFloats(cast.getInput());
}

/// Leaves the earliest of the value's casts to BF16, if it has any.
CastOp mergeNarrowingCasts(Value value) {
  const auto casts = llvm::filter_to_vector(value.getUsers(), isNarrowing);
  if (casts.empty())
    return nullptr;
  Operation *earliest =
      *llvm::min_element(casts, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *other : casts) {
    if (other != earliest) {
      other->replaceAllUsesWith(earliest);
      other->erase();
    }
  }
  return cast<CastOp>(earliest);
}

Value narrowedCopy(graph::ConstantOp constant, RankedTensorType type) {
  const DType from = dtypeOf(constant.getResult());
  const std::vector<std::byte> wide = graph::bytesOf(constant.getElements());
  const int64_t count = std::ssize(wide) / byteWidth(from);
  std::vector<std::byte> narrow(count * byteWidth(DType::BF16));
  convertElements(from, wide.data(), byteWidth(from), count, DType::BF16, narrow.data());
  auto copy = cast<graph::ConstantOp>(OpBuilder(constant).clone(*constant));
  copy.setValueAttr(graph::elementsOf(type, narrow));
  copy.getResult().setType(type);
  return copy;
}

Value narrowedCopy(graph::ParameterOp parameter) {
  OpBuilder builder(parameter);
  auto copy = cast<graph::ParameterOp>(builder.clone(*parameter));
  const StringRef name = parameter.getFirstName();
  copy.setNamesAttr(builder.getStrArrayAttr({std::string(roundedCopyFolder) + name.str()}));
  copy.setRole(graph::Role::Constant);
  copy.setTrainable(false);
  setElementType(copy, DType::BF16);
  return copy;
}

class Hoister {
public:
  /// `state` has the names of the parameters that any graph of the program assigns.
  Hoister(Block &block, const llvm::DenseSet<Attribute> &state)
      : block(block), state(state), trains(isTrainingStep(block)) {
    findValuesBornNarrow();
  }

  void run() {
    const SmallVector<Operation *> ops = operationsOf(block);
    for (Operation *op : llvm::reverse(ops)) {
      // Only later operations have been erased so far.
      for (Value result : op->getResults())
        if (CastOp cast = mergeNarrowingCasts(result))
          hoist(cast, op);
      if (isa<graph::Primitive>(op) && op->use_empty())
        op->erase();
    }
    llvm::for_each(block.getArguments(), mergeNarrowingCasts);
  }

private:
  bool isFrozen(graph::ParameterOp parameter) const {
    return parameter.getRole() <= graph::Role::Buffer && !(trains && parameter.getTrainable()) &&
           !state.contains(parameter.getNames());
  }

  /// Finds the values that nothing reads unrounded, from the operation that computes them on.
  void findValuesBornNarrow() {
    llvm::DenseSet<Value> onlyReadRounded;
    auto rounds = [&](OpOperand &use) {
      Operation *user = use.getOwner();
      return isNarrowing(user) || (use.getOperandNumber() < movedOperands(user).size() &&
                                   onlyReadRounded.contains(user->getResult(0)));
    };
    for (Operation &op : llvm::reverse(block))
      for (Value result : op.getResults())
        if (llvm::all_of(result.getUses(), rounds))
          onlyReadRounded.insert(result);
    for (Operation &op : block) {
      auto parameter = dyn_cast<graph::ParameterOp>(op);
      if ((!parameter || isFrozen(parameter)) &&
          llvm::all_of(movedOperands(&op),
                       [&](OpOperand &operand) { return bornNarrow.contains(operand.get()); }))
        for (Value result : op.getResults())
          if (onlyReadRounded.contains(result))
            bornNarrow.insert(result);
    }
  }

  void hoist(CastOp cast, Operation *producer) {
    if (const Value narrow = absorb(cast, producer)) {
      cast.replaceAllUsesWith(narrow);
      cast.erase();
    } else if (!isa<graph::ParameterOp>(producer)) {
      cast->moveAfter(producer);
      cast->setLoc(producer->getLoc());
      cast->setDiscardableAttrs(graph::inheritedAttributes(producer));
    }
  }

  /// What the cast gives, from a producer that needs no cast after it; or null.
  Value absorb(CastOp cast, Operation *producer) const {
    Value value = cast.getInput();
    if (auto constant = dyn_cast<graph::ConstantOp>(producer))
      return narrowedCopy(constant, cast.getType());
    if (!movedOperands(producer).empty())
      return hoistThroughMovement(producer);
    auto parameter = dyn_cast<graph::ParameterOp>(producer);
    const bool isStored = parameter && isFrozen(parameter);
    // An FP16 result is a rounding of its own, which must stay.
    const bool isComputed = isa<graph::MapOp, CastOp>(producer) && dtypeOf(value) != DType::F16;
    if ((isStored || isComputed) && value.hasOneUse()) {
      setElementType(value, DType::BF16);
      return value;
    }
    // Lookups read a few rows, so with a copy a step moves half the bytes. If anything else reads
    // the wide weight, all of it is loaded anyway.
    if (isStored && llvm::all_of(value.getUsers(), [&](Operation *user) {
          return user == cast || isa<graph::GatherOp>(user);
        }))
      return narrowedCopy(parameter);
    return nullptr;
  }

  Value hoistThroughMovement(Operation *op) const {
    // Before these, a cast that stays would have more elements, or be several.
    const bool costsMore = isa<graph::SliceOp, graph::GatherOp, graph::ConcatOp>(op);
    Value result = op->getResult(0);
    const bool sendsTwice = isa<graph::ExchangeOp>(op) && !result.hasOneUse();
    if ((costsMore && !bornNarrow.contains(result)) || sendsTwice || !fillFits(op, dtypeOf(result)))
      return nullptr;
    Operation *copy = OpBuilder(op).clone(*op);
    for (OpOperand &operand : movedOperands(copy))
      castOperand(operand, DType::BF16);
    setElementType(copy->getResult(0), DType::BF16);
    return copy->getResult(0);
  }

  Block &block;
  const llvm::DenseSet<Attribute> &state;
  bool trains;
  llvm::DenseSet<Value> bornNarrow;
};

struct PlaceCasts : impl::PlaceCastsBase<PlaceCasts> {
  void runOnOperation() override {
    llvm::DenseSet<Attribute> state;
    getOperation().walk([&](graph::AssignOp assign) {
      state.insert(assign.getParameter().getDefiningOp<graph::ParameterOp>().getNames());
    });
    getOperation().walk([&](Block *block) {
      if (!isa<func::FuncOp, graph::RepeatOp>(block->getParentOp()))
        return;
      sinkWideningCasts(*block);
      Hoister(*block, state).run();
    });
  }
};

} // namespace
} // namespace sn
