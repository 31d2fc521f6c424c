// How this computer gets a section's values: which calls, on which memory.

#pragma once

#include "runtime/Sim/Alias.h"
#include "runtime/Sim/Bounds.h"
#include "runtime/Sim/LoopCursor.h"
#include "runtime/Sim/Netlist.h"

namespace sn {

/// Where a port's elements are: in an argument, in a buffer's slots, or, if it touches none,
/// nowhere.
struct PortPlan {
  std::optional<size_t> argument;
  std::optional<size_t> buffer;
  /// In elements, from the start of the argument or slot.
  BlockAffine address;
};

struct StagePlan {
  /// A load or store that views have made needless.
  bool elided = false;
  /// Cut to their extents. A loop whose firings merge into one call has a single block.
  std::vector<Loop> loops;
  std::vector<PortPlan> ports;
};

std::vector<StagePlan> planStages(const Netlist &netlist, const Extents &extents,
                                  const Aliases &aliases);

} // namespace sn
