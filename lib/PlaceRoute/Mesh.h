#pragma once

#include "lib/PlaceRoute/Stream.h"

#include <array>

namespace sn {

struct RoutedStream {
  Stream stream;
  StreamTree tree;
  std::vector<Hop> hops;
};

/// The links, what is on them and what they cost, and the search for a cheap tree over them.
class Mesh {
public:
  /// Streams load a link only in their own turn.
  Mesh(const Fabric &fabric, size_t turns);

  /// Gives the stream a new tree, grown from its first terminal by a cheap path from each of the
  /// others, and charges the links for it. A path also pays for part of the way on through the tree
  /// (Alpert and others' Prim-Dijkstra trees, 1995), or the tree would be one long, busy trunk.
  void add(RoutedStream &routed);
  void remove(const RoutedStream &routed) { charge(routed, -1); }

  bool exceedsFlows(const RoutedStream &routed) const;
  /// Whether it adds much to a link that is over its bandwidth, and is not alone there.
  bool overloads(const RoutedStream &routed) const;
  /// Makes congested links dearer, and returns the number of those with too many flows.
  int64_t raisePrices();
  double peakLoad() const;

private:
  static constexpr int none = -1;

  /// One direction of a link.
  struct Link {
    int flows = 0;
    float history = 0;
  };
  struct Switch {
    Site site;
    std::array<int, 4> neighbours{};
    /// Its number in the tree being grown.
    int treeNode = none;
    /// In that tree, the cost of the way from a source.
    float depth = 0;
    /// The last search that reached it, at what cost, and the way back to that search's start.
    int64_t search = 0;
    float cost = 0;
    Direction back = Direction::North;
  };
  struct Candidate {
    float estimate;
    int index;
    float cost;

    bool operator>(const Candidate &other) const {
      return estimate != other.estimate ? estimate > other.estimate : index > other.index;
    }
  };

  int indexOf(Site site) const { return site.row * columns + site.column; }
  int neighbour(int index, Direction direction) const {
    return switches[index].neighbours[static_cast<size_t>(direction)];
  }
  static size_t linkOf(int index, Direction direction) {
    return 4 * static_cast<size_t>(index) + static_cast<size_t>(direction);
  }
  size_t linkOf(const Hop &hop) const { return linkOf(indexOf(hop.from), hop.direction); }

  void charge(const RoutedStream &routed, int sign);
  /// On top of the hop itself, for a stream of this load.
  float priceOf(size_t link, const Stream &stream) const;
  void enterTree(int index, int treeNode);
  int searchForTree(int start, const Terminal &terminal, const Stream &stream);
  void offer(int index, float cost, Direction back);

  int columns;
  int64_t flowLimit;
  std::vector<Switch> switches;
  /// Four per switch, leaving it.
  std::vector<Link> links;
  /// Per turn and link.
  std::vector<std::vector<float>> loads;
  float excessFlowPrice;

  /// The switches of the tree being grown, and the corners of the least rectangle around them.
  std::vector<int> inTree;
  Site northWest;
  Site southEast;
  /// Of the source that joined it last.
  Site source;
  int64_t searches = 0;
  std::vector<Candidate> frontier;
};

} // namespace sn
