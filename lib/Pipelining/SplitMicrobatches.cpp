#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/TaskOps.h"
#include "dialects/Graph/WholeFactors.h"
#include "lib/Pipelining/Roofline.h"
#include "runtime/Arch/Limits.h"
#include "runtime/Base/Real.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Catalog/ProgramWriter.h"
#include "sn/Pipelining/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <cmath>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_SPLITMICROBATCHES
#include "sn/Pipelining/Passes.h.inc"

namespace pipelining {
namespace {

using catalog::unwrap;
using catalog::wrap;
using graph::sizesOf;

/// How many operations are followed back, to compute a part in place of cutting it from the whole.
constexpr int mostRecomputed = 64;
/// With more, the bubble is under a ninth of the step, and each further one costs its launches.
constexpr int64_t mostChosenPerStage = 8;

/// Builds behind the definition of a value, in its group and section.
class Site {
public:
  explicit Site(Value value)
      : at(value.getContext()), location(value.getLoc()),
        attributes(value.getDefiningOp() != nullptr && !value.getDefiningOp<graph::ParameterOp>()
                       ? graph::inheritedAttributes(value.getDefiningOp())
                       : SmallVector<NamedAttribute>()),
        builder(catalog::buildAt(placedAfter(at, value), location, attributes)) {}

  /// Applies the marker along `dim`, which then has `size` indices.
  template <typename Marker>
  Value mark(Value input, int64_t dim, int64_t size) {
    Shape order = graph::firstDims(std::ssize(sizesOf(input)));
    std::swap(order.front(), order[dim]);
    const auto turn = [&](Value value) {
      return dim == 0 ? value : unwrap(builder.transpose(wrap(value), order));
    };
    input = turn(input);
    const auto type = cast<RankedTensorType>(input.getType());
    return turn(create<Marker>(type.clone(graph::withSize(type.getShape(), 0, size)), input));
  }

  template <typename Marker>
  Value create(Type type, Value input) {
    auto op = Marker::create(at, location, type, input);
    op->setDiscardableAttrs(attributes);
    return op;
  }

  OpBuilder at;
  Location location;
  SmallVector<NamedAttribute> attributes;
  catalog::Builder builder;

private:
  static const OpBuilder &placedAfter(OpBuilder &builder, Value value) {
    builder.setInsertionPointAfterValue(value);
    return builder;
  }
};

/// Puts a smaller copy behind each operation that is divided, and then erases what is dead.
class Splitter {
public:
  Splitter(func::FuncOp function, int64_t batch, int64_t count)
      : block(function.front()), count(count) {
    for (const Value input : block.getArguments())
      if (!sizesOf(input).empty() && sizesOf(input).front() == batch)
        batchDims[input] = 0;
  }

  /// Says whether anything was divided.
  bool run() {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
      visit(op);
    graph::eraseDeadPrimitives(block);
    return !block.getOps<graph::MicrobatchOp>().empty();
  }

private:
  void visit(Operation *op) {
    auto parameter = dyn_cast<graph::ParameterOp>(op);
    const bool isWeighted =
        parameter ? parameter.getRole() != graph::Role::Constant
                  : llvm::any_of(op->getOperands(), [&](Value v) { return weighted.contains(v); });
    if (isWeighted)
      weighted.insert_range(op->getResults());
    if (isa<graph::ReshapeOp, graph::TransposeOp>(op) && summands.contains(op->getOperand(0)) &&
        op->getOperand(0).hasOneUse()) {
      Operation *copy = copyOf(op, {summands.lookup(op->getOperand(0))});
      summands[op->getResult(0)] = copy->getResult(0);
      return;
    }
    auto primitive = dyn_cast<graph::Primitive>(op);
    const graph::Factors factors = primitive ? primitive.getFactors() : graph::Factors();
    const std::optional<size_t> factor = primitive ? batchFactorOf(op, factors) : std::nullopt;
    if (factor && !factors.factors[*factor].reduced)
      for (auto [result, dims] : llvm::zip_equal(op->getResults(), factors.results))
        batchDims[result] = static_cast<int64_t>(*graph::dimWith(dims, factor));
    // What follows from the inputs alone, such as the number of labels, is cheap to have at once.
    if (factor && isWeighted && (!factors.factors[*factor].reduced || canCombineParts(op)))
      return divide(op, factors, *factor);
    for (OpOperand &use : op->getOpOperands())
      use.set(wholeOf(use.get()));
  }

  /// Of an operation that reduces over the batch. `graph.accumulate` adds only FP32.
  static bool canCombineParts(Operation *op) {
    return isa<graph::ReduceOp>(op) || graph::dtypeOf(op->getResult(0)) == DType::F32;
  }

  bool suits(const graph::Factors &factors, std::optional<size_t> factor) const {
    return factor && factors.factors[*factor].size % count == 0;
  }

  std::optional<size_t> batchFactorOf(Operation *op, const graph::Factors &factors) const {
    std::optional<size_t> found;
    for (auto [operand, dims] : llvm::zip_equal(op->getOperands(), factors.operands))
      if (const auto dim = batchDims.find(operand);
          dim != batchDims.end() && suits(factors, dims[dim->second])) {
        if (divided.contains(operand))
          return dims[dim->second];
        found = found ? found : dims[dim->second];
      }
    return found;
  }

  static Operation *copyOf(Operation *op, ValueRange operands) {
    OpBuilder at(op->getBlock(), std::next(op->getIterator()));
    Operation *copy = at.clone(*op);
    copy->setOperands(operands);
    return copy;
  }

  RankedTensorType partTypeOf(Value whole, int64_t dim) const {
    const auto type = cast<RankedTensorType>(whole.getType());
    return type.clone(graph::withSize(type.getShape(), dim, type.getDimSize(dim) / count));
  }

  /// The operation on one microbatch, whose results become the parts of its own.
  Operation *shrink(Operation *op, const graph::Factors &factors, size_t factor, int depth) {
    SmallVector<Value> operands;
    for (auto [operand, dims] : llvm::zip_equal(op->getOperands(), factors.operands)) {
      const std::optional<size_t> dim = graph::dimWith(dims, factor);
      operands.push_back(dim ? partOf(operand, static_cast<int64_t>(*dim), depth)
                             : wholeOf(operand));
    }
    Operation *copy = copyOf(op, operands);
    for (auto [whole, part, dims] :
         llvm::zip_equal(op->getResults(), copy->getResults(), factors.results))
      if (const std::optional<size_t> dim = graph::dimWith(dims, factor)) {
        part.setType(partTypeOf(whole, static_cast<int64_t>(*dim)));
        parts[{whole, *dim}] = part;
      }
    return copy;
  }

  void divide(Operation *op, const graph::Factors &factors, size_t factor) {
    Operation *copy = shrink(op, factors, factor, 0);
    if (!factors.factors[factor].reduced)
      divided.insert_range(op->getResults());
    else if (auto reduce = dyn_cast<graph::ReduceOp>(copy))
      combine(op, reduce);
    else
      summands[op->getResult(0)] = copy->getResult(0);
  }

  /// The results of a reduction are small, so each microbatch's is kept.
  void combine(Operation *op, graph::ReduceOp partial) {
    Site site(partial.getResult(0));
    catalog::Tensors stacks;
    for (const Value result : partial.getResults()) {
      Shape shape = graph::shapeOf(result);
      shape.insert(shape.begin(), 1);
      stacks.push_back(wrap(
          site.mark<graph::JoinOp>(unwrap(site.builder.reshape(wrap(result), shape)), 0, count)));
    }
    const SmallVector<Value> results =
        unwrap(site.builder.reduce(stacks, {0}, graph::programOf(partial.getCombiner()),
                                   graph::scalarsOf(partial.getInitial())));
    weighted.insert_range(results);
    op->replaceAllUsesWith(results);
  }

  Value wholeOf(Value value) {
    if (!divided.contains(value) && !summands.contains(value))
      return value;
    Value &whole = wholes[value];
    if (whole)
      return whole;
    if (const Value summand = summands.lookup(value))
      return whole = Site(summand).create<graph::AccumulateOp>(summand.getType(), summand);
    const int64_t dim = batchDims.at(value);
    const Value part = parts.at({value, dim});
    whole = Site(part).mark<graph::JoinOp>(part, dim, sizesOf(value)[dim]);
    parts[{whole, dim}] = part;
    return whole;
  }

  Value partOf(Value value, int64_t dim, int depth) {
    if (const Value known = parts.lookup({value, dim}))
      return known;
    value = wholeOf(value);
    const Value part = makePart(value, dim, depth);
    return parts[{value, dim}] = part;
  }

  Value makePart(Value whole, int64_t dim, int depth) {
    const Shape shape = partTypeOf(whole, dim).getShape().vec();
    if (const std::optional<Scalar> splat = graph::splatValueOf(whole))
      return unwrap(Site(whole).builder.splat(graph::dtypeOf(whole), shape, *splat));
    if (auto iota = whole.getDefiningOp<graph::IotaOp>(); iota && iota.getDim() == dim)
      return positionsOf(whole, shape, dim);
    // Constants and random numbers follow from positions in the whole tensor.
    // Before a join, a part along another dimension would be of one microbatch only.
    if (auto source = whole.getDefiningOp<graph::Primitive>();
        source && !isa<graph::ConstantOp, graph::RandomOp>(*source) &&
        !graph::crossesMicrobatches(source) && depth < mostRecomputed) {
      const graph::Factors factors = source.getFactors();
      const unsigned number = cast<OpResult>(whole).getResultNumber();
      if (const std::optional<size_t> factor = factors.results[number][dim]; suits(factors, factor))
        return shrink(source, factors, *factor, depth + 1)->getResult(number);
    }
    return Site(whole).mark<graph::MicrobatchOp>(whole, dim, shape[dim]);
  }

  Value positionsOf(Value iota, const Shape &shape, int64_t dim) const {
    Site site(iota);
    std::vector<int64_t> starts(count);
    for (auto [number, start] : llvm::enumerate(starts))
      start = static_cast<int64_t>(number) * shape[dim];
    const Value start = site.mark<graph::MicrobatchOp>(
        unwrap(site.builder.constant(DType::I64, {count}, std::as_bytes(std::span(starts)))), 0, 1);
    ProgramWriter body({DType::I64, DType::I64});
    catalog::Builder &builder = site.builder;
    const catalog::Tensors terms = {
        builder.iota(shape, dim),
        builder.broadcast(builder.reshape(wrap(start), Shape(shape.size(), 1)), shape)};
    return unwrap(
        builder.map(terms, body.finish({body.apply(Opcode::Add, 0, 1)}), {DType::I64})[0]);
  }

  Block &block;
  int64_t count;
  DenseMap<Value, int64_t> batchDims;
  /// These depend on a weight or a buffer.
  DenseSet<Value> weighted;
  /// These exist only as parts, or as the terms of their sums, until `wholeOf` is asked.
  DenseSet<Value> divided;
  DenseMap<Value, Value> summands;
  DenseMap<Value, Value> wholes;
  DenseMap<std::pair<Value, int64_t>, Value> parts;
};

/// More microbatches shorten the bubble, but each reads the weights again and has its launches.
int64_t chooseCount(func::FuncOp function, const flow::Target &target, int64_t batch) {
  const Roofline roofline(target);
  Work work;
  for (Operation &op : function.front()) {
    const Work own = roofline.workOf(&op);
    work.computeCycles += own.computeCycles;
    work.weightCycles += own.weightCycles;
  }
  const int64_t stages = target.pipelineStages;
  const double launchCycles = target.arch.launchCycles();
  const auto cyclesFor = [&](int64_t count) {
    // Computing and loading do not hide each other wholly.
    const double turn = std::hypot(work.computeCycles / real(count), work.weightCycles);
    return real(count + stages - 1) * (turn / real(stages * target.chips) + launchCycles);
  };
  int64_t best = 1;
  for (int64_t count = 2; count <= std::min({batch, mostChosenPerStage * stages, mostMicrobatches});
       ++count)
    if (batch % count == 0 && cyclesFor(count) < cyclesFor(best))
      best = count;
  return best;
}

} // namespace
} // namespace pipelining

namespace {

struct SplitMicrobatches : impl::SplitMicrobatchesBase<SplitMicrobatches> {
  using Base::Base;

  void runOnOperation() override {
    const FailureOr<flow::Target> target = flow::readTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (function.getBody().hasOneBlock() && function.getOps<graph::MicrobatchOp>().empty() &&
          llvm::all_of(function.getArgumentTypes(), graph::isGraphTensor) &&
          failed(split(function, *target)))
        return signalPassFailure();
  }

  LogicalResult split(func::FuncOp function, const flow::Target &target) {
    const int64_t batch = graph::batchSizeOf(function.getArguments());
    const int64_t parts = count > 0 ? count : pipelining::chooseCount(function, target, batch);
    if (batch % parts != 0)
      return emitError(function.getLoc())
             << "a batch of " << batch << " cannot pass in " << parts << " equal microbatches; "
             << "give --microbatches a divisor of the inputs' first dimension";
    if (parts > 1 && !pipelining::Splitter(function, batch, parts).run())
      emitWarning(function.getLoc()) << "no weight meets the batch, so it is not divided into "
                                     << "microbatches";
    else if (explain)
      emitRemark(function.getLoc()) << "the batch of " << batch << " passes in " << parts
                                    << (parts == 1 ? " microbatch" : " microbatches");
    return success();
  }
};

} // namespace
} // namespace sn
