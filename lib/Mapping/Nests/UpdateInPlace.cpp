#include "dialects/Flow/KernelAttrs.h"
#include "dialects/Graph/RepeatOp.h"
#include "dialects/Graph/Sections.h"
#include "lib/Mapping/Nests/NestBuilder.h"
#include "lib/Mapping/Nests/NestGraph.h"
#include "lib/Mapping/Nests/Reshapes.h"
#include "sn/Mapping/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_UPDATEINPLACEPASS
#include "sn/Mapping/Passes.h.inc"

namespace {

using flow::StageOp;

bool isPlainCopy(StageOp stage) {
  const Kernel kernel = stage.readKernel();
  return kernel.kind == KernelKind::Map && kernel.inputs.size() == 1 &&
         kernel.outputs == kernel.inputs && kernel.body.results == std::vector{0} &&
         coversOnce(kernel, kernel.inputs[0]) && stage.getInto().empty();
}

/// Whether `writer` may destroy `tensor`: nothing else reads it later, and a map reads each element
/// only in the iteration that writes it.
bool mayOverwrite(StageOp writer, unsigned result, Value tensor) {
  const Kernel &kernel = writer.getKernel().getValue();
  return llvm::all_of(tensor.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto assign = dyn_cast<graph::AssignOp>(user))
      return &use == &assign.getParameterMutable();
    if (isa<graph::RepeatOp>(user))
      return user->isBeforeInBlock(writer);
    auto reader = dyn_cast<StageOp>(user);
    if (!reader || use.getOperandNumber() >= reader.getInputs().size())
      return false;
    if (reader != writer)
      return reader->isBeforeInBlock(writer);
    return isElementwise(kernel, use.getOperandNumber(), result);
  });
}

/// Whether `table` is carried by a repeat, and the scatter gives its next value and no other
/// result.
bool givesNextOf(StageOp scatter, Value table) {
  auto repeat = dyn_cast<graph::RepeatOp>(scatter->getParentOp());
  if (!repeat || !llvm::is_contained(repeat.getCarried(), table))
    return false;
  const auto isItsResult = [&](Value each) { return stripReshapes(each) == scatter.getResult(0); };
  return isItsResult(repeat.getNext()[cast<BlockArgument>(table).getArgNumber()]) &&
         llvm::count_if(repeat.getYielded(), isItsResult) == 1;
}

/// The trips overwrite the first value of `carried`, so it must be theirs alone.
void takeOverInitial(BlockArgument carried) {
  Operation *repeat = carried.getOwner()->getParentOp();
  OpOperand &initial = repeat->getOpOperand(carried.getArgNumber());
  auto writer = initial.get().getDefiningOp<StageOp>();
  if (OpBuilder builder(repeat); !writer || !initial.get().hasOneUse())
    initial.set(buildCopy(builder, repeat, initial.get()).getResult(0));
}

/// What is overwritten must be a temporary, or the state that the scatter's result becomes.
void elideTableCopy(StageOp scatter) {
  auto copy = scatter.getInto().front().getDefiningOp<StageOp>();
  if (!copy || !isPlainCopy(copy) || !copy->hasOneUse())
    return;
  const Value table = copy.getInputs().front();
  const bool isItsState = llvm::any_of(table.getUsers(), [&](Operation *user) {
    auto assign = dyn_cast<graph::AssignOp>(user);
    return assign && assign.getParameter() == table &&
           stripReshapes(assign.getValue()) == scatter.getResult(0);
  });
  const bool isCarried = givesNextOf(scatter, table);
  if ((!isItsState && !isCarried && !table.getDefiningOp<StageOp>()) ||
      !mayOverwrite(scatter, 0, table))
    return;
  if (isCarried)
    takeOverInitial(cast<BlockArgument>(table));
  scatter.getIntoMutable().assign(table);
  copy.erase();
}

/// Makes `result` the stage's next tied result, by swapping it with the first one that is not.
void tie(StageOp stage, unsigned result, Value parameter) {
  const auto next = static_cast<unsigned>(stage.getInto().size());
  Kernel kernel = stage.readKernel();
  SmallVector<Type> types(stage.getResultTypes());
  if (result != next) {
    std::swap(kernel.outputs[result], kernel.outputs[next]);
    std::swap(kernel.body.results[result], kernel.body.results[next]);
    std::swap(types[result], types[next]);
  }
  SmallVector<Value> into(stage.getInto());
  into.push_back(parameter);
  OpBuilder builder(stage);
  auto tied = StageOp::create(builder, stage.getLoc(), types, stage.getInputs(), into, kernel);
  tied->setDiscardableAttrs(stage->getDiscardableAttrDictionary());
  SmallVector<Value> replacements(tied.getResults());
  std::swap(replacements[result], replacements[next]);
  stage->replaceAllUsesWith(replacements);
  stage.erase();
}

/// A copy into the parameter, if one is needed, goes before `deadline`, which follows `assign`.
void updateInPlace(graph::AssignOp assign, Operation *deadline) {
  const Value parameter = assign.getParameter();
  const auto value = dyn_cast<OpResult>(stripReshapes(assign.getValue()));
  if (auto writer = value ? value.getDefiningOp<StageOp>() : nullptr) {
    const unsigned result = value.getResultNumber();
    const size_t tied = writer.getInto().size();
    if (result < tied && writer.getInto()[result] == parameter)
      return;
    const bool mayReorder = result == tied || writer.getKernel().getValue().kind == KernelKind::Map;
    if (result >= tied && mayReorder && mayOverwrite(writer, result, parameter))
      return tie(writer, result, parameter);
  }
  // A step may be run one type of section at a time, so the copy waits for the last that reads.
  Operation *neighbour = assign;
  for (Operation *reader : parameter.getUsers())
    if (graph::sectionTypeOf(reader) > graph::sectionTypeOf(neighbour))
      neighbour = reader;
  OpBuilder builder(deadline);
  const Value copy = buildCopy(builder, neighbour, assign.getValue(), parameter).getResult(0);
  // Unlike a move, an insertion keeps the block's order valid.
  assign->remove();
  builder.insert(assign);
  assign.getValueMutable().set(copy);
}

/// A gradient is written at once, and read from its parameter, where the host may have changed it.
void writeGradient(graph::AssignOp assign) {
  SmallVector<OpOperand *> reads;
  for (OpOperand &use : assign.getParameter().getUses())
    if (use.getOwner() != assign)
      reads.push_back(&use);
  for (OpOperand *read : reads)
    read->set(assign.getValue());
  updateInPlace(assign, assign->getNextNode());
  for (OpOperand *read : reads)
    read->set(assign.getValue());
}

/// Returning or assigning old state reads it at the very end, when it may be gone.
void saveOldState(Block &block, const DenseSet<Value> &updated) {
  for (Operation &op : block) {
    if (!isa<graph::AssignOp, func::ReturnOp>(op))
      continue;
    for (OpOperand &use : op.getOpOperands().drop_front(isa<graph::AssignOp>(op) ? 1 : 0)) {
      const Value parameter = stripReshapes(use.get());
      if (!updated.contains(parameter))
        continue;
      OpBuilder builder(&block, std::next(parameter.getDefiningOp()->getIterator()));
      use.set(buildCopy(builder, &op, use.get()).getResult(0));
    }
  }
}

void elideTableCopies(Block &block) {
  eraseUnreadReshapes(block);
  for (Operation &op : block) {
    if (auto repeat = dyn_cast<graph::RepeatOp>(op))
      elideTableCopies(repeat.getTrip());
    else if (auto stage = dyn_cast<StageOp>(op);
             stage && stage.getKernel().getValue().kind == KernelKind::Scatter)
      elideTableCopy(stage);
  }
}

void updateFunction(func::FuncOp function) {
  Block &block = function.front();
  DenseSet<Value> updated;
  SmallVector<graph::AssignOp> assigns;
  for (graph::AssignOp assign : llvm::make_early_inc_range(block.getOps<graph::AssignOp>())) {
    if (elementCount(graph::shapeOf(assign.getValue())) == 0) {
      assign.erase();
      continue;
    }
    updated.insert(assign.getParameter());
    assigns.push_back(assign);
  }
  // Any stage may come to write them. They move now, as each move makes the next query of the
  // block's order renumber all of it. Their own order says what a `graph.task` passes for each.
  const auto parameters = llvm::to_vector(block.getOps<graph::ParameterOp>());
  if (!assigns.empty())
    for (Operation *parameter : llvm::reverse(parameters))
      parameter->moveBefore(&block.front());
  saveOldState(block, updated);
  elideTableCopies(block);
  for (graph::AssignOp assign : assigns) {
    if (assign.getParameter().getDefiningOp<graph::ParameterOp>().getRole() ==
        graph::Role::Gradient)
      writeGradient(assign);
    else
      updateInPlace(assign, block.getTerminator());
  }
}

struct UpdateInPlacePass : impl::UpdateInPlacePassBase<UpdateInPlacePass> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal())
        updateFunction(function);
  }
};

} // namespace
} // namespace sn
