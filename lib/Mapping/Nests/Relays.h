#pragma once

#include "lib/Mapping/Nests/NestGraph.h"

namespace sn {

/// The nest that a stage is there for, counted from its section's first.
struct StageOrigin {
  size_t nest = 0;
  /// If not, the stage only moves one of the nest's operands.
  bool runsIt = true;
};

/// A section on its own, with only the tensors that it touches.
struct RelayedSection {
  NestGraph graph;
  /// Per nest of `graph`.
  std::vector<StageOrigin> origins;
  /// Per tensor of `graph`, the tensor of the whole graph that it is, or is a copy of.
  std::vector<size_t> wholeTensors;
};

/// A PMU holds only `mostReaders` read patterns. Where a tensor of the section has more, its last
/// pattern feeds a *relay*: a copy into another buffer, which serves the remaining readers.
/// Returns nothing if no relay is needed, or none would help.
std::optional<RelayedSection> addRelays(const NestGraph &graph, NestRange range,
                                        int64_t mostReaders);

} // namespace sn
