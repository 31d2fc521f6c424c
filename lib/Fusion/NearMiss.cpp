// Searches again as if no operator were taken, and from every node, since the first may be the one
// that is missing.

#include "lib/Fusion/NearMiss.h"

#include "lib/Fusion/PatternSearch.h"
#include "runtime/Base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace sn::fusion {
namespace {

constexpr int64_t maxStepsPerRule = 10 * maxSearchSteps;

std::string wantedBy(const PatternNode &node) {
  return fmt::format("node {} wants {}{}", quote(node.name), join(node.opTypes, " or "),
                     node.module ? " in " + quote(*node.module) : "");
}

Finding describe(const GraphIndex &graph, const Pattern &pattern, const DeadEnd &end) {
  const Pattern::Node &node = pattern.nodes[end.node];
  std::string found = "nothing";
  if (end.found) {
    const Operator &there = graph[*end.found];
    found = there.type.empty() ? "an unnamed operation" : there.type;
    if (node.fits(there))
      found += " without the node's other edges";
    else if (node.written->module)
      found += " in " + quote(there.module);
  }
  return {fmt::format("its nearest miss has {} of {} nodes; {} {} {} (node {}), but finds {}",
                      end.foundNodes, pattern.nodes.size(), wantedBy(*node.written),
                      end.neighbourIsParent ? "after" : "before", graph[end.neighbourOperator].type,
                      quote(pattern.nodes[end.neighbour].written->name), found),
          end.found.value_or(end.neighbourOperator)};
}

/// For an occurrence of the whole pattern that was not fused.
Finding describe(const GraphIndex &graph, const Match &match, std::span<const Rule *const> owners) {
  for (const OperatorId id : match.operators)
    if (const Rule *owner = owners[id])
      return {fmt::format("its pattern is here, but rule {}, of priority {}, took this {} first",
                          quote(owner->name), owner->priority, graph[id].type),
              id};
  return {"its pattern is here, but the group would feed itself through an operator outside it; "
          "add that one to the pattern",
          match.operators.back()};
}

Finding findNearest(const GraphIndex &graph, const Rule &rule,
                    std::span<const Rule *const> owners) {
  const std::vector<Pattern> patterns = resolveChoices(rule);
  Finding nearest{
      fmt::format("{}, and the model has none", wantedBy(*patterns.front().nodes.front().written))};
  std::pair<size_t, bool> bestScore;
  int64_t steps = 0;
  for (const Pattern &pattern : patterns) {
    auto accept = [&](const Match &match) {
      if (!match.operators.empty())
        nearest = describe(graph, match, owners);
      return !match.operators.empty();
    };
    auto onDeadEnd = [&](const DeadEnd &end) {
      if (const std::pair score(end.foundNodes, end.found.has_value()); score > bestScore) {
        bestScore = score;
        nearest = describe(graph, pattern, end);
      }
    };
    for (size_t node = 0; node < pattern.nodes.size(); ++node) {
      PatternSearch search(graph, pattern, node,
                           {[](OperatorId) { return true; }, accept, onDeadEnd});
      for (const OperatorId start : graph.ofTypes(pattern.nodes[node].tracedNames)) {
        if (search.runFrom(start))
          return nearest;
        steps += search.steps();
        if (steps > maxStepsPerRule)
          return nearest;
      }
    }
  }
  return nearest;
}

} // namespace

Finding explainMiss(const GraphIndex &graph, const Rule &rule,
                    std::span<const Rule *const> owners) {
  Finding finding = findNearest(graph, rule, owners);
  finding.message = fmt::format("rule {} did not match: {}", quote(rule.name), finding.message);
  return finding;
}

} // namespace sn::fusion
