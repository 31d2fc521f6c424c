// In which order this computer makes a section's calls, and where their slots are.

#pragma once

#include "runtime/Sim/Poll.h"
#include "runtime/Sim/ValuePlan.h"

namespace sn {

/// An order of the calls that tokens and credits allow, and the slots' places in the scratchpad.
struct Schedule {
  /// The stage of each call.
  std::vector<uint32_t> calls;
  /// A byte offset for each time that a port moves to a slot, in the order of calls and ports.
  std::vector<int64_t> slots;
  int64_t scratchpadBytes = 0;
};

/// The section must be free of deadlock.
Schedule scheduleCalls(const Netlist &netlist, std::span<const StagePlan> stages, const Poll &poll);

} // namespace sn
