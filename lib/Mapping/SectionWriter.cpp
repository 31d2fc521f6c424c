#include "lib/Mapping/SectionWriter.h"

#include "dialects/Graph/Sections.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace sn {
namespace {

/// Reshapes and assignments may stand between the stages that the call replaces.
/// All are found before one moves, since a move makes the next query renumber the block.
void moveUsersAfter(SmallVector<Value> pending, Operation *anchor) {
  SetVector<Operation *> found;
  while (!pending.empty())
    for (Operation *user : pending.pop_back_val().getUsers())
      if (!isa<flow::StageOp>(user) && user->isBeforeInBlock(anchor) && found.insert(user))
        llvm::append_range(pending, user->getResults());
  auto users = found.takeVector();
  llvm::sort(users, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *user : llvm::reverse(users))
    user->moveAfter(anchor);
}

Type typeOf(MLIRContext *context, const PipelineBuffer &buffer) {
  return flow::BufferType::get(context, buffer.slotElements, graph::typeOf(context, buffer.type),
                               buffer.depth, buffer.pmus);
}

void recordUnits(flow::StageOp op, const SectionStage &stage) {
  op.setSplit(stage.split);
  op.setExpectedCycles(stage.expectedCycles);
  if (stage.turn != 0)
    op.setTurn(stage.turn);
  op.setExpectedBytes(
      llvm::to_vector(llvm::concat<const int64_t>(stage.inputBytes, stage.outputBytes)));
}

} // namespace

Location SectionWriter::locationOf(NestRange range) const {
  const ArrayRef stages = ArrayRef(nests.stages).slice(range.begin, range.size());
  return Builder(stages.front()).getFusedLoc(llvm::map_to_vector(stages, [](flow::StageOp stage) {
    return stage.getLoc();
  }));
}

SectionWriter::Interface SectionWriter::interfaceOf(NestRange range) const {
  Interface interface;
  for (const Nest &nest : ArrayRef(nests.graph.nests).slice(range.begin, range.size())) {
    for (size_t tensor : llvm::concat<const size_t>(nest.inputs, nest.destinations))
      if (!nests.graph.isProducedIn(tensor, range))
        interface.arguments.insert(tensor);
    for (size_t tensor : nest.outputs)
      if (nests.graph.leaves(tensor, range))
        interface.results.push_back(tensor);
  }
  return interface;
}

SmallVector<Value> SectionWriter::valuesOf(ArrayRef<size_t> tensors) const {
  return llvm::map_to_vector(tensors, [&](size_t tensor) { return values[tensor]; });
}

flow::SectionOp SectionWriter::writeSection(NestRange range, const TiledSection &tiled,
                                            StringRef name) {
  flow::StageOp first = nests.stages[range.begin];
  OpBuilder builder(first->getParentOfType<func::FuncOp>());
  auto section = flow::SectionOp::create(
      builder, locationOf(range), name, nameOf(graph::sectionTypeOf(first)),
      first->getAttrOfType<StringAttr>(graph::ruleAttrName),
      builder.getI64IntegerAttr(tiled.pipeline.expectedCycles), tiled.pipeline.overlapsIterations);
  symbols.insert(section);
  Block *body = builder.createBlock(&section.getBody());
  const Interface interface = interfaceOf(range);
  DenseMap<size_t, Value> offChip;
  for (const size_t tensor : interface.arguments)
    offChip[tensor] = body->addArgument(values[tensor].getType(), builder.getUnknownLoc());

  std::vector<Value> buffers(tiled.pipeline.buffers.size());
  for (auto [stage, origin] : llvm::zip_equal(tiled.pipeline.stages, tiled.origins)) {
    const Kernel &kernel = stage.kernel;
    flow::StageOp original = nests.stages[range.begin + origin.nest];
    SmallVector<Value> inputs;
    for (auto [port, input] : llvm::enumerate(stage.inputs))
      inputs.push_back(kernel.readsOffChip(port) ? offChip[tiled.tensors[input]] : buffers[input]);
    if (kernel.writesOffChip()) {
      const Nest &nest = nests.graph.nests[range.begin + origin.nest];
      const size_t tensor = tiled.tensors[stage.outputs.front()];
      SmallVector<Value, 1> into;
      if (const size_t port = nest.outputPortOf(tensor); port < nest.destinations.size())
        into.push_back(offChip[nest.destinations[port]]);
      auto store = flow::StageOp::create(builder, original.getLoc(), values[tensor].getType(),
                                         inputs, into, kernel);
      recordUnits(store, stage);
      offChip[tensor] = store.getResult(0);
      continue;
    }
    const SmallVector<Type> types = llvm::map_to_vector(stage.outputs, [&](int64_t output) {
      return typeOf(builder.getContext(), tiled.pipeline.buffers[output]);
    });
    auto created =
        flow::StageOp::create(builder, original.getLoc(), types, inputs, ValueRange(), kernel);
    recordUnits(created, stage);
    for (const NamedAttribute attribute : original->getDiscardableAttrs())
      if (origin.runsIt && !usesMemory(kernel.kind) &&
          !llvm::is_contained<StringRef>(
              {graph::groupAttrName, graph::ruleAttrName, graph::sectionTypeAttrName},
              attribute.getName().getValue()))
        created->setDiscardableAttr(attribute.getName(), attribute.getValue());
    for (auto [output, result] : llvm::zip_equal(stage.outputs, created.getResults()))
      buffers[output] = result;
  }
  graph::YieldOp::create(
      builder, section.getLoc(),
      llvm::map_to_vector(interface.results, [&](size_t tensor) { return offChip[tensor]; }));
  return section;
}

void SectionWriter::replaceWithCall(NestRange range, flow::SectionOp section) {
  const Interface interface = interfaceOf(range);
  const ArrayRef stages = ArrayRef(nests.stages).slice(range.begin, range.size());
  OpBuilder builder(stages.back());
  const SmallVector<Value> results = valuesOf(interface.results);
  auto call =
      flow::CallOp::create(builder, locationOf(range), ValueRange(results).getTypes(),
                           section.getSymName(), valuesOf(interface.arguments.getArrayRef()));
  moveUsersAfter(results, call);
  for (auto [tensor, result] : llvm::zip_equal(interface.results, call.getResults())) {
    values[tensor].replaceAllUsesWith(result);
    values[tensor] = result;
  }
  for (flow::StageOp stage : llvm::reverse(stages))
    stage.erase();
}

} // namespace sn
