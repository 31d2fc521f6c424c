// One function per primitive, each stating its loops and what it reads and writes in them.

#include "dialects/Flow/Target.h"
#include "dialects/Graph/RaggedOp.h"
#include "dialects/Graph/RepeatOp.h"
#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/Widening.h"
#include "lib/Mapping/Nests/NestBuilder.h"
#include "lib/Mapping/Nests/Reshapes.h"
#include "sn/Mapping/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_GRAPHTOFLOWPASS
#include "sn/Mapping/Passes.h.inc"

namespace {

using graph::dtypeOf;
using graph::sizesOf;
using Register = NestBuilder::Register;

void writeResults(NestBuilder &nest, Operation *op, const Point &point) {
  for (Value result : op->getResults())
    nest.write(dtypeOf(result), sizesOf(result), point);
}

flow::StageOp lowerElementwise(Operation *op, const BodyFusion &fusion) {
  NestBuilder nest(KernelKind::Map, op, fusion);
  const Element at{op->getResult(0), nest.addLoops(sizesOf(op->getResult(0)))};
  const SmallVector<Register> results =
      graph::isView(op) ? SmallVector<Register>{nest.read(at)} : nest.compute(op, at);
  writeResults(nest, op, at.point);
  return nest.finish(op->getResultTypes(), results);
}

flow::StageOp lower(graph::ReduceOp op, const BodyFusion &fusion) {
  NestBuilder nest(KernelKind::Reduce, op, fusion);
  Element at;
  Point kept;
  for (auto [dim, size] : llvm::enumerate(sizesOf(op.getInputs().front()))) {
    const bool reduced = llvm::is_contained(op.getDims(), static_cast<int64_t>(dim));
    at.point.push_back(nest.space().addLoop(size, reduced));
    if (!reduced)
      kept.push_back(at.point.back());
  }
  SmallVector<Register> values;
  for (OpOperand &operand : op->getOpOperands())
    values.push_back(nest.use(operand, at));
  writeResults(nest, op, kept);
  nest.kernel().combiner = graph::programOf(op.getCombiner());
  nest.kernel().initial = graph::scalarsOf(op.getInitial());
  return nest.finish(op->getResultTypes(), values);
}

/// `widens` says of each operand whether the map that gives it is to be part of the stage. Null if
/// a PCU cannot do that.
flow::StageOp tryLowering(graph::ContractOp op, std::array<bool, 2> widens,
                          const BodyFusion &fusion) {
  NestBuilder nest(KernelKind::Contract, op, fusion);
  std::map<int64_t, Affine> loops;
  auto pointOf = [&](Value value, ArrayRef<int64_t> labels, bool newLoopsAreReduced) {
    Point point;
    for (auto [label, size] : llvm::zip_equal(labels, sizesOf(value))) {
      if (!loops.contains(label))
        loops[label] = nest.space().addLoop(size, newLoopsAreReduced);
      point.push_back(loops[label]);
    }
    return point;
  };
  writeResults(nest, op, pointOf(op.getResult(), op.getResultLabels(), false));
  const std::array points = {pointOf(op.getLhs(), op.getLhsLabels(), true),
                             pointOf(op.getRhs(), op.getRhsLabels(), true)};
  const auto mapOf = [&](unsigned side) {
    return op->getOperand(side).getDefiningOp<graph::MapOp>();
  };
  SmallVector<Register> factors;
  for (const unsigned side : {0, 1})
    factors.push_back(
        nest.read({widens[side] ? mapOf(side).getOperand(0) : op->getOperand(side), points[side]}));
  if (!widens[0] && !widens[1])
    return nest.finish(op->getResultTypes(), {});
  for (const unsigned side : {0, 1})
    if (widens[side])
      factors[side] = nest.widen(mapOf(side), factors[side], points[side]);
  const Kernel kernel = nest.assemble(factors);
  if (std::ssize(kernel.inputs) > fusion.inputLimit() || findDefect(kernel))
    return nullptr;
  return nest.finish(op->getResultTypes(), factors);
}

flow::StageOp lower(graph::ContractOp op, const BodyFusion &fusion) {
  const bool left = graph::wideningOf(op.getLhs().getDefiningOp()).has_value();
  const bool right = graph::wideningOf(op.getRhs().getDefiningOp()).has_value();
  for (const std::array<bool, 2> widens : {std::array{left, right}, {false, right}, {left, false}})
    if (const flow::StageOp stage = tryLowering(op, widens, fusion))
      return stage;
  return tryLowering(op, {false, false}, fusion);
}

/// Element `q * stride + r` sums, over `j`, position `j * stride + r` of window `q - j`.
flow::StageOp lower(graph::UnwindowOp op, const BodyFusion &fusion) {
  NestBuilder nest(KernelKind::Reduce, op, fusion);
  const int64_t dim = op.getDim();
  const int64_t stride = op.getStride();
  const ArrayRef<int64_t> inputSizes = sizesOf(op.getInput());
  Shape sizes = graph::shapeOf(op.getResult());
  const int64_t length = sizes[dim];
  sizes[dim] = ceilDiv(length, stride);
  sizes.insert(sizes.begin() + dim + 1, stride);
  const Point written = nest.addLoops(sizes);
  const Affine term = nest.space().addLoop(ceilDiv(inputSizes.back(), stride), /*reduced=*/true);

  Element element{op.getInput(), written, {}, Scalar{}};
  element.point.erase(element.point.begin() + dim + 1);
  element.point[dim] = written[dim] + term * -op.getDilation();
  element.point.push_back(term * stride + written[dim + 1]);
  element.guard(nest.space(), element.point[dim], inputSizes[dim]);
  element.guard(nest.space(), element.point.back(), inputSizes.back());
  const Register value = nest.read(element);

  const DType type = dtypeOf(op.getResult());
  nest.write(type, sizes, written);
  nest.kernel().initial = {Scalar{}};
  nest.kernel().combiner = {
      {type, type}, {{type == DType::Bool ? Opcode::Or : Opcode::Add, type, {0, 1}}}, {2}};
  sizes[dim] *= stride;
  sizes.erase(sizes.begin() + dim + 1);
  return nest.finish(graph::tensorTypeOf(op.getContext(), type, sizes), value);
}

/// The element of a table that a gather or scatter means, at `point` of its result or updates.
class TableIndex {
public:
  TableIndex(NestBuilder &nest, Value table, ValueRange indices, const Point &point)
      : nest(nest),
        indexPoint(point.begin(), point.begin() + std::ssize(sizesOf(indices.front()))) {
    for (auto [index, size] : llvm::zip(indices, sizesOf(table))) {
      const std::optional<Affine> known = nest.asAffine(index, indexPoint);
      if (known && nest.space().staysWithin(*known, size)) {
        tablePoint.push_back(*known);
        continue;
      }
      tablePoint.push_back(nest.space().addUnknown(size));
      unknowns.push_back({index, tablePoint.back(), size});
    }
    tablePoint.insert(tablePoint.end(), point.begin() + std::ssize(indexPoint), point.end());
  }

  const Point &point() const { return tablePoint; }

  /// Moves the data-dependent terms out of the table's access, and reads them as further inputs.
  void readIndices(Access &table) {
    const Shape strides = rowMajorStrides(table.shape);
    for (const Unknown &unknown : unknowns) {
      Indirection &indirection =
          nest.kernel().indirections.emplace_back(Indirection{unknown.size, 0});
      for (auto [index, stride] : llvm::zip_equal(table.indices, strides))
        indirection.stride += LoopSpace::take(index, unknown.variable) * stride;
    }
    for (const Unknown &unknown : unknowns)
      nest.read({unknown.indices, indexPoint});
  }

private:
  struct Unknown {
    Value indices;
    Affine variable;
    int64_t size;
  };

  NestBuilder &nest;
  Point indexPoint;
  Point tablePoint;
  std::vector<Unknown> unknowns;
};

flow::StageOp lower(graph::GatherOp op, const BodyFusion &fusion) {
  NestBuilder nest(KernelKind::Gather, op, fusion);
  const Point point = nest.addLoops(sizesOf(op.getResult()));
  TableIndex table(nest, op.getTable(), op.getIndices(), point);
  nest.readUnpadded({op.getTable(), table.point()});
  table.readIndices(nest.kernel().inputs.front());
  writeResults(nest, op, point);
  return nest.finish(op->getResultTypes(), {});
}

flow::StageOp lower(graph::ScatterOp op, const BodyFusion &fusion) {
  OpBuilder builder(op);
  auto transpose = op.getTable().getDefiningOp<graph::TransposeOp>();
  const Value copy =
      buildCopy(builder, op, transpose ? transpose.getInput() : op.getTable()).getResult(0);
  NestBuilder nest(KernelKind::Scatter, op, fusion);
  const Point point = nest.addLoops(sizesOf(op.getUpdates()));
  TableIndex table(nest, op.getTable(), op.getIndices(), point);
  nest.read({op.getUpdates(), point});
  Point written = table.point();
  if (transpose)
    for (auto [dim, index] : llvm::zip_equal(transpose.getPermutation(), table.point()))
      written[dim] = index;
  writeResults(nest, op, written);
  table.readIndices(nest.kernel().outputs.front());
  nest.kernel().combiner = graph::programOf(op.getCombiner());
  return nest.finish(op->getResultTypes(), {}, copy);
}

flow::StageOp lower(graph::ExchangeOp op, const BodyFusion &fusion) {
  NestBuilder nest(KernelKind::Exchange, op, fusion);
  const Point written = nest.addLoops(sizesOf(op.getResult()));
  nest.kernel().counters = {written.front()};
  Point read(written.begin() + 1, written.end());
  if (op.scatters()) {
    read.insert(read.begin(), nest.space().addLoop(sizesOf(op.getInput())[0], /*reduced=*/true));
    nest.kernel().counters.push_back(read.front());
  }
  nest.read({op.getInput(), read});
  writeResults(nest, op, written);
  flow::StageOp stage = nest.finish(op->getResultTypes(), {});
  stage->setDiscardableAttr(graph::collectiveAttrName, op.getCollectiveAttr());
  return stage;
}

/// Three copies: one sets the extents, and the others show `flow-mark-extents` where they begin.
void lowerRagged(graph::RaggedOp op, const BodyFusion &fusion) {
  const auto copy = [&](Value value, const Grouping &sets) {
    NestBuilder nest(KernelKind::Map, op, fusion);
    const Point point = nest.addLoops(sizesOf(value));
    const Register element = nest.read({value, point});
    nest.write(dtypeOf(value), sizesOf(value), point);
    nest.kernel().sets = sets;
    return nest.finish(value.getType(), element);
  };
  copy(op.getSizes(), op.getGrouping());
  for (auto [operand, result] : llvm::zip_equal(op->getOperands().drop_front(), op->getResults())) {
    flow::StageOp stage = copy(operand, {});
    stage->setDiscardableAttr(graph::raggedAttrName, UnitAttr::get(op.getContext()));
    result.replaceAllUsesWith(stage.getResult(0));
  }
  op->erase();
}

/// The length that `lower` writes is a multiple of the stride, so a slice takes what was asked for.
void roundUpLength(graph::UnwindowOp op) {
  const RankedTensorType wanted = op.getResult().getType();
  Shape sizes = wanted.getShape().vec();
  sizes[op.getDim()] = roundUp(sizes[op.getDim()], op.getStride());
  if (ArrayRef(sizes) == wanted.getShape())
    return;
  OpBuilder builder(op->getBlock(), std::next(op->getIterator()));
  op.getResult().setType(wanted.clone(sizes));
  auto slice =
      graph::SliceOp::create(builder, op.getLoc(), wanted, op.getResult(), op.getDim(), 0, 1);
  slice->setDiscardableAttrs(graph::inheritedAttributes(op));
  op.getResult().replaceAllUsesExcept(slice, slice);
}

/// `lower` writes a transposed table in the layout that it had before, so that a scatter along any
/// dimension can be in place. Readers that do not turn the result back get a transpose.
void keepTableLayout(graph::ScatterOp op) {
  auto transpose = op.getTable().getDefiningOp<graph::TransposeOp>();
  if (!transpose)
    return;
  OpBuilder builder(op->getBlock(), std::next(op->getIterator()));
  auto turned = cast<graph::TransposeOp>(builder.clone(*transpose));
  turned->setDiscardableAttrs(graph::inheritedAttributes(op));
  op.getResult().replaceAllUsesWith(turned);
  op.getResult().setType(transpose.getInput().getType());
  turned.getInputMutable().set(op);
  const auto undoes = [&](graph::TransposeOp back) {
    return llvm::all_of(llvm::enumerate(back.getPermutation()), [&](auto entry) {
      return std::cmp_equal(transpose.getPermutation()[entry.value()], entry.index());
    });
  };
  for (Operation *user : turned->getUsers())
    if (auto back = dyn_cast<graph::TransposeOp>(user); back && undoes(back))
      back.getResult().replaceAllUsesWith(op);
}

/// The host reads such a number where it is stored, so no stage has to write it.
bool isReturnedNumber(Operation *op) {
  return sizesOf(op->getResult(0)).empty() &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>);
}

bool staysAsItIs(Operation *op) {
  return !isa<graph::GraphDialect>(op->getDialect()) ||
         isa<graph::ParameterOp, graph::AssignOp, graph::ReshapeOp, graph::RepeatOp,
             graph::YieldOp>(op) ||
         (isa<graph::ConstantOp>(op) && (!isSplat(op) || isReturnedNumber(op)));
}

LogicalResult checkLowerable(Operation *op) {
  if (isa<graph::CompositeOp>(op))
    return op->emitOpError() << "must be inlined first; run --graph-inline-composites";
  auto isEmpty = [](Type type) { return cast<ShapedType>(type).getNumElements() == 0; };
  auto unwindow = dyn_cast<graph::UnwindowOp>(op);
  auto contract = dyn_cast<graph::ContractOp>(op);
  if (isa<graph::ScanOp, graph::SortOp, graph::RandomOp>(op) ||
      (unwindow && unwindow.getStride() > 1 && unwindow.getDilation() > 1) ||
      (contract && dtypeOf(contract.getResult()) == DType::Bool) ||
      llvm::any_of(op->getOperandTypes(), isEmpty) || llvm::any_of(op->getResultTypes(), isEmpty))
    return op->emitOpError() << "must be expanded first; run --graph-expand-primitives";
  return success();
}

/// A launch writes a trip's results where they belong, which for each list and stack is another
/// place.
void copyUnwrittenResults(graph::RepeatOp repeat) {
  Operation *yield = repeat.getTrip().getTerminator();
  OpBuilder builder(yield);
  DenseSet<Value> stacked;
  for (OpOperand &use : yield->getOpOperands()) {
    const Value source = stripReshapes(use.get());
    const bool isStacked = use.getOperandNumber() >= repeat.getInitial().size();
    if (!source.getDefiningOp<flow::StageOp>() || (isStacked && !stacked.insert(source).second))
      use.set(buildCopy(builder, repeat, use.get()).getResult(0));
  }
}

LogicalResult lowerBlock(Block &block, const Arch &arch) {
  for (Operation &op : block)
    if (!staysAsItIs(&op) && failed(checkLowerable(&op)))
      return failure();
  llvm::for_each(block.getOps<graph::UnwindowOp>(), roundUpLength);
  llvm::for_each(block.getOps<graph::ScatterOp>(), keepTableLayout);

  // Users go first. Whatever they did not absorb is still in use, and needs a stage of its own.
  const BodyFusion fusion(block, arch.pcu);
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    if (isa<graph::Primitive>(op) && op->use_empty()) {
      op->erase();
    } else if (auto ragged = dyn_cast<graph::RaggedOp>(op)) {
      lowerRagged(ragged, fusion);
    } else if (!staysAsItIs(op)) {
      op->replaceAllUsesWith(
          TypeSwitch<Operation *, flow::StageOp>(op)
              .Case<graph::ReduceOp, graph::ContractOp, graph::UnwindowOp, graph::GatherOp,
                    graph::ScatterOp, graph::ExchangeOp>(
                  [&](auto typed) { return lower(typed, fusion); })
              .Default([&](Operation *) { return lowerElementwise(op, fusion); }));
      op->erase();
    }
  }
  for (graph::RepeatOp repeat : block.getOps<graph::RepeatOp>()) {
    const auto isEmpty = [](Value value) { return elementCount(sizesOf(value)) == 0; };
    if (!isa<func::FuncOp>(block.getParentOp()) || llvm::any_of(repeat.getOperands(), isEmpty) ||
        llvm::any_of(repeat.getOutputs(), isEmpty))
      return repeat.emitOpError() << "must be unrolled first; run --graph-unroll-repeats";
    if (failed(lowerBlock(repeat.getTrip(), arch)))
      return failure();
    copyUnwrittenResults(repeat);
  }
  return success();
}

LogicalResult lowerFunction(func::FuncOp function, const Arch &arch) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError() << "must have exactly one block";
  return lowerBlock(function.front(), arch);
}

struct GraphToFlowPass : impl::GraphToFlowPassBase<GraphToFlowPass> {
  void runOnOperation() override {
    const FailureOr<flow::Target> target = flow::readTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (failed(lowerFunction(function, target->arch)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace sn
