#pragma once

#include "sn/Fusion/OperatorGraph.h"

#include <optional>

namespace sn::fusion {

/// The graph with each group drawn together into one vertex, kept free of cycles. It maintains a
/// topological order, and searches only between a new group's ends (Pearce and Kelly, "A dynamic
/// topological sort algorithm for directed acyclic graphs", 2006).
class Contraction {
public:
  explicit Contraction(const OperatorGraph &graph);

  /// Makes one vertex of `group`, which is ascending and in no earlier one. Does nothing, and
  /// returns false, if it would feed itself.
  bool tryContract(const std::vector<OperatorId> &group);

private:
  using Edges = std::vector<std::vector<OperatorId>>;

  /// The vertices with a rank in `[lowest, highest]` that `group` leads to, by rank. Nothing if one
  /// of them leads back.
  std::optional<std::vector<OperatorId>> reach(const std::vector<OperatorId> &group,
                                               const Edges &edges, size_t lowest, size_t highest);

  /// A vertex goes by its first operator, which holds the edges of them all.
  std::vector<OperatorId> vertexOf;
  Edges producers;
  Edges consumers;
  std::vector<size_t> ranks;
  /// Per vertex, the number of the last search that saw it.
  std::vector<size_t> lastVisits;
  size_t visit = 0;
};

} // namespace sn::fusion
