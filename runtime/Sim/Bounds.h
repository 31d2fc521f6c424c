// Interval analysis of addresses, on which the simulator's memory safety rests.

#pragma once

#include "runtime/Program/Kernel.h"

namespace sn {

/// An affine function of each loop's trip and of its local index.
struct BlockAffine {
  int64_t offset = 0;
  std::vector<int64_t> perTrip;
  std::vector<int64_t> perIndex;

  static BlockAffine constant(int64_t value, size_t loopCount);
  /// The first `level` loops contribute their local index, and the others their global one.
  static BlockAffine of(const Affine &affine, std::span<const Loop> loops, int64_t level = 0);

  /// Adds `factor * other`. Throws `Error` on overflow.
  void add(int64_t factor, const BlockAffine &other);

  /// The value at the start of a block.
  int64_t at(std::span<const int64_t> trips) const {
    int64_t value = offset;
    for (size_t loop = 0; loop < trips.size(); ++loop)
      value += perTrip[loop] * trips[loop];
    return value;
  }
};

/// Covers the values of `function` over all iterations of `loops` on which `guards` hold.
Range valuesOf(const BlockAffine &function, std::span<const Loop> loops,
               std::span<const Guard> guards);

inline bool liesWithin(Range values, int64_t size) {
  return values.size() == 0 || (values.begin >= 0 && values.end <= size);
}

/// Says how `access` might leave its array, unless it provably cannot.
std::optional<std::string> findOverrun(const Kernel &kernel, const Access &access, bool offChip);

} // namespace sn
