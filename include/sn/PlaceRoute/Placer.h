#pragma once

#include "sn/PlaceRoute/Netlist.h"

namespace sn {

/// Gives every unit a seat of its kind, near the units it talks to. The result depends only on the
/// arguments. Throws only if the fabric has too few units of some kind.
Placement place(const Pipeline &pipeline, const Fabric &fabric, uint64_t seed);

} // namespace sn
