// From a schedule's tasks to the PCUs of each stage, turn by turn.

#include "lib/Mapping/Evaluator/Evaluator.h"

#include "runtime/Base/Real.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace sn {
namespace {

/// A stage on PCUs of its own is planned to need only this share of its turn.
constexpr double ownStagePace = 0.8;
/// The placer interleaves neighbouring stages, which moves their PCUs by about this share of the
/// line.
constexpr double misalignment = 0.1;

/// A reader of a slice or of every other row leaves some of its buffer's PMUs idle, so the others
/// have this many times the traffic.
double concentrationOf(const SectionProblem &problem, size_t stage, size_t port) {
  constexpr double mostConcentration = 4;
  const SectionProblem::Input &input = problem.stage(stage).inputs[port];
  if (!input.producer)
    return 1;
  const Kernel &kernel = problem.nest(stage).kernel;
  double concentration = real(elementCount(kernel.inputs[port].shape));
  for (uint32_t loops = input.usedLoops; loops != 0; loops &= loops - 1)
    concentration /= real(kernel.loops[static_cast<size_t>(std::countr_zero(loops))].size);
  return std::clamp(concentration, 1.0, mostConcentration);
}

} // namespace

void Evaluator::findCurves() {
  for (size_t stage = 0; stage < problem.stageCount(); ++stage) {
    const Nest &nest = problem.nest(stage);
    if (!runsOnPcu(nest.kernel.kind))
      continue;
    Layout::Stage &tiled = layout.stages[stage];
    orders.clear();
    for (size_t port = 0; port < tiled.inputs.size(); ++port)
      orders.push_back(addressOrderOf(stage, problem.stage(stage).inputs[port],
                                      layout.buffers[tiled.inputs[port]]));
    for (size_t port = 0; port < tiled.outputs.size(); ++port)
      orders.push_back(addressOrderOf(stage, problem.stage(stage).outputs[port],
                                      layout.buffers[tiled.outputs[port]]));
    tiled.curve = &cache.curveOf({nest, tiled.blocks, orders});
  }
}

/// A stage's own PCUs idle in the other turns, so they are settled first, by what a PCU is worth to
/// the whole section. Returns their number.
int64_t Evaluator::allocateOwnPcus(const TurnPlan &plan) {
  std::vector<std::pair<size_t, double>> extras;
  double allExtras = 0;
  for (size_t turn = 0; turn < plan.turns(); ++turn) {
    const auto [begin, end] = plan.stagesOf(turn);
    double work = 0;
    for (size_t stage = begin; stage < end; ++stage)
      work += layout.stages[stage].curve != nullptr ? layout.stages[stage].curve->work() : 0;
    for (size_t stage = begin; stage < end; ++stage) {
      const Layout::Stage &tiled = layout.stages[stage];
      if (tiled.curve == nullptr || plan.shares(stage))
        continue;
      const double own = tiled.curve->work() * real(chip.pcus);
      const double tokens = graph.tasks[tiled.task].tokens * layout.interleaving.overlap;
      const double wanted = std::max(std::ceil(own / (ownStagePace * work)),
                                     std::sqrt(own / (tokens * layout.cycles)));
      const bool isPinned = problem.nest(stage).hints.units.pcus != 0;
      allExtras += extras.emplace_back(stage, isPinned ? 0 : wanted - 1).second;
    }
  }
  const double granted =
      std::min(1.0, real(chip.pcus - plan.leastPcus()) / (2 * std::max(allExtras, 1.0)));
  int64_t pcus = 0;
  for (const auto [stage, extra] : extras) {
    Layout::Stage &tiled = layout.stages[stage];
    const int64_t most =
        std::max(problem.nest(stage).hints.units.pcus, 1 + static_cast<int64_t>(granted * extra));
    tiled.split = tiled.curve->upTo(most).size() - 1;
    graph.tasks[tiled.task].cycles = (*tiled.curve)[tiled.split].cycles;
    pcus += (*tiled.curve)[tiled.split].units;
  }
  return pcus;
}

void Evaluator::allocateTurn(const TurnPlan &plan, size_t turn, int64_t pcus) {
  const auto [begin, end] = plan.stagesOf(turn);
  const auto isClaimant = [&](size_t stage) {
    return layout.stages[stage].curve != nullptr && (plan.turns() == 1 || plan.shares(stage));
  };
  const size_t firstTask = layout.stages[begin].firstTask;
  const size_t sources =
      part.takePart(graph, firstTask,
                    end < problem.stageCount() ? layout.stages[end].firstTask : graph.tasks.size(),
                    layout.interleaving.overlap, /*isWarm=*/turn > 0 || problem.trips() > 1);
  sharing.claims.clear();
  for (size_t stage = begin; stage < end; ++stage)
    if (const Layout::Stage &tiled = layout.stages[stage]; isClaimant(stage))
      sharing.claims.push_back(
          {tiled.task - firstTask + sources, tiled.curve, problem.nest(stage).hints.units});
  sharing.share(part, pcus, problem.launchCycles() / static_cast<double>(plan.turns()));
  auto claim = sharing.claims.begin();
  for (size_t stage = begin; stage < end; ++stage)
    if (Layout::Stage &tiled = layout.stages[stage]; isClaimant(stage)) {
      tiled.split = claim++->split;
      graph.tasks[tiled.task].cycles = (*tiled.curve)[tiled.split].cycles;
    }
}

/// The placer lays each turn along the same line of PCUs, in the order of its stages.
void Evaluator::orderTurns(const TurnPlan &plan) {
  // Per turn that shares, its tasks, each after the position of its first PCU.
  std::vector<std::vector<std::pair<int64_t, size_t>>> lines;
  for (size_t turn = 0; turn < plan.turns(); ++turn) {
    int64_t position = 0;
    for (auto [stage, end] = plan.stagesOf(turn); stage < end; ++stage) {
      Layout::Stage &tiled = layout.stages[stage];
      tiled.turn = plan.shares(stage) ? static_cast<int64_t>(turn) + 1 : 0;
      if (tiled.turn == 0)
        continue;
      const Split &split = (*tiled.curve)[tiled.split];
      graph.tasks[tiled.task].sharesPcus = true;
      graph.tasks[tiled.task].idleCycles = split.idleShare * split.cycles;
      (position == 0 ? lines.emplace_back() : lines.back()).emplace_back(position, tiled.task);
      position += layout.tasks[tiled.task].units;
    }
  }
  const auto margin = static_cast<int64_t>(misalignment * real(chip.pcus));
  for (size_t line = 0; lines.size() > 1 && line < lines.size(); ++line)
    for (const auto &before = line == 0 ? lines.back() : lines[line - 1];
         const auto [position, task] : lines[line]) {
      const std::pair end(position + layout.tasks[task].units + margin, size_t{0});
      graph.tasks[task].follows = std::ranges::lower_bound(before, end)[-1].second;
    }
}

void Evaluator::allocatePcus(const TurnPlan &plan) {
  findCurves();
  const int64_t shared = chip.pcus - (plan.turns() > 1 ? allocateOwnPcus(plan) : 0);
  for (size_t turn = 0; turn < plan.turns(); ++turn)
    allocateTurn(plan, turn, shared);
  for (size_t stage = 0; stage < problem.stageCount(); ++stage) {
    const Layout::Stage &tiled = layout.stages[stage];
    if (tiled.curve == nullptr)
      continue;
    layout.tasks[tiled.task].units = (*tiled.curve)[tiled.split].units;
    size_t port = 0;
    for (; port < tiled.inputs.size(); ++port)
      reads[graph.tasks[tiled.task].firstChannel + port].vectors =
          tiled.curve->vectorsThrough(tiled.split, port) * concentrationOf(problem, stage, port);
    for (const size_t buffer : tiled.outputs)
      loads[buffer].writtenVectors = tiled.curve->vectorsThrough(tiled.split, port++);
  }
  orderTurns(plan);
}

} // namespace sn
