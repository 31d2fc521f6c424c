#include "lib/PlaceRoute/Mesh.h"

#include "lib/PlaceRoute/FloorPlan.h"

#include <algorithm>

namespace sn {
namespace {

/// Loads are counted this much larger, as the estimate of a tree that merges is often too low.
constexpr double headroom = 1.5;

// Prices, in hops.
constexpr float firstExcessFlowPrice = 4;
constexpr float maxExcessFlowPrice = 1000;
constexpr float excessFlowPriceGrowth = 1.3F;
constexpr float historyPrice = 1;
constexpr float sharingPrice = 6;
constexpr float overloadPrice = 40;
/// Overestimating the distance left makes the search head straight for the tree.
constexpr float greed = 1.5F;
/// What a path pays of the way on to a source, and the most that it goes to avoid a detour there.
constexpr float radialShare = 0.4F;
constexpr float longestDetour = 4;

constexpr std::array directions = {Direction::North, Direction::East, Direction::South,
                                   Direction::West};

/// Only what a stream adds to the trouble of others counts: its own load follows it everywhere.
float loadPrice(float othersLoad, float load) {
  const float own = std::min(load, 1.0F);
  const float overload = std::clamp(othersLoad + own - 1, 0.0F, own);
  return (sharingPrice * own + overloadPrice * overload) * std::max(othersLoad, 0.0F);
}

} // namespace

Mesh::Mesh(const Fabric &fabric, size_t turns)
    : columns(fabric.columns()), flowLimit(fabric.arch().network.flowsPerLink),
      switches(static_cast<size_t>(fabric.rows() * columns)), links(4 * switches.size()),
      loads(turns, std::vector<float>(links.size())), excessFlowPrice(firstExcessFlowPrice) {
  for (int index = 0; Switch &entry : switches) {
    entry.site = {index / columns, index % columns};
    for (Direction direction : directions) {
      const std::optional<Site> next = fabric.neighbour(entry.site, direction);
      entry.neighbours[static_cast<size_t>(direction)] = next ? indexOf(*next) : none;
    }
    ++index;
  }
}

void Mesh::add(RoutedStream &routed) {
  const Site root = routed.stream.terminals.front().seat.site;
  routed.tree.clear();
  source = northWest = southEast = root;
  switches[indexOf(root)].depth = 0;
  enterTree(indexOf(root), routed.tree.addRoot(root));
  for (const Terminal &terminal : routed.stream.terminals) {
    const int start = indexOf(terminal.seat.site);
    for (int at = searchForTree(start, terminal, routed.stream); at != start;) {
      const Direction back = switches[at].back;
      const int next = neighbour(at, back);
      enterTree(next, routed.tree.addSwitch(switches[next].site, switches[at].treeNode, back));
      switches[next].depth =
          switches[at].depth + 1 + loads[routed.stream.busyTurn][linkOf(at, back)];
      at = next;
    }
    if (terminal.isSource) {
      source = terminal.seat.site;
      switches[start].depth = 0;
    }
    routed.tree.addTerminal(switches[start].treeNode, terminal);
  }
  for (int index : inTree)
    switches[index].treeNode = none;
  inTree.clear();
  routed.hops = routed.tree.findHops(routed.stream);
  charge(routed, 1);
}

bool Mesh::exceedsFlows(const RoutedStream &routed) const {
  return std::ranges::any_of(routed.hops,
                             [&](const Hop &hop) { return links[linkOf(hop)].flows > flowLimit; });
}

bool Mesh::overloads(const RoutedStream &routed) const {
  return std::ranges::any_of(routed.hops, [&](const Hop &hop) {
    const int flows = links[linkOf(hop)].flows;
    const float load = loads[routed.stream.busyTurn][linkOf(hop)];
    return load > 1 && flows > 1 && hop.load * headroom * flows > load / 2;
  });
}

int64_t Mesh::raisePrices() {
  excessFlowPrice = std::min(excessFlowPrice * excessFlowPriceGrowth, maxExcessFlowPrice);
  int64_t disputed = 0;
  for (size_t index = 0; index < links.size(); ++index) {
    Link &link = links[index];
    if (link.flows > flowLimit ||
        std::ranges::any_of(loads, [&](const auto &ofTurn) { return ofTurn[index] > 1; }))
      link.history += historyPrice;
    disputed += link.flows > flowLimit ? 1 : 0;
  }
  return disputed;
}

double Mesh::peakLoad() const {
  float peak = 0;
  for (const std::vector<float> &ofTurn : loads)
    peak = std::max(peak, std::ranges::max(ofTurn));
  return peak / headroom;
}

void Mesh::charge(const RoutedStream &routed, int sign) {
  for (const Hop &hop : routed.hops) {
    links[linkOf(hop)].flows += sign;
    loads[routed.stream.busyTurn][linkOf(hop)] += static_cast<float>(sign * hop.load * headroom);
  }
}

float Mesh::priceOf(size_t index, const Stream &stream) const {
  const Link &link = links[index];
  const auto excess = static_cast<float>(std::max<int64_t>(link.flows + 1 - flowLimit, 0));
  return link.history + excess * excessFlowPrice * (1 + link.history) +
         loadPrice(loads[stream.busyTurn][index], static_cast<float>(stream.load * headroom));
}

void Mesh::enterTree(int index, int treeNode) {
  switches[index].treeNode = treeNode;
  inTree.push_back(index);
  const auto [row, column] = switches[index].site;
  northWest = {std::min(northWest.row, row), std::min(northWest.column, column)};
  southEast = {std::max(southEast.row, row), std::max(southEast.column, column)};
}

/// A* from `start` to any switch of the tree, which it returns.
int Mesh::searchForTree(int start, const Terminal &terminal, const Stream &stream) {
  // With several sources, one of them may send the other way along this path.
  const bool twoWay = stream.sourceCount > 1;
  ++searches;
  frontier.clear();
  offer(start, 0, Direction::North);
  while (true) {
    std::ranges::pop_heap(frontier, std::greater());
    const Candidate best = frontier.back();
    frontier.pop_back();
    if (best.cost > switches[best.index].cost)
      continue;
    if (switches[best.index].treeNode != none)
      return best.index;
    // No later path can beat this, so each switch is expanded once.
    switches[best.index].cost = -1;
    for (Direction direction : directions) {
      const int next = neighbour(best.index, direction);
      if (next == none)
        continue;
      const size_t away = linkOf(best.index, direction);
      const size_t towards = linkOf(next, opposite(direction));
      const size_t used = terminal.isSource ? away : towards;
      const size_t reverse = terminal.isSource ? towards : away;
      const float price = 1 + priceOf(used, stream) + (twoWay ? priceOf(reverse, stream) / 2 : 0);
      offer(next, best.cost + price, opposite(direction));
    }
  }
}

void Mesh::offer(int index, float cost, Direction back) {
  Switch &entry = switches[index];
  if (entry.search == searches && entry.cost <= cost)
    return;
  entry.search = searches;
  entry.cost = cost;
  entry.back = back;
  const auto [row, column] = entry.site;
  const int hopsLeft = std::max({northWest.row - row, row - southEast.row, 0}) +
                       std::max({northWest.column - column, column - southEast.column, 0});
  const auto straight = static_cast<float>(hopsBetween(entry.site, source));
  const float detour = entry.treeNode == none ? 0
                                              : std::clamp(radialShare * (entry.depth - straight),
                                                           0.0F, longestDetour);
  frontier.push_back({cost + (greed - radialShare) * static_cast<float>(hopsLeft) +
                          radialShare * straight + detour,
                      index, cost});
  std::ranges::push_heap(frontier, std::greater());
}

} // namespace sn
