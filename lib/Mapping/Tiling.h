#pragma once

#include "dialects/Flow/Pipeline.h"
#include "lib/Mapping/Schedule.h"

namespace sn {

struct TiledSection {
  /// Each stage has one unit, and each buffer the PMUs that its capacity needs. Off-chip operands
  /// are given as tensors of the nest graph.
  Pipeline pipeline;
  /// Per stage.
  std::vector<StageOrigin> origins;
};

/// Tiles the section's nests, and adds the loads and stores between them and off-chip memory.
TiledSection applySchedule(ScheduleProblem &problem, const Schedule &schedule);

} // namespace sn
