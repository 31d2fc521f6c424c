#include "lib/Driver/SectionTiming.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Real.h"
#include "runtime/Sim/Timing.h"

namespace sn {
namespace {

/// Sections are compared at their upper bounds.
Extents fullExtentsOf(const Pipeline &pipeline) {
  Extents extents;
  for (const SectionStage &stage : pipeline.stages)
    for (const Loop &loop : stage.kernel.loops)
      if (!loop.extent.empty())
        extents[loop.extent] = std::max(extents[loop.extent], loop.size * loop.extentUnit);
  return extents;
}

/// Only which regions are the same matters.
Overlap overlapOf(const Netlist &netlist, const SectionCalls &calls) {
  std::array<std::vector<Region>, 2> iterations;
  for (int64_t address = 0; std::vector<Region> &arguments : iterations)
    for (const Memory memory : calls.memories)
      arguments.push_back({memory, address++, 1});
  for (const auto [written, read] : calls.carried)
    iterations[1][read] = iterations[0][written];
  return {calls.count, findOverlap(netlist, iterations).handovers};
}

} // namespace

SectionTimer timeOnSimulator(std::shared_ptr<SolvedSections> solved, uint64_t seed) {
  return [solved = std::move(solved), seed](const Pipeline &pipeline, const Fabric &fabric,
                                            const SectionCalls &calls) -> std::optional<double> {
    try {
      const SolvedSections::Solution &solution = solved->solve(pipeline, fabric, seed);
      Section section = configureUnits(pipeline, solution.placement);
      section.argumentCount = std::ssize(calls.memories);
      section.switches = solution.routing.switches;
      const Netlist netlist = loadSection(section, fabric);
      const SectionTiming timing = simulateTime({netlist,
                                                 fabric,
                                                 fullExtentsOf(pipeline),
                                                 calls.memories,
                                                 {},
                                                 overlapOf(netlist, calls)});
      return real(timing.cycles) / real(calls.count);
    } catch (const Error &) {
      // If no other mapping does better, the later passes meet the same fault and report it.
      return std::nullopt;
    }
  };
}

SectionRouter tryRouting(std::shared_ptr<SolvedSections> solved, uint64_t seed) {
  return [solved = std::move(solved), seed](const Pipeline &pipeline, const Fabric &fabric) {
    try {
      solved->solve(pipeline, fabric, seed);
      return true;
    } catch (const Error &) {
      return false;
    }
  };
}

} // namespace sn
