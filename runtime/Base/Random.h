#pragma once

#include <cassert>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <numbers>
#include <utility>

namespace sn {

/// SplitMix64 (Steele, Lea and Flood, OOPSLA 2014). The standard's distributions and shuffle differ
/// between libraries, and a seed must give the same bytes everywhere.
class Random {
public:
  explicit Random(uint64_t seed) : state(seed) {}

  uint64_t next() {
    uint64_t bits = state += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  /// In `[0, bound)`. Scaling needs no division, and its bias is at most `bound / 2^64`.
  int64_t below(int64_t bound) {
    assert(bound > 0);
    return static_cast<int64_t>((__uint128_t{next()} * static_cast<uint64_t>(bound)) >> 64);
  }

  /// In `[lowest, highest]`.
  int64_t between(int64_t lowest, int64_t highest) { return lowest + below(highest - lowest + 1); }

  /// In `[0, 1)`.
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  /// With mean 0 and variance 1, by the Box-Muller transform.
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

  template <typename Items>
  void shuffle(Items &items) {
    for (int64_t count = std::ssize(items); count > 1; --count)
      std::iter_swap(std::begin(items) + (count - 1), std::begin(items) + below(count));
  }

private:
  uint64_t state;
};

} // namespace sn
