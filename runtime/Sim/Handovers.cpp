#include "runtime/Sim/Handovers.h"

#include "runtime/Sim/UnitWork.h"

#include <algorithm>

namespace sn {
namespace {

/// What the trips of a transfer's outer loops touch along one dimension.
struct Reach {
  /// In the first trip.
  Range first;
  /// Per outer loop, how far a trip moves that.
  std::vector<int64_t> steps;
};

/// The loops that take several trips.
std::vector<size_t> steppingLoops(const Kernel &kernel) {
  std::vector<size_t> loops;
  for (size_t loop = 0; loop < kernel.loops.size(); ++loop)
    if (kernel.loops[loop].trips() > 1)
      loops.push_back(loop);
  return loops;
}

std::vector<Reach> reachOf(const Kernel &kernel, std::span<const size_t> outer) {
  std::vector<Range> box;
  for (const Loop &loop : kernel.loops)
    box.push_back({0, loop.size});
  for (const size_t loop : outer)
    box[loop].end = kernel.loops[loop].block;
  const Access &access = kernel.offChipAccess();
  std::vector<Reach> reaches;
  for (size_t dim = 0; const Affine &index : access.indices) {
    Reach &reach = reaches.emplace_back(valuesInBox(index.offset, index.coefficients, box));
    for (const size_t loop : outer)
      reach.steps.push_back(index.coefficients[loop] * kernel.loops[loop].block);
    // A guard drops what leaves the dimension.
    if (std::ranges::count(reach.steps, 0) == std::ssize(outer))
      reach.first = {std::max<int64_t>(reach.first.begin, 0),
                     std::min(reach.first.end, access.shape[dim])};
    ++dim;
  }
  return reaches;
}

/// In bits, for arrays whose dimensions do not correspond.
Reach flatten(std::span<const Reach> reaches, const Access &access, size_t outerLoops) {
  const int64_t width = bitWidth(access.type);
  Reach flat{{0, width}, std::vector<int64_t>(outerLoops)};
  const Shape strides = rowMajorStrides(access.shape);
  for (size_t dim = 0; dim < reaches.size(); ++dim) {
    flat.first.begin += reaches[dim].first.begin * strides[dim] * width;
    flat.first.end += (reaches[dim].first.end - 1) * strides[dim] * width;
    for (size_t loop = 0; loop < outerLoops; ++loop)
      flat.steps[loop] += reaches[dim].steps[loop] * strides[dim] * width;
  }
  return flat;
}

/// Whether the two transfers meet in memory only on the same trips of these loops of theirs.
bool meetOnEqualTrips(const Kernel &left, std::span<const size_t> leftLoops, const Kernel &right,
                      std::span<const size_t> rightLoops) {
  const size_t count = leftLoops.size();
  for (size_t loop = 0; loop < count; ++loop)
    if (const Loop &ours = left.loops[leftLoops[loop]], &theirs = right.loops[rightLoops[loop]];
        ours.trips() != theirs.trips() || ours.extent != theirs.extent ||
        (!ours.extent.empty() && ours != theirs))
      return false;
  std::vector<Reach> ours = reachOf(left, leftLoops);
  std::vector<Reach> theirs = reachOf(right, rightLoops);
  if (const Access &ourArray = left.offChipAccess(), &theirArray = right.offChipAccess();
      ourArray.shape != theirArray.shape || ourArray.type != theirArray.type) {
    ours = {flatten(ours, ourArray, count)};
    theirs = {flatten(theirs, theirArray, count)};
  }
  // A dimension tells trips apart if its steps are the digits of a number.
  std::vector<bool> isToldApart(count);
  for (size_t dim = 0; dim < ours.size(); ++dim) {
    if (ours[dim].steps != theirs[dim].steps)
      continue;
    std::vector<std::pair<int64_t, size_t>> digits;
    for (size_t loop = 0; loop < count; ++loop)
      if (const int64_t step = std::abs(ours[dim].steps[loop]); step != 0)
        digits.emplace_back(step, loop);
    std::ranges::sort(digits);
    int64_t spanned = std::max(ours[dim].first.end, theirs[dim].first.end) -
                      std::min(ours[dim].first.begin, theirs[dim].first.begin);
    bool areDigits = true;
    for (const auto &[step, loop] : digits) {
      areDigits = areDigits && step >= spanned;
      spanned += step * (left.loops[leftLoops[loop]].trips() - 1);
    }
    for (const auto &[step, loop] : digits)
      isToldApart[loop] = isToldApart[loop] || areDigits;
  }
  return std::ranges::count(isToldApart, false) == 0;
}

/// Gives the handover a token for each trip of as many outer loops as is safe.
void refine(Handover &handover, const Netlist &netlist) {
  const Kernel &from = *netlist.stages[handover.from].kernel;
  const Kernel &to = *netlist.stages[handover.to].kernel;
  if (!from.indirections.empty() || !to.indirections.empty())
    return;
  const std::vector<size_t> fromLoops = steppingLoops(from);
  const std::vector<size_t> toLoops = steppingLoops(to);
  for (size_t count = std::min(fromLoops.size(), toLoops.size()); count > 0; --count)
    if (meetOnEqualTrips(from, std::span(fromLoops).first(count), to,
                         std::span(toLoops).first(count))) {
      handover.fromLevel = fromLoops[count - 1] + 1;
      handover.toLevel = toLoops[count - 1] + 1;
      return;
    }
}

/// A stage touches the region in these iterations, which ascend.
struct Visits {
  Region region;
  size_t stage = 0;
  std::vector<int64_t> iterations;
};

/// The fewest iterations from one of `earlier` to a later one of `later`.
std::optional<int64_t> distanceBetween(std::span<const int64_t> earlier,
                                       std::span<const int64_t> later) {
  std::optional<int64_t> least;
  for (auto from = earlier.begin(); from != earlier.end() && *from < later.back();) {
    const int64_t to = *std::ranges::upper_bound(later, *from);
    from = std::ranges::lower_bound(earlier, to);
    least = std::min(least.value_or(to), to - *(from - 1));
  }
  return least;
}

/// In the order of their regions.
std::vector<Visits> listVisits(const Netlist &netlist,
                               std::span<const std::vector<Region>> iterations) {
  std::map<std::pair<Region, size_t>, Visits> known;
  for (size_t stage = 0; stage < netlist.stages.size(); ++stage)
    for (size_t iteration = 0;
         usesMemory(netlist.stages[stage].kernel->kind) && iteration < iterations.size();
         ++iteration) {
      const Region &region = iterations[iteration][netlist.stages[stage].argument];
      known.try_emplace({region, stage}, region, stage)
          .first->second.iterations.push_back(static_cast<int64_t>(iteration));
    }
  std::vector<Visits> visits;
  visits.reserve(known.size());
  for (auto &entry : known)
    visits.push_back(std::move(entry.second));
  return visits;
}

} // namespace

Overlap findOverlap(const Netlist &netlist, std::span<const std::vector<Region>> iterations) {
  // Per pair of stages, the least distance at which their regions overlap, and whether they always
  // start together there. A token over that distance also stands for all iterations further back.
  std::map<std::pair<size_t, size_t>, std::pair<int64_t, bool>> hazards;
  const auto note = [&](const Visits &earlier, const Visits &later) {
    const std::optional<int64_t> distance = distanceBetween(earlier.iterations, later.iterations);
    // A stage keeps its own order.
    if (!distance || earlier.stage == later.stage)
      return;
    const std::pair hazard(*distance, earlier.region.address == later.region.address);
    auto &nearest = hazards.try_emplace({earlier.stage, later.stage}, hazard).first->second;
    nearest = std::min(nearest, hazard);
  };
  const auto writes = [&](const Visits &its) {
    return netlist.stages[its.stage].kernel->writesOffChip();
  };
  const std::vector<Visits> visits = listVisits(netlist, iterations);
  for (auto lower = visits.begin(); lower != visits.end(); ++lower)
    for (auto upper = lower + 1;
         upper != visits.end() && upper->region.memory == lower->region.memory &&
         upper->region.address < lower->region.address + lower->region.bytes;
         ++upper)
      if (writes(*lower) || writes(*upper)) {
        note(*lower, *upper);
        note(*upper, *lower);
      }
  Overlap result{std::ssize(iterations)};
  for (const auto &[stages, hazard] : hazards) {
    const auto [distance, startTogether] = hazard;
    result.handovers.push_back({.from = stages.first, .to = stages.second, .distance = distance});
    if (startTogether)
      refine(result.handovers.back(), netlist);
  }
  return result;
}

} // namespace sn
