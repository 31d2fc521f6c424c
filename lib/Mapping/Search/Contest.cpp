#include "lib/Mapping/Search/Contest.h"

#include "runtime/Base/Real.h"

#include <algorithm>

namespace sn {
namespace {

struct Limits {
  /// In all, beyond the first of each section. The first costs little, as its routes are kept.
  int64_t rivals;
  /// Of the step's time: what a trial must be able to gain.
  double leastGain;
};

constexpr Limits normalLimits{6, 0.005};
/// The best effort also tries mappings that the evaluator expects to lose.
constexpr Limits bestLimits{INT64_MAX, -0.05};
/// Fixed, since the result must not depend on the number of threads.
constexpr int64_t rivalsPerRound = 2;
/// Before any trial, the evaluator is feared to be this far too hopeful.
constexpr double fearedError = 0.25;
/// A mapping that is slower than expected by more than this has probably crowded a link or a port.
constexpr double toleratedError = 0.04;

} // namespace

Contest::Contest(const NestGraph &graph, NestRange range, SplitCache &cache,
                 std::vector<RatedMapping> mappings, Recurrence recurrence)
    : graph(graph), range(range), cache(cache), mappings(std::move(mappings)),
      recurrence(std::move(recurrence)), best(write(this->mappings.front(), cache)) {}

TiledSection Contest::write(const Mapping &mapping, SplitCache &itsCache) const {
  const SectionProblem problem(graph, range, itsCache.machine(), recurrence);
  Evaluator evaluator(problem, itsCache);
  return writePipeline(problem, mapping.schedule,
                       evaluator.evaluate(mapping.schedule, mapping.interleaving));
}

bool Contest::triesAgain() const {
  return trialCount > 0 && retried != leader &&
         bestCycles > (1 + toleratedError) * mappings[leader].cycles;
}

std::optional<double> Contest::hopedGain() const {
  if (trialCount == 0)
    return fearedError * mappings[0].cycles;
  if (!triesAgain() && entered == mappings.size())
    return std::nullopt;
  // An error that mapping after mapping has shown will probably come again.
  const double lasting = std::isinf(leastError) ? 0
                                                : std::max(leastError - 1, 0.0) *
                                                      (1 - 1 / static_cast<double>(entered));
  return bestCycles - (1 + lasting) * mappings[triesAgain() ? leader : entered].cycles;
}

void Contest::enterNext() {
  isRetrying = triesAgain();
  if (isRetrying) {
    const Machine wary = cache.machine().warier();
    SplitCache waryCache(wary);
    entrant = write(mappings[leader], waryCache);
    retried = leader;
  } else {
    entrant = entered == 0 ? best : write(mappings[entered], cache);
    ++entered;
  }
}

void Contest::runTrial(const SectionTimer &timer) {
  const Machine &machine = cache.machine();
  const auto cyclesWithResidentsIn = [&](Memory memory) {
    SectionCalls calls{.count = recurrence.trips, .carried = entrant.carried};
    for (const size_t tensor : entrant.tensors)
      calls.memories.push_back(graph.tensors[tensor].isResident ? memory : machine.nearMemory);
    return timer(entrant.pipeline, machine.fabric, calls).value_or(HUGE_VAL);
  };
  double cycles = cyclesWithResidentsIn(machine.nearMemory);
  if (machine.spilledResidents > 0 && !std::isinf(cycles))
    cycles += machine.spilledResidents * (cyclesWithResidentsIn(Memory::Ddr) - cycles);
  ++trialCount;
  leastError = std::min(leastError, cycles / mappings[isRetrying ? leader : entered - 1].cycles);
  if (cycles < bestCycles) {
    bestCycles = cycles;
    leader = isRetrying ? leader : entered - 1;
    best = std::move(entrant);
  }
}

void holdContests(std::span<const Stake> stakes, Effort effort, double launchCycles,
                  const std::function<void(std::span<Contest *const>)> &runTrials) {
  if (effort == Effort::Fast)
    return;
  auto [rivals, leastGain] = effort == Effort::Normal ? normalLimits : bestLimits;
  double stepCycles = 0;
  for (const auto [contest, calls] : stakes)
    stepCycles += calls * real(contest->winner().pipeline.expectedCycles) + launchCycles;
  for (bool isFirst = true; rivals > 0; isFirst = false) {
    std::vector<std::pair<double, Contest *>> hopeful;
    for (const auto [contest, calls] : stakes)
      if (const std::optional<double> gain = contest->hopedGain();
          gain && calls * *gain >= leastGain * stepCycles)
        hopeful.emplace_back(calls * *gain, contest);
    if (hopeful.empty())
      return;
    if (!isFirst && effort == Effort::Normal) {
      std::ranges::stable_sort(hopeful, std::greater(), &std::pair<double, Contest *>::first);
      hopeful.resize(
          static_cast<size_t>(std::min<int64_t>({std::ssize(hopeful), rivalsPerRound, rivals})));
      rivals -= std::ssize(hopeful);
    }
    std::vector<Contest *> entered;
    for (const auto [gain, contest] : hopeful)
      entered.emplace_back(contest)->enterNext();
    runTrials(entered);
  }
}

} // namespace sn
