#include "lib/Eval/Progression.h"

#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/WholeFactors.h"
#include "lib/Eval/Scalars.h"
#include "sn/Catalog/ProgramWriter.h"
#include "sn/Eval/Bounds.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace sn::eval {
namespace {

using graph::dtypeOf;
using graph::sizesOf;
using Sizes = ArrayRef<int64_t>;

constexpr int64_t largestValue = int64_t{1} << 56;

/// Applies `instruction` to single numbers.
Scalar execute(Instruction instruction, DType operandType, std::vector<Scalar> operands) {
  instruction.operands = {0, operands.size() > 1 ? 1 : 0};
  const ScalarProgram program{std::vector(operands.size(), operandType),
                              {instruction},
                              {static_cast<int>(operands.size())}};
  return run(program, std::move(operands)).front();
}

MaybeProgression compare(Opcode opcode, const Progression &lhs, const Progression &rhs,
                         Sizes sizes) {
  const MaybeProgression difference = addMultiple(lhs, -1, rhs, sizes);
  const std::optional<Range> values = difference ? difference->valuesIn(sizes) : std::nullopt;
  if (!values)
    return std::nullopt;
  auto holdsAt = [&](int64_t value) {
    return apply(opcode, DType::I64, Scalar::ofInteger(value), {});
  };
  const Scalar truth = holdsAt(values->begin);
  if (truth != holdsAt(values->end - 1) ||
      truth != holdsAt(std::clamp<int64_t>(0, values->begin, values->end - 1)))
    return std::nullopt;
  return Progression::uniform(truth, sizes.size());
}

MaybeProgression onIntegers(const Instruction &instruction, const Progression &lhs,
                            const Progression &rhs, Sizes sizes) {
  const Progression zero = Progression::uniform({}, sizes.size());
  switch (instruction.opcode) {
  case Opcode::Add:
    return addMultiple(lhs, 1, rhs, sizes);
  case Opcode::Sub:
    return addMultiple(lhs, -1, rhs, sizes);
  case Opcode::Mul:
    if (lhs.isUniform())
      return addMultiple(zero, lhs.first.integer, rhs, sizes);
    return rhs.isUniform() ? addMultiple(zero, rhs.first.integer, lhs, sizes) : std::nullopt;
  case Opcode::Round:
    return storedAs(lhs, instruction.stored, sizes);
  case Opcode::Equal:
  case Opcode::NotEqual:
  case Opcode::Less:
  case Opcode::LessEqual:
    return compare(instruction.opcode, lhs, rhs, sizes);
  default:
    return std::nullopt;
  }
}

Progression sliced(Progression whole, size_t dim, int64_t start, int64_t step, int64_t size) {
  whole.first.integer += start * whole.steps[dim];
  whole.steps[dim] = size == 1 ? 0 : whole.steps[dim] * step;
  return whole;
}

MaybeProgression throughView(graph::Primitive view, Progression input) {
  const Sizes sizes = sizesOf(view->getResult(0));
  if (auto slice = dyn_cast<graph::SliceOp>(*view))
    return sliced(input, slice.getDim(), slice.getStart(), slice.getStep(), sizes[slice.getDim()]);
  if (auto pad = dyn_cast<graph::PadOp>(*view);
      pad && (!input.isUniform() || graph::scalarOf(pad.getFill()) != input.first))
    return std::nullopt;
  Progression result = Progression::uniform(input.first, sizes.size());
  const graph::Factors factors = graph::wholeFactorsOf(view);
  for (const int64_t from : input.risingDims()) {
    const std::optional<size_t> to = graph::dimWith(factors.results[0], factors.operands[0][from]);
    if (!to)
      return std::nullopt;
    result.steps[*to] = input.steps[from];
  }
  return result;
}

MaybeProgression throughConcat(graph::ConcatOp concat, ArrayRef<Progression> parts) {
  const size_t dim = concat.getDim();
  Progression whole = parts.front();
  if (parts.size() > 1 && sizesOf(concat.getOperand(0))[dim] == 1 &&
      computeType(dtypeOf(concat.getType())) == DType::I64 &&
      llvm::SubOverflow(parts[1].first.integer, whole.first.integer, whole.steps[dim]) != 0)
    return std::nullopt;
  if (!whole.isUniform() && !whole.valuesIn(sizesOf(concat)))
    return std::nullopt;
  int64_t start = 0;
  for (auto [part, input] : llvm::zip_equal(parts, concat.getInputs())) {
    if (sliced(whole, dim, start, 1, sizesOf(input)[dim]) != part)
      return std::nullopt;
    start += sizesOf(input)[dim];
  }
  return whole;
}

/// Whether any number of them combine to one of them, as in `any`, or in a sum of zeros.
bool isFixedPoint(const Progression &each, mlir::Region &combiner, ArrayAttr initial) {
  if (!each.isUniform())
    return false;
  const ScalarProgram program = graph::programOf(combiner);
  return run(program, {graph::scalarOf(initial[0]), each.first}).front() == each.first &&
         run(program, {each.first, each.first}).front() == each.first;
}

MaybeProgression throughScan(graph::ScanOp scan, Progression each) {
  if (isFixedPoint(each, scan.getCombiner(), scan.getInitial()))
    return each;
  const ScalarProgram sum = binaryProgram(Opcode::Add, DType::I64);
  const Sizes sizes = sizesOf(scan.getResult(0));
  if (!each.isUniform() || graph::programOf(scan.getCombiner()) != sum)
    return std::nullopt;
  each.steps[scan.getDim()] = sizes[scan.getDim()] == 1 ? 0 : each.first.integer;
  return storedAs(each, DType::I64, sizes);
}

MaybeProgression throughCast(graph::CastOp cast, const Progression &input) {
  const DType from = computeType(dtypeOf(cast.getInput()));
  const DType to = dtypeOf(cast.getType());
  const MaybeProgression converted =
      from == computeType(to)
          ? input
          : progressionOf({Opcode::Convert, computeType(to)}, from, {input}, sizesOf(cast));
  return converted ? storedAs(*converted, to, sizesOf(cast)) : std::nullopt;
}

} // namespace

Shape Progression::risingDims() const {
  Shape dims;
  for (auto [dim, step] : llvm::enumerate(steps))
    if (step != 0)
      dims.push_back(static_cast<int64_t>(dim));
  return dims;
}

std::optional<Range> Progression::valuesIn(Sizes sizes) const {
  __int128_t low = first.integer;
  __int128_t high = low;
  for (auto [step, size] : llvm::zip_equal(steps, sizes))
    (step < 0 ? low : high) += __int128_t{step} * (size - 1);
  if (low < -largestValue || high > largestValue)
    return std::nullopt;
  return Range{static_cast<int64_t>(low), static_cast<int64_t>(high) + 1};
}

MaybeProgression addMultiple(const Progression &lhs, int64_t factor, const Progression &rhs,
                             Sizes sizes) {
  // Integers wrap, in the elements as in their progression.
  auto combine = [&](int64_t &sum, int64_t term) {
    sum = static_cast<int64_t>(sum + __int128_t{factor} * term);
  };
  Progression sum = lhs;
  combine(sum.first.integer, rhs.first.integer);
  for (auto [step, term] : llvm::zip_equal(sum.steps, rhs.steps))
    combine(step, term);
  return lhs.valuesIn(sizes) && rhs.valuesIn(sizes) && sum.valuesIn(sizes) ? MaybeProgression(sum)
                                                                           : std::nullopt;
}

MaybeProgression progressionOf(const Instruction &instruction, DType operandType,
                               ArrayRef<MaybeProgression> operands, Sizes sizes) {
  if (instruction.opcode == Opcode::Constant)
    return Progression::uniform(instruction.constant, sizes.size());
  SmallVector<Progression, 2> known;
  for (const MaybeProgression &operand : operands) {
    // The chip's functions may differ from this computer's in the last bit.
    if (!operand || instruction.opcode == Opcode::Select || instruction.opcode >= Opcode::Sqrt)
      return std::nullopt;
    known.push_back(*operand);
  }
  if (!llvm::all_of(known, std::mem_fn(&Progression::isUniform)))
    return onIntegers(instruction, known.front(), known.back(), sizes);
  std::vector<Scalar> numbers;
  for (const Progression &operand : known)
    numbers.push_back(operand.first);
  return Progression::uniform(execute(instruction, operandType, numbers), sizes.size());
}

MaybeProgression progressionOf(graph::Primitive op, ArrayRef<Progression> operands) {
  const Sizes sizes = sizesOf(op->getResult(0));
  return TypeSwitch<Operation *, MaybeProgression>(op)
      .Case([&](graph::ConstantOp constant) {
        const std::optional<Scalar> value = graph::splatValueOf(constant);
        return value ? MaybeProgression(Progression::uniform(*value, sizes.size())) : std::nullopt;
      })
      .Case([&](graph::IotaOp iota) {
        Progression positions = Progression::uniform({}, sizes.size());
        positions.steps[iota.getDim()] = sizes[iota.getDim()] == 1 ? 0 : 1;
        return storedAs(positions, dtypeOf(iota.getType()), sizes);
      })
      .Case([&](graph::CastOp cast) { return throughCast(cast, operands[0]); })
      .Case([&](graph::ConcatOp concat) { return throughConcat(concat, operands); })
      .Case([&](graph::ScanOp scan) { return throughScan(scan, operands[0]); })
      .Case([&](graph::ReduceOp reduce) {
        return isFixedPoint(operands[0], reduce.getCombiner(), reduce.getInitial())
                   ? MaybeProgression(Progression::uniform(operands[0].first, sizes.size()))
                   : std::nullopt;
      })
      .Default([&](Operation *) {
        return graph::isView(op) ? throughView(op, operands[0]) : std::nullopt;
      });
}

MaybeProgression storedAs(const Progression &value, DType type, Sizes sizes) {
  if (value.isUniform())
    return Progression::uniform(
        execute({.opcode = Opcode::Round, .type = computeType(type), .stored = type},
                computeType(type), {value.first}),
        sizes.size());
  const std::optional<Range> values = value.valuesIn(sizes);
  const Bounds room = Bounds::ofType(type);
  const bool fits = values && static_cast<Bounds::Number>(values->begin) >= room.low &&
                    static_cast<Bounds::Number>(values->end - 1) <= room.high;
  return fits ? MaybeProgression(value) : std::nullopt;
}

} // namespace sn::eval
