// The definition of a match, tried on every assignment. It shares no code with the matcher.

#pragma once

#include "sn/Fusion/Matcher.h"

#include <algorithm>
#include <set>

namespace sn::fusion::oracle {

using Ids = std::set<OperatorId>;
/// Per node of the rule, an operator or nothing.
using Assignment = std::vector<std::optional<OperatorId>>;

struct Occurrence {
  Assignment assignment;
  Ids named;
  Ids operators;
};

/// Whether a path leads from `from` to `to` through casts and identities, which join `inner`.
inline bool feeds(const OperatorGraph &graph, OperatorId from, OperatorId to, Ids &inner) {
  bool found = false;
  for (const OperatorId input : graph[to].inputs) {
    if (input == from) {
      found = true;
    } else if (graph[input].isLookedThrough() && feeds(graph, from, input, inner)) {
      inner.insert(input);
      found = true;
    }
  }
  return found;
}

/// Whether the groups, and the other operators one by one, can be put in an order.
inline bool canBeOrdered(const OperatorGraph &graph, std::vector<Ids> groups) {
  for (OperatorId id = 0; id < graph.size(); ++id)
    if (std::ranges::none_of(groups, [&](const Ids &group) { return group.contains(id); }))
      groups.push_back({id});
  Ids done;
  for (size_t round = 0; round < groups.size(); ++round)
    for (const Ids &group : groups) {
      bool isReady = true;
      for (const OperatorId id : group)
        for (const OperatorId input : graph[id].inputs)
          isReady &= group.contains(input) || done.contains(input);
      if (isReady)
        done.insert(group.begin(), group.end());
    }
  return done.size() == graph.size();
}

/// For a rule with at most one choice, at which it takes the option at position `option`.
class Enumerator {
public:
  Enumerator(const OperatorGraph &graph, const Rule &rule, size_t option)
      : graph(graph), nodes(rule.pattern), option(option), isActive(nodes.size(), true) {
    for (const PatternNode &node : nodes)
      for (const size_t child : node.children)
        isActive[child] = false;
    for (size_t round = 0; round < nodes.size(); ++round)
      for (size_t node = 0; node < nodes.size(); ++node)
        for (const size_t child : childrenOf(node))
          isActive[child] = isActive[child] || isActive[node];
    assign();
  }

  std::vector<Occurrence> occurrences;

private:
  std::vector<size_t> childrenOf(size_t node) const {
    return nodes[node].isChoice() ? std::vector{nodes[node].children[option]}
                                  : nodes[node].children;
  }

  void assign() {
    if (assignment.size() == nodes.size())
      return check();
    const PatternNode &node = nodes[assignment.size()];
    Assignment candidates;
    if (!isActive[assignment.size()] || node.isChoice() || !node.required)
      candidates.emplace_back();
    for (OperatorId id = 0; isActive[assignment.size()] && id < graph.size(); ++id)
      if (std::ranges::count(node.opTypes, graph[id].type) != 0 &&
          std::ranges::count(assignment, std::optional(id)) == 0)
        candidates.emplace_back(id);
    for (const std::optional<OperatorId> candidate : candidates) {
      assignment.push_back(candidate);
      assign();
      assignment.pop_back();
    }
  }

  /// Edges from `parent` to the nodes with an operator that follow `node`.
  void addEdges(size_t parent, size_t node, std::set<std::pair<size_t, size_t>> &edges) const {
    for (const size_t child : childrenOf(node)) {
      if (assignment[child])
        edges.emplace(parent, child);
      else
        addEdges(parent, child, edges);
    }
  }

  void check() {
    Occurrence found{assignment};
    Ids context;
    std::set<std::pair<size_t, size_t>> edges;
    std::set<size_t> connected;
    for (size_t node = 0; node < nodes.size(); ++node)
      if (const std::optional<OperatorId> id = assignment[node]) {
        (nodes[node].included ? found.named : context).insert(*id);
        addEdges(node, node, edges);
        connected = {node};
      }
    found.operators = found.named;
    for (const auto &[parent, child] : edges) {
      Ids inner;
      if (!feeds(graph, assignment[parent].value_or(0), assignment[child].value_or(0), inner))
        return;
      if (nodes[parent].included && nodes[child].included)
        found.operators.merge(inner);
    }
    std::erase_if(found.operators, [&](OperatorId id) { return context.contains(id); });
    for (size_t round = 0; round < nodes.size(); ++round)
      for (const auto &[parent, child] : edges)
        if (connected.contains(parent) || connected.contains(child))
          connected.insert({parent, child});
    if (!found.named.empty() && connected.size() == found.named.size() + context.size())
      occurrences.push_back(std::move(found));
  }

  const OperatorGraph &graph;
  const std::vector<PatternNode> &nodes;
  size_t option;
  std::vector<bool> isActive;
  Assignment assignment;
};

} // namespace sn::fusion::oracle
