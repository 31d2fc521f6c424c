#pragma once

#include "runtime/Base/Error.h"

#include <algorithm>
#include <map>

namespace sn {

/// Places slots or arrays in one range of bytes, as they come and go in the order of the calls.
class ScratchAllocator {
public:
  /// Sizes must be multiples of it.
  static constexpr int64_t alignment = 64;
  static constexpr int64_t capacityBytes = int64_t{1} << 46;

  /// Prefers `recent`, which is likely to be in the cache, and otherwise the lowest address.
  int64_t allocate(int64_t bytes, int64_t recent = 0) {
    auto gap = gaps.upper_bound(recent);
    gap = gap == gaps.begin() ? gaps.end() : std::prev(gap);
    int64_t start = recent;
    if (gap == gaps.end() || gap->second - recent < bytes) {
      gap = std::ranges::find_if(gaps, [&](const auto &g) { return g.second - g.first >= bytes; });
      if (gap == gaps.end())
        fail("the slots in use are too large for this computer; use --timing-only");
      start = gap->first;
    }
    const auto [begin, end] = *gap;
    gaps.erase(gap);
    if (begin < start)
      gaps[begin] = start;
    if (start + bytes < end)
      gaps[start + bytes] = end;
    highWater = std::max(highWater, start + bytes);
    return start;
  }

  void release(int64_t start, int64_t bytes) {
    int64_t end = start + bytes;
    if (const auto next = gaps.extract(end))
      end = next.mapped();
    const auto after = gaps.upper_bound(start);
    if (after != gaps.begin() && std::prev(after)->second == start)
      std::prev(after)->second = end;
    else
      gaps[start] = end;
  }

  int64_t peakBytes() const { return highWater; }

private:
  /// From the start of each free range to its end.
  std::map<int64_t, int64_t> gaps{{0, capacityBytes}};
  int64_t highWater = 0;
};

} // namespace sn
