// Negotiated congestion (McMurchie and Ebeling, "PathFinder", 1995). Streams may at first exceed a
// link's limit on flows; the price of doing so rises until those with another way take it.

#include "sn/PlaceRoute/Router.h"

#include "dialects/Flow/Turns.h"
#include "lib/PlaceRoute/Mesh.h"
#include "runtime/Base/Error.h"

#include <algorithm>
#include <cmath>

namespace sn {
namespace {

constexpr int64_t maxStreamsPerConnection = 32;
/// Of a link. Thinner streams spread more evenly, but take longer to route.
constexpr double loadPerStream = 0.25;
/// Rounds of negotiation before the connections in dispute give up half their streams.
constexpr int roundsBeforeMerging = 6;
/// Rounds of negotiation, once there is nothing left to merge.
constexpr int roundsBeforeFailing = 150;
/// Rounds in which streams also leave links that are over their bandwidth.
constexpr int balancingRounds = 3;

class Router {
public:
  Router(const Pipeline &pipeline, const Placement &ofUnits, const Fabric &fabric)
      : placement(ofUnits), fabric(fabric), mesh(fabric, turnCountOf(pipeline)) {
    Circuit circuit = findCircuit(pipeline, fabric.arch());
    for (size_t stage = 0; stage < circuit.lines.size(); ++stage)
      for (size_t position = 0; const int64_t unit : circuit.lines[stage])
        placement.stages[stage][position++] = ofUnits.stages[stage][unit];
    connections = std::move(circuit.connections);
    streams.resize(connections.size());
    // Heavy connections lose most by a detour, so they choose first.
    std::ranges::stable_sort(connections, std::greater(), &Connection::load);
    const auto most = static_cast<double>(maxStreamsPerConnection);
    for (size_t index = 0; index < connections.size(); ++index) {
      const double wanted = std::ceil(connections[index].load / loadPerStream);
      divide(index, static_cast<int64_t>(std::clamp(wanted, 1.0, most)));
    }
  }

  Routing run() {
    for (int round = 1, lastMerge = 0;; ++round) {
      const int64_t disputed = mesh.raisePrices();
      if (disputed == 0 && round > balancingRounds)
        return collect();
      if (round - lastMerge > roundsBeforeMerging && mergeStreams(round - lastMerge))
        lastMerge = round;
      if (round - lastMerge > roundsBeforeFailing)
        fail("cannot be routed: {} links would carry more than the {} flows that one allows; cut "
             "the section, try another --seed or raise network.flows_per_link",
             disputed, fabric.arch().network.flowsPerLink);
      reroute(round <= balancingRounds);
    }
  }

private:
  void divide(size_t connection, int64_t count) {
    for (const RoutedStream &routed : streams[connection])
      mesh.remove(routed);
    streams[connection].clear();
    for (Stream &stream : divideIntoStreams(connections[connection], placement, count))
      mesh.add(streams[connection].emplace_back(RoutedStream{std::move(stream)}));
  }

  void reroute(bool balance) {
    for (std::vector<RoutedStream> &group : streams) {
      for (RoutedStream &routed : group) {
        if (!mesh.exceedsFlows(routed) && !(balance && mesh.overloads(routed)))
          continue;
        mesh.remove(routed);
        mesh.add(routed);
      }
    }
  }

  /// Halves the streams of the connections in dispute or, when that has long been no help, of all.
  bool mergeStreams(int fruitlessRounds) {
    const bool all = fruitlessRounds > 4 * roundsBeforeMerging;
    const auto inDispute = [&](const RoutedStream &routed) { return mesh.exceedsFlows(routed); };
    bool merged = false;
    for (size_t index = 0; index < streams.size(); ++index) {
      if (streams[index].size() == 1 || (!all && std::ranges::none_of(streams[index], inDispute)))
        continue;
      divide(index, std::ssize(streams[index]) / 2);
      merged = true;
    }
    return merged;
  }

  Routing collect() const {
    Routing routing{.peakLinkLoad = mesh.peakLoad()};
    int64_t flow = 0;
    for (const std::vector<RoutedStream> &group : streams)
      for (const RoutedStream &routed : group)
        routed.tree.appendSettings(flow++, routing.switches);
    return routing;
  }

  /// Each stage's seats are in the order of its line.
  Placement placement;
  const Fabric &fabric;
  Mesh mesh;
  std::vector<Connection> connections;
  /// Per connection.
  std::vector<std::vector<RoutedStream>> streams;
};

} // namespace

Routing route(const Pipeline &pipeline, const Placement &placement, const Fabric &fabric) {
  for (const auto *groups : {&placement.stages, &placement.buffers})
    for (const std::vector<Seat> &seats : *groups)
      for (Seat seat : seats)
        if (!fabric.contains(seat.site))
          fail("has a unit at ({}, {}), outside the tiles in use; place it again", seat.site.row,
               seat.site.column);
  return Router(pipeline, placement, fabric).run();
}

} // namespace sn
