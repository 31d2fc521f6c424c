// The time of a section, by discrete events. `docs/timing-model.md` has the rules.

#pragma once

#include "runtime/Sim/Handovers.h"
#include "runtime/Sim/Poll.h"
#include "runtime/Sim/Raggedness.h"
#include "runtime/Sim/Speedups.h"

#include <array>

namespace sn {

/// What the arithmetic alone takes, on the chip as it is.
struct ComputeCycles {
  double ofSlowestUnit = 0;
  /// Summed over the units; and the same were every multiplier in use, for a contraction.
  double ofAllUnits = 0;
  double atPeak = 0;
};

struct StageTiming {
  int64_t firings = 0;
  /// By `Limit`.
  std::array<double, limitCount> busyCycles{};
  /// Includes the wait for a turn on shared PCUs.
  double inputStallCycles = 0;
  double outputStallCycles = 0;
  ComputeCycles compute;
  /// How long the stage occupies its off-chip memory.
  double memoryCycles = 0;
  double flops = 0;
  double readBytes = 0;
  double writtenBytes = 0;
  /// Per port, what leaves or enters its buffer.
  std::vector<double> bufferBytes;
};

/// Of all the iterations that overlap.
struct SectionTiming {
  int64_t cycles = 0;
  /// The arithmetic of all the stages on that PCU.
  double busiestPcuCycles = 0;
  std::vector<StageTiming> stages;
  /// By link number. Empty under any speed-up.
  std::map<size_t, double> linkBytes;
  /// The firings that were not skipped.
  int64_t simulatedFirings = 0;
  /// In cycles, of the iterations that were simulated.
  std::vector<double> iterationEnds;
};

/// All that a section's time depends on.
struct TimingProblem {
  const Netlist &netlist;
  const Fabric &fabric;
  const Extents &extents;
  /// Per argument.
  std::span<const Memory> memories;
  Speedups speedups;
  Overlap overlap;
  Lengths lengths;
};

/// Throws `Error` if the section's time is too long to count.
int64_t wholeCycles(double cycles, const Netlist &netlist);

/// Throws `Deadlock` if the section cannot finish.
SectionTiming simulateTime(const TimingProblem &problem, bool skipAhead = true,
                           const Poll &poll = {});

/// The first `count` firings to end, with times from the start of the execution.
std::vector<FiringReport> traceFirings(const TimingProblem &problem, int64_t count);

} // namespace sn
