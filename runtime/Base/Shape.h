#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace sn {

using Shape = std::vector<int64_t>;

/// For a non-negative `value` and a positive `divisor`.
constexpr int64_t ceilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t roundUp(int64_t value, int64_t multiple) {
  return ceilDiv(value, multiple) * multiple;
}

inline int64_t elementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (int64_t size : shape)
    count *= size;
  return count;
}

/// In elements.
inline Shape rowMajorStrides(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim-- > 1;)
    strides[dim - 1] = strides[dim] * shape[dim];
  return strides;
}

/// The integers from `begin` up to, but without, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end > begin ? end - begin : 0; }
  bool overlaps(Range other) const {
    return size() > 0 && other.size() > 0 && begin < other.end && other.begin < end;
  }
  auto operator<=>(const Range &) const = default;
};

} // namespace sn
