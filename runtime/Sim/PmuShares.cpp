#include "runtime/Sim/PmuShares.h"

#include "runtime/Base/Real.h"

#include <algorithm>

namespace sn {
namespace {

constexpr int64_t mostPaths = 64;

/// The addresses that a unit counts through in a slot. With strides they are not spread evenly
/// between the first and the last.
class AddressPattern {
public:
  AddressPattern(const Kernel &kernel, const Port &port, std::span<const Range> share) {
    const Affine address = port.access->address(share.size());
    lowest = address.offset;
    for (size_t index = 0; index < share.size(); ++index) {
      const Loop &loop = kernel.loops[index];
      const int64_t stride = address.coefficients[index];
      lowest += stride * share[index].begin;
      addAxis(stride, share[index].size());
      if (index >= port.level() && loop.trips() > 1 && stride != 0) {
        addAxis(stride * loop.block, loop.trips());
        moving = true;
      }
    }
    std::ranges::sort(walks, std::greater{}, &Walk::stride);
    for (size_t walk = walks.size(); walk-- > 1;)
      walks[walk - 1].innerReach =
          walks[walk].innerReach + walks[walk].stride * (walks[walk].count - 1);
  }

  /// Whether firings differ in their addresses.
  bool moves() const { return moving; }

  /// The part of them that lies below `address`.
  double partBelow(int64_t address) const { return partBelow(walks, address - lowest, mostPaths); }

private:
  struct Walk {
    int64_t stride = 0;
    int64_t count = 0;
    /// The most that the walks after it add.
    int64_t innerReach = 0;
  };

  /// Where windows overlap, several steps straddle the address. If they are more than `paths`, some
  /// evenly spaced ones stand for all.
  static double partBelow(std::span<const Walk> inner, int64_t distance, int64_t paths) {
    if (inner.empty())
      return distance > 0 ? 1 : 0;
    const auto [stride, count, innerReach] = inner.front();
    const int64_t below =
        std::min(ceilDiv(std::max<int64_t>(distance - innerReach, 0), stride), count);
    const int64_t straddling =
        std::min(ceilDiv(std::max<int64_t>(distance, 0), stride), count) - below;
    const int64_t samples = std::min(straddling, paths);
    double steps = real(below);
    for (int64_t sample = 0; sample < samples; ++sample) {
      const int64_t step = below + (2 * sample + 1) * straddling / (2 * samples);
      steps += partBelow(inner.subspan(1), distance - step * stride, paths / samples) *
               real(straddling) / real(samples);
    }
    return steps / real(count);
  }

  void addAxis(int64_t stride, int64_t count) {
    if (stride == 0 || count <= 1)
      return;
    lowest += std::min<int64_t>(stride * (count - 1), 0);
    walks.push_back({std::abs(stride), count});
  }

  int64_t lowest = 0;
  bool moving = false;
  std::vector<Walk> walks;
};

} // namespace

PmuShares sharesOfPmus(const Stage &stage, const Port &port, size_t unit, const Buffer &buffer) {
  const Range touched = port.touched[unit];
  if (touched.size() == 0)
    return {};
  const AddressPattern pattern(*stage.kernel, port, stage.units[unit]->share);
  PmuShares shares;
  double total = 0;
  for (size_t pmu = 0; pmu < buffer.pmus.size(); ++pmu) {
    const Range owned = buffer.pmus[pmu]->addresses;
    if (!owned.overlaps(touched))
      continue;
    if (shares.parts.empty())
      shares.first = pmu;
    shares.parts.resize(pmu - shares.first);
    const double part = pattern.partBelow(std::min(owned.end, touched.end)) -
                        pattern.partBelow(std::max(owned.begin, touched.begin));
    total += shares.parts.emplace_back(std::max(part, 0.0));
  }
  // Padding lies outside the slot, and is spread like the rest.
  for (double &part : shares.parts)
    part = total > 0 ? part / total : 1 / static_cast<double>(shares.parts.size());
  shares.steady = !pattern.moves() || shares.parts.size() == 1;
  return shares;
}

} // namespace sn
