#include "runtime/Base/Heap.h"

#include <algorithm>

namespace sn {

int64_t Heap::allocate(int64_t bytes, std::optional<int64_t> preferred) {
  if (const std::optional<int64_t> gap =
          preferred ? findGapAround(*preferred, bytes) : std::nullopt) {
    take(*gap, *preferred, bytes);
    return *preferred;
  }
  if (const auto fit = gapsBySize.lower_bound({bytes, 0});
      fit != gapsBySize.end() && preferred != top) {
    const int64_t gap = fit->second;
    take(gap, gap, bytes);
    return gap;
  }
  top += bytes;
  peak = std::max(peak, top);
  return top - bytes;
}

void Heap::release(int64_t address, int64_t bytes) {
  if (bytes == 0)
    return;
  if (gaps.contains(address + bytes))
    bytes += closeGap(address + bytes);
  if (const auto after = gaps.lower_bound(address); after != gaps.begin())
    if (const auto before = std::prev(after); before->first + before->second == address) {
      address = before->first;
      bytes += closeGap(address);
    }
  if (address + bytes == top)
    top = address;
  else
    openGap(address, bytes);
}

std::optional<int64_t> Heap::findGapAround(int64_t address, int64_t bytes) const {
  const auto after = gaps.upper_bound(address);
  if (after == gaps.begin())
    return std::nullopt;
  const auto [gap, size] = *std::prev(after);
  return address + bytes <= gap + size ? std::optional(gap) : std::nullopt;
}

void Heap::take(int64_t gap, int64_t address, int64_t bytes) {
  const int64_t end = gap + closeGap(gap);
  if (bytes == 0)
    return openGap(gap, end - gap);
  openGap(gap, address - gap);
  openGap(address + bytes, end - address - bytes);
}

void Heap::openGap(int64_t address, int64_t bytes) {
  if (bytes == 0)
    return;
  gaps.emplace(address, bytes);
  gapsBySize.emplace(bytes, address);
}

int64_t Heap::closeGap(int64_t address) {
  const int64_t bytes = gaps.extract(address).mapped();
  gapsBySize.erase({bytes, address});
  return bytes;
}

} // namespace sn
