#include "runtime/Arch/Topology.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Real.h"
#include "runtime/Base/Shape.h"
#include "runtime/Base/Text.h"

namespace sn {
namespace {

/// Over all of a chip's ports.
double portCyclesPerByte(const Arch &arch) {
  if (arch.chipLink.ports == 0)
    fail("{} has no links between chips; use one chip, reduce gradients on the host, or set "
         "chip_link.ports",
         arch.name);
  return arch.clockGhz / (arch.chipLink.gigabytesPerSecond * real(arch.chipLink.ports));
}

double hopCycles(const Arch &arch) { return arch.chipLink.latencyNs * arch.clockGhz; }

/// A ring needs a second port to run both ways, and with two chips both ways are the same.
int64_t directionsOf(const Arch &arch, int64_t chips) {
  return arch.chipLink.ports > 1 && chips > 2 ? 2 : 1;
}

LinkCost exchangeInNode(const Arch &arch, int64_t chips, bool scatters) {
  const int64_t peers = chips - 1;
  if (peers == 0)
    return {};
  if (arch.chipLink.topology == Topology::Switch)
    return {portCyclesPerByte(arch), 0, 2 * hopCycles(arch)};
  if (arch.chipLink.topology == Topology::AllToAll)
    return {portCyclesPerByte(arch), 0,
            real(ceilDiv(peers, arch.chipLink.ports)) * hopCycles(arch)};
  // What all receive crosses each link once. What one receives also loads every link on its way.
  const int64_t directions = directionsOf(arch, chips);
  const int64_t distances = directions == 2 ? chips * chips / 4 : chips * peers / 2;
  return {portCyclesPerByte(arch) * (scatters ? real(distances) / real(peers) : 1), 0,
          real(ceilDiv(peers, directions)) * hopCycles(arch)};
}

} // namespace

std::optional<Topology> parseTopology(std::string_view name) {
  return enumNamed<Topology>(name, topologyNames);
}

LinkCost exchangeCost(const Arch &arch, int64_t chips, bool scatters) {
  const int64_t together = std::min(chips, arch.node.chips);
  LinkCost cost = exchangeInNode(arch, together, scatters);
  if (chips == together)
    return cost;
  // What all chips of a node receive enters it once.
  const LinkCost crossing = crossingCost(arch, scatters ? together : 1);
  cost.nodeLinkCyclesPerByte =
      crossing.nodeLinkCyclesPerByte * real(chips - together) / real(chips - 1);
  cost.latencyCycles += crossing.latencyCycles;
  return cost;
}

LinkCost shiftCost(const Arch &arch, int64_t chips, int64_t senders, int64_t distance) {
  if (arch.chipLink.topology != Topology::Ring)
    return {portCyclesPerByte(arch), 0,
            (arch.chipLink.topology == Topology::Switch ? 2 : 1) * hopCycles(arch)};
  const int64_t directions = directionsOf(arch, chips);
  const int64_t ahead = (distance % chips + chips) % chips;
  const int64_t hops = directions == 2 ? std::min(ahead, chips - ahead) : ahead;
  return {portCyclesPerByte(arch) * real(directions * std::min(senders, hops)), 0,
          real(hops) * hopCycles(arch)};
}

LinkCost crossingCost(const Arch &arch, int64_t senders) {
  return {0, real(senders) * arch.clockGhz / arch.nodeLink.gigabytesPerSecond,
          arch.nodeLink.latencyNs * arch.clockGhz};
}

} // namespace sn
