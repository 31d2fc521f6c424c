#include "sn/PlaceRoute/MemoryPlan.h"

#include "runtime/Arch/Limits.h"
#include "runtime/Base/Heap.h"
#include "runtime/Base/Real.h"
#include "runtime/Base/Text.h"

#include <algorithm>
#include <numeric>

namespace sn {
namespace {

int64_t footprint(const Allocation &allocation) {
  return roundUp(allocation.bytes, tensorAlignmentBytes);
}

/// Writes the regions of the `chosen` allocations, and returns the bytes that they span.
int64_t pack(const MemoryProblem &problem, std::span<const size_t> chosen, Memory memory,
             std::vector<Region> &regions) {
  struct Event {
    int64_t launch;
    bool allocates;
    /// Negated, so that the large choose their gaps before the small split them.
    int64_t order;
    size_t index;
    auto operator<=>(const Event &) const = default;
  };
  std::vector<Event> events;
  for (size_t index : chosen) {
    const Allocation &allocation = problem.allocations[index];
    regions[index] = {memory, 0, allocation.bytes};
    if (allocation.bytes == 0)
      continue;
    if (!allocation.lifetime) {
      events.push_back({std::numeric_limits<int64_t>::min(), true, 0, index});
    } else if (allocation.lifetime->size() > 0) {
      events.push_back({allocation.lifetime->begin, true, -allocation.bytes, index});
      events.push_back({allocation.lifetime->end, false, 0, index});
    }
  }
  std::ranges::sort(events);
  Heap heap;
  for (const Event &event : events) {
    const int64_t bytes = footprint(problem.allocations[event.index]);
    if (event.allocates)
      regions[event.index].address = heap.allocate(bytes);
    else
      heap.release(regions[event.index].address, bytes);
  }
  return heap.peakBytes();
}

/// Fills HBM with the hottest allocations, and returns the others.
std::vector<size_t> fillHbm(const MemoryProblem &problem, std::span<const size_t> hottestFirst,
                            std::vector<Region> &regions) {
  const auto packFirst = [&](size_t count) {
    return pack(problem, hottestFirst.first(count), Memory::Hbm, regions);
  };
  if (packFirst(hottestFirst.size()) <= problem.hbmBytes)
    return {};
  size_t fitting = 0;
  for (size_t failing = hottestFirst.size(); failing - fitting > 1;) {
    const size_t middle = std::midpoint(fitting, failing);
    (packFirst(middle) <= problem.hbmBytes ? fitting : failing) = middle;
  }
  // The first that did not fit may be huge, and leave room for many after it.
  int64_t used = packFirst(fitting);
  std::vector<size_t> spilled;
  for (size_t index : hottestFirst.subspan(fitting)) {
    const Allocation &allocation = problem.allocations[index];
    if (used + footprint(allocation) > problem.hbmBytes) {
      spilled.push_back(index);
      continue;
    }
    regions[index] = {Memory::Hbm, used, allocation.bytes};
    used += footprint(allocation);
  }
  return spilled;
}

[[noreturn]] void failForRoom(const MemoryProblem &problem, int64_t shortfall) {
  const int64_t available = problem.hbmBytes + problem.ddrBytes;
  int64_t weights = 0;
  for (const Allocation &allocation : problem.allocations)
    weights += allocation.isWeight ? footprint(allocation) : 0;
  const int64_t roomForWeights = weights - shortfall;
  std::string cure = "use a smaller batch, since the inputs and activations alone do not fit";
  if (roomForWeights > 0) {
    const int64_t chips = ceilDiv(weights * problem.chips, roomForWeights);
    cure =
        chips <= mostChipsPerProgram
            ? fmt::format("divide the weights with --tensor-parallel weight --n-chips {}", chips)
            : fmt::format("use a chip with more memory, since the weights would take {} of these "
                          "and a program has at most {}",
                          chips, mostChipsPerProgram);
  }
  const auto describe = [](int64_t bytes) {
    return fmt::format("{} bytes ({})", bytes, formatBytes(bytes));
  };
  const std::string message = fmt::format(
      "the model needs {} of off-chip memory, but the chip has {}, which is {} too few; {}",
      describe(available + shortfall), describe(available), describe(shortfall),
      problem.hasWideWeights ? "use a lower precision (--graphamp-preset mp4), or " + cure : cure);
  throw OutOfMemory(message, shortfall);
}

} // namespace

std::vector<Region> planMemory(const MemoryProblem &problem) {
  std::vector<size_t> order(problem.allocations.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<Region> regions(order.size());
  if (problem.hbmBytes > 0) {
    int64_t duration = 1;
    for (const Allocation &allocation : problem.allocations)
      duration = std::max(duration, allocation.lifetime.value_or(Range()).end);
    // A temporary leaves its room to others for the rest of the step.
    std::ranges::stable_sort(order, std::greater(), [&](size_t index) {
      const Allocation &allocation = problem.allocations[index];
      return allocation.trafficShare / real(std::max<int64_t>(allocation.bytes, 1)) /
             real(std::max<int64_t>(allocation.lifetime.value_or(Range{0, duration}).size(), 1));
    });
    const auto staying = std::ranges::stable_partition(
        order, [&](size_t index) { return !problem.allocations[index].staysInDdr; });
    std::vector<size_t> spilled = fillHbm(problem, {order.begin(), staying.begin()}, regions);
    spilled.insert(spilled.end(), staying.begin(), staying.end());
    order = std::move(spilled);
  }
  if (const int64_t spilled = pack(problem, order, Memory::Ddr, regions);
      spilled > problem.ddrBytes) {
    // Room left in HBM counts as had, unless only whole tensors keep it from being used.
    std::vector<size_t> all(regions.size());
    std::iota(all.begin(), all.end(), 0);
    const int64_t inOneMemory =
        pack(problem, all, Memory::Ddr, regions) - problem.hbmBytes - problem.ddrBytes;
    failForRoom(problem, inOneMemory > 0 ? inOneMemory : spilled - problem.ddrBytes);
  }
  return regions;
}

} // namespace sn
