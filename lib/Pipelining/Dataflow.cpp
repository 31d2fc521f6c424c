#include "lib/Pipelining/Dataflow.h"

#include "dialects/Graph/Sections.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Catalog/ProgramWriter.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace sn::pipelining {
namespace {

using catalog::unwrap;
using catalog::wrap;

/// A mask takes a few; the draws of a dropout take more, and are not to be made twice.
constexpr int64_t mostPositionalOperations = 16;

/// Whether each microbatch can write its own part of the parameter, as that of a cache.
bool assignsParts(Operation *op) {
  auto assign = dyn_cast<graph::AssignOp>(op);
  return assign && assign.getValue().getDefiningOp<graph::JoinOp>() &&
         assignedRoleOf(assign) != graph::Role::Gradient &&
         llvm::all_of(assign.getParameter().getUsers(), [&](Operation *user) {
           return user == op || isa<graph::MicrobatchOp>(user);
         });
}

/// The gradient that is nothing but the sum, if there is one.
graph::AssignOp findGradientOf(Value sum) {
  auto assign = sum.hasOneUse() ? dyn_cast<graph::AssignOp>(*sum.user_begin()) : nullptr;
  return assign && assignedRoleOf(assign) == graph::Role::Gradient ? assign : nullptr;
}

} // namespace

Dataflow::Dataflow(func::FuncOp function) : function(function) {
  for (graph::MicrobatchOp part : function.getOps<graph::MicrobatchOp>())
    count = part.getCount();
  lowerSums();
  for (Operation &op : function.front()) {
    if (isa<graph::MicrobatchOp, func::ReturnOp>(op) ||
        (isa<graph::JoinOp>(op) && !llvm::all_of(op.getUsers(), assignsParts)))
      for (OpOperand &use : op.getOpOperands())
        store(use);
    // An assignment comes after the readers of its parameter, so it must not be one itself.
    if (auto assign = dyn_cast<graph::AssignOp>(op);
        assign && graph::stripViews(assign.getValue()).getDefiningOp<graph::ParameterOp>())
      store(assign.getValueMutable());
    classify(&op);
  }
}

void Dataflow::lowerSums() {
  const auto all = llvm::to_vector(function.getOps<graph::AccumulateOp>());
  if (all.empty())
    return;
  auto top = OpBuilder::atBlockBegin(&function.front());
  std::vector<std::byte> flags(count);
  flags.front() = std::byte{1};
  const Value isFirst = graph::MicrobatchOp::create(
      top, function.getLoc(), graph::tensorTypeOf(top.getContext(), DType::Bool, {1}),
      unwrap(catalog::buildAt(top, function.getLoc()).constant(DType::Bool, {count}, flags)));
  for (const graph::AccumulateOp sum : all)
    lowerSum(sum, isFirst);
}

void Dataflow::lowerSum(graph::AccumulateOp sum, Value isFirst) {
  Value total;
  if (graph::AssignOp assign = findGradientOf(sum)) {
    total = assign.getParameter();
    total.getDefiningOp()->moveBefore(&function.front().front());
    assign.erase();
  } else {
    OpBuilder at(sum);
    const std::string name = llvm::formatv("sum/{0}/{1}", function.getSymName(), sums.size());
    total = graph::ParameterOp::create(at, sum.getLoc(), sum.getType(), at.getStrArrayAttr({name}),
                                       graph::Role::Gradient, /*trainable=*/false,
                                       graph::SourceAttr(), at.getF32FloatAttr(0));
    differing.insert(total);
  }
  sums.insert(total);
  catalog::Builder builder =
      catalog::buildAt(OpBuilder(sum), sum.getLoc(), graph::inheritedAttributes(sum));
  const Shape shape = graph::shapeOf(total);
  ProgramWriter body({DType::Bool, DType::F32, DType::F32});
  const catalog::Tensors terms = {
      builder.broadcast(builder.reshape(wrap(isFirst), Shape(shape.size(), 1)), shape), wrap(total),
      wrap(sum.getInput())};
  builder.assign(wrap(total),
                 builder.map(terms, body.finish({body.select(0, 2, body.apply(Opcode::Add, 1, 2))}),
                             {DType::F32})[0]);
  sum.replaceAllUsesWith(total);
  sum.erase();
}

void Dataflow::store(OpOperand &use) {
  Operation *op = use.getOwner();
  Operation *source = use.get().getDefiningOp();
  if (source == nullptr || (!isCopied(source) && !isa<graph::MicrobatchOp>(source)) ||
      (isa<graph::MicrobatchOp>(op) && isa<graph::ParameterOp, graph::ConstantOp>(source)))
    return;
  const DType type = graph::dtypeOf(use.get());
  use.set(unwrap(
      catalog::buildAt(OpBuilder(op), source->getLoc(),
                       graph::inheritedAttributes(graph::isView(source) ? source : op))
          .map({wrap(use.get())}, ProgramWriter({computeType(type)}).finish({0}), {type})[0]));
  classify(use.get().getDefiningOp(), /*isStored=*/true);
}

bool Dataflow::differsAmongChips(Operation *op) const {
  if (auto exchange = dyn_cast<graph::ExchangeOp>(op))
    return exchange.scatters();
  if (auto parameter = dyn_cast<graph::ParameterOp>(op))
    return op->hasAttr(graph::shardAttrName) || parameter.getRole() == graph::Role::ChipIndex;
  return llvm::any_of(op->getOperands(), [&](Value each) { return differing.contains(each); });
}

void Dataflow::classify(Operation *op, bool isStored) {
  if (differsAmongChips(op))
    differing.insert_range(op->getResults());
  if (isa<graph::MicrobatchOp>(op) || assignsParts(op) ||
      (!isa<graph::JoinOp>(op) &&
       llvm::any_of(op->getOperands(), [&](Value each) { return repeats(each.getDefiningOp()); })))
    repeating.insert(op);

  int64_t size = graph::isView(op) ? 0 : 1;
  for (const Value operand : op->getOperands())
    size += positional.lookup_or(operand.getDefiningOp(), mostPositionalOperations);
  const bool isPositional = isa<graph::IotaOp, graph::ConstantOp>(op) ||
                            ((graph::isView(op) || isa<graph::MapOp, graph::CastOp>(op)) &&
                             !isStored && size < mostPositionalOperations);
  if (isPositional)
    positional[op] = size;
  if (isPositional || isa<graph::ParameterOp>(op) || graph::isView(op) ||
      (isa<graph::MicrobatchOp>(op) && op->getOperand(0).getDefiningOp<graph::ParameterOp>())) {
    copied.insert(op);
  } else if (!isa<graph::MicrobatchOp, graph::JoinOp, func::ReturnOp>(op)) {
    placedOps.push_back(op);
    Sources found;
    auto assign = dyn_cast<graph::AssignOp>(op);
    for (const Value operand :
         assign ? SmallVector{writtenBy(assign)} : SmallVector<Value>(op->getOperands()))
      collect(operand, /*isJoined=*/false, found);
    sources[op] = std::move(found);
  }
}

void Dataflow::collect(Value value, bool isJoined, Sources &found) const {
  while (graph::isView(value.getDefiningOp()) ||
         isa_and_present<graph::MicrobatchOp, graph::JoinOp>(value.getDefiningOp())) {
    isJoined |= isa<graph::JoinOp>(value.getDefiningOp());
    value = value.getDefiningOp()->getOperand(0);
  }
  if (value.getDefiningOp<graph::ParameterOp>()) {
    found.parameters.insert(value);
  } else if (!isCopied(value.getDefiningOp())) {
    found.values.insert(value);
    if (isJoined)
      found.joined.insert(value);
  }
}

Value Dataflow::writtenBy(graph::AssignOp assign) const {
  auto join = assign.getValue().getDefiningOp<graph::JoinOp>();
  return join && repeats(assign) ? join.getInput() : assign.getValue();
}

} // namespace sn::pipelining
