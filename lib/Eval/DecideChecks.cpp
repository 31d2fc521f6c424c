// Settles the checks whose outcome does not depend on the inputs.

#include "dialects/Graph/RepeatOp.h"
#include "dialects/Graph/Results.h"
#include "dialects/Graph/ScalarRegion.h"
#include "lib/Eval/Primitives.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "sn/Catalog/Notes.h"
#include "sn/Eval/Bounds.h"
#include "sn/Eval/Constants.h"
#include "sn/Eval/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_DECIDECHECKS
#include "sn/Eval/Passes.h.inc"

namespace {

using eval::Bounds;
using graph::dtypeOf;

/// Larger constants have only bounds, so that no operation takes long to evaluate.
constexpr int64_t maxEvaluatedElements = int64_t{1} << 14;

int64_t countOf(Value value) { return elementCount(graph::sizesOf(value)); }

/// Of `count` values with the same bounds. The combiner is associative, so doubling is one of the
/// orders that give its result.
std::vector<Bounds> combineRepeatedly(const ScalarProgram &combiner, std::vector<Bounds> each,
                                      int64_t count) {
  auto combine = [&](std::vector<Bounds> first, const std::vector<Bounds> &second) {
    llvm::append_range(first, second);
    return eval::boundsOfResults(combiner, std::move(first));
  };
  // Sums of floats round differently in each order.
  for (auto [bounds, type] : llvm::zip_first(each, combiner.arguments))
    bounds = isFloat(type) ? Bounds::ofType(type) : bounds;
  std::vector<Bounds> total = each;
  for (int64_t left = count - 1; left > 0; left /= 2, each = combine(each, each))
    if (left % 2 == 1)
      total = combine(total, each);
  return total;
}

/// Bounds on the elements of each tensor of a function, whatever its inputs and its state.
class BoundsAnalysis {
public:
  explicit BoundsAnalysis(Block &function) { visit(function); }

  Bounds of(Value value) const { return bounds.lookup_or(value, Bounds::ofType(dtypeOf(value))); }

private:
  void visit(Block &block) {
    for (Operation &op : block.without_terminator()) {
      if (auto composite = dyn_cast<graph::CompositeOp>(op)) {
        Block &body = composite.getBody().front();
        pass(composite.getInputs(), body.getArguments());
        visit(body);
        pass(body.getTerminator()->getOperands(), composite.getResults());
        if (auto count = op.getAttrOfType<IntegerAttr>(catalog::positionCountNote);
            count && op.getNumResults() > 0)
          bounds[op.getResults().back()] = {0, static_cast<Bounds::Number>(count.getInt() - 1)};
      } else if (auto repeat = dyn_cast<graph::RepeatOp>(op)) {
        // Nothing is known of what differs from trip to trip.
        pass(repeat.getInvariants(), repeat.getInnerInvariants());
        visit(repeat.getTrip());
        for (auto [yielded, result] :
             llvm::zip_equal(graph::yieldedByResult(repeat), repeat.getOutputs()))
          bounds.insert({result, of(yielded)});
      } else if (isa<graph::Primitive, graph::ParameterOp>(op) && !evaluate(&op)) {
        for (auto [result, found] : llvm::zip(op.getResults(), findBounds(&op)))
          bounds[result] = storedAs(found, dtypeOf(result));
      }
    }
  }

  void pass(ValueRange from, ValueRange to) {
    for (auto [source, value] : llvm::zip_equal(from, to)) {
      bounds.insert({value, of(source)});
      if (constants.contains(source))
        constants.insert({value, constants.lookup(source)});
    }
  }

  /// Says whether the results are small constants.
  bool evaluate(Operation *op) try {
    const std::optional<Tensor> stored = eval::readConstant(op->getResult(0), maxEvaluatedElements);
    if ((!stored && isa<graph::ParameterOp, graph::ExchangeOp>(op)) ||
        llvm::any_of(op->getResults(), [](Value v) { return countOf(v) > maxEvaluatedElements; }))
      return false;
    std::vector<Tensor> operands;
    for (Value operand : op->getOperands()) {
      if (!constants.contains(operand))
        return false;
      operands.push_back(constants.at(operand));
    }
    const std::vector<Tensor> results =
        stored ? std::vector{*stored}
               : eval::evaluatePrimitive(cast<graph::Primitive>(op), operands);
    for (auto [value, tensor] : llvm::zip_equal(op->getResults(), results)) {
      constants[value] = tensor;
      for (int64_t index = 0; index < tensor.elementCount(); ++index) {
        const Bounds element = Bounds::exactly(tensor.at(index), tensor.type());
        Bounds &all = bounds.try_emplace(value, element).first->second;
        all = hull(all, element);
      }
    }
    return true;
  } catch (const Error &) {
    // An index out of range is the run's to report.
    return false;
  }

  /// Of the first results, as far as anything is known of them.
  std::vector<Bounds> findBounds(Operation *op) const {
    using List = std::vector<Bounds>;
    List operands;
    for (Value operand : op->getOperands())
      operands.push_back(of(operand));
    auto positions = [&](int64_t dim) {
      return Bounds{0, static_cast<Bounds::Number>(graph::sizesOf(op->getResult(0))[dim] - 1)};
    };
    if (llvm::any_of(op->getOperands(), [](Value operand) { return countOf(operand) == 0; }) ||
        countOf(op->getResult(0)) == 0)
      return {};
    return TypeSwitch<Operation *, List>(op)
        .Case([](graph::ConstantOp constant) {
          const std::optional<Scalar> value = graph::splatValueOf(constant);
          return value ? List{Bounds::exactly(*value, dtypeOf(constant.getType()))} : List();
        })
        .Case([&](graph::IotaOp iota) { return List{positions(iota.getDim())}; })
        .Case([&](graph::SortOp sort) { return List{operands[0], positions(sort.getDim())}; })
        .Case([&](graph::MapOp map) {
          return eval::boundsOfResults(graph::programOf(map.getBody()), operands);
        })
        .Case([&](graph::ReduceOp reduce) {
          return combineRepeatedly(graph::programOf(reduce.getCombiner()), operands,
                                   countOf(op->getOperand(0)) / countOf(op->getResult(0)));
        })
        .Case([&](graph::ScanOp scan) {
          // With the identity among the values, the whole stands for each shorter run.
          for (auto [each, initial, input] :
               llvm::zip_equal(operands, scan.getInitial(), scan.getInputs()))
            each = hull(each, Bounds::exactly(graph::scalarOf(initial), dtypeOf(input)));
          return combineRepeatedly(graph::programOf(scan.getCombiner()), operands,
                                   graph::sizesOf(op->getResult(0))[scan.getDim()]);
        })
        .Case([&](graph::PadOp pad) {
          const Bounds fill =
              Bounds::exactly(graph::scalarOf(pad.getFill()), dtypeOf(pad.getType()));
          return List{hull(operands[0], fill)};
        })
        .Case([&](graph::ConcatOp) {
          return List{std::accumulate(operands.begin(), operands.end(), operands[0], eval::hull)};
        })
        .Default([&](Operation *) {
          return graph::isView(op) || isa<graph::CastOp, graph::GatherOp>(op) ? List{operands[0]}
                                                                              : List();
        });
  }

  DenseMap<Value, Bounds> bounds;
  DenseMap<Value, Tensor> constants;
};

LogicalResult decide(func::FuncOp function) {
  std::optional<BoundsAnalysis> analysis;
  BitVector settled(function.getNumResults());
  Operation *end = function.front().getTerminator();
  for (auto [index, result] : llvm::enumerate(end->getOperands())) {
    const auto message = function.getResultAttrOfType<StringAttr>(index, graph::checkAttrName);
    if (!message)
      continue;
    if (!analysis)
      analysis.emplace(function.front());
    if (analysis->of(result).isZero())
      return emitError(function.getLoc())
             << printable(message.getValue()) << "; that is so for every input of these shapes";
    settled[index] = analysis->of(result).excludesZero();
  }
  if (settled.none())
    return success();
  end->eraseOperands(settled);
  return function.eraseResults(settled);
}

struct DecideChecks : impl::DecideChecksBase<DecideChecks> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (function.getBody().hasOneBlock() && failed(decide(function)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace sn
