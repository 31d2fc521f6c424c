// Replaces what follows from positions and single numbers by splats, iotas and views.

#include "dialects/Graph/ScalarRegion.h"
#include "lib/Eval/Progression.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Eval/Passes.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_FOLDCONSTANTS
#include "sn/Eval/Passes.h.inc"

namespace {

using catalog::wrap;
using eval::MaybeProgression;
using eval::Progression;
using graph::dtypeOf;
using graph::sizesOf;

/// A map's program without the instructions that its known operands decide.
class FoldedProgram {
public:
  FoldedProgram(ScalarProgram original, SmallVector<MaybeProgression> operands,
                ArrayRef<int64_t> sizes)
      : program(std::move(original)), known(std::move(operands)),
        standIns(llvm::to_vector(llvm::seq<int>(static_cast<int>(known.size())))) {
    for (Instruction &instruction : program.instructions)
      fold(instruction, sizes);
    for (int &result : program.results)
      result = standIns[result];
  }

  bool hasChanged() const { return changed; }
  const MaybeProgression &knownOf(size_t result) const { return known[program.results[result]]; }

  /// The operand that the result repeats.
  std::optional<size_t> operandOf(size_t result) const {
    const auto reg = static_cast<size_t>(program.results[result]);
    return reg < program.arguments.size() ? std::optional(reg) : std::nullopt;
  }

  ScalarProgram withoutDeadInstructions() const {
    ScalarProgram live = program;
    live.eraseDeadInstructions();
    return live;
  }

private:
  void fold(Instruction &instruction, ArrayRef<int64_t> sizes) {
    for (int &operand : instruction.operands)
      operand = standIns[operand];
    const auto operands =
        llvm::map_to_vector(instruction.usedOperands(), [&](int reg) { return known[reg]; });
    const std::optional<int> chosen = chosenOperandOf(instruction);
    const MaybeProgression value =
        chosen ? known[*chosen]
               : eval::progressionOf(instruction, program.typeOf(instruction.operands[0]), operands,
                                     sizes);
    const bool isConstant = value && value->isUniform();
    changed |= instruction.opcode != Opcode::Constant && (chosen || isConstant);
    if (isConstant)
      instruction = {.type = instruction.type, .constant = value->first};
    standIns.push_back(chosen && !isConstant ? *chosen : static_cast<int>(known.size()));
    known.push_back(value);
  }

  /// The operand that the instruction gives, whatever the unknown ones are.
  std::optional<int> chosenOperandOf(const Instruction &instruction) const {
    const auto [first, second, third] = instruction.operands;
    auto is = [&](int reg, int64_t number) {
      const MaybeProgression &value = known[reg];
      return value && value->isUniform() && value->first.integer == number;
    };
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::Select && (is(first, 0) || is(first, 1)))
      return is(first, 0) ? third : second;
    if (isFloat(instruction.type))
      return std::nullopt;
    if (opcode == Opcode::Sub && is(second, 0))
      return first;
    const int64_t allBits = instruction.type == DType::Bool ? 1 : -1;
    for (const auto &[one, other] : {std::pair(first, second), std::pair(second, first)}) {
      const bool multiplies = opcode == Opcode::Mul || opcode == Opcode::And;
      const bool adds = opcode == Opcode::Add || opcode == Opcode::Or || opcode == Opcode::Xor;
      if ((multiplies && is(one, 0)) || (opcode == Opcode::Or && is(one, allBits)))
        return one;
      if ((adds && is(one, 0)) || (multiplies && is(one, opcode == Opcode::Mul ? 1 : allBits)))
        return other;
    }
    return std::nullopt;
  }

  ScalarProgram program;
  /// Per register.
  SmallVector<MaybeProgression> known;
  SmallVector<int> standIns;
  bool changed = false;
};

/// What a gather reads, if each index stays in range, and rises along at most one dimension, which
/// is its own. Otherwise null.
catalog::Tensor viewAt(catalog::Builder &builder, graph::GatherOp gather,
                       ArrayRef<Progression> indices) {
  const ArrayRef<int64_t> indexSizes = sizesOf(gather.getIndices().front());
  Shape places;
  Shape sparse = graph::shapeOf(gather);
  std::fill_n(sparse.begin(), indexSizes.size(), 1);
  for (auto [index, size] : llvm::zip(indices, sizesOf(gather.getTable()))) {
    const Shape dims = index.risingDims();
    const std::optional<Range> values = index.valuesIn(indexSizes);
    if (!values || values->begin < 0 || values->end > size || dims.size() > 1 ||
        (!dims.empty() && llvm::is_contained(places, dims.front())))
      return {};
    places.push_back(dims.empty() ? -1 : dims.front());
  }
  catalog::Tensor view = wrap(gather.getTable());
  for (auto [dim, index, place] : llvm::enumerate(indices, places)) {
    const int64_t size = place < 0 ? 1 : sparse[place] = indexSizes[place];
    view = builder.slice(view, static_cast<int64_t>(dim), index.first.integer, size,
                         place < 0 ? 1 : index.steps[place]);
  }
  const auto dims = llvm::seq(view.rank());
  Shape order(dims.begin(), dims.end());
  std::stable_sort(order.begin(), order.begin() + std::ssize(places),
                   [&](int64_t lhs, int64_t rhs) { return places[lhs] < places[rhs]; });
  return builder.broadcast(builder.reshape(builder.transpose(view, order), sparse),
                           graph::shapeOf(gather));
}

class Folder {
public:
  /// Operations come in program order. What they are replaced by goes before them.
  void visit(graph::Primitive op) {
    auto isEmpty = [](Value tensor) { return elementCount(sizesOf(tensor)) == 0; };
    if (llvm::any_of(op->getOperands(), isEmpty) || llvm::any_of(op->getResults(), isEmpty))
      return;
    if (auto map = dyn_cast<graph::MapOp>(*op))
      return foldMap(map);
    if (auto gather = dyn_cast<graph::GatherOp>(*op))
      return foldGather(gather);
    const std::optional<SmallVector<Progression>> operands = knownOfAll(op->getOperands());
    if (!operands || op->getNumResults() != 1)
      return;
    if (const MaybeProgression value = eval::progressionOf(op, *operands))
      settle(op->getResult(0), *value);
  }

private:
  static catalog::Builder builderAt(Operation *op) {
    return catalog::buildAt(OpBuilder(op), op->getLoc(), graph::inheritedAttributes(op));
  }

  MaybeProgression knownOf(Value value) const {
    const auto found = known.find(value);
    return found == known.end() ? std::nullopt : MaybeProgression(found->second);
  }

  std::optional<SmallVector<Progression>> knownOfAll(ValueRange values) const {
    if (!llvm::all_of(values, [&](Value value) { return known.contains(value); }))
      return std::nullopt;
    return llvm::map_to_vector(values, [&](Value value) { return known.at(value); });
  }

  /// Notes what `result` is, and has it generated in place of computed if a PCU can do that.
  void settle(Value result, const Progression &value) {
    Operation *op = result.getDefiningOp();
    const Shape dims = value.risingDims();
    const bool isIota = dims.size() == 1 && value.steps[dims.front()] == 1 &&
                        value.first.integer == 0 && dtypeOf(result) == DType::I64;
    known[result] = value;
    if (op->getNumOperands() == 0 || !(dims.empty() || isIota))
      return;
    catalog::Builder builder = builderAt(op);
    const Shape shape = graph::shapeOf(result);
    const Value generated =
        catalog::unwrap(isIota ? builder.iota(shape, dims.front())
                               : builder.splat(dtypeOf(result), shape, value.first));
    known[generated] = value;
    result.replaceAllUsesWith(generated);
  }

  void foldMap(graph::MapOp map) {
    const ArrayRef<int64_t> sizes = sizesOf(map.getResult(0));
    const FoldedProgram folded(
        graph::programOf(map.getBody()),
        llvm::map_to_vector(map.getInputs(), [&](Value input) { return knownOf(input); }), sizes);
    if (folded.hasChanged()) {
      const Location location = map.getBody().front().getTerminator()->getLoc();
      map.getBody().getBlocks().clear();
      graph::buildScalarRegion(map.getBody(), folded.withoutDeadInstructions(), location);
    }
    for (OpResult result : map.getResults()) {
      const MaybeProgression &value = folded.knownOf(result.getResultNumber());
      if (const MaybeProgression stored =
              value ? eval::storedAs(*value, dtypeOf(result), sizes) : std::nullopt)
        settle(result, *stored);
      if (const std::optional<size_t> operand = folded.operandOf(result.getResultNumber());
          operand && folded.hasChanged() && map.getOperand(*operand).getType() == result.getType())
        result.replaceAllUsesWith(map.getOperand(*operand));
    }
  }

  void foldGather(graph::GatherOp gather) {
    const std::optional<SmallVector<Progression>> indices = knownOfAll(gather.getIndices());
    if (!indices)
      return;
    catalog::Builder builder = builderAt(gather);
    if (const catalog::Tensor view = viewAt(builder, gather, *indices)) {
      gather.replaceAllUsesWith(catalog::unwrap(view));
      visitViews(catalog::unwrap(view), gather.getTable());
    }
  }

  void visitViews(Value last, Value source) {
    if (last == source)
      return;
    visitViews(last.getDefiningOp()->getOperand(0), source);
    visit(last.getDefiningOp<graph::Primitive>());
  }

  DenseMap<Value, Progression> known;
};

struct FoldConstants : impl::FoldConstantsBase<FoldConstants> {
  void runOnOperation() override {
    Folder folder;
    getOperation()->walk([&](graph::Primitive op) { folder.visit(op); });
  }
};

} // namespace
} // namespace sn
