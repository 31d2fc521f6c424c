#pragma once

#include "sn/PlaceRoute/Netlist.h"

#include <cstdlib>

namespace sn {

inline int hopsBetween(Site first, Site second) {
  return std::abs(first.row - second.row) + std::abs(first.column - second.column);
}

/// Lays stages and buffers out as compact blocks along a space-filling curve. The fabric must have
/// enough units of each kind, and then the result is legal. Each stage's seats are in the order of
/// its line.
Placement planFloor(const Pipeline &pipeline, std::span<const Connection> connections,
                    const Fabric &fabric);

} // namespace sn
