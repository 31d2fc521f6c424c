// Counting through a kernel's loops, one index at a time.

#pragma once

#include "runtime/Program/Kernel.h"

#include <algorithm>
#include <map>

namespace sn::test {

using ExtentValues = std::map<std::string, int64_t>;
/// A range per loop.
using Box = std::vector<Range>;

inline int64_t volume(const Box &box) {
  int64_t count = 1;
  for (const Range range : box)
    count *= range.size();
  return count;
}

inline int64_t valueAt(const Affine &affine, const Shape &point) {
  int64_t value = affine.offset;
  for (size_t loop = 0; loop < point.size(); ++loop)
    value += affine.coefficients[loop] * point[loop];
  return value;
}

inline bool passesGuards(const Access &access, const Shape &point) {
  return std::ranges::all_of(access.guards, [&](const Guard &guard) {
    const int64_t index = valueAt(guard.index, point);
    return index >= 0 && index < guard.size;
  });
}

/// In the order of a chain of counters.
template <typename Visit>
void forEachPoint(const Box &box, Visit visit) {
  Shape point;
  for (const Range range : box)
    point.push_back(range.begin);
  for (int64_t left = volume(box); left > 0; --left) {
    visit(point);
    for (size_t loop = box.size(); loop-- > 0;) {
      if (++point[loop] < box[loop].end)
        break;
      point[loop] = box[loop].begin;
    }
  }
}

/// The global indices that the kernel runs through at these extents.
inline Box indicesOf(const Kernel &kernel, const ExtentValues &extents) {
  Box box;
  for (const Loop &loop : kernel.loops)
    box.push_back({0, loop.extent.empty() ? loop.size : loop.sizeAt(extents.at(loop.extent))});
  return box;
}

/// Per loop, its trips at these extents.
inline Shape tripCountsOf(const Kernel &kernel, const ExtentValues &extents) {
  Shape counts;
  for (const Range indices : indicesOf(kernel, extents))
    counts.push_back(ceilDiv(indices.end, kernel.loops[counts.size()].block));
  return counts;
}

} // namespace sn::test
