#include "lib/Fusion/GraphIndex.h"

#include "sn/Fusion/Matcher.h"

#include <algorithm>

namespace sn::fusion {

std::vector<std::vector<OperatorId>> consumersOf(const OperatorGraph &graph) {
  std::vector<std::vector<OperatorId>> consumers(graph.size());
  for (OperatorId id = 0; id < graph.size(); ++id)
    for (const OperatorId input : graph[id].inputs)
      consumers[input].push_back(id);
  return consumers;
}

void normalize(std::vector<OperatorId> &operators) {
  std::ranges::sort(operators);
  operators.erase(std::unique(operators.begin(), operators.end()), operators.end());
}

GraphIndex::GraphIndex(const OperatorGraph &graph)
    : graph(graph), producerLists(graph.size()), consumerLists(graph.size()) {
  for (OperatorId id = 0; id < graph.size(); ++id) {
    byType[graph[id].type].push_back(id);
    for (const OperatorId input : graph[id].inputs)
      std::ranges::copy(sourcesOf(input), std::back_inserter(producerLists[id]));
    normalize(producerLists[id]);
    for (const OperatorId producer : producerLists[id])
      consumerLists[producer].push_back(id);
  }
}

std::vector<OperatorId> GraphIndex::sourcesOf(OperatorId input) const {
  std::vector<OperatorId> sources{input};
  while (sources.size() <= maxLookedThrough) {
    const Operator &last = graph[sources.back()];
    if (last.inputs.empty() || !last.isLookedThrough())
      break;
    sources.push_back(last.inputs.front());
  }
  return sources;
}

bool GraphIndex::feeds(OperatorId producer, OperatorId consumer) const {
  return std::ranges::binary_search(producerLists[consumer], producer);
}

std::vector<OperatorId> GraphIndex::between(OperatorId producer, OperatorId consumer) const {
  std::vector<OperatorId> inner;
  for (const OperatorId input : graph[consumer].inputs) {
    const std::vector<OperatorId> sources = sourcesOf(input);
    if (const auto end = std::ranges::find(sources, producer); end != sources.end())
      inner.insert(inner.end(), sources.begin(), end);
  }
  normalize(inner);
  return inner;
}

std::vector<OperatorId> GraphIndex::ofTypes(std::span<const std::string> types) const {
  std::vector<OperatorId> found;
  for (const std::string &type : types)
    if (const auto entry = byType.find(type); entry != byType.end()) {
      const auto added = found.insert(found.end(), entry->second.begin(), entry->second.end());
      std::inplace_merge(found.begin(), added, found.end());
    }
  return found;
}

} // namespace sn::fusion
