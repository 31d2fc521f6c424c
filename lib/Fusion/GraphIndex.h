#pragma once

#include "sn/Fusion/OperatorGraph.h"

#include <span>
#include <unordered_map>

namespace sn::fusion {

/// Per operator, those that read it, ascending.
std::vector<std::vector<OperatorId>> consumersOf(const OperatorGraph &graph);

/// Sorts, and drops repeats.
void normalize(std::vector<OperatorId> &operators);

/// The edges that patterns see: the graph's own, and those through casts and identities. All lists
/// are ascending.
class GraphIndex {
public:
  explicit GraphIndex(const OperatorGraph &graph);

  const Operator &operator[](OperatorId id) const { return graph[id]; }
  const std::vector<OperatorId> &producers(OperatorId id) const { return producerLists[id]; }
  const std::vector<OperatorId> &consumers(OperatorId id) const { return consumerLists[id]; }
  bool feeds(OperatorId producer, OperatorId consumer) const;
  /// What the edges from `producer` to `consumer` look through.
  std::vector<OperatorId> between(OperatorId producer, OperatorId consumer) const;
  std::vector<OperatorId> ofTypes(std::span<const std::string> types) const;

private:
  /// `input`, then whatever it passes on, and so on.
  std::vector<OperatorId> sourcesOf(OperatorId input) const;

  const OperatorGraph &graph;
  std::vector<std::vector<OperatorId>> producerLists;
  std::vector<std::vector<OperatorId>> consumerLists;
  std::unordered_map<std::string, std::vector<OperatorId>> byType;
};

} // namespace sn::fusion
