#pragma once

#include "runtime/Base/Error.h"
#include "runtime/Base/Heap.h"

namespace sn {

/// Places slots or arrays in one range of bytes, as they come and go in the order of the calls.
class ScratchAllocator : public Heap {
public:
  /// Sizes must be multiples of it.
  static constexpr int64_t alignment = 64;
  static constexpr int64_t capacityBytes = int64_t{1} << 46;

  /// `recent` is likely to be in the cache.
  int64_t allocate(int64_t bytes, std::optional<int64_t> recent = std::nullopt) {
    if (bytes > capacityBytes - peakBytes())
      fail("the slots in use are too large for this computer; use --timing-only");
    return Heap::allocate(bytes, recent);
  }
};

} // namespace sn
