#include "lib/Driver/SectionTiming.h"

#include "runtime/Base/Error.h"
#include "runtime/Sim/Timing.h"

namespace sn {
namespace {

Extents fullExtentsOf(const Pipeline &pipeline) {
  Extents extents;
  for (const PipelineStage &stage : pipeline.stages)
    for (const Loop &loop : stage.kernel.loops)
      if (!loop.extent.empty())
        extents[loop.extent] = std::max(extents[loop.extent], loop.size);
  return extents;
}

} // namespace

SectionTimer timeOnSimulator(std::shared_ptr<SolvedSections> solved, uint64_t seed) {
  return [solved = std::move(solved),
          seed](const Pipeline &pipeline, const Fabric &fabric,
                std::span<const Memory> memories) -> std::optional<double> {
    try {
      const SolvedSections::Solution &solution = solved->solve(pipeline, fabric, seed);
      Section section = configureUnits(pipeline, solution.placement);
      section.argumentCount = std::ssize(memories);
      section.switches = solution.routing.switches;
      return simulateTime({loadSection(section, fabric), fabric, fullExtentsOf(pipeline), memories})
          .cycles;
    } catch (const Error &) {
      // If no other mapping does better, the later passes meet the same fault and report it.
      return std::nullopt;
    }
  };
}

} // namespace sn
