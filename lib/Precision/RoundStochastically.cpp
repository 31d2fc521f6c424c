// Stochastic rounding, as maps that read counter-based random numbers.

#include "dialects/Graph/Origin.h"
#include "dialects/Graph/Sections.h"
#include "lib/Precision/Casts.h"
#include "lib/Precision/Exactness.h"
#include "runtime/Base/Random.h"
#include "runtime/Program/Training.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Catalog/ProgramWriter.h"
#include "sn/Precision/Operators.h"
#include "sn/Precision/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_ROUNDSTOCHASTICALLY
#include "sn/Precision/Passes.h.inc"

namespace {

using namespace precision;
using catalog::Builder;
using catalog::Tensor;
using catalog::unwrap;
using catalog::wrap;
using graph::dtypeOf;

/// Each chunk is a loop nest of its own, so their number is kept small.
constexpr int64_t mostChunks = 4;
constexpr int64_t termsPerChunk = 256;

Builder buildAfter(Operation *op) {
  return catalog::buildAt(OpBuilder(op->getBlock(), std::next(op->getIterator())), op->getLoc(),
                          graph::inheritedAttributes(op));
}

/// A map that works out what rounding to nearest drops relies on that rounding.
bool compensatesRounding(Operation *op) {
  return op->walk([](graph::RoundOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

class Rounder {
public:
  Rounder(Block &block, int64_t seed) : block(block), seed(seed) {}

  void roundResults(Operation *op) {
    if (!isa<graph::MapOp, graph::CastOp>(op) || compensatesRounding(op))
      return;
    for (Value result : op->getResults())
      if (dtypeOf(result) == DType::BF16)
        roundForReaders(result, [](OpOperand &) { return true; });
  }

  void roundWeightGradients(Operation *op) {
    auto handsOver = [](OpOperand &use) {
      return graph::sectionTypeOf(use.getOwner()) > SectionType::Backward ||
             keepsWeightGradient(use.getOwner());
    };
    if (graph::sectionTypeOf(op) != SectionType::Backward)
      return;
    for (Value result : op->getResults())
      if (dtypeOf(result) == DType::F32 && llvm::any_of(result.getUses(), handsOver))
        roundForReaders(result, handsOver);
  }

  void roundAccumulator(graph::ContractOp op) {
    int64_t length = 0;
    int64_t label = 0;
    for (auto [each, size] : llvm::zip_equal(op.getLhsLabels(), graph::sizesOf(op.getLhs())))
      if (size > length && !llvm::is_contained(op.getResultLabels(), each))
        std::tie(label, length) = std::pair(each, size);
    const int64_t chunks = std::min(mostChunks, ceilDiv(length, termsPerChunk));
    if (chunks < 2 || !holdsFloats(op))
      return;

    Builder builder = buildAfter(op);
    Tensor total;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const int64_t start = length * chunk / chunks;
      auto part = [&](Value operand, ArrayRef<int64_t> labels) {
        return builder.slice(wrap(operand), llvm::find(labels, label) - labels.begin(), start,
                             length * (chunk + 1) / chunks - start);
      };
      const Tensor earlier = total ? round(builder, total, op) : Tensor();
      const Tensor lhs = part(op.getLhs(), op.getLhsLabels());
      total = builder.contract(lhs, op.getLhsLabels().vec(), part(op.getRhs(), op.getRhsLabels()),
                               op.getRhsLabels().vec(), op.getResultLabels().vec());
      if (earlier)
        total = builder.map({earlier, total}, binaryProgram(Opcode::Add), {DType::F32}).front();
    }
    op.replaceAllUsesWith(unwrap(total));
    op.erase();
  }

  /// In the group of the step's last operation, so that it needs no launch of its own.
  void advanceAddedState() {
    if (!stateWasAdded)
      return;
    auto last = llvm::find_if(llvm::reverse(block), llvm::IsaPred<graph::Primitive>);
    Builder builder =
        catalog::buildAt(OpBuilder::atBlockTerminator(&block), block.getParentOp()->getLoc(),
                         graph::inheritedAttributes(&*last));
    const ScalarProgram increment{
        {DType::I64},
        {{.type = DType::I64, .constant = Scalar::ofInteger(1)}, {Opcode::Add, DType::I64, {0, 1}}},
        {2}};
    builder.assign(state, builder.map({state}, increment, {DType::I64}).front());
  }

private:
  static bool keepsWeightGradient(Operation *op) {
    auto assign = dyn_cast<graph::AssignOp>(op);
    auto target = assign ? assign.getParameter().getDefiningOp<graph::ParameterOp>() : nullptr;
    return target && target.getFirstName().starts_with(gradientFolder);
  }

  /// The producer comes to give FP32, and the chosen readers get that rounded, in their old type.
  void roundForReaders(Value value, function_ref<bool(OpOperand &)> isChosen) {
    const auto readers = llvm::to_vector(
        llvm::make_pointer_range(llvm::make_filter_range(value.getUses(), isChosen)));
    const DType type = dtypeOf(value);
    setElementType(value, DType::F32);
    Builder builder = buildAfter(value.getDefiningOp());
    const Value rounded =
        unwrap(builder.cast(round(builder, wrap(value), value.getDefiningOp()), type));
    for (OpOperand *reader : readers)
      reader->set(rounded);
  }

  Tensor round(Builder &builder, Tensor value, Operation *site) {
    const Tensor draws = builder.random(randomState(), nextStream(site), value.shape());
    return builder.map({value, draws}, binaryProgram(Opcode::RoundStochastic), {DType::BF16})
        .front();
  }

  /// Counted per operator, so that a change to one operator moves no other's draws.
  int64_t nextStream(Operation *site) {
    const std::vector<graph::OperatorOrigin> origins = graph::collectOperators(site->getLoc());
    const int64_t ordinal = origins.empty() ? -1 : origins.front().ordinal;
    uint64_t stream = 0;
    for (const int64_t part : {seed, ordinal, streamsUsed[ordinal]++})
      stream = Random(stream + static_cast<uint64_t>(part)).next();
    return static_cast<int64_t>(stream >> 1);
  }

  /// The buffer that dropout uses too. It is added if the model has none.
  Tensor randomState() {
    if (state)
      return state;
    for (graph::ParameterOp parameter : block.getOps<graph::ParameterOp>()) {
      if (parameter.getFirstName() == StringRef(randomStateName) &&
          parameter.getType() == graph::tensorTypeOf(parameter.getContext(), DType::I64, {})) {
        if (parameter != &block.front())
          parameter->moveBefore(&block.front());
        return state = wrap(parameter.getResult());
      }
    }
    const Location location = block.getParentOp()->getLoc();
    state = catalog::buildAt(OpBuilder::atBlockBegin(&block), location)
                .parameter({.names = {std::string(randomStateName)},
                            .role = catalog::ParameterSource::Role::Buffer,
                            .type = DType::I64,
                            .zeros = true});
    stateWasAdded = true;
    return state;
  }

  Block &block;
  int64_t seed;
  Tensor state;
  bool stateWasAdded = false;
  std::map<int64_t, int64_t> streamsUsed;
};

struct RoundStochastically : impl::RoundStochasticallyBase<RoundStochastically> {
  using Base::Base;

  void runOnOperation() override {
    const Exactness exactness(getOperation());
    DenseSet<Operation *> exactSums;
    getOperation().walk([&](graph::ContractOp contraction) {
      if (exactness.needOf(contraction) != Need::None)
        exactSums.insert(contraction);
    });
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function)
        run(block, exactSums);
  }

  void run(Block &block, const DenseSet<Operation *> &exactSums) {
    Rounder rounder(block, seed);
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (results)
        rounder.roundResults(op);
      if (weightGradients)
        rounder.roundWeightGradients(op);
      if (auto contraction = dyn_cast<graph::ContractOp>(op);
          contraction && accumulators && !exactSums.contains(op))
        rounder.roundAccumulator(contraction);
    }
    rounder.advanceAddedState();
  }
};

} // namespace
} // namespace sn
