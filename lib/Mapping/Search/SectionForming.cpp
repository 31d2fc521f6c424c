// The shortest path through the cut points of the program order, priced by the best schedules.

#include "lib/Mapping/Search/SectionForming.h"

#include "lib/Mapping/Search/Repeats.h"
#include "runtime/Base/Real.h"
#include "runtime/Base/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace sn {
namespace {

/// Fewer repeated nests than this are cheap to search whole, and may gain from other cuts.
constexpr size_t leastRolledNests = 64;
/// A section of up to this many steps may begin and end at any cut point, and a longer one only
/// where few bytes cross.
constexpr size_t shortSectionSteps = 4;
/// Several layers share a section only for this much, since it takes longer to compile.
constexpr double leastUnrollGain = 0.015;
constexpr std::array<size_t, 8> unrollings{2, 3, 6, 12, 24, 48, 96, 128};
/// Layers give up sharing a section only where this much of their time might be saved in launches.
constexpr double leastShareOfLaunches = 0.25;
/// The rounds in which ranges are priced more closely. The best path so far is taken after them.
constexpr int mostRounds = 400;
/// Where many cuts are nearly as good, few are worth a search: after this many rounds, only half of
/// what one might gain is counted on.
constexpr double roundsOfHope = 40;
/// Of a launch's time: a transfer this short does not decide where a layer begins.
constexpr double negligibleShareOfLaunch = 1.0 / 256;

} // namespace

void SectionFormer::Plan::append(const Plan &other) {
  sections.insert(sections.end(), other.sections.begin(), other.sections.end());
  cycles += other.cycles;
}

SectionFormer::SectionFormer(const NestGraph &graph, const Machine &machine, RangePrices &prices,
                             size_t mostStages)
    : graph(graph), machine(machine), prices(prices), mostStages(mostStages),
      liveBytes(graph.nests.size() + 1), startsLayer(graph.nests.size() + 1) {
  for (const NestTensor &tensor : graph.tensors)
    if (tensor.producer && tensor.lastReader) {
      liveBytes[*tensor.producer + 1] += tensor.bytes;
      liveBytes[*tensor.lastReader + 1] -= tensor.bytes;
    }
  std::partial_sum(liveBytes.begin(), liveBytes.end(), liveBytes.begin());
}

void SectionFormer::addOptions(std::span<const size_t> points, std::vector<Option> &options) {
  auto isNarrow = [&](size_t point) {
    return point == 0 || point + 1 == points.size() ||
           prices.earliestCompanionOf(points[point]) > points[point - 1] ||
           liveBytes[points[point]] <=
               std::min(liveBytes[points[point - 1]], liveBytes[points[point + 1]]);
  };
  for (size_t from = 0; from + 1 < points.size(); ++from)
    for (size_t to = from + 1; to < points.size(); ++to) {
      const NestRange range{points[from], points[to]};
      const bool isLong = to - from > shortSectionSteps;
      if (to > from + 1 && (range.size() > mostStages || (isLong && !isNarrow(from))))
        break;
      if (isLong && !isNarrow(to))
        continue;
      if (const Price bound = prices.priceOf(range, Scrutiny::Bound);
          to == from + 1 || !std::isinf(bound.cycles))
        options.push_back({range, bound});
    }
}

/// Only the options on the path that looks shortest are priced more closely, until that path has
/// been searched throughout (Dellin and Srinivasa's LazySP, 2016).
SectionFormer::Plan SectionFormer::choose(NestRange range, std::vector<Option> options) {
  std::ranges::stable_sort(options, {}, [](const Option &option) { return option.range.end; });
  struct Arrival {
    /// A path through a nest that fits nowhere is still a path, and that section then says why.
    double misfits = HUGE_VAL;
    double cycles = 0;
    Option *last = nullptr;
  };
  std::vector<Arrival> best;
  for (int round = 0;; ++round) {
    best.assign(range.size() + 1, {});
    best[0].misfits = 0;
    const double hope = roundsOfHope / (roundsOfHope + round);
    for (Option &option : options) {
      Arrival arrival = best[option.range.begin - range.begin];
      arrival.last = &option;
      // Once the rounds are up, what has been priced well is worth more than a hope.
      const bool isDoubted = round >= mostRounds && option.price.scrutiny == Scrutiny::Bound;
      if (std::isinf(option.price.cycles))
        arrival.misfits += static_cast<double>(option.range.size() * option.range.size());
      else if (round < mostRounds)
        arrival.cycles +=
            option.price.cycles - hope * (option.price.cycles - option.price.hopedCycles());
      else
        arrival.cycles += (isDoubted ? 4 : 1) * option.price.cycles;
      Arrival &known = best[option.range.end - range.begin];
      if (std::pair(arrival.misfits, arrival.cycles) < std::pair(known.misfits, known.cycles))
        known = arrival;
    }
    Plan plan;
    bool isSettled = true;
    for (Option *option = best.back().last; option != nullptr;
         option = best[option->range.begin - range.begin].last) {
      plan.sections.push_back(option->range);
      plan.cycles += option->price.cycles;
      if (option->price.scrutiny >= Scrutiny::Searched)
        continue;
      isSettled = false;
      option->price = prices.priceOf(option->range, option->price.scrutiny == Scrutiny::Bound
                                                        ? Scrutiny::Greedy
                                                        : Scrutiny::Searched);
    }
    if (isSettled) {
      std::ranges::reverse(plan.sections);
      return plan;
    }
  }
}

std::vector<size_t> SectionFormer::findMajorPoints(NestRange range) const {
  // A map is best kept with the product before it, so sections begin at products, or at whatever
  // fewer bytes cross than both of the products around it.
  std::vector<size_t> points{range.begin};
  size_t narrowest = range.begin;
  for (size_t nest = range.begin + 1; nest <= range.end; ++nest) {
    if (nest < range.end && !mayCutBefore(nest))
      continue;
    const bool isMajor = nest == range.end ||
                         graph.nests[nest].kernel.kind == KernelKind::Contract ||
                         prices.earliestCompanionOf(nest) > points.back() ||
                         nest - points.back() >= 4 * shortSectionSteps;
    if (!isMajor) {
      narrowest = liveBytes[nest] < liveBytes[narrowest] ? nest : narrowest;
      continue;
    }
    if (narrowest != points.back() && liveBytes[narrowest] < liveBytes[nest])
      points.push_back(narrowest);
    points.push_back(nest);
    narrowest = nest;
  }
  return points;
}

SectionFormer::Plan SectionFormer::cut(NestRange range) {
  if (range.size() == 0)
    return {};
  const auto [entry, isNew] = plansByStructure.try_emplace(graph.structureOf(range));
  if (isNew) {
    const std::vector<size_t> major = findMajorPoints(range);
    std::vector<Option> options;
    addOptions(major, options);
    for (size_t step = 0; step + 1 < major.size(); ++step) {
      std::vector<size_t> minor;
      for (size_t nest = major[step]; nest <= major[step + 1]; ++nest)
        if (nest == major[step] || nest == major[step + 1] || mayCutBefore(nest))
          minor.push_back(nest);
      addOptions(minor, options);
    }
    entry->second = choose(range, std::move(options));
    for (NestRange &section : entry->second.sections)
      section = {section.begin - range.begin, section.end - range.begin};
  }
  Plan plan = entry->second;
  for (NestRange &section : plan.sections)
    section = {section.begin + range.begin, section.end + range.begin};
  return plan;
}

SectionFormer::Plan SectionFormer::cutLayers(size_t begin, size_t period, size_t count) {
  // The middle of the run is typical: the first and last layers may touch other tensors.
  auto middle = [&](size_t layers) {
    const size_t first = begin + (count - layers) / 2 * period;
    return NestRange{first, first + layers * period};
  };
  auto cyclesPerLayer = [&](size_t layers) {
    return cut(middle(layers)).cycles / static_cast<double>(layers);
  };
  if (machine.arch.launch.loops && count > 2)
    prices.loop(middle(1), static_cast<int64_t>(count));
  const double whole = prices.priceOf(middle(1), Scrutiny::Final).cycles;
  const bool loops = machine.arch.launch.loops && !std::isinf(whole) && whole <= cyclesPerLayer(1);
  size_t layers = 1;
  for (const size_t more : unrollings) {
    if (loops || more > count || more * period > mostStages || more > 2 * layers + 1)
      break;
    const double toBeat = (1 - leastUnrollGain) * cyclesPerLayer(layers);
    // All in one section is the likeliest winner, and the hardest to find a good schedule for.
    if (prices.priceOf(middle(more), Scrutiny::Bound).cycles >= toBeat * static_cast<double>(more))
      continue;
    prices.priceOf(middle(more), Scrutiny::Final);
    if (cyclesPerLayer(more) < toBeat)
      layers = more;
  }
  Plan plan;
  for (size_t layer = 0; layer < count; layer += layers) {
    const NestRange range{begin + layer * period, begin + std::min(count, layer + layers) * period};
    startsLayer[range.begin] = startsLayer[range.end] = true;
    const double cycles = loops ? cyclesOf(range) : HUGE_VAL;
    plan.append(std::isinf(cycles) ? cut(range) : Plan{{range}, cycles});
  }
  return plan;
}

SectionFormer::Plan SectionFormer::joinUnshared(const Plan &plan) {
  std::map<std::vector<int64_t>, int> calls;
  for (const NestRange section : plan.sections)
    ++calls[graph.structureOf(section)];
  Plan joined{.cycles = plan.cycles};
  bool lastIsUnshared = false;
  for (const NestRange section : plan.sections) {
    const bool isUnshared = calls[graph.structureOf(section)] == 1;
    if (std::exchange(lastIsUnshared, isUnshared) && isUnshared) {
      NestRange &last = joined.sections.back();
      const double apart = cyclesOf(last) + cyclesOf(section);
      const double gain = apart - prices.cyclesIfBelow({last.begin, section.end}, apart);
      if (gain > 0) {
        last.end = section.end;
        joined.cycles -= gain;
        continue;
      }
    }
    joined.sections.push_back(section);
  }
  return joined;
}

SectionFormer::Plan SectionFormer::cutRepeats(NestRange range) {
  Plan plan;
  size_t next = range.begin;
  const auto negligibleBytes = static_cast<int64_t>(negligibleShareOfLaunch * machine.launchCycles *
                                                    machine.nearBytesPerCycle);
  for (Repeat repeat : findRepeats(graph, range, leastRolledNests, negligibleBytes)) {
    if (!mayCutBefore(repeat.begin) || !mayCutBefore(repeat.begin + repeat.period))
      continue;
    // What is pinned to continue the last layer's section takes that layer out of the run.
    if (repeat.end() < range.end && !mayCutBefore(repeat.end()))
      --repeat.count;
    plan.append(cut({next, repeat.begin}));
    plan.append(cutLayers(repeat.begin, repeat.period, repeat.count));
    next = repeat.end();
  }
  plan.append(cut({next, range.end}));
  plan = joinUnshared(plan);
  return next == range.begin ? plan : wholeIfLaunchesBound(range, plan);
}

SectionFormer::Plan SectionFormer::wholeIfLaunchesBound(NestRange range, const Plan &plan) {
  if (range.size() > mostStages)
    return plan;
  std::vector<std::vector<int64_t>> launches;
  for (const NestRange section : plan.sections)
    if (auto structure = graph.structureOf(section);
        !machine.arch.launch.loops || launches.empty() || structure != launches.back())
      launches.push_back(std::move(structure));
  if (real(launches.size() - 1) * machine.launchCycles < leastShareOfLaunches * plan.cycles)
    return plan;
  const double cycles = prices.cyclesIfBelow(range, plan.cycles);
  return cycles < plan.cycles ? Plan{{range}, cycles} : plan;
}

SectionFormer::Plan SectionFormer::cutIntoParts(NestRange range, size_t parts) {
  std::vector<size_t> points(range.size() - 1);
  std::iota(points.begin(), points.end(), range.begin + 1);
  std::erase_if(points, [&](size_t nest) { return !mayCutBefore(nest); });
  std::ranges::stable_sort(points, {}, [&](size_t nest) {
    return std::pair(graph.nests[nest].kernel.kind != KernelKind::Contract, liveBytes[nest]);
  });
  points.resize(std::min(points.size(), parts - 1));
  points.push_back(range.end);
  std::ranges::sort(points);
  return cutAt(range.begin, points);
}

SectionFormer::Plan SectionFormer::cutAt(size_t begin, std::span<const size_t> ends) {
  Plan plan;
  for (size_t end : ends) {
    const NestRange part{std::exchange(begin, end), end};
    const double cycles = cyclesOf(part);
    plan.append(std::isinf(cycles) ? cutRepeats(part) : Plan{{part}, cycles});
  }
  return plan;
}

bool SectionFormer::mustCutBefore(size_t nest) const {
  const Nest &next = graph.nests[nest];
  const Nest &previous = graph.nests[nest - 1];
  return next.type != previous.type ||
         next.hints.beginsSection.value_or(next.group != previous.group);
}

SectionFormer::Plan SectionFormer::cutGroup(NestRange range) {
  const Nest &first = graph.nests[range.begin];
  if (!first.group ||
      (first.hints.searchesCuts && first.hints.sections == 0 && !first.hints.beginsSection))
    return cutRepeats(range);
  const bool isDivided = first.type == SectionType::Forward && !first.hints.beginsSection;
  return cutIntoParts(
      range, static_cast<size_t>(std::max<int64_t>(1, isDivided ? first.hints.sections : 1)));
}

/// Calls of one section in a row share a launch.
void SectionFormer::findLoops(std::span<const NestRange> sections) {
  for (size_t first = 0, end = 0; first < sections.size(); first = end) {
    const std::vector<int64_t> structure = graph.structureOf(sections[first]);
    do
      ++end;
    while (end < sections.size() && graph.structureOf(sections[end]) == structure);
    if (end - first > 1)
      prices.loop(sections[first + 1], static_cast<int64_t>(end - first));
  }
}

std::vector<NestRange> SectionFormer::form() {
  Plan plan;
  for (size_t begin = 0, end = 0; begin < graph.nests.size(); begin = end) {
    do
      ++end;
    while (end < graph.nests.size() && !mustCutBefore(end));
    plan.append(cutGroup({begin, end}));
  }
  if (machine.arch.launch.loops)
    findLoops(plan.sections);
  return plan.sections;
}

std::vector<NestRange> SectionFormer::cutCrowded(NestRange range) {
  // The middle third comes first, and within it, the fewest bytes.
  const auto rankOf = [&](size_t nest) {
    const size_t shorter = std::min(nest - range.begin, range.end - nest);
    return std::pair(range.size() - std::min(3 * shorter, range.size()), liveBytes[nest]);
  };
  std::optional<size_t> best;
  for (size_t nest = range.begin + 1; nest < range.end; ++nest)
    if (mayCutBefore(nest) && (!best || rankOf(nest) < rankOf(*best)))
      best = nest;
  if (!best)
    return {range};
  crowdedCuts.insert(*best);
  return cutAt(range.begin, std::array{*best, range.end}).sections;
}

std::string SectionFormer::explainCut(NestRange first, NestRange second) {
  if (crowdedCuts.contains(second.begin))
    return "the links are too crowded to route a longer section";
  if (const SectionType next = graph.nests[second.begin].type;
      next != graph.nests[first.begin].type)
    return fmt::format("sections of type {} begin here", nameOf(next));
  if (graph.nests[first.begin].group != graph.nests[second.begin].group)
    return "its group of operators ends here";
  if (graph.nests[second.begin].hints.beginsSection)
    return "a decision or --mapping begins a section here";
  if (const int64_t sections = graph.nests[second.begin].hints.sections; sections > 1)
    return fmt::format("its rule asks for {} sections", sections);
  if (startsLayer[second.begin])
    return "a repeated layer begins or ends here, and equal layers share their sections";
  const NestRange both{first.begin, second.end};
  if (std::string obstacle = prices.findObstacle(both); !obstacle.empty())
    return obstacle;
  if (std::string shortage = SectionProblem(graph, both, machine).findShortage(); !shortage.empty())
    return "together with the next section, " + shortage;
  const double together = prices.priceOf(both, Scrutiny::Greedy).cycles;
  if (std::isinf(together))
    return fmt::format("no tiling lets its buffers and the next section's fit in {} of PMUs",
                       formatBytes(machine.pmus * machine.arch.pmu.capacityBytes()));
  return fmt::format("with the next section it is expected to take {:.0f} cycles, against {:.0f} "
                     "apart with {} crossing off chip",
                     together, cyclesOf(first) + cyclesOf(second),
                     formatBytes(liveBytes[second.begin]));
}

} // namespace sn
