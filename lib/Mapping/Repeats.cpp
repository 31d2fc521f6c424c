#include "lib/Mapping/Repeats.h"

#include <algorithm>

namespace sn {
namespace {

constexpr size_t longestPeriod = 1024;
constexpr size_t fewestLayers = 3;

struct PeriodicRun {
  NestRange nests;
  size_t period = 0;

  size_t repeatedNests() const { return nests.size() - period; }
};

PeriodicRun findLongestRun(std::span<const int64_t> identities, NestRange range) {
  PeriodicRun best;
  for (size_t period = 1; period <= std::min(longestPeriod, range.size() / fewestLayers);
       ++period) {
    size_t begin = range.begin;
    for (size_t nest = range.begin; nest + period < range.end; ++nest) {
      if (identities[nest] != identities[nest + period]) {
        begin = nest + 1;
        continue;
      }
      const PeriodicRun run{{begin, nest + period + 1}, period};
      if (run.nests.size() >= fewestLayers * period && run.repeatedNests() > best.repeatedNests())
        best = run;
    }
  }
  return best;
}

void collectRepeats(std::span<const int64_t> identities, NestRange range,
                    std::span<const int64_t> liveBytes, size_t leastNests,
                    std::vector<Repeat> &repeats) {
  if (range.size() < leastNests)
    return;
  const PeriodicRun run = findLongestRun(identities, range);
  if (run.nests.size() < leastNests)
    return;
  // The second layer is measured, since what crosses the first may still belong to the prologue.
  const auto secondLayer = liveBytes.subspan(run.nests.begin + run.period, run.period);
  const size_t begin = run.nests.begin + static_cast<size_t>(std::ranges::min_element(secondLayer) -
                                                             secondLayer.begin());
  const Repeat repeat{begin, run.period, (run.nests.end - begin) / run.period};
  collectRepeats(identities, {range.begin, repeat.begin}, liveBytes, leastNests, repeats);
  repeats.push_back(repeat);
  collectRepeats(identities, {repeat.end(), range.end}, liveBytes, leastNests, repeats);
}

} // namespace

std::vector<Repeat> findRepeats(const NestGraph &graph, NestRange range,
                                std::span<const int64_t> liveBytes, size_t leastNests) {
  if (range.size() < leastNests)
    return {};
  std::vector<int64_t> identities(range.end);
  for (size_t nest = range.begin; nest < range.end; ++nest)
    identities[nest] = graph.nests[nest].identity;
  std::vector<Repeat> repeats;
  collectRepeats(identities, range, liveBytes, leastNests, repeats);
  return repeats;
}

} // namespace sn
