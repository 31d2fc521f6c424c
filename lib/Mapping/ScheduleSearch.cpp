// Local search over schedules: first down to one that fits, then on to a faster one.

#include "lib/Mapping/Schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sn {
namespace {

/// Each step tries only the axes along which most data lies.
constexpr size_t axesPerStep = 6;
constexpr int mostSteps = 96;
/// Smaller blocks must gain this much. The estimate is no finer, and they cost the host time.
constexpr double leastGain = 0.012;
/// Each tiled axis shortens contiguous runs or adds partial sums, which the estimate barely sees.
constexpr double costOfAxis = 0.01;
/// While a schedule does not fit, a halving of its memory is worth this many doublings of its time.
constexpr double weightOfOverflow = 3;

/// A block for about this many trips, which fills a PCU's lanes where the size allows.
int64_t blockFor(int64_t size, int64_t trips, int64_t lanes) {
  const int64_t block = ceilDiv(size, trips);
  if (size % block == 0 && block < 4 * lanes)
    return block;
  const int64_t granule = block >= 4 * lanes ? 2 * lanes : block >= lanes ? ceilDiv(lanes, 2) : 1;
  return roundUp(block, granule);
}

class Search {
public:
  /// Starts from `start`, and leaves alone the axes that are `frozen`.
  Search(ScheduleProblem &problem, Schedule start, std::vector<bool> frozen)
      : problem(problem), frozen(std::move(frozen)), best(rate(std::move(start))) {}

  /// Returns whether the best schedule found fits.
  bool run() {
    descend();
    if (!best.fits && problem.stageCount() == 1) {
      best = shrinkLoneStage();
      descend();
    }
    return best.fits;
  }

  const Schedule &schedule() const { return best.schedule; }

private:
  struct Candidate {
    Schedule schedule;
    bool fits = false;
    double pmuDemand = 0;
    /// A logarithm; lower is better.
    double cost = 0;
    std::vector<double> pressure;
  };

  Candidate rate(Schedule schedule) {
    const Layout &layout = problem.evaluate(schedule);
    const auto budget = static_cast<double>(problem.pmuBudget());
    const bool fits = layout.pmus <= problem.pmuBudget() && !layout.deadlocks;
    double cost = std::log(layout.cycles + problem.machine().launchCycles) +
                  costOfAxis * static_cast<double>(schedule.size());
    if (!fits)
      cost += weightOfOverflow * std::max(0.05, std::log(layout.pmuDemand / budget));
    return {std::move(schedule), fits, layout.pmuDemand, cost, layout.pressure};
  }

  int64_t resized(size_t axis, double trips) const {
    const int64_t size = problem.axisSizes()[axis];
    return blockFor(size, std::clamp<int64_t>(std::llround(trips), 1, size),
                    problem.machine().arch.pcu.lanes);
  }

  double tripsOf(TiledAxis tiled) const {
    return static_cast<double>(ceilDiv(problem.axisSizes()[tiled.axis], tiled.block));
  }

  std::vector<size_t> heaviestAxes() const {
    std::vector<size_t> axes(best.pressure.size());
    std::iota(axes.begin(), axes.end(), size_t{0});
    std::erase_if(axes, [&](size_t axis) {
      const auto tiled = std::ranges::find(best.schedule, axis, &TiledAxis::axis);
      return frozen[axis] || (tiled != best.schedule.end() && tiled->block == 1);
    });
    std::ranges::stable_sort(axes, std::greater{},
                             [&](size_t axis) { return best.pressure[axis]; });
    axes.resize(std::min(axes.size(), axesPerStep));
    return axes;
  }

  std::vector<Schedule> finerNeighbours() const {
    std::vector<Schedule> neighbours;
    for (size_t axis : heaviestAxes()) {
      const auto tiled = std::ranges::find(best.schedule, axis, &TiledAxis::axis);
      if (tiled != best.schedule.end()) {
        neighbours.push_back(best.schedule);
        neighbours.back()[static_cast<size_t>(tiled - best.schedule.begin())].block =
            std::min(resized(axis, 2 * tripsOf(*tiled)), tiled->block - 1);
        continue;
      }
      // Two halves need two slots, so it takes quarters to save any memory.
      const TiledAxis added{axis, std::min(resized(axis, 4), problem.axisSizes()[axis] - 1)};
      neighbours.push_back(best.schedule);
      neighbours.back().push_back(added);
      if (!best.schedule.empty()) {
        neighbours.push_back({added});
        neighbours.back().insert(neighbours.back().end(), best.schedule.begin(),
                                 best.schedule.end());
      }
    }
    return neighbours;
  }

  std::vector<Schedule> coarserNeighbours() const {
    std::vector<Schedule> neighbours;
    for (size_t position = 0; position < best.schedule.size(); ++position) {
      const TiledAxis tiled = best.schedule[position];
      for (const double factor : {0.0, 0.5, 0.75}) {
        Schedule coarser = best.schedule;
        coarser[position].block = resized(tiled.axis, std::floor(factor * tripsOf(tiled)));
        if (frozen[tiled.axis] || coarser[position].block <= tiled.block)
          continue;
        if (coarser[position].block >= problem.axisSizes()[tiled.axis])
          coarser.erase(coarser.begin() + static_cast<std::ptrdiff_t>(position));
        neighbours.push_back(std::move(coarser));
      }
      // One axis may do the work of two.
      for (size_t other = 0; other < best.schedule.size() && !frozen[tiled.axis]; ++other)
        if (const TiledAxis heir = best.schedule[other];
            other != position && !frozen[heir.axis] && heir.block > 1) {
          Schedule &merged = neighbours.emplace_back(best.schedule);
          merged[other].block =
              std::min(heir.block, resized(heir.axis, tripsOf(heir) * tripsOf(tiled)));
          merged.erase(merged.begin() + static_cast<std::ptrdiff_t>(position));
        }
      if (position > 0) {
        neighbours.push_back(best.schedule);
        std::swap(neighbours.back()[position - 1], neighbours.back()[position]);
      }
    }
    return neighbours;
  }

  void descend() {
    for (int step = 0; step < mostSteps && improve(); ++step) {
    }
  }

  /// Takes the best step, if there is one.
  bool improve() {
    std::optional<Candidate> next;
    auto consider = [&](Schedule schedule, double gain) {
      Candidate candidate = rate(std::move(schedule));
      const bool helps = best.fits ? candidate.fits && candidate.cost < best.cost - gain
                                   : candidate.fits || candidate.pmuDemand < 0.98 * best.pmuDemand;
      if (helps && (!next || candidate.cost < next->cost))
        next = std::move(candidate);
    };
    for (Schedule &schedule : finerNeighbours())
      consider(std::move(schedule), leastGain);
    if (!next)
      for (Schedule &schedule : coarserNeighbours())
        consider(std::move(schedule), leastGain / 8);
    if (next)
      best = std::move(*next);
    return next.has_value();
  }

  /// With the sums innermost every buffer shrinks to one element, so this ends in a fit.
  Candidate shrinkLoneStage() {
    const std::vector<Loop> &loops = problem.nest(0).kernel.loops;
    std::vector<int64_t> blocks(problem.axisSizes().begin(), problem.axisSizes().end());
    for (const auto [axis, block] : best.schedule)
      blocks[axis] = frozen[axis] ? block : blocks[axis];
    while (true) {
      Schedule schedule;
      for (const bool reduced : {false, true})
        for (size_t loop = 0; loop < loops.size(); ++loop)
          if (const size_t axis = problem.axesOf(0)[loop];
              loops[loop].reduced == reduced && blocks[axis] < loops[loop].size)
            schedule.push_back({axis, blocks[axis]});
      Candidate candidate = rate(std::move(schedule));
      int64_t *largest = nullptr;
      for (size_t axis = 0; axis < blocks.size(); ++axis)
        if (!frozen[axis] && blocks[axis] > (largest == nullptr ? 1 : *largest))
          largest = &blocks[axis];
      if (candidate.fits || largest == nullptr)
        return candidate;
      *largest = ceilDiv(*largest, 2);
    }
  }

  ScheduleProblem &problem;
  std::vector<bool> frozen;
  Candidate best;
};

/// Pins say nothing of the loops' order, so they take the one that a free search finds.
Schedule orderPinnedAxes(ScheduleProblem &problem) {
  const std::span<const int64_t> pins = problem.pinnedBlocks();
  Search free(problem, {}, std::vector<bool>(pins.size()));
  free.run();
  Schedule order = free.schedule();
  for (size_t axis = 0; axis < pins.size(); ++axis)
    if (std::ranges::find(order, axis, &TiledAxis::axis) == order.end())
      order.push_back({axis});
  Schedule start;
  for (const TiledAxis &tiled : order)
    if (const int64_t block = pins[tiled.axis];
        block != 0 && block < problem.axisSizes()[tiled.axis])
      start.push_back({tiled.axis, block});
  return start;
}

} // namespace

SearchResult searchSchedule(ScheduleProblem &problem) {
  if (std::string shortage = problem.findShortage(); !shortage.empty())
    return {std::nullopt, std::move(shortage)};
  const std::span<const int64_t> pins = problem.pinnedBlocks();
  std::vector<bool> pinned;
  std::vector<bool> keptWhole;
  for (size_t axis = 0; axis < pins.size(); ++axis) {
    pinned.push_back(pins[axis] != 0);
    keptWhole.push_back(pinned.back() || problem.prefersWhole(axis));
  }
  const Schedule start =
      std::ranges::count(pinned, true) == 0 ? Schedule{} : orderPinnedAxes(problem);
  if (keptWhole != pinned)
    if (Search search(problem, start, keptWhole); search.run())
      return {search.schedule()};
  Search search(problem, start, pinned);
  if (search.run())
    return {search.schedule()};
  const Layout &layout = problem.evaluate(search.schedule());
  if (layout.deadlocks)
    return {std::nullopt, "a pinned buffer_depth is too shallow, and its stages would deadlock"};
  // A PMU keeps the same addresses of all slots, so more PMUs do not make a buffer deeper.
  for (const Layout::Buffer &buffer : layout.buffers)
    if (buffer.depth > 1 && static_cast<double>(buffer.pmus) > buffer.slotElements + 1)
      return {std::nullopt,
              fmt::format("a buffer_depth of {} is more elements than a PMU of {} bytes holds",
                          buffer.depth, problem.machine().arch.pmu.capacityBytes())};
  return {std::nullopt,
          fmt::format("its buffers need {} PMUs with the smallest tiles found, and {} can be had",
                      layout.pmus, problem.pmuBudget())};
}

} // namespace sn
