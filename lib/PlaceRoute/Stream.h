// A stream: one flow id, on a tree of switches that joins some sources to their sinks.

#pragma once

#include "sn/PlaceRoute/Netlist.h"

namespace sn {

/// A port at which a stream starts or ends.
struct Terminal {
  Seat seat;
  int port = 0;
  bool isSource = false;
  /// Which 64ths of the stream's PMUs it deals with. A source need not reach a sink with which it
  /// has none in common.
  uint64_t parts = 0;
  /// What it sends or wants of this stream, in links.
  double load = 0;
};

struct Stream {
  /// A source first, then in the order of their addresses, so that partners are close in the list.
  std::vector<Terminal> terminals;
  size_t sourceCount = 0;
  /// What its sources send, in links.
  double load = 0;
  /// Each sink takes a like part from every source.
  bool isMixed = true;
  /// Of its connection.
  size_t busyTurn = 0;
};

/// Divides the connection's sources into `count` contiguous groups, or as many as it has sources.
std::vector<Stream> divideIntoStreams(const Connection &connection, const Placement &placement,
                                      int64_t count);

/// One direction of the link between two switches.
struct Hop {
  Site from;
  Direction direction = Direction::North;
  /// In links.
  double load = 0;
};

/// An undirected tree that spans a stream's terminals. Each direction of a branch is used only if a
/// source behind it has something for a sink beyond it.
class StreamTree {
public:
  void clear();
  /// These return the switch's number.
  int addRoot(Site site);
  int addSwitch(Site site, int parent, Direction fromParent);
  void addTerminal(int node, const Terminal &terminal);

  /// Works out what crosses each branch, once the tree is whole.
  std::vector<Hop> findHops(const Stream &stream);
  /// Needs `findHops` to have run.
  void appendSettings(int64_t flow, std::vector<SwitchSetting> &settings) const;

private:
  static constexpr int none = -1;

  /// The terminals that lie beyond an arm.
  struct Beyond {
    uint64_t offered = 0;
    uint64_t wanted = 0;
    /// Of what they send, how much arrives by this arm.
    double sentLoad = 0;
    /// Of what they want, how much may have to leave by this arm.
    double wantedLoad = 0;
  };
  /// A way into and out of a switch.
  struct Arm {
    SwitchPort port;
    int node = 0;
    /// The next arm of the same switch.
    int next = none;
    Beyond beyond;
  };
  struct Node {
    Site site;
    int firstArm = none;
  };

  int addArm(int node, SwitchPort port, Beyond beyond);
  /// Takes each end of each branch as `near`, and calls `visit(near, far, other)` for every other
  /// arm of the far end's switch. By then `other` has had all its own calls as `near`.
  template <typename Visit>
  void sweep(Visit visit);

  std::vector<Node> nodes;
  std::vector<Arm> arms;
  /// The parent's arm of each branch, parents first. The child's is the one after it.
  std::vector<int> branches;
};

} // namespace sn
