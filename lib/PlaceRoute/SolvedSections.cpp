#include "sn/PlaceRoute/SolvedSections.h"

#include "sn/PlaceRoute/Placer.h"

namespace sn {

SolvedSections::Problem::Problem(const Pipeline &pipeline, const Fabric &fabric)
    : tiles(fabric.tiles()), arch(fabric.arch()) {
  // The circuit lists every unit, and a section that was written by hand may ask for billions.
  requireSeats(pipeline, fabric);
  circuit = findCircuit(pipeline, fabric.arch());
  for (const SectionStage &stage : pipeline.stages)
    stages.emplace_back(stage.kernel.kind, stage.units(), stage.turn);
  for (const PipelineBuffer &buffer : pipeline.buffers)
    buffers.push_back(buffer.pmus);
}

template <typename Test>
const SolvedSections::Solution *SolvedSections::find(const Problem &problem, Test suits) const {
  const std::lock_guard lock(mutex);
  for (const auto &[known, solution] : solved)
    if (known == problem && suits(*solution))
      return solution.get();
  return nullptr;
}

const SolvedSections::Solution &SolvedSections::solve(const Pipeline &pipeline,
                                                      const Fabric &fabric, uint64_t seed) {
  Problem problem(pipeline, fabric);
  if (const Solution *known = find(problem, [&](const Solution &its) { return its.seed == seed; }))
    return *known;
  auto solution = std::make_unique<Solution>(Solution{sn::place(pipeline, fabric, seed), {}, seed});
  solution->routing = sn::route(pipeline, solution->placement, fabric);
  const std::lock_guard lock(mutex);
  return *solved.emplace_back(std::move(problem), std::move(solution)).second;
}

Placement SolvedSections::place(const Pipeline &pipeline, const Fabric &fabric,
                                uint64_t seed) const {
  const Solution *known =
      find({pipeline, fabric}, [&](const Solution &its) { return its.seed == seed; });
  return known != nullptr ? known->placement : sn::place(pipeline, fabric, seed);
}

Routing SolvedSections::route(const Pipeline &pipeline, const Placement &placement,
                              const Fabric &fabric) const {
  const Solution *known =
      find({pipeline, fabric}, [&](const Solution &its) { return its.placement == placement; });
  return known != nullptr ? known->routing : sn::route(pipeline, placement, fabric);
}

} // namespace sn
