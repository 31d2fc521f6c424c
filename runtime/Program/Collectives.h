// What a section sends between chips.

#pragma once

#include "runtime/Arch/Topology.h"
#include "runtime/Program/Program.h"

namespace sn {

struct Collective {
  /// `all_reduce`, `all_gather`, `reduce_scatter` or `all_to_all`; or between launches, `send`.
  std::string kind;
  /// What one chip receives in one call of the section.
  int64_t bytes = 0;

  auto operator<=>(const Collective &) const = default;
};

inline LinkCost exchangeCost(const Arch &arch, const Kernel &exchange) {
  return exchangeCost(arch, chipsOf(exchange), /*scatters=*/exchange.counters.size() > 1);
}

/// What one chip receives in all the firings of an exchange.
double receivedBytes(const Kernel &exchange);

/// One per exchange, in the order of the stages.
std::vector<Collective> findCollectives(const Section &section);

} // namespace sn
