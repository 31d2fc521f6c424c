#include "lib/Autodiff/Pullback.h"

#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/Sections.h"
#include "lib/Autodiff/Repetition.h"
#include "lib/Autodiff/Rules.h"
#include "lib/Autodiff/SavedValues.h"
#include "lib/Catalog/Compute.h"
#include "lib/Catalog/Layout.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Catalog/Notes.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace sn::autodiff {
namespace {

using graph::shapeOf;

/// Walks a composite's body backwards. What it builds reads the body's values directly.
class BodySweep {
public:
  BodySweep(graph::CompositeOp forward, const ActiveValues &active, GradientSums &gradients,
            OpBuilder &at)
      : forward(forward), conventions(conventionsOf(forward)), active(active), gradients(gradients),
        at(at), builder(catalog::buildAt(at, forward.getLoc())), scope(builder) {}

  void run() {
    if (!conventions.equalElementsShare || forward.getNumOperands() != 1)
      return sweep();
    const Value x = forward.getOperand(0);
    const Gradient earlier = take(x);
    sweep();
    if (const Gradient term = take(x))
      set(x, accumulate(earlier, sharedAmongEquals(*term, use(x))));
    else if (earlier)
      set(x, *earlier);
  }

private:
  void sweep() {
    Block &body = forward.getBody().front();
    for (auto [result, value] :
         llvm::zip_equal(forward.getResults(), body.getTerminator()->getOperands()))
      if (const Gradient g = take(result); g && active.contains(value))
        set(value, accumulate(sumOf(value), *g));
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
      passOn(&op);
  }

  Tensor use(Value value) { return scope.wrap(catalog::wrap(value)); }

  Tensors use(ValueRange values) { return scope.wrapAll(catalog::wrap(values)); }

  /// An argument of the body shares its sum with the operand that it stands for.
  Value keyOf(Value value) {
    const auto argument = dyn_cast<BlockArgument>(value);
    return argument ? forward.getOperand(argument.getArgNumber()) : value;
  }

  Gradient sumOf(Value value) {
    const Value sum = gradients.lookup(keyOf(value));
    return sum ? Gradient(use(sum)) : std::nullopt;
  }

  void set(Value value, Tensor sum) {
    gradients[keyOf(value)] = catalog::unwrap(cast(sum, gradientTypeOf(value)).tensor());
  }

  Gradient take(Value result) {
    Gradient sum = sumOf(result);
    gradients.erase(result);
    return sum;
  }

  void passOn(Operation *op) {
    Gradients given;
    for (Value result : op->getResults())
      given.push_back(take(result));
    if (llvm::none_of(given, [](const Gradient &g) { return g.has_value(); }))
      return;
    if (auto repeat = dyn_cast<graph::RepeatOp>(op))
      return passThrough(repeat, given);
    for (OpOperand &operand : op->getOpOperands()) {
      const Value value = operand.get();
      if (!active.contains(value))
        continue;
      const Gradient &first = given.front();
      if (auto gather = dyn_cast<graph::GatherOp>(op); gather && first)
        set(value, gatherGradient(*first, shapeOf(value), use(gather.getIndices()), sumOf(value),
                                  conventions));
      else if (const Gradient term = termOf(operand, given))
        set(value, accumulate(sumOf(value), *term));
    }
  }

  void passThrough(graph::RepeatOp repeat, const Gradients &given) {
    const SmallVector<Value> operands(repeat.getOperands());
    const auto ofResults = llvm::map_to_vector(
        given, [](const Gradient &g) { return g ? catalog::unwrap(g->tensor()) : Value(); });
    for (auto [operand, term] :
         llvm::zip_equal(operands, pullBackRepeat(repeat, active, ofResults, at)))
      if (term && active.contains(operand))
        set(operand, accumulate(sumOf(operand), use(term)));
  }

  Gradient termOf(OpOperand &operand, const Gradients &given) {
    Operation *op = operand.getOwner();
    if (op->getNumRegions() == 0)
      return given.front() ? Gradient(linearTermOf(operand, *given.front())) : std::nullopt;
    const size_t index = operand.getOperandNumber();
    const ScalarProgram program = graph::programOf(op->getRegion(0));
    const Application application{program, use(op->getOperands()), use(op->getResults()), given,
                                  conventions};
    if (auto reduce = dyn_cast<graph::ReduceOp>(op))
      return reduceGradient(application, index, reduce.getDims().vec(),
                            graph::scalarsOf(reduce.getInitial()));
    if (auto scan = dyn_cast<graph::ScanOp>(op))
      return scanGradient(application, index, scan.getDim(), graph::scalarsOf(scan.getInitial()));
    return isa<graph::MapOp>(op) ? mapGradient(application, index)
                                 : scatterGradient(application, index);
  }

  Tensor linearTermOf(OpOperand &operand, Tensor g) {
    const Shape shape = shapeOf(operand.get());
    const unsigned index = operand.getOperandNumber();
    return TypeSwitch<Operation *, Tensor>(operand.getOwner())
        .Case([&](graph::CastOp) { return g; })
        .Case([&](graph::ReshapeOp) { return reshape(g, shape); })
        .Case(
            [&](graph::TransposeOp op) { return transposeGradient(g, op.getPermutation().vec()); })
        .Case([&](graph::BroadcastOp) { return broadcastGradient(g, shape); })
        .Case([&](graph::SliceOp op) {
          return sliceGradient(g, shape, op.getDim(), op.getStart(), op.getStep());
        })
        .Case([&](graph::PadOp op) { return padGradient(g, shape, op.getLow().vec()); })
        .Case([&](graph::WindowOp op) {
          return windowGradient(g, shape, op.getDim(), op.getStride(), op.getDilation());
        })
        .Case([&](graph::UnwindowOp op) {
          return unwindowGradient(g, shape, op.getDim(), op.getStride(), op.getDilation());
        })
        .Case([&](graph::ConcatOp op) {
          int64_t start = 0;
          for (Value earlier : op.getInputs().take_front(index))
            start += graph::sizesOf(earlier)[op.getDim()];
          return slice(g, op.getDim(), start, shape[op.getDim()]);
        })
        .Case(
            [&](graph::SortOp op) { return sortGradient(g, op.getDim(), use(op.getPositions())); })
        .Case([&](graph::ContractOp op) {
          const std::array labels = {op.getLhsLabels().vec(), op.getRhsLabels().vec()};
          return contractGradient(g, op.getResultLabels().vec(), use(op->getOperand(1 - index)),
                                  labels[1 - index], labels[index]);
        })
        .DefaultUnreachable("a primitive without a gradient");
  }

  graph::CompositeOp forward;
  Conventions conventions;
  const ActiveValues &active;
  GradientSums &gradients;
  OpBuilder &at;
  catalog::Builder builder;
  catalog::Scope scope;
};

/// Turns what the block reads from outside into its arguments, and gives those values.
SmallVector<Value> isolate(Block &block, Location location) {
  llvm::MapVector<Value, Value> arguments;
  for (Operation &op : block) {
    for (OpOperand &operand : op.getOpOperands()) {
      if (operand.get().getParentBlock() == &block)
        continue;
      Value &argument = arguments[operand.get()];
      if (!argument)
        argument = block.addArgument(operand.get().getType(), location);
      operand.set(argument);
    }
  }
  return llvm::to_vector(llvm::make_first_range(arguments));
}

} // namespace

Conventions conventionsOf(graph::CompositeOp composite) {
  const bool givesPositions = llvm::any_of(
      composite.getResults(), [](Value result) { return graph::dtypeOf(result) == DType::I64; });
  Conventions conventions = conventionsOf(composite.getOpType(), givesPositions);
  if (auto row = composite->getAttrOfType<IntegerAttr>(catalog::paddingRowNote))
    conventions.paddingRow = row.getInt();
  conventions.averagesRows = composite->hasAttr(catalog::averagesRowsNote);
  return conventions;
}

graph::CompositeOp buildSum(OpBuilder &at, Location location, ValueRange terms, DType type,
                            const Shape &shape) {
  catalog::Builder builder = catalog::buildAt(at, location);
  const catalog::Tensors results =
      builder.composite({"add"}, catalog::wrap(terms), [&](const catalog::Tensors &operands) {
        catalog::Scope scope(builder);
        Gradient total;
        for (const catalog::Tensor term : operands)
          total = accumulate(total, cast(scope.wrap(term), computeType(type)));
        return catalog::Tensors{(total ? cast(*total, type) : scope.full(type, shape, 0)).tensor()};
      });
  auto sum = catalog::unwrap(results.front()).getDefiningOp<graph::CompositeOp>();
  graph::setSectionType(sum, SectionType::Backward);
  return sum;
}

graph::CompositeOp pullBack(graph::CompositeOp forward, const ActiveValues &active,
                            GradientSums &gradients, OpBuilder &at) {
  const Location location = forward.getLoc();
  auto block = std::make_unique<Block>();
  OpBuilder inside(forward.getContext());
  inside.setInsertionPointToEnd(block.get());
  BodySweep(forward, active, gradients, inside).run();

  llvm::MapVector<Value, Value> changed;
  for (Value operand : forward.getInputs())
    if (Value sum = gradients.lookup(operand); sum && sum.getParentBlock() == block.get())
      changed[operand] = sum;
  if (changed.empty())
    return nullptr;
  const SmallVector<Value> sums = llvm::to_vector(llvm::make_second_range(changed));
  graph::YieldOp::create(inside, location, sums);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
    if (op.use_empty() && !isa<graph::YieldOp>(op))
      op.erase();

  auto backward =
      graph::CompositeOp::create(at, location, ValueRange(sums).getTypes(), ValueRange(),
                                 forward.getOpTypeAttr(), IntegerAttr(), forward.getRuleAttr());
  backward->setDiscardableAttrs(graph::inheritedAttributes(forward));
  // Hints describe the loops of the forward pass.
  backward->removeDiscardableAttr(graph::hintsAttrName);
  supplyForwardValues(forward, *block);
  backward.getInputsMutable().assign(isolate(*block, location));
  backward.getBody().push_back(block.release());
  for (auto [entry, result] : llvm::zip_equal(changed, backward.getResults()))
    gradients[entry.first] = result;
  return backward;
}

} // namespace sn::autodiff
