#pragma once

#include "sn/PlaceRoute/Netlist.h"

namespace sn {

/// Throws if the fabric has too few units of some kind. Its work does not grow with their number.
void requireSeats(const Pipeline &pipeline, const Fabric &fabric);

/// Gives every unit a seat of its kind, near the units it talks to. The result depends only on the
/// arguments. Throws only as `requireSeats` does.
Placement place(const Pipeline &pipeline, const Fabric &fabric, uint64_t seed);

} // namespace sn
