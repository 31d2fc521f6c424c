#include "lib/Mapping/Evaluator/TurnPlan.h"

#include "lib/Mapping/Evaluator/Splits.h"
#include "runtime/Base/Real.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sn {
namespace {

/// More would gain little, and each costs compile time.
constexpr int64_t mostTurns = 3;
/// What a cut may pay to be even: one that is off by a whole turn's work counts as if this many
/// times its bytes crossed it.
constexpr double costOfUnevenness = 8;

/// Entry `i` is what is produced before stage `i` and read from it on.
std::vector<double> findCrossingBytes(const SectionProblem &problem) {
  std::map<std::pair<size_t, size_t>, size_t> lastReaders;
  for (size_t stage = 0; stage < problem.stageCount(); ++stage)
    for (const SectionProblem::Input &input : problem.stage(stage).inputs)
      if (input.producer)
        lastReaders[{input.producer->stage, input.producer->port}] = stage;
  std::vector<double> crossing(problem.stageCount() + 1);
  for (const auto &[output, reader] : lastReaders) {
    const Access &access = problem.nest(output.first).kernel.outputs[output.second];
    const double bytes = real(elementCount(access.shape)) * packedWidth(access.type);
    crossing[output.first + 1] += bytes;
    crossing[reader + 1] -= bytes;
  }
  std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
  return crossing;
}

/// What crosses a cut waits in its buffer for the next turn, so that should be little.
std::vector<size_t> findStarts(const SectionProblem &problem, size_t turns) {
  const size_t count = problem.stageCount();
  if (turns == 1)
    return {0, count};
  std::vector<double> workBefore{0};
  for (size_t stage = 0; stage < count; ++stage)
    workBefore.push_back(workBefore.back() +
                         leastWorkOf(problem.nest(stage).kernel, problem.machine().arch));
  const std::vector<double> crossing = findCrossingBytes(problem);
  const double perTurn = workBefore.back() / static_cast<double>(turns);
  std::vector<size_t> starts{0};
  for (size_t turn = 1; turn < turns; ++turn) {
    size_t best = 0;
    double leastCost = HUGE_VAL;
    for (size_t stage = starts.back() + 1; stage < count; ++stage) {
      const double offBy = std::abs(workBefore[stage] / perTurn - static_cast<double>(turn));
      if (const double cost = (crossing[stage] + 1) * (1 + costOfUnevenness * offBy);
          offBy < 0.5 && cost < leastCost) {
        leastCost = cost;
        best = stage;
      }
    }
    if (best != 0)
      starts.push_back(best);
  }
  starts.push_back(count);
  return starts;
}

bool fitsPartOfPcu(const Kernel &kernel, const Arch::Pcu &pcu, int64_t parts) {
  return std::ssize(kernel.inputs) <= pcu.inputPorts / parts &&
         std::ssize(kernel.outputs) <= pcu.outputPorts / parts &&
         kernel.operationCount() <= pcu.stages * (pcu.passes / parts);
}

} // namespace

TurnPlan::TurnPlan(const SectionProblem &problem, size_t wanted)
    : starts(findStarts(problem, wanted)), sharing(problem.stageCount()) {
  for (size_t turn = 0; turn < turns(); ++turn) {
    int64_t shared = 0;
    for (size_t stage = starts[turn]; stage < starts[turn + 1]; ++stage) {
      const Nest &nest = problem.nest(stage);
      if (!runsOnPcu(nest.kernel.kind))
        continue;
      sharing[stage] = turns() > 1 && fitsPartOfPcu(nest.kernel, problem.machine().arch.pcu,
                                                    static_cast<int64_t>(turns()));
      (sharing[stage] ? shared : leastOwn) += std::max<int64_t>(1, nest.hints.units.pcus);
    }
    leastShared = std::max(leastShared, shared);
  }
}

size_t TurnPlan::turnOf(size_t stage) const {
  return static_cast<size_t>(std::ranges::upper_bound(starts, stage) - starts.begin()) - 1;
}

size_t TurnPlan::mostTurnsOn(const Arch &arch) {
  return static_cast<size_t>(std::max<int64_t>(
      1, std::min({mostTurns, arch.pcu.inputPorts / 2, arch.pcu.outputPorts, arch.pcu.passes})));
}

} // namespace sn
