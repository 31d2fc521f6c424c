#include "sn/Fusion/Matcher.h"

#include "lib/Fusion/Contraction.h"
#include "lib/Fusion/Declared.h"
#include "lib/Fusion/NearMiss.h"
#include "lib/Fusion/PatternSearch.h"
#include "runtime/Base/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace sn::fusion {
namespace {

/// A rule is dropped once so many of its searches were cut short.
constexpr int maxAbandonedSearches = 8;

/// Nodes of which every match has one: the first that is required and included, or else all that
/// are included.
std::vector<size_t> anchorsOf(const Pattern &pattern) {
  std::vector<size_t> anchors;
  for (size_t node = 0; node < pattern.nodes.size(); ++node) {
    const PatternNode &written = *pattern.nodes[node].written;
    if (written.included && written.required)
      return {node};
    if (written.included)
      anchors.push_back(node);
  }
  return anchors;
}

class Matcher {
public:
  Matcher(const OperatorGraph &graph, std::span<const Rule> rules)
      : operators(graph), graph(graph), rules(rules), contraction(graph), owners(graph.size()) {}

  Matching run(bool explain) {
    std::vector<size_t> order(rules.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](size_t rule) { return rules[rule].priority; });
    for (const size_t rule : order) {
      const size_t earlierMatches = result.matches.size();
      if (rules[rule].pattern.empty())
        takeDeclared(rule);
      else if (const std::optional<OperatorId> abandoned = apply(rule))
        result.warnings.push_back(
            {fmt::format("rule {} ({}) may miss matches: its search here passed the limit of {} "
                         "steps; give it fewer nodes that are optional or alike",
                         quote(rules[rule].name), rules[rule].place, maxSearchSteps),
             abandoned});
      else if (explain && result.matches.size() == earlierMatches)
        result.nearMisses.push_back(explainMiss(graph, rules[rule], owners));
    }
    return std::move(result);
  }

private:
  bool isFree(OperatorId id) const { return owners[id] == nullptr; }

  bool tryTake(size_t rule, const Match &match) {
    if (!std::ranges::all_of(match.operators, [&](OperatorId id) { return isFree(id); }) ||
        !contraction.tryContract(match.operators))
      return false;
    for (const OperatorId id : match.operators)
      owners[id] = &rules[rule];
    result.matches.push_back({rule, match.named, match.operators});
    return true;
  }

  void takeDeclared(size_t rule) {
    for (const std::vector<OperatorId> &group : declaredGroups(operators, rules[rule].name))
      if (!tryTake(rule, {rule, group, group}))
        result.warnings.push_back(
            {fmt::format("the op_fusion group {} is not fused, as it feeds itself by way of "
                         "operators outside it",
                         quote(rules[rule].name)),
             group.front()});
  }

  /// Returns an operator at which a search was cut short, if any was.
  std::optional<OperatorId> apply(size_t rule) {
    const PatternSearch::Client client{[&](OperatorId id) { return isFree(id); },
                                       [&](const Match &match) { return tryTake(rule, match); }};
    std::optional<OperatorId> abandoned;
    int abandonedCount = 0;
    for (const Pattern &pattern : resolveChoices(rules[rule]))
      for (const size_t anchor : anchorsOf(pattern)) {
        PatternSearch search(graph, pattern, anchor, client);
        for (const OperatorId start : graph.ofTypes(pattern.nodes[anchor].tracedNames)) {
          if (search.runFrom(start) || search.steps() <= maxSearchSteps)
            continue;
          abandoned = abandoned.value_or(start);
          if (++abandonedCount == maxAbandonedSearches)
            return abandoned;
        }
      }
    return abandoned;
  }

  const OperatorGraph &operators;
  GraphIndex graph;
  std::span<const Rule> rules;
  Contraction contraction;
  std::vector<const Rule *> owners;
  Matching result;
};

} // namespace

Matching matchRules(const OperatorGraph &graph, std::span<const Rule> rules, bool explain) {
  return Matcher(graph, rules).run(explain);
}

} // namespace sn::fusion
