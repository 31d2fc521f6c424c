#pragma once

#include "runtime/Profile/Report.h"

#include <array>

namespace sn {

/// How many times as much of each resource a simulation is given as the chip has. A rate may be
/// infinite.
class Speedups {
public:
  Speedups() { factors.fill(1); }

  double of(Resource resource) const { return factors[static_cast<size_t>(resource)]; }
  Speedups with(Resource resource, double factor) const {
    Speedups changed = *this;
    changed.factors[static_cast<size_t>(resource)] = factor;
    return changed;
  }
  auto operator<=>(const Speedups &) const = default;

private:
  std::array<double, resourceCount> factors{};
};

constexpr Resource resourceOf(Memory memory) {
  return memory == Memory::Ddr ? Resource::Ddr : Resource::Hbm;
}

} // namespace sn
