#include "lib/Streaming/OneSection.h"

#include "lib/Streaming/Support.h"

using namespace mlir;

namespace sn::streaming {
namespace {

/// With this many PMUs for each buffer, the cost model keeps the scores on chip by itself, and
/// forbidding cuts would only narrow its search.
constexpr int64_t amplePmusPerBuffer = 16;

/// Whether the mapper computes it in the body of its one reader.
bool isFused(Value value) {
  if (!value.hasOneUse())
    return false;
  Operation *reader = *value.user_begin();
  if (isa<graph::ReshapeOp, graph::TransposeOp>(reader))
    return isFused(reader->getResult(0));
  return isPointwise(reader);
}

/// Nothing if two operations read one tensor, which would tie the queries' tiles to the keys'.
std::optional<int64_t> countBuffers(ArrayRef<Operation *> ops, const Arch &arch) {
  const llvm::DenseSet<Operation *> inside(ops.begin(), ops.end());
  llvm::DenseSet<Value> multiplied;
  int64_t buffers = 0;
  for (Operation *op : ops) {
    if (graph::isView(op) || op->getNumOperands() == 0)
      continue;
    if (op == ops.back() || !isPointwise(op) || !isFused(op->getResult(0)))
      buffers += op->getNumResults();
    for (Value operand : op->getOperands()) {
      // Parts of one tensor are loaded apart.
      const Value source = graph::stripViews<graph::SliceOp>(operand);
      Operation *producer = source.getDefiningOp();
      if (inside.contains(producer) || isGenerated(source))
        continue;
      if (isa<graph::ContractOp>(op) && !multiplied.insert(source).second)
        return std::nullopt;
      // A map that is not broadcast may join its reader, and bring all its inputs along.
      const bool mayJoin =
          isPointwise(op) && isa_and_nonnull<graph::MapOp, graph::ConcatOp>(producer) &&
          elementCount(graph::sizesOf(source)) == elementCount(graph::sizesOf(operand));
      buffers += mayJoin ? arch.pcu.inputPorts : 1;
    }
  }
  return buffers;
}

} // namespace

void keepInOneSection(ArrayRef<Operation *> ops, const flow::Target &target) {
  const std::optional<int64_t> buffers = countBuffers(ops, target.arch);
  const Fabric fabric = target.fabric();
  const int64_t pmus = fabric.count(UnitKind::Pmu);
  // A section has fewer stages than buffers.
  if (!buffers || *buffers > std::min(pmus, fabric.count(UnitKind::Pcu)) ||
      pmus >= amplePmusPerBuffer * *buffers)
    return;
  for (Operation *op : ops.drop_until(llvm::IsaPred<graph::ContractOp>).drop_front()) {
    if (graph::isView(op))
      continue;
    NamedAttrList hints(op->getAttrOfType<DictionaryAttr>(graph::hintsAttrName));
    hints.set("section", StringAttr::get(op->getContext(), "continue"));
    op->setDiscardableAttr(graph::hintsAttrName, hints.getDictionary(op->getContext()));
  }
}

} // namespace sn::streaming
