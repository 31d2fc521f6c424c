// Adds up what the simulator found for each execution of one section.

#pragma once

#include "runtime/Profile/Report.h"
#include "runtime/Sim/Timing.h"

namespace sn {

/// The executions of one section that had the same timing.
struct AlikeCalls {
  const SectionTiming *timing = nullptr;
  std::span<const Memory> memories;
  int64_t count = 0;
};

/// What does not depend on its executions.
SectionReport describeSection(const Netlist &netlist, const Fabric &fabric);

/// Its stages, buffers, links and traffic, on so many chips. It needs its `executionCycles`.
void addFigures(SectionReport &section, const Netlist &netlist, const Fabric &fabric, int64_t chips,
                std::span<const AlikeCalls> calls);

} // namespace sn
