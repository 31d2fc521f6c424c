#include "lib/Fusion/Contraction.h"

#include "lib/Fusion/GraphIndex.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace sn::fusion {

Contraction::Contraction(const OperatorGraph &graph)
    : vertexOf(graph.size()), consumers(consumersOf(graph)), lastVisits(graph.size()) {
  std::iota(vertexOf.begin(), vertexOf.end(), 0);
  ranks = vertexOf;
  for (const Operator &each : graph)
    producers.push_back(each.inputs);
}

std::optional<std::vector<OperatorId>> Contraction::reach(const std::vector<OperatorId> &group,
                                                          const Edges &edges, size_t lowest,
                                                          size_t highest) {
  ++visit;
  std::vector<OperatorId> reached = group;
  for (size_t next = 0; next < reached.size(); ++next)
    for (const OperatorId neighbour : edges[reached[next]]) {
      const OperatorId vertex = vertexOf[neighbour];
      if (ranks[vertex] < lowest || ranks[vertex] > highest)
        continue;
      if (std::ranges::binary_search(group, vertex)) {
        if (next >= group.size())
          return std::nullopt;
      } else if (std::exchange(lastVisits[vertex], visit) != visit) {
        reached.push_back(vertex);
      }
    }
  reached.erase(reached.begin(), reached.begin() + std::ssize(group));
  std::ranges::sort(reached, {}, [&](OperatorId vertex) { return ranks[vertex]; });
  return reached;
}

bool Contraction::tryContract(const std::vector<OperatorId> &group) {
  const auto [first, last] =
      std::ranges::minmax(group, {}, [&](OperatorId id) { return ranks[id]; });
  const auto after = reach(group, consumers, ranks[first], ranks[last]);
  const auto before = after ? reach(group, producers, ranks[first], ranks[last]) : std::nullopt;
  if (!after || !before)
    return false;

  // The three sets deal their ranks out again, so that the group stands between the other two.
  std::vector<OperatorId> moved = *before;
  moved.insert(moved.end(), group.begin(), group.end());
  moved.insert(moved.end(), after->begin(), after->end());
  std::vector<size_t> pool(moved.size());
  std::ranges::transform(moved, pool.begin(), [&](OperatorId vertex) { return ranks[vertex]; });
  std::ranges::sort(pool);
  for (size_t index = 0; index < moved.size(); ++index)
    ranks[moved[index]] = pool[index];

  for (const OperatorId id : std::span(group).subspan(1)) {
    vertexOf[id] = group.front();
    for (Edges *edges : {&producers, &consumers})
      std::ranges::copy(std::exchange((*edges)[id], {}),
                        std::back_inserter((*edges)[group.front()]));
  }
  return true;
}

} // namespace sn::fusion
