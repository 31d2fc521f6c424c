#include "runtime/Sim/Bounds.h"

#include "runtime/Base/Error.h"
#include "runtime/Sim/LoopCursor.h"

namespace sn {
namespace {

int64_t multiplyAdd(int64_t left, int64_t right, int64_t addend) {
  int64_t result = 0;
  if (__builtin_mul_overflow(left, right, &result) ||
      __builtin_add_overflow(result, addend, &result))
    fail("an address is too large");
  return result;
}

/// Widens `values` by `factor` times any of `terms`, which is not empty.
void widen(Range &values, int64_t factor, Range terms) {
  const int64_t last = terms.end - 1;
  values.begin = multiplyAdd(factor, factor < 0 ? last : terms.begin, values.begin);
  values.end = multiplyAdd(factor, factor < 0 ? terms.begin : last, values.end);
}

/// Exact at both ends: a loop's term is extreme at a corner of its full blocks or of its last one.
Range unguardedValues(const BlockAffine &function, std::span<const Loop> loops) {
  Range values{function.offset, multiplyAdd(1, 1, function.offset)};
  for (size_t index = 0; index < loops.size(); ++index) {
    const int64_t lastTrip = loops[index].trips() - 1;
    int64_t least = 0;
    int64_t most = 0;
    for (const int64_t trip : {int64_t{0}, std::max<int64_t>(lastTrip - 1, 0), lastTrip}) {
      const int64_t first = multiplyAdd(function.perTrip[index], trip, 0);
      const int64_t last =
          multiplyAdd(function.perIndex[index], blockLength(loops[index], trip) - 1, first);
      least = std::min({least, first, last});
      most = std::max({most, first, last});
    }
    widen(values, 1, {least, multiplyAdd(1, 1, most)});
  }
  return values;
}

/// The multiple of `guard` that cancels one of the function's terms.
int64_t cancellingFactor(const BlockAffine &function, const BlockAffine &guard,
                         std::span<const Loop> loops) {
  for (size_t loop = 0; loop < loops.size(); ++loop)
    if (guard.perIndex[loop] != 0 && blockLength(loops[loop], 0) > 1)
      return function.perIndex[loop] / guard.perIndex[loop];
  for (size_t loop = 0; loop < loops.size(); ++loop)
    if (guard.perTrip[loop] != 0 && loops[loop].trips() > 1)
      return function.perTrip[loop] / guard.perTrip[loop];
  return 0;
}

} // namespace

BlockAffine BlockAffine::constant(int64_t value, size_t loopCount) {
  return {value, std::vector<int64_t>(loopCount), std::vector<int64_t>(loopCount)};
}

BlockAffine BlockAffine::of(const Affine &affine, std::span<const Loop> loops, int64_t level) {
  BlockAffine result{affine.offset, std::vector<int64_t>(loops.size()), affine.coefficients};
  for (auto loop = static_cast<size_t>(level); loop < loops.size(); ++loop)
    result.perTrip[loop] = multiplyAdd(affine.coefficients[loop], loops[loop].block, 0);
  return result;
}

void BlockAffine::add(int64_t factor, const BlockAffine &other) {
  offset = multiplyAdd(factor, other.offset, offset);
  for (size_t loop = 0; loop < perTrip.size(); ++loop) {
    perTrip[loop] = multiplyAdd(factor, other.perTrip[loop], perTrip[loop]);
    perIndex[loop] = multiplyAdd(factor, other.perIndex[loop], perIndex[loop]);
  }
}

Range valuesOf(const BlockAffine &function, std::span<const Loop> loops,
               std::span<const Guard> guards) {
  Range values = unguardedValues(function, loops);
  for (const Guard &guard : guards) {
    const BlockAffine index = BlockAffine::of(guard.index, loops);
    const Range reached = unguardedValues(index, loops);
    const Range passing{std::max<int64_t>(reached.begin, 0), std::min(reached.end, guard.size)};
    if (passing.size() == 0)
      return {};
    // function = factor * guard + rest holds for any factor, so the choice is only one of
    // precision.
    const int64_t factor = cancellingFactor(function, index, loops);
    BlockAffine rest = function;
    rest.add(-factor, index);
    Range narrowed = unguardedValues(rest, loops);
    widen(narrowed, factor, passing);
    values = {std::max(values.begin, narrowed.begin), std::min(values.end, narrowed.end)};
  }
  return values;
}

std::optional<std::string> findOverrun(const Kernel &kernel, const Access &access, bool offChip) {
  const Shape strides = rowMajorStrides(access.shape);
  Range addresses{0, 1};
  for (size_t dim = 0; dim < access.shape.size(); ++dim) {
    const Range values =
        valuesOf(BlockAffine::of(access.indices[dim], kernel.loops, offChip ? 0 : access.level),
                 kernel.loops, access.guards);
    if (values.size() == 0)
      return std::nullopt;
    if (!liesWithin(values, access.shape[dim]))
      return fmt::format("indices {} to {} of dimension {}, whose size is {}", values.begin,
                         values.end - 1, dim, access.shape[dim]);
    widen(addresses, strides[dim], values);
  }
  if (offChip)
    for (const Indirection &indirection : kernel.indirections)
      widen(addresses, indirection.stride, {0, std::max<int64_t>(indirection.size, 1)});
  if (!liesWithin(addresses, elementCount(access.shape)))
    return fmt::format("elements {} to {} of {}, through its indirections", addresses.begin,
                       addresses.end - 1, elementCount(access.shape));
  return std::nullopt;
}

} // namespace sn
