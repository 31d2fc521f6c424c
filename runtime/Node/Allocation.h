// Which tiles a run gets. This file touches neither the disk nor the clock.

#pragma once

#include "runtime/Node/Claims.h"
#include "runtime/Node/Launchers.h"
#include "runtime/Node/NodeConfig.h"

namespace sn {

/// So many of the node's tiles on each of so many RDUs.
struct TileDemand {
  int64_t rdus = 0;
  int64_t tilesPerRdu = 0;

  bool operator==(const TileDemand &) const = default;
};

/// What a program that uses `tiles` of each of `chips` chips like `arch` asks of the node. On
/// another kind of chip it takes the same share of an RDU, rounded up.
TileDemand demandOf(const Arch &arch, int64_t chips, int64_t tiles, const NodeConfig &node);

/// How many processes with this demand the empty node has room for.
int64_t roomFor(TileDemand demand, const NodeConfig &node);

struct AllocationProblem {
  TileDemand demand;
  /// Those of the other processes.
  std::span<const Claim> claims;
  /// What the process has now, and would like to keep.
  std::span<const HeldTile> held;
  std::optional<SlurmJob> job;
  double now = 0;
};

/// The tiles, RDU by RDU, or nothing if the process must wait. Throws `GrantExceeded`.
///
/// Partly used RDUs are filled first, so that whole ones stay free. The tiles of a process that has
/// long been idle are taken only where free ones do not suffice; this is what keeps processes that
/// wait for each other from waiting forever. A job shares no RDU with others and lends nothing.
std::optional<std::vector<TileId>> allocateTiles(const NodeConfig &node,
                                                 const AllocationProblem &problem);

} // namespace sn
