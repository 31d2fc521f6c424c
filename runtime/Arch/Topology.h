// What the links between chips make of the bytes that are sent over them. `docs/parallelism.md`
// gives the rules.

#pragma once

#include "runtime/Arch/Arch.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

namespace sn {

inline constexpr std::array<std::string_view, 3> topologyNames = {"all_to_all", "ring", "switch"};

inline std::string_view nameOf(Topology topology) {
  return topologyNames[static_cast<size_t>(topology)];
}
std::optional<Topology> parseTopology(std::string_view name);

/// The time of a pattern of traffic in which each of several chips receives equally much.
struct LinkCost {
  /// How long the busiest link of each kind is occupied, per byte that one chip receives.
  double chipLinkCyclesPerByte = 0;
  double nodeLinkCyclesPerByte = 0;
  /// Until a first byte has arrived from every sender.
  double latencyCycles = 0;

  double cyclesPerByte() const { return std::max(chipLinkCyclesPerByte, nodeLinkCyclesPerByte); }
};

/// Each of `chips` chips, which fill one node before the next, receives from all the others: the
/// same as they do, or if the exchange `scatters`, a part that is meant for it alone.
LinkCost exchangeCost(const Arch &arch, int64_t chips, bool scatters);

/// Each of `senders` chips in a row sends to the chip `distance` further on in its node, where
/// `chips` are in use. They use as many ports as lead that way.
LinkCost shiftCost(const Arch &arch, int64_t chips, int64_t senders, int64_t distance);

/// Each of `senders` chips of one node sends to a chip of another.
LinkCost crossingCost(const Arch &arch, int64_t senders);

} // namespace sn
