#include "dialects/Flow/FlowOps.h"

#include "dialects/Flow/KernelAttrs.h"
#include "runtime/Program/Program.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace sn::flow {
namespace {

bool holdsSameElements(Type first, Type second) {
  auto firstTensor = cast<ShapedType>(first);
  auto secondTensor = cast<ShapedType>(second);
  return firstTensor.getElementType() == secondTensor.getElementType() &&
         firstTensor.getNumElements() == secondTensor.getNumElements();
}

LogicalResult verifyPort(StageOp op, const Twine &name, const Access &access, Value value,
                         bool mustBeTensor) {
  auto buffer = dyn_cast<BufferType>(value.getType());
  if (static_cast<bool>(buffer) == mustBeTensor)
    return op.emitOpError() << name << " must be a " << (mustBeTensor ? "tensor" : "buffer");
  auto tensor = dyn_cast<ShapedType>(value.getType());
  const Type element = buffer ? buffer.getElementType() : tensor.getElementType();
  const int64_t count = buffer ? buffer.getSlotElements() : tensor.getNumElements();
  if (graph::toDType(element) != access.type || count != elementCount(access.shape))
    return op.emitOpError() << name << " holds " << count << " of " << element
                            << ", but is addressed as " << elementCount(access.shape) << " of "
                            << graph::typeOf(op.getContext(), access.type);
  if (!buffer && access.level != 0)
    return op.emitOpError() << name << " is a tensor, so it has no level";
  return success();
}

LogicalResult verifyTokens(StageOp op) {
  const Kernel &kernel = op.getKernel().getValue();
  for (auto [port, input] : llvm::enumerate(op.getInputs())) {
    if (!isa<BufferType>(input.getType()))
      continue;
    auto writer = input.getDefiningOp<StageOp>();
    if (!writer)
      return op.emitOpError() << "reads a buffer that no stage writes";
    const Kernel &writing = writer.getKernel().getValue();
    const int64_t written =
        writing.tokens(writing.outputs[cast<OpResult>(input).getResultNumber()].level);
    if (const int64_t read = kernel.tokens(kernel.inputs[port].level); read != written)
      return op.emitOpError() << "takes " << read << " slots of input " << port
                              << ", whose writer fills " << written;
  }
  for (const Access &output : kernel.outputs)
    for (const Loop &loop : ArrayRef(kernel.loops).take_front(output.level))
      if (loop.reduced && loop.trips() > 1)
        return op.emitOpError() << "hands an output over before its reduction is complete";
  return success();
}

LogicalResult verifyAllocation(StageOp op) {
  if (const auto bytes = op.getExpectedBytes();
      bytes && bytes->size() != op.getInputs().size() + op.getOutputs().size())
    return op.emitOpError() << "needs one entry of 'expected_bytes' per input and output";
  const std::optional<ArrayRef<int64_t>> split = op.getSplit();
  return split ? verifySplit(op, op.getKernel().getValue(), *split) : success();
}

} // namespace

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError, int64_t slotElements,
                                 Type elementType, int64_t depth, int64_t pmus) {
  if (!graph::toDType(elementType))
    return emitError() << "a buffer cannot hold " << elementType;
  if (slotElements < 1 || slotElements > graph::maxElements || depth < 1 || pmus < 1)
    return emitError() << "a buffer needs at least one element, one slot and one PMU";
  if (pmus > slotElements || ceilDiv(slotElements, ceilDiv(slotElements, pmus)) != pmus)
    return emitError() << "equal ranges of " << slotElements << " elements leave one of " << pmus
                       << " PMUs empty";
  return success();
}

void StageOp::build(OpBuilder &builder, OperationState &state, TypeRange outputs, ValueRange inputs,
                    ValueRange into, const Kernel &kernel) {
  build(builder, state, outputs, inputs, into, kernelAttrOf(builder.getContext(), kernel),
        /*split=*/{}, /*expected_cycles=*/{}, /*expected_bytes=*/{}, /*turn=*/{});
  buildPrograms(kernel, *state.regions[0], *state.regions[1], state.location);
}

Kernel StageOp::readKernel() { return assembleKernel(getKernel(), getBody(), getCombiner()); }

bool StageOp::isTiled() {
  return llvm::any_of(getInputs().getTypes(), llvm::IsaPred<BufferType>) ||
         llvm::any_of(getOutputs().getTypes(), llvm::IsaPred<BufferType>);
}

LogicalResult StageOp::verifyRegions() {
  if (failed(verifyKernel(*this, getKernel(), getBody(), getCombiner())))
    return failure();
  const Kernel &kernel = getKernel().getValue();
  if (kernel.inputs.size() != getInputs().size() || kernel.outputs.size() != getOutputs().size())
    return emitOpError() << "needs one access per input and output";
  const bool tiled = isTiled();
  if (tiled && !isa<SectionOp>((*this)->getParentOp()))
    return emitOpError() << "uses buffers outside a section";
  for (auto [port, input] : llvm::enumerate(getInputs()))
    if (failed(verifyPort(*this, "input " + Twine(port), kernel.inputs[port], input,
                          !tiled || kernel.readsOffChip(port))))
      return failure();
  for (auto [port, output] : llvm::enumerate(getOutputs()))
    if (failed(verifyPort(*this, "output " + Twine(port), kernel.outputs[port], output,
                          !tiled || kernel.writesOffChip())))
      return failure();
  if (getInto().size() > getOutputs().size())
    return emitOpError() << "overwrites more tensors than it has results";
  for (auto [destination, output] : llvm::zip(getInto(), getOutputs()))
    if (isa<BufferType>(output.getType()) ||
        !holdsSameElements(destination.getType(), output.getType()))
      return emitOpError() << "cannot write " << output.getType() << " into "
                           << destination.getType();
  if (kernel.kind == KernelKind::Scatter && getInto().empty())
    return emitOpError() << "needs a tensor to scatter into";
  return success(succeeded(verifyTokens(*this)) && succeeded(verifyAllocation(*this)));
}

SmallVector<int64_t> SectionOp::getTies() {
  SmallVector<int64_t> ties;
  for (Value value : getYielded()) {
    const unsigned number = cast<OpResult>(value).getResultNumber();
    const OperandRange into = value.getDefiningOp<StageOp>().getInto();
    ties.push_back(number < into.size() ? int64_t{cast<BlockArgument>(into[number]).getArgNumber()}
                                        : -1);
  }
  return ties;
}

LogicalResult SectionOp::verifyRegions() {
  if (!parseSectionType(getType()))
    return emitOpError() << "has type '" << getType()
                         << "', not 'fwd', 'bckwd', 'gradnorm' or 'opt'";
  Block &block = getBody().front();
  if (!isa<graph::YieldOp>(block.back()) || getYielded().empty())
    return emitOpError() << "must end in a 'graph.yield' of at least one tensor";
  if (!llvm::all_of(block.getArgumentTypes(), graph::isGraphTensor))
    return emitOpError() << "takes only tensors";
  for (Value value : getYielded())
    if (!value.getDefiningOp<StageOp>() || !isa<TensorType>(value.getType()) ||
        llvm::count(getYielded(), value) != 1)
      return emitOpError() << "must yield distinct tensors that its stages write";
  for (Operation &op : block.without_terminator()) {
    auto stage = dyn_cast<StageOp>(op);
    if (!stage)
      return op.emitOpError() << "cannot be in a section, which holds only stages";
    if (stage.isTiled() != cast<StageOp>(block.front()).isTiled())
      return stage.emitOpError() << "and the section's first stage must both be tiled or both not";
    for (Value operand : stage.isTiled() ? stage->getOperands() : stage.getInto())
      if (isa<TensorType>(operand.getType()) && !isa<BlockArgument>(operand))
        return stage.emitOpError() << "uses an off-chip tensor that its own section writes";
    for (Value result : stage.getOutputs())
      if (stage.isTiled() && result.use_empty())
        return stage.emitOpError() << "has a result that is neither read nor yielded";
  }
  return success();
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto section = symbols.lookupNearestSymbolFrom<SectionOp>(*this, getCalleeAttr());
  if (!section)
    return emitOpError() << "calls " << getCalleeAttr() << ", which is not a section";
  auto fits = [](TypeRange ours, TypeRange theirs) {
    return ours.size() == theirs.size() && llvm::all_of_zip(ours, theirs, holdsSameElements);
  };
  if (!fits(getInputs().getTypes(), section.getBody().getArgumentTypes()) ||
      !fits(getOutputs().getTypes(), section.getYielded().getTypes()))
    return emitOpError() << "does not match the tensors of " << getCalleeAttr();
  return success();
}

} // namespace sn::flow
