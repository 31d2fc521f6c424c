// The search over a section's schedules: first down to one that fits, then on to faster ones.

#include "lib/Mapping/Search/ScheduleSearch.h"

#include "lib/Mapping/Search/BlockLadder.h"
#include "runtime/Base/Real.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

namespace sn {
namespace {

/// The beam holds this many orders of axes, and grows each by one of its most promising axes.
constexpr size_t beamWidth = 3;
constexpr int beamDepth = 3;
constexpr size_t axesPerStep = 4;
/// A greedy descent gives up after this many axes in a row that gain nothing.
constexpr int quickPatience = 2;
constexpr int fullPatience = 6;
/// An axis is first tried with 4 trips, as two halves in two slots save no memory, then 16, 64...
constexpr int64_t tripsPerStep = 4;
/// How many rungs up and down its ladder a block is tried.
constexpr std::ptrdiff_t rungsPerStep = 3;
/// Each doubling of the firings must gain this much. It costs the host time.
constexpr double costOfDoubledFirings = 0.004;
/// Times are taken to flow evenly, which they do not within so few cycles. A firing that is not
/// much longer gains only on paper.
constexpr double cyclesPerFiring = 24;
constexpr double leastGain = 0.001;
/// While a schedule does not fit, a step must free this share of the PMUs that it needs.
constexpr double leastRoomGained = 0.02;
constexpr size_t mostResults = 8;
/// Schedules that differ only further inside tend to share their faults.
constexpr size_t axesThatTellResultsApart = 2;
/// Each turn after the first must gain this much. It costs compile time, and crowds the mesh.
constexpr double costOfTurn = 0.015;
/// Another interleaving gets a descent of its own if the best schedule is at most this much slower
/// with it.
constexpr double mostLossOfRival = 0.06;

/// Exact at powers of two, and the same on every computer.
double roughLog2(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return exponent + 2 * fraction - 2;
}

std::vector<size_t> axesOf(const Schedule &schedule) {
  std::vector<size_t> axes;
  for (const TiledAxis &tiled : schedule)
    axes.push_back(tiled.axis);
  return axes;
}

struct Rating {
  bool fits = false;
  /// How many times the chip it needs, if it does not fit.
  double overflow = 0;
  double cycles = 0;
  /// With any interleaving.
  double leastCycles = 0;
  /// Lower is better.
  double cost = 0;
};

/// An entry of `ScheduleSearch::ratings`.
using Candidate = const std::pair<const Mapping, Rating> *;

bool improves(Candidate next, Candidate current) {
  const Rating &before = current->second;
  const Rating &after = next->second;
  return before.fits ? after.fits && after.cost < (1 - leastGain) * before.cost
                     : after.fits || after.overflow < (1 - leastRoomGained) * before.overflow;
}

/// The cheapest of the candidates that improve on a given one.
class BestStep {
public:
  explicit BestStep(Candidate from) : from(from), best(from) {}

  /// Returns whether it is the best so far.
  bool offer(Candidate next) {
    if (!improves(next, from) || (best != from && next->second.cost >= best->second.cost))
      return false;
    best = next;
    return true;
  }
  Candidate get() const { return best; }

private:
  Candidate from;
  Candidate best;
};

/// Those worth a try. The first is the plainest.
std::vector<Interleaving> listInterleavings(const SectionProblem &problem,
                                            const Evaluator &evaluator) {
  std::vector<Interleaving> listed;
  for (const size_t turns : evaluator.possibleTurns())
    for (const double overlap : {4.0, 1.0, 16.0})
      if (const Interleaving each{turns, std::min(overlap, real(problem.trips()))};
          std::ranges::count(listed, each) == 0)
        listed.push_back(each);
  return listed;
}

class ScheduleSearch {
public:
  /// An axis that is `frozen` keeps its block.
  ScheduleSearch(const SectionProblem &problem, Evaluator &evaluator, std::vector<bool> frozen,
                 int64_t budget)
      : problem(problem), evaluator(evaluator),
        interleavings(listInterleavings(problem, evaluator)), frozen(std::move(frozen)),
        ladders(this->frozen.size()), budget(budget) {}

  void run(const Schedule &start, const Seeds &seeds) {
    work = 0;
    closest = nullptr;
    Candidate first = plant(seeds);
    if (first == nullptr || !seeds.suffice) {
      const Candidate built = build(start);
      if (first == nullptr || (built->second.fits && built->second.cost < first->second.cost))
        first = built;
    }
    closest = descend(first);
    // A schedule suits the turns that it was tuned for, so other turns get a descent of their own.
    if (const Candidate rival = bestWithOtherTurns(closest))
      if (const Candidate refined = descend(rival); improves(refined, closest))
        closest = refined;
    if (work >= budget)
      return;
    std::vector<Candidate> beam{reorder(rate(start, closest))};
    for (int depth = 0; depth < beamDepth && work < budget; ++depth) {
      beam = widen(beam);
      for (const Candidate candidate : beam)
        if (depth > 0 && work < budget)
          descend(candidate);
    }
    for (const Candidate finalist : bestThatFit(beamWidth))
      if (const Candidate tuned = tuneOuterPair(finalist); tuned != finalist)
        descend(tuned);
  }

  std::vector<RatedMapping> results() const {
    std::vector<RatedMapping> mappings;
    for (const Candidate candidate : bestThatFit(mostResults))
      mappings.push_back({candidate->first, candidate->second.cycles});
    return mappings;
  }

  /// Where the greedy descent ended.
  const Mapping &closestMapping() const { return closest->first; }

private:
  /// Orders count as one if their first `depth` axes are the same.
  static std::vector<Candidate> bestOfEachOrder(std::vector<Candidate> candidates, size_t count,
                                                size_t depth) {
    std::ranges::stable_sort(candidates, {}, [](Candidate each) { return each->second.cost; });
    std::set<std::pair<size_t, std::vector<size_t>>> orders;
    std::vector<Candidate> best;
    for (auto next = candidates.begin(); next != candidates.end() && best.size() < count; ++next) {
      std::vector<size_t> axes = axesOf((*next)->first.schedule);
      axes.resize(std::min(axes.size(), depth));
      if (orders.emplace((*next)->first.interleaving.turns, std::move(axes)).second)
        best.push_back(*next);
    }
    return best;
  }

  std::vector<Candidate> bestThatFit(size_t count) const {
    std::vector<Candidate> fitting;
    for (const auto &entry : ratings)
      if (entry.second.fits)
        fitting.push_back(&entry);
    return bestOfEachOrder(std::move(fitting), count, axesThatTellResultsApart);
  }

  const Layout &evaluate(const Mapping &mapping) {
    work += static_cast<int64_t>(problem.stageCount());
    evaluated = mapping;
    return evaluator.evaluate(mapping.schedule, mapping.interleaving);
  }

  /// With the interleaving of `like`.
  Candidate rate(Schedule schedule, Candidate like) {
    return rate({std::move(schedule), like->first.interleaving});
  }

  Candidate rate(Mapping mapping) {
    const auto [entry, isNew] = ratings.try_emplace(std::move(mapping));
    if (!isNew)
      return &*entry;
    const Layout &layout = evaluate(entry->first);
    Rating &rating = entry->second = {
        .fits = layout.fits, .cycles = layout.cycles, .leastCycles = evaluator.roughCycles()};
    const double firingsPerStage = layout.firings / static_cast<double>(problem.stageCount());
    rating.cost = (layout.cycles + problem.launchCycles() + cyclesPerFiring * firingsPerStage) *
                  (1 + costOfDoubledFirings * roughLog2(firingsPerStage) +
                   costOfTurn * static_cast<double>(entry->first.interleaving.turns - 1));
    if (!layout.fits) {
      rating.overflow =
          layout.pmuDemand / real(problem.machine().pmus) + real(layout.deadlockedBuffers);
      // Halving the overflow is worth three doublings of the time.
      const double penalty = std::max(1.25, rating.overflow);
      rating.cost *= penalty * penalty * penalty;
    }
    return &*entry;
  }

  /// A schedule that does not fit is worked on whatever the budget, if none has been found that
  /// does.
  bool mayImprove(Candidate candidate) const {
    return work < budget || (!candidate->second.fits && closest == nullptr);
  }

  const Shape &ladderOf(size_t axis) {
    if (ladders[axis].empty())
      ladders[axis] = blockLadder(problem.axisSizes()[axis], problem.machine().arch.pcu);
    return ladders[axis];
  }

  /// The position in its ladder of the largest block that is at most `block`.
  std::ptrdiff_t rungOf(size_t axis, int64_t block) {
    const Shape &ladder = ladderOf(axis);
    return std::ranges::lower_bound(ladder, std::max<int64_t>(block, 1), std::greater()) -
           ladder.begin();
  }

  /// The axes that the schedule could still tile, the most promising first.
  std::vector<size_t> untiledAxes(Candidate candidate) {
    const Schedule &schedule = candidate->first.schedule;
    if (evaluated != candidate->first)
      evaluate(candidate->first);
    const std::vector<double> promise = evaluator.promiseOfAxes();
    std::vector<size_t> axes(promise.size());
    std::iota(axes.begin(), axes.end(), size_t{0});
    std::erase_if(axes, [&](size_t axis) {
      return frozen[axis] || promise[axis] == 0 || problem.axisSizes()[axis] == 1 ||
             std::ranges::find(schedule, axis, &TiledAxis::axis) != schedule.end();
    });
    std::ranges::stable_sort(axes, std::greater{}, [&](size_t axis) { return promise[axis]; });
    return axes;
  }

  /// Tiles the axis at `position`, ever finer for as long as that gains.
  Candidate insert(Candidate base, size_t axis, size_t position) {
    Schedule schedule = base->first.schedule;
    schedule.insert(schedule.begin() + static_cast<std::ptrdiff_t>(position), {axis});
    Candidate best = nullptr;
    for (int64_t block = problem.axisSizes()[axis]; block > 1;) {
      block = ladderOf(axis)[static_cast<size_t>(rungOf(axis, ceilDiv(block, tripsPerStep)))];
      schedule[position].block = block;
      const Candidate finer = rate(schedule, base);
      if (best != nullptr && (!improves(finer, best) || finer->second.cost >= best->second.cost))
        break;
      best = finer;
      if (!improves(best, base))
        break;
    }
    return best;
  }

  /// The outermost axis decides most, so several are compared.
  Candidate bestFirstAxis(Candidate root) {
    BestStep step(root);
    const std::vector<size_t> axes = untiledAxes(root);
    for (const size_t axis : std::span(axes).first(std::min<size_t>(axes.size(), 2)))
      step.offer(insert(root, axis, root->first.schedule.size()));
    return step.get();
  }

  Candidate addAxes(Candidate current, int patience) {
    const bool isQuick = patience == quickPatience;
    std::vector<bool> tried(frozen.size());
    std::vector<size_t> axes = untiledAxes(current);
    for (int misses = 0; misses < patience && (isQuick || mayImprove(current));) {
      const auto axis = std::ranges::find_if(axes, [&](size_t each) { return !tried[each]; });
      if (axis == axes.end())
        break;
      tried[*axis] = true;
      BestStep step(current);
      step.offer(insert(current, *axis, current->first.schedule.size()));
      if (!isQuick || !current->second.fits)
        step.offer(insert(current, *axis, 0));
      if (step.get() == current) {
        ++misses;
        continue;
      }
      misses = 0;
      current = step.get();
      axes = untiledAxes(current);
    }
    return current;
  }

  /// Moves each block along its ladder, whose top leaves the axis whole.
  Candidate tuneBlocks(Candidate current) {
    for (const size_t axis : axesOf(current->first.schedule))
      for (Candidate before = nullptr; !frozen[axis] && current != before && mayImprove(current);) {
        before = current;
        const auto position = std::ranges::find(before->first.schedule, axis, &TiledAxis::axis) -
                              before->first.schedule.begin();
        if (position == std::ssize(before->first.schedule))
          break;
        const Shape &ladder = ladderOf(axis);
        const int64_t block = before->first.schedule[static_cast<size_t>(position)].block;
        const std::ptrdiff_t rung = rungOf(axis, block);
        BestStep step(before);
        const auto tryRung = [&](std::ptrdiff_t other) {
          Schedule schedule = before->first.schedule;
          if (other == 0)
            schedule.erase(schedule.begin() + position);
          else
            schedule[static_cast<size_t>(position)].block = ladder[static_cast<size_t>(other)];
          step.offer(rate(std::move(schedule), before));
        };
        for (std::ptrdiff_t other = std::max<std::ptrdiff_t>(rung - rungsPerStep, 0);
             other <= std::min(rung + rungsPerStep, std::ssize(ladder) - 1); ++other)
          tryRung(other);
        for (const std::ptrdiff_t other :
             {std::ptrdiff_t{0}, rungOf(axis, 2 * block), rungOf(axis, block / 2)})
          tryRung(other);
        current = step.get();
      }
    return current;
  }

  /// How evenly a block divides among the PCUs depends on all its sides, so a descent along one
  /// axis at a time stops early. This moves the two outermost together.
  Candidate tuneOuterPair(Candidate current) {
    Schedule schedule = current->first.schedule;
    if (schedule.size() < 2 || frozen[schedule[0].axis] || frozen[schedule[1].axis])
      return current;
    const auto blocksNear = [&](TiledAxis tiled, std::ptrdiff_t reach) {
      const Shape &ladder = ladderOf(tiled.axis);
      const std::ptrdiff_t rung = rungOf(tiled.axis, tiled.block);
      return Shape(ladder.begin() + std::max<std::ptrdiff_t>(rung - reach, 1),
                   ladder.begin() + std::min(rung + reach + 1, std::ssize(ladder)));
    };
    const Shape innerBlocks = blocksNear(schedule[1], rungsPerStep);
    BestStep step(current);
    for (const int64_t outer : blocksNear(schedule[0], 1))
      for (const int64_t inner : innerBlocks) {
        schedule[0].block = outer;
        schedule[1].block = inner;
        if (work < budget)
          step.offer(rate(schedule, current));
      }
    return step.get();
  }

  bool meetInAStage(size_t first, size_t second) const {
    for (size_t stage = 0; stage < problem.stageCount(); ++stage)
      if (const std::span<const size_t> axes = problem.stage(stage).axes;
          std::ranges::count(axes, first) != 0 && std::ranges::count(axes, second) != 0)
        return true;
    return false;
  }

  /// Lets each axis change places with those that it meets in a stage.
  Candidate reorder(Candidate current) {
    const size_t count = current->first.schedule.size();
    for (size_t inner = 1; inner < count; ++inner)
      for (size_t outer = inner; outer-- > 0 && mayImprove(current);) {
        if (!meetInAStage(current->first.schedule[outer].axis, current->first.schedule[inner].axis))
          continue;
        BestStep step(current);
        for (const size_t newFirst : {inner, outer + 1}) {
          Schedule schedule = current->first.schedule;
          const auto part = std::span(schedule).subspan(outer, inner + 1 - outer);
          std::ranges::rotate(part, part.begin() + static_cast<std::ptrdiff_t>(newFirst - outer));
          step.offer(rate(std::move(schedule), current));
        }
        current = step.get();
      }
    return current;
  }

  /// Lets each axis take over the trips of another, or hand it some.
  Candidate tradeTrips(Candidate current) {
    BestStep step(current);
    const Schedule &schedule = current->first.schedule;
    for (size_t giver = 0; giver < schedule.size(); ++giver)
      for (size_t taker = 0; taker < schedule.size() && mayImprove(current); ++taker) {
        const auto [from, coarser] = schedule[giver];
        const auto [to, finer] = schedule[taker];
        if (giver == taker || frozen[from] || frozen[to] || finer == 1 || !meetInAStage(from, to))
          continue;
        const int64_t size = problem.axisSizes()[from];
        for (const int64_t factor : {int64_t{2}, ceilDiv(size, coarser)}) {
          Schedule traded = schedule;
          traded[taker].block =
              ladderOf(to)[static_cast<size_t>(rungOf(to, ceilDiv(finer, factor)))];
          traded[giver].block = ladderOf(from)[static_cast<size_t>(rungOf(from, factor * coarser))];
          if (traded[giver].block == size)
            traded.erase(traded.begin() + static_cast<std::ptrdiff_t>(giver));
          step.offer(rate(std::move(traded), current));
        }
      }
    return step.get();
  }

  bool mayGainByInterleaving(Candidate candidate) const {
    const Rating &rating = candidate->second;
    return rating.fits && rating.cycles > (1 + 2 * costOfTurn) * rating.leastCycles;
  }

  Candidate reinterleave(Candidate current) {
    BestStep step(current);
    for (const Interleaving other : interleavings)
      if (mayGainByInterleaving(current) && (other.turns == current->first.interleaving.turns ||
                                             other.overlap == interleavings.front().overlap))
        step.offer(rate({current->first.schedule, other}));
    return step.get();
  }

  /// Null unless one comes close. Stages with more PCUs each want larger blocks.
  Candidate bestWithOtherTurns(Candidate current) {
    Candidate best = nullptr;
    for (const Interleaving other : interleavings) {
      if (other.turns == current->first.interleaving.turns ||
          other.overlap != interleavings.front().overlap || work >= budget ||
          !mayGainByInterleaving(current))
        continue;
      const Candidate rival = rate({current->first.schedule, other});
      if (rival->second.fits &&
          rival->second.cost <
              (best != nullptr ? best->second.cost : (1 + mostLossOfRival) * current->second.cost))
        best = rival;
    }
    return best;
  }

  /// The best of the seeds, or null if none fits.
  Candidate plant(const Seeds &seeds) {
    Candidate best = nullptr;
    for (const Mapping &seed : seeds.mappings) {
      const bool isPossible = std::ranges::count(interleavings, seed.interleaving) != 0;
      const Candidate next =
          rate({seed.schedule, isPossible ? seed.interleaving : interleavings.front()});
      if (next->second.fits && (best == nullptr || next->second.cost < best->second.cost))
        best = next;
    }
    return best != nullptr ? addAxes(reinterleave(best), quickPatience) : nullptr;
  }

  /// Axis by axis. Turns need fewer of them, so they are tried after the first.
  Candidate build(const Schedule &start) {
    const Candidate outermost = bestFirstAxis(reorder(rate({start, interleavings.front()})));
    Candidate built = reinterleave(addAxes(outermost, quickPatience));
    if (const Candidate early = reinterleave(outermost); early != outermost)
      if (const Candidate other = addAxes(early, quickPatience); improves(other, built))
        built = other;
    if (!built->second.fits)
      built = descend(built);
    return !built->second.fits && problem.stageCount() == 1 ? shrinkLoneStage(built) : built;
  }

  Candidate descend(Candidate current) {
    for (Candidate before = nullptr; current != before && mayImprove(current);) {
      before = current;
      current = reinterleave(tradeTrips(reorder(addAxes(tuneBlocks(current), fullPatience))));
    }
    return current;
  }

  /// The best ways to tile one more axis, whether that alone gains or not.
  std::vector<Candidate> widen(std::span<const Candidate> beam) {
    std::vector<Candidate> children;
    for (const Candidate parent : beam) {
      const std::vector<size_t> axes = untiledAxes(parent);
      for (const size_t axis : std::span(axes).first(std::min(axes.size(), axesPerStep)))
        for (const size_t position : {parent->first.schedule.size(), size_t{0}})
          if (work < budget)
            children.push_back(insert(parent, axis, position));
    }
    return bestOfEachOrder(std::move(children), beamWidth, SIZE_MAX);
  }

  /// With the sums innermost every buffer shrinks to one element, so this ends in a fit.
  Candidate shrinkLoneStage(Candidate from) {
    const std::vector<Loop> &loops = problem.nest(0).kernel.loops;
    std::vector<int64_t> blocks(problem.axisSizes().begin(), problem.axisSizes().end());
    for (const auto [axis, block] : from->first.schedule)
      blocks[axis] = frozen[axis] ? block : blocks[axis];
    while (true) {
      Schedule schedule;
      for (const bool reduced : {false, true})
        for (size_t loop = 0; loop < loops.size(); ++loop)
          if (const size_t axis = problem.stage(0).axes[loop];
              loops[loop].reduced == reduced && blocks[axis] < loops[loop].size)
            schedule.push_back({axis, blocks[axis]});
      const Candidate candidate = rate(std::move(schedule), from);
      int64_t *largest = nullptr;
      for (size_t axis = 0; axis < blocks.size(); ++axis)
        if (!frozen[axis] && blocks[axis] > (largest == nullptr ? 1 : *largest))
          largest = &blocks[axis];
      if (candidate->second.fits || largest == nullptr)
        return candidate;
      *largest = ceilDiv(*largest, 2);
    }
  }

  const SectionProblem &problem;
  Evaluator &evaluator;
  std::vector<Interleaving> interleavings;
  std::vector<bool> frozen;
  /// Per axis, made when first needed.
  std::vector<Shape> ladders;
  int64_t budget;
  int64_t work = 0;
  std::map<Mapping, Rating> ratings;
  /// The one whose layout the evaluator holds.
  std::optional<Mapping> evaluated;
  Candidate closest = nullptr;
};

/// Pins say nothing of the loops' order. They start in the one that a free search finds, or else
/// with the axes first that most stages share, and sums last.
std::vector<Schedule> orderPinnedAxes(const SectionProblem &problem, Evaluator &evaluator,
                                      int64_t budget) {
  const std::span<const int64_t> pins = problem.pinnedBlocks();
  Schedule byReach;
  for (size_t axis = 0; axis < pins.size(); ++axis)
    if (pins[axis] != 0 && pins[axis] < problem.axisSizes()[axis])
      byReach.push_back({axis, pins[axis]});
  if (byReach.size() < 2)
    return {byReach};
  std::vector<std::pair<int64_t, int64_t>> sumsAndStages(pins.size());
  for (size_t index = 0; index < problem.stageCount(); ++index) {
    const SectionProblem::Stage &stage = problem.stage(index);
    for (size_t loop = 0; loop < stage.axes.size(); ++loop) {
      sumsAndStages[stage.axes[loop]].first += stage.summedLoops >> loop & 1;
      --sumsAndStages[stage.axes[loop]].second;
    }
  }
  std::ranges::stable_sort(byReach, {}, [&](TiledAxis tiled) {
    const auto [sums, stages] = sumsAndStages[tiled.axis];
    return std::pair(stages, sums);
  });
  ScheduleSearch free(problem, evaluator, std::vector<bool>(pins.size()), budget);
  free.run({}, {});
  const std::vector<RatedMapping> found = free.results();
  const std::vector<size_t> order =
      axesOf(found.empty() ? free.closestMapping().schedule : found.front().schedule);
  Schedule asFound = byReach;
  std::ranges::stable_sort(asFound, {}, [&](TiledAxis tiled) {
    return std::ranges::find(order, tiled.axis) - order.begin();
  });
  return {asFound, byReach};
}

std::string explainFailure(const Layout &layout, const Machine &machine) {
  if (layout.deadlockedBuffers > 0)
    return "a pinned buffer_depth is too shallow, and its stages would deadlock";
  // A PMU keeps the same addresses of all slots, so more PMUs do not make a buffer deeper.
  for (const Layout::Buffer &buffer : layout.buffers)
    if (buffer.depth > 1 && real(buffer.pmus) > buffer.slotElements + 1)
      return fmt::format("a buffer_depth of {} is more elements than a PMU of {} bytes holds",
                         buffer.depth, machine.arch.pmu.capacityBytes());
  return fmt::format("its buffers need {} PMUs with the smallest tiles found, and {} can be had",
                     layout.leastPmus, machine.pmus);
}

} // namespace

SearchResult searchSchedules(const SectionProblem &problem, SplitCache &cache, int64_t budget,
                             const Seeds &seeds) {
  if (std::string shortage = problem.findShortage(); !shortage.empty())
    return {{}, std::move(shortage)};
  const std::span<const int64_t> pins = problem.pinnedBlocks();
  std::vector<bool> pinned;
  std::vector<bool> keptWhole;
  for (size_t axis = 0; axis < pins.size(); ++axis) {
    pinned.push_back(pins[axis] != 0);
    keptWhole.push_back(pinned.back() || problem.prefersWhole(axis));
  }
  Evaluator evaluator(problem, cache);
  const std::vector<Schedule> starts = orderPinnedAxes(problem, evaluator, budget);
  for (std::vector<bool> frozen = keptWhole;; frozen = pinned) {
    ScheduleSearch search(problem, evaluator, frozen, budget);
    for (const Schedule &start : starts)
      search.run(start, std::ranges::count(frozen, true) == 0 ? seeds : Seeds());
    if (std::vector<RatedMapping> mappings = search.results(); !mappings.empty())
      return {std::move(mappings)};
    if (const auto &[schedule, interleaving] = search.closestMapping(); frozen == pinned)
      return {{}, explainFailure(evaluator.evaluate(schedule, interleaving), problem.machine())};
  }
}

} // namespace sn
