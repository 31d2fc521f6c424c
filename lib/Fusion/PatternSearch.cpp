#include "lib/Fusion/PatternSearch.h"

#include <algorithm>
#include <limits>

namespace sn::fusion {
namespace {

constexpr OperatorId undecided = std::numeric_limits<OperatorId>::max();
constexpr OperatorId absent = undecided - 1;
/// What the client's look at an occurrence counts for.
constexpr int64_t stepsPerOccurrence = 50;

bool contains(const std::vector<size_t> &list, size_t value) {
  return std::ranges::find(list, value) != list.end();
}

/// Breadth first. Optional nodes that lead to no required one go last, so that a failure does not
/// try all their combinations.
std::vector<size_t> orderFrom(const Pattern &pattern, size_t start) {
  std::vector<size_t> order{start};
  std::vector<size_t> reachedFrom(pattern.nodes.size(), undecided);
  reachedFrom[start] = start;
  for (size_t next = 0; next < order.size(); ++next) {
    const size_t node = order[next];
    for (const auto *edges : {&pattern.nodes[node].parents, &pattern.nodes[node].children})
      for (const size_t neighbour : *edges)
        if (reachedFrom[neighbour] == undecided) {
          reachedFrom[neighbour] = node;
          order.push_back(neighbour);
        }
  }
  std::vector<bool> isUrgent(pattern.nodes.size());
  for (auto node = order.rbegin(); node != order.rend(); ++node)
    if (isUrgent[*node] || pattern.nodes[*node].written->required)
      isUrgent[*node] = isUrgent[reachedFrom[*node]] = true;
  std::stable_partition(order.begin(), order.end(), [&](size_t node) { return isUrgent[node]; });
  return order;
}

} // namespace

PatternSearch::PatternSearch(const GraphIndex &graph, const Pattern &pattern, size_t startNode,
                             Client client)
    : graph(graph), pattern(pattern), client(std::move(client)),
      order(orderFrom(pattern, startNode)), binding(pattern.nodes.size(), undecided) {}

bool PatternSearch::runFrom(OperatorId start) {
  stepCount = 0;
  return mayHave(order.front(), start, {}) && extendWith(order.front(), start);
}

bool PatternSearch::hasOperator(size_t node) const { return binding[node] < absent; }

std::vector<size_t> PatternSearch::neighboursAlong(size_t node, Edges edges) const {
  std::vector<size_t> reached = pattern.nodes[node].*edges;
  for (size_t next = 0; next < reached.size(); ++next)
    if (binding[reached[next]] == absent)
      for (const size_t further : pattern.nodes[reached[next]].*edges)
        if (!contains(reached, further))
          reached.push_back(further);
  std::erase_if(reached, [&](size_t each) { return !hasOperator(each); });
  return reached;
}

const std::vector<OperatorId> &PatternSearch::candidatesFor(const Neighbours &neighbours) const {
  // An operator has few producers, but a mask has a consumer in every layer.
  if (!neighbours.children.empty())
    return graph.producers(binding[neighbours.children.front()]);
  auto fanOut = [&](size_t parent) { return graph.consumers(binding[parent]).size(); };
  return graph.consumers(binding[std::ranges::min(neighbours.parents, {}, fanOut)]);
}

bool PatternSearch::mayHave(size_t node, OperatorId candidate, const Neighbours &neighbours) const {
  return (!pattern.nodes[node].written->included || client.isFree(candidate)) &&
         pattern.nodes[node].fits(graph[candidate]) && !contains(binding, candidate) &&
         std::ranges::all_of(
             neighbours.parents,
             [&](size_t parent) { return graph.feeds(binding[parent], candidate); }) &&
         std::ranges::all_of(neighbours.children,
                             [&](size_t child) { return graph.feeds(candidate, binding[child]); });
}

bool PatternSearch::mayBeAbsent(size_t node, const Neighbours &neighbours) const {
  if (pattern.nodes[node].written->required)
    return false;
  for (const size_t parent : neighbours.parents)
    for (const size_t child : neighbours.children)
      if (!graph.feeds(binding[parent], binding[child]))
        return false;
  return true;
}

bool PatternSearch::extendWith(size_t node, OperatorId value) {
  binding[node] = value;
  // Parents are decided after all of a node's siblings. A lack of them must show now, or every
  // order of those siblings would be tried first. A near miss wants the search to go on.
  auto canBeFound = [&](size_t parent) {
    return binding[parent] != undecided || !pattern.nodes[parent].written->required ||
           std::ranges::any_of(graph.producers(value),
                               [&](OperatorId producer) { return mayHave(parent, producer, {}); });
  };
  const bool isPromising = value == absent || client.onDeadEnd ||
                           std::ranges::all_of(pattern.nodes[node].parents, canBeFound);
  const bool isAccepted = ++stepCount <= maxSearchSteps && isPromising && extend();
  binding[node] = undecided;
  return isAccepted;
}

bool PatternSearch::extend() {
  for (const size_t node : order) {
    if (binding[node] != undecided)
      continue;
    const Neighbours neighbours{neighboursAlong(node, &Pattern::Node::parents),
                                neighboursAlong(node, &Pattern::Node::children)};
    if (!neighbours.parents.empty() || !neighbours.children.empty())
      return decide(node, neighbours);
  }
  return finish();
}

bool PatternSearch::decide(size_t node, const Neighbours &neighbours) {
  for (const OperatorId candidate : candidatesFor(neighbours)) {
    if (stepCount > maxSearchSteps)
      return false;
    if (mayHave(node, candidate, neighbours) && extendWith(node, candidate))
      return true;
  }
  if (mayBeAbsent(node, neighbours) && extendWith(node, absent))
    return true;
  if (client.onDeadEnd)
    client.onDeadEnd(describeDeadEnd(node, neighbours));
  return false;
}

/// Nodes that are still undecided were cut off by absent ones, so they are absent too.
bool PatternSearch::finish() {
  Match match;
  std::vector<OperatorId> context;
  for (size_t node = 0; node < pattern.nodes.size(); ++node) {
    const PatternNode &written = *pattern.nodes[node].written;
    if (!hasOperator(node)) {
      if (written.required)
        return false;
      continue;
    }
    (written.included ? match.named : context).push_back(binding[node]);
    if (written.included)
      for (const size_t child : neighboursAlong(node, &Pattern::Node::children))
        if (pattern.nodes[child].written->included)
          std::ranges::copy(graph.between(binding[node], binding[child]),
                            std::back_inserter(match.operators));
  }
  std::erase_if(match.operators, [&](OperatorId id) { return contains(context, id); });
  match.operators.insert(match.operators.end(), match.named.begin(), match.named.end());
  normalize(match.named);
  normalize(match.operators);
  const bool isAccepted = client.accept(match);
  stepCount += isAccepted ? 0 : stepsPerOccurrence;
  return isAccepted;
}

DeadEnd PatternSearch::describeDeadEnd(size_t node, const Neighbours &neighbours) const {
  DeadEnd end{.node = node, .neighbourIsParent = !neighbours.parents.empty()};
  end.foundNodes = static_cast<size_t>(
      std::ranges::count_if(binding, [](OperatorId value) { return value < absent; }));
  end.neighbour = (end.neighbourIsParent ? neighbours.parents : neighbours.children).front();
  end.neighbourOperator = binding[end.neighbour];
  // The most telling one has the right type, or else is not one that edges look through.
  auto relevance = [&](OperatorId id) {
    return std::pair(pattern.nodes[node].fits(graph[id]), !graph[id].isLookedThrough());
  };
  for (const OperatorId id : end.neighbourIsParent ? graph.consumers(end.neighbourOperator)
                                                   : graph.producers(end.neighbourOperator))
    if (!contains(binding, id) && (!end.found || relevance(id) > relevance(*end.found)))
      end.found = id;
  return end;
}

} // namespace sn::fusion
