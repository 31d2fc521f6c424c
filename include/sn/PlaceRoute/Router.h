#pragma once

#include "sn/PlaceRoute/Netlist.h"

namespace sn {

struct Routing {
  /// In the order of their flows, which are numbered from 0.
  std::vector<SwitchSetting> switches;
  /// The busiest link's expected traffic over its bandwidth, with all stages of a turn running at
  /// once.
  double peakLinkLoad = 0;
};

/// Carries every connection on streams, with at most `network.flowsPerLink` on any link, and
/// spreads them to keep links within their bandwidth. Throws if it finds no way within the limit on
/// flows even with one stream per connection.
Routing route(const Pipeline &pipeline, const Placement &placement, const Fabric &fabric);

} // namespace sn
