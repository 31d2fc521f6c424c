#include "lib/Mapping/Nests/BodyFusion.h"

#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/Sections.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace sn {
namespace {

/// A value that needs no input and so few operations is computed again by each of its users.
constexpr int64_t mostRepeatedOperations = 4;

/// Nothing for an operation that has no scalar body.
std::optional<int64_t> operationsOf(Operation *op) {
  auto countIn = [](mlir::Region &region) { return graph::programOf(region).operationCount(); };
  return TypeSwitch<Operation *, std::optional<int64_t>>(op)
      .Case([&](graph::MapOp map) { return countIn(map.getBody()); })
      .Case([&](graph::ReduceOp reduce) { return countIn(reduce.getCombiner()); })
      .Case([](graph::ConcatOp concat) { return 2 * int64_t{concat->getNumOperands()}; })
      .Case([](graph::CastOp) { return 1; })
      .Case([](graph::IotaOp) { return 0; })
      .Default(isSplat(op) ? std::optional<int64_t>(0) : std::nullopt);
}

} // namespace

bool isSplat(Operation *op) {
  return isa_and_nonnull<graph::ConstantOp>(op) && graph::splatValueOf(op->getResult(0));
}

BodyFusion::BodyFusion(Block &block, const Arch::Pcu &pcu)
    : limit{pcu.inputPorts, pcu.stages * pcu.passes} {
  for (Operation &op : block)
    if (const std::optional<int64_t> operations = operationsOf(&op))
      plan(&op, *operations);
}

std::optional<BodyFusion::Size> BodyFusion::sizeIfFused(OpOperand &operand) const {
  Value value = operand.get();
  bool isUsedOnce = value.hasOneUse();
  bool mayBeCopied = false;
  while (graph::isView(value.getDefiningOp())) {
    Operation *view = value.getDefiningOp();
    if (isa<graph::PadOp>(view))
      return std::nullopt;
    mayBeCopied |= isa<graph::ReshapeOp>(view);
    value = view->getOperand(0);
    isUsedOnce &= value.hasOneUse() && !isa<graph::BroadcastOp, graph::WindowOp>(view);
  }
  Operation *producer = value.getDefiningOp();
  const auto found = sizes.find(producer);
  if (found == sizes.end() || isa<graph::ReduceOp>(producer) || producer->getNumResults() != 1)
    return std::nullopt;
  Size size = found->second;
  const bool isTrivial = producer->getNumOperands() == 0;
  const bool isCheap = size.inputs == 0 && size.operations <= mostRepeatedOperations;
  if (!isTrivial &&
      !((isCheap || isUsedOnce) && graph::mayShareSection(producer, operand.getOwner())))
    return std::nullopt;
  const DType stored = graph::dtypeOf(value);
  size.operations += !isTrivial && stored != computeType(stored) ? 1 : 0;
  // A reshape that cannot be an address pattern reads a copy after all.
  size.inputs = std::max<int64_t>(size.inputs, mayBeCopied ? 1 : 0);
  return size;
}

void BodyFusion::plan(Operation *op, int64_t ownOperations) {
  Size total{op->getNumOperands(), ownOperations};
  for (OpOperand &operand : op->getOpOperands()) {
    const std::optional<Size> size = sizeIfFused(operand);
    if (!size)
      continue;
    const Size grown{total.inputs - 1 + size->inputs, total.operations + size->operations};
    if (grown.inputs > limit.inputs || grown.operations > limit.operations)
      continue;
    total = grown;
    fused.insert(&operand);
  }
  sizes[op] = total;
}

} // namespace sn
