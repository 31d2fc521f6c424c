// The time of one execution of a section, by discrete events. `docs/timing-model.md` has the rules.

#pragma once

#include "runtime/Profile/Report.h"
#include "runtime/Sim/LoopCursor.h"
#include "runtime/Sim/Netlist.h"
#include "runtime/Sim/Poll.h"

#include <array>

namespace sn {

struct StageTiming {
  int64_t firings = 0;
  /// By `Limit`.
  std::array<double, 5> busyCycles{};
  double inputStallCycles = 0;
  double outputStallCycles = 0;
  double flops = 0;
  double readBytes = 0;
  double writtenBytes = 0;
  /// Per port, what leaves or enters its buffer.
  std::vector<double> bufferBytes;
};

struct SectionTiming {
  int64_t cycles = 0;
  std::vector<StageTiming> stages;
  /// By link number.
  std::map<size_t, double> linkBytes;
  /// Those that were not skipped.
  int64_t simulatedFirings = 0;
};

/// All that a section's time depends on.
struct TimingProblem {
  const Netlist &netlist;
  const Fabric &fabric;
  const Extents &extents;
  /// Per argument.
  std::span<const Memory> memories;
};

/// Throws `Deadlock` if the section cannot finish.
SectionTiming simulateTime(const TimingProblem &problem, bool skipAhead = true,
                           const Poll &poll = {});

/// The first `count` firings to end, with times from the start of the execution.
std::vector<FiringReport> traceFirings(const TimingProblem &problem, int64_t count);

} // namespace sn
