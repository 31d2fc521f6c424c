#pragma once

#include "runtime/Base/Shape.h"

namespace sn {

/// A way to divide a box of iterations among units.
struct Division {
  int64_t parts = 1;
  /// Of the largest share.
  int64_t volume = 1;
  /// The parts of each side of the box.
  Shape perLoop;
};

/// The divisions into at most `mostParts` that none with fewer parts beats, by rising parts. `box`
/// is in the order of addresses, and shares that are one run of addresses are preferred.
std::vector<Division> findDivisions(std::span<const int64_t> box, int64_t mostParts);

} // namespace sn
