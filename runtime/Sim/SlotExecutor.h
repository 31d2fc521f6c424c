// Computes a section's values in the chip's own blocks, through slots and unit by unit, so that a
// wrong program gives the values that it would on the chip.

#pragma once

#include "runtime/Sim/Executor.h"

namespace sn {

std::unique_ptr<Executor> makeSlotExecutor(const Netlist &netlist, const Extents &extents,
                                           const Aliases &aliases, const Poll &poll);

} // namespace sn
