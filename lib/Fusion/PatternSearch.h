// Finds one occurrence of a pattern around a given operator, by backtracking.

#pragma once

#include "lib/Fusion/GraphIndex.h"
#include "lib/Fusion/Pattern.h"
#include "sn/Fusion/Matcher.h"

#include <functional>

namespace sn::fusion {

/// Subgraph matching is NP-complete, so the work around one operator is bounded.
inline constexpr int64_t maxSearchSteps = 50'000;

/// A node for which a search found no operator.
struct DeadEnd {
  /// How many other nodes had one.
  size_t foundNodes = 0;
  size_t node = 0;
  /// A node next to it that had one, and that operator.
  size_t neighbour = 0;
  OperatorId neighbourOperator = 0;
  bool neighbourIsParent = false;
  /// What stands there instead.
  std::optional<OperatorId> found;
};

class PatternSearch {
public:
  struct Client {
    /// Whether an included node may have this operator.
    std::function<bool(OperatorId)> isFree;
    /// Gets each occurrence, the preferred one first, until it returns true.
    std::function<bool(const Match &)> accept;
    /// Optional.
    std::function<void(const DeadEnd &)> onDeadEnd;
  };

  PatternSearch(const GraphIndex &graph, const Pattern &pattern, size_t startNode, Client client);

  /// Whether the client accepted an occurrence in which the start node has this operator.
  bool runFrom(OperatorId start);
  /// Of the last run. More than `maxSearchSteps` means that it was cut short.
  int64_t steps() const { return stepCount; }

private:
  /// The nodes with an operator that a node must be joined to, looking through absent ones.
  struct Neighbours {
    std::vector<size_t> parents;
    std::vector<size_t> children;
  };
  using Edges = std::vector<size_t> Pattern::Node::*;

  bool hasOperator(size_t node) const;
  std::vector<size_t> neighboursAlong(size_t node, Edges edges) const;
  const std::vector<OperatorId> &candidatesFor(const Neighbours &neighbours) const;
  bool mayHave(size_t node, OperatorId candidate, const Neighbours &neighbours) const;
  bool mayBeAbsent(size_t node, const Neighbours &neighbours) const;
  bool extend();
  bool decide(size_t node, const Neighbours &neighbours);
  bool extendWith(size_t node, OperatorId value);
  bool finish();
  DeadEnd describeDeadEnd(size_t node, const Neighbours &neighbours) const;

  const GraphIndex &graph;
  const Pattern &pattern;
  Client client;
  /// The order in which nodes are decided, from the start node outwards.
  std::vector<size_t> order;
  /// Per node: an operator, `undecided` or `absent`.
  std::vector<OperatorId> binding;
  int64_t stepCount = 0;
};

} // namespace sn::fusion
