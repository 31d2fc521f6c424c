#include "test/unit/Stepped/Dependences.h"

#include <set>

namespace sn::test {
namespace {

/// What an address generator touches of its array in one iteration.
struct Footprint {
  Shape tripCounts;
  int64_t elementBytes = 0;
  /// Per element, from the first firing on it to the last. Empty if there is none.
  std::vector<Range> firings;
};

Footprint walk(const Kernel &kernel, const ExtentValues &extents) {
  const Access &array = kernel.offChipAccess();
  Footprint footprint{tripCountsOf(kernel, extents), byteWidth(array.type),
                      std::vector<Range>(elementCount(array.shape))};
  // An index that comes from data may lead anywhere, at any time.
  if (!kernel.indirections.empty()) {
    std::ranges::fill(footprint.firings, Range{0, elementCount(footprint.tripCounts)});
    return footprint;
  }
  const Affine address = array.address(kernel.loops.size());
  forEachPoint(indicesOf(kernel, extents), [&](const Shape &point) {
    if (!passesGuards(array, point))
      return;
    int64_t firing = 0;
    for (size_t loop = 0; loop < point.size(); ++loop)
      firing = firing * footprint.tripCounts[loop] + point[loop] / kernel.loops[loop].block;
    Range &known = footprint.firings[valueAt(address, point)];
    known = {known.size() == 0 ? firing : std::min(known.begin, firing),
             std::max(known.end, firing + 1)};
  });
  return footprint;
}

/// The trips that the first loops take together, for each number of them.
std::set<int64_t> outerTrips(const Footprint &footprint) {
  std::set<int64_t> trips{1};
  for (const int64_t count : footprint.tripCounts)
    trips.insert(*trips.rbegin() * count);
  return trips;
}

/// The earlier array starts `shiftBytes` after the later one.
Dependence compare(const Footprint &earlier, const Footprint &later, int64_t shiftBytes) {
  std::set<Dependence::Meeting> meetings;
  const int64_t end = std::min(std::ssize(later.firings) * later.elementBytes,
                               std::ssize(earlier.firings) * earlier.elementBytes + shiftBytes);
  for (int64_t byte = std::max<int64_t>(shiftBytes, 0); byte < end; ++byte)
    if (const Dependence::Meeting meeting{
            earlier.firings[(byte - shiftBytes) / earlier.elementBytes],
            later.firings[byte / later.elementBytes]};
        meeting.earlier.size() > 0 && meeting.later.size() > 0)
      meetings.insert(meeting);
  Dependence dependence{{.firings = elementCount(earlier.tripCounts)},
                        {.firings = elementCount(later.tripCounts)},
                        {meetings.begin(), meetings.end()}};
  for (const int64_t trips : outerTrips(earlier))
    if (outerTrips(later).contains(trips) && dependence.staysWithin(trips))
      dependence.commonTrips = trips;
  return dependence;
}

void addDependences(const Netlist &netlist, size_t from, size_t to, const ExtentValues &extents,
                    std::span<const std::vector<Region>> iterations,
                    std::vector<Dependence> &dependences) {
  const Stage &earlier = netlist.stages[from];
  const Stage &later = netlist.stages[to];
  std::map<int64_t, Dependence> byShift;
  for (int64_t second = 1; second < std::ssize(iterations); ++second)
    for (int64_t first = 0; first < second; ++first) {
      const Region &old = iterations[first][earlier.argument];
      const Region &current = iterations[second][later.argument];
      if (!overlap(old, current))
        continue;
      const auto [known, isNew] = byShift.try_emplace(old.address - current.address);
      Dependence &dependence = known->second;
      if (isNew)
        dependence =
            compare(walk(*earlier.kernel, extents), walk(*later.kernel, extents), known->first);
      dependence.earlier = {from, first, dependence.earlier.firings};
      dependence.later = {to, second, dependence.later.firings};
      if (!dependence.meetings.empty())
        dependences.push_back(dependence);
    }
}

} // namespace

bool Dependence::staysWithin(int64_t runs) const {
  return std::ranges::all_of(meetings, [&](const Meeting &meeting) {
    const int64_t run = meeting.earlier.begin * runs / earlier.firings;
    return (meeting.earlier.end - 1) * runs / earlier.firings == run &&
           meeting.later.begin * runs / later.firings == run &&
           (meeting.later.end - 1) * runs / later.firings == run;
  });
}

std::vector<Dependence> findDependences(const Netlist &netlist, const ExtentValues &extents,
                                        std::span<const std::vector<Region>> iterations) {
  std::vector<Dependence> dependences;
  for (size_t from = 0; from < netlist.stages.size(); ++from)
    for (size_t to = 0; to < netlist.stages.size(); ++to)
      if (const Kernel &earlier = *netlist.stages[from].kernel, &later = *netlist.stages[to].kernel;
          from != to && usesMemory(earlier.kind) && usesMemory(later.kind) &&
          (earlier.writesOffChip() || later.writesOffChip()))
        addDependences(netlist, from, to, extents, iterations, dependences);
  return dependences;
}

} // namespace sn::test
