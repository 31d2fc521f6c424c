#include "lib/Mapping/Search/Repeats.h"

#include <algorithm>
#include <map>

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

/// Per nest of the run's second layer, the bytes that a cut before it sends off chip and back. What
/// stays for longer than a layer goes there anyway. The first layer may still belong to the
/// prologue.
std::vector<int64_t> crossingBytes(const NestGraph &graph, const PeriodicRun &run) {
  const size_t second = run.nests.begin + run.period;
  std::map<size_t, NestRange> crossedPoints;
  for (size_t nest = second; nest < second + 2 * run.period; ++nest)
    for (size_t tensor : graph.nests[nest].inputs)
      if (const std::optional<size_t> producer = graph.tensors[tensor].producer;
          producer && nest - *producer <= run.period)
        crossedPoints[tensor] = {*producer + 1, nest + 1};
  std::vector<int64_t> bytes(run.period);
  for (const auto &[tensor, points] : crossedPoints)
    for (size_t point = std::max(points.begin, second);
         point < std::min(points.end, second + run.period); ++point)
      bytes[point - second] += graph.tensors[tensor].bytes;
  return bytes;
}

struct RepeatFinder {
  const NestGraph &graph;
  size_t leastNests;
  int64_t negligibleBytes;
  std::vector<int64_t> identities;
  std::vector<Repeat> repeats;

  Repeat align(const PeriodicRun &run) const {
    const std::vector<int64_t> bytes = crossingBytes(graph, run);
    const auto slack = static_cast<std::ptrdiff_t>(run.nests.size() % run.period);
    const auto narrowest = std::ranges::min_element(bytes);
    const auto early = std::min_element(bytes.begin(), bytes.begin() + slack + 1);
    const auto chosen = *early <= *narrowest + negligibleBytes ? early : narrowest;
    const size_t begin = run.nests.begin + static_cast<size_t>(chosen - bytes.begin());
    return {begin, run.period, (run.nests.end - begin) / run.period};
  }

  void collect(NestRange range) {
    if (range.size() < leastNests)
      return;
    const PeriodicRun run = findLongestRun(identities, range);
    if (run.nests.size() < leastNests)
      return;
    const Repeat repeat = align(run);
    collect({range.begin, repeat.begin});
    repeats.push_back(repeat);
    collect({repeat.end(), range.end});
  }
};

} // namespace

std::vector<Repeat> findRepeats(const NestGraph &graph, NestRange range, size_t leastNests,
                                int64_t negligibleBytes) {
  if (range.size() < leastNests)
    return {};
  RepeatFinder finder{graph, leastNests, negligibleBytes, std::vector<int64_t>(range.end)};
  for (size_t nest = range.begin; nest < range.end; ++nest)
    finder.identities[nest] = graph.nests[nest].identity;
  finder.collect(range);
  return finder.repeats;
}

} // namespace sn
