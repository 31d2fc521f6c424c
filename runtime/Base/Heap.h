#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace sn {

/// Places ranges of bytes that come and go, from address 0 up. It holds no memory itself.
class Heap {
public:
  /// At `preferred` if that is free, or else in the smallest gap that fits, or else on top.
  int64_t allocate(int64_t bytes, std::optional<int64_t> preferred = std::nullopt);
  void release(int64_t address, int64_t bytes);

  int64_t peakBytes() const { return peak; }

private:
  /// The start of the gap that holds all of these bytes.
  std::optional<int64_t> findGapAround(int64_t address, int64_t bytes) const;
  void take(int64_t gap, int64_t address, int64_t bytes);
  void openGap(int64_t address, int64_t bytes);
  /// Returns the size that the gap had.
  int64_t closeGap(int64_t address);

  /// The sizes by address, and the same gaps by size.
  std::map<int64_t, int64_t> gaps;
  std::set<std::pair<int64_t, int64_t>> gapsBySize;
  int64_t top = 0;
  int64_t peak = 0;
};

} // namespace sn
