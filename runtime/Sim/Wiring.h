#pragma once

#include "runtime/Sim/Netlist.h"

namespace sn {

/// Joins the stages' ports to the buffers that their streams reach. A stage whose packets back up
/// or never arrive gets a fault; streams that contradict each other throw `Error`.
void wire(Netlist &netlist, const Fabric &fabric);

} // namespace sn
