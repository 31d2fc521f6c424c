// Sorting as a bitonic network (Batcher, "Sorting networks and their applications", 1968), in the
// form whose comparators all point one way.
//
// Each round is one map, in which every slot looks at its partner's value and keeps the one that
// belongs to it. A value travels with a tag, `position * slots + slot`. Its upper part breaks ties,
// which makes the sort stable. Its lower part tells a slot whether it is the first of its pair,
// which would otherwise take a fifth input.

#include "lib/Simplify/Expansions.h"
#include "runtime/Base/Error.h"
#include "sn/Catalog/ProgramWriter.h"

#include <bit>
#include <limits>

namespace sn::simplify {
namespace {

using catalog::Tensor;

/// Keeps a tag within 63 bits.
constexpr int64_t maxSortLength = int64_t{1} << 31;

/// From a value, its tag, the partner's value and its tag, to the value and tag that stay.
ScalarProgram compareAndExchange(DType type, int64_t slots, bool descending) {
  enum Argument : uint8_t { Mine, MyTag, Theirs, TheirTag };
  ProgramWriter code({type, DType::I64, type, DType::I64});
  auto goesBefore = [&](int lhs, int rhs) {
    if (descending)
      std::swap(lhs, rhs);
    if (!isFloat(type))
      return code.apply(Opcode::Less, lhs, rhs);
    // A number, and not at least `rhs`: this puts NaN above everything.
    const int isAtLeast = code.apply(Opcode::LessEqual, rhs, lhs);
    return code.apply(Opcode::Less, isAtLeast, code.apply(Opcode::Equal, lhs, lhs));
  };
  const int mineBefore = goesBefore(Mine, Theirs);
  const int isTie = code.apply(Opcode::Equal, mineBefore, goesBefore(Theirs, Mine));
  const int mineFirst = code.select(isTie, code.apply(Opcode::Less, MyTag, TheirTag), mineBefore);

  const int slotMask = code.integer(slots - 1);
  const int mySlot = code.apply(Opcode::And, MyTag, slotMask);
  const int theirSlot = code.apply(Opcode::And, TheirTag, slotMask);
  const int keep =
      code.apply(Opcode::Equal, mineFirst, code.apply(Opcode::Less, mySlot, theirSlot));
  const int movedTag =
      code.apply(Opcode::Add, code.apply(Opcode::Sub, TheirTag, theirSlot), mySlot);
  return code.finish({code.select(keep, Mine, Theirs), code.select(keep, MyTag, movedTag)});
}

Tensor applyInteger(Builder &builder, Opcode opcode, Tensor lhs, int64_t rhs) {
  ProgramWriter code({DType::I64});
  return builder.map({lhs}, code.finish({code.apply(opcode, 0, code.integer(rhs))}), {DType::I64})
      .front();
}

/// A value that nothing goes after. Padding loses every tie, so it stays at the end.
Scalar lastValue(DType type, bool descending) {
  using Real = std::numeric_limits<float>;
  using Integer = std::numeric_limits<int64_t>;
  if (isFloat(type))
    return Scalar::ofReal(descending ? -Real::infinity() : Real::quiet_NaN());
  return Scalar::ofInteger(descending ? Integer::min() : Integer::max());
}

/// Sorts the middle of three dimensions, whose size is a power of two. Gives values and tags.
Tensors runNetwork(Builder &builder, Tensor values, bool descending) {
  const Shape shape = values.shape();
  const int64_t slots = shape[1];
  const ScalarProgram body = compareAndExchange(computeType(values.type()), slots, descending);
  Tensors state = {values, applyInteger(builder, Opcode::Mul, builder.iota(shape, 1), slots + 1)};

  // Cuts the slots into groups of `parts` runs, and pairs each run with its mirror image.
  auto round = [&](int64_t parts, int64_t run) {
    Tensors operands;
    for (Tensor tensor : state)
      operands.push_back(
          builder.reshape(tensor, {shape[0] * slots / (parts * run), parts, run * shape[2]}));
    for (size_t index = 0; index < state.size(); ++index)
      operands.push_back(builder.slice(operands[index], 1, parts - 1, parts, -1));
    state = builder.map(operands, body, {values.type(), DType::I64});
  };
  for (int64_t merged = 2; merged <= slots; merged *= 2) {
    round(merged, 1);
    for (int64_t distance = merged / 4; distance > 0; distance /= 2)
      round(2, distance);
  }
  return {builder.reshape(state[0], shape), builder.reshape(state[1], shape)};
}

} // namespace

Tensors expandSort(Builder &builder, graph::SortOp op) {
  const Tensor input = catalog::wrap(op.getInput());
  const Shape shape = input.shape();
  const int64_t length = shape[op.getDim()];
  if (length > maxSortLength)
    fail("cannot sort {} elements along one dimension; the limit is {}", length, maxSortLength);
  const auto slots = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)));
  const int64_t outer = elementCount(std::span(shape).first(op.getDim()));

  // Every float type holds its padding, but narrow integers do not.
  Tensor values = builder.cast(input, isFloat(input.type()) ? input.type() : DType::I64);
  values = builder.reshape(values, {outer, length, elementCount(shape) / (outer * length)});
  values = builder.pad(values, {0, 0, 0}, {0, slots - length, 0},
                       lastValue(values.type(), op.getDescending()));
  const Tensors sorted = runNetwork(builder, values, op.getDescending());

  auto unpadded = [&](Tensor tensor) { return builder.slice(tensor, 1, 0, length); };
  const Tensor positions = applyInteger(builder, Opcode::ShiftRight, unpadded(sorted[1]),
                                        std::countr_zero(static_cast<uint64_t>(slots)));
  return {builder.reshape(builder.cast(unpadded(sorted[0]), input.type()), shape),
          builder.reshape(positions, shape)};
}

} // namespace sn::simplify
