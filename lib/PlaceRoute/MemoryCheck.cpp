#include "sn/PlaceRoute/MemoryPlan.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tuple>

namespace sn {

std::vector<std::string> findViolations(const MemoryProblem &problem,
                                        std::span<const Region> regions) {
  if (regions.size() != problem.allocations.size())
    return {fmt::format("{} regions for {} tensors", regions.size(), problem.allocations.size())};
  constexpr Range always{std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()};
  std::vector<std::string> violations;
  std::vector<std::tuple<int64_t, bool, size_t>> events;
  for (size_t index = 0; index < regions.size(); ++index) {
    const Region &region = regions[index];
    const int64_t capacity = region.memory == Memory::Hbm ? problem.hbmBytes : problem.ddrBytes;
    if (region.bytes < problem.allocations[index].bytes)
      violations.push_back(fmt::format("tensor {} is larger than its region", index));
    if (region.address % tensorAlignmentBytes != 0)
      violations.push_back(fmt::format("tensor {} is misaligned", index));
    if (region.address < 0 || region.address + region.bytes > capacity)
      violations.push_back(fmt::format("tensor {} lies outside its memory", index));
    const Range lifetime = problem.allocations[index].lifetime.value_or(always);
    if (region.bytes > 0 && lifetime.begin < lifetime.end) {
      events.emplace_back(lifetime.begin, true, index);
      events.emplace_back(lifetime.end, false, index);
    }
  }

  // Until the first clash the live regions are disjoint, so a new one can only meet its neighbours.
  std::ranges::sort(events);
  std::map<Region, size_t> live;
  const auto clash = [](const Region &low, const Region &high) {
    return low.memory == high.memory && low.address + low.bytes > high.address;
  };
  for (const auto &[launch, begins, index] : events) {
    const Region &region = regions[index];
    if (!begins) {
      live.erase(region);
      continue;
    }
    auto other = live.lower_bound(region);
    const bool clashesAbove = other != live.end() && clash(region, other->first);
    if (clashesAbove || (other != live.begin() && clash(std::prev(other)->first, region))) {
      other = clashesAbove ? other : std::prev(other);
      violations.push_back(
          fmt::format("tensors {} and {} overlap while both are live", other->second, index));
      break;
    }
    live.emplace(region, index);
  }
  return violations;
}

} // namespace sn
