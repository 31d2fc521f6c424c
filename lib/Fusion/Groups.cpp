// Completes the matches to a division of the whole graph, and puts it in order.

#include "lib/Fusion/GraphIndex.h"
#include "sn/Fusion/Matcher.h"

#include <algorithm>
#include <cassert>
#include <numeric>
#include <queue>

namespace sn::fusion {
namespace {

/// A view that must be copied after all should not cost a launch of its own. It goes with its
/// producer, unless it would have more bytes stored there. Neither move can close a cycle, as all
/// the edges on one side of the view are in the group that it joins.
void joinViews(const OperatorGraph &graph, const std::vector<bool> &isMatched,
               std::vector<OperatorId> &leaders) {
  std::vector<bool> mayJoin(graph.size());
  std::vector<bool> prefersConsumer(graph.size());
  for (OperatorId id = 0; id < graph.size(); ++id) {
    const Operator &each = graph[id];
    mayJoin[id] = !isMatched[id] && each.inputs.size() <= 1 &&
                  each.kind != Operator::Kind::Compute && each.kind != Operator::Kind::Cast;
    prefersConsumer[id] = mayJoin[id] && (each.kind == Operator::Kind::Expansion ||
                                          each.inputs.empty() || prefersConsumer[each.inputs[0]]);
  }
  const std::vector<std::vector<OperatorId>> consumers = consumersOf(graph);
  for (OperatorId id = graph.size(); id-- > 0;) {
    if (!prefersConsumer[id] || consumers[id].empty())
      continue;
    const OperatorId leader = leaders[consumers[id].front()];
    if (std::ranges::all_of(consumers[id],
                            [&](OperatorId user) { return leaders[user] == leader; }))
      leaders[id] = leader;
  }
  for (OperatorId id = 0; id < graph.size(); ++id)
    if (mayJoin[id] && leaders[id] == id && !graph[id].inputs.empty())
      leaders[id] = leaders[graph[id].inputs[0]];
}

/// Kahn's algorithm, taking the earliest leader that is ready. `groups` is indexed by leader.
std::vector<Group> putInOrder(const OperatorGraph &graph, const std::vector<OperatorId> &leaders,
                              std::vector<Group> groups) {
  std::vector<size_t> waitingInputs(graph.size());
  std::vector<std::vector<OperatorId>> successors(graph.size());
  for (OperatorId id = 0; id < graph.size(); ++id)
    for (const OperatorId input : graph[id].inputs)
      if (leaders[input] != leaders[id]) {
        successors[leaders[input]].push_back(leaders[id]);
        ++waitingInputs[leaders[id]];
      }
  std::priority_queue<OperatorId, std::vector<OperatorId>, std::greater<>> ready;
  for (OperatorId id = 0; id < graph.size(); ++id)
    if (leaders[id] == id && waitingInputs[id] == 0)
      ready.push(id);
  std::vector<Group> ordered;
  while (!ready.empty()) {
    const OperatorId leader = ready.top();
    ready.pop();
    ordered.push_back(std::move(groups[leader]));
    for (const OperatorId successor : successors[leader])
      if (--waitingInputs[successor] == 0)
        ready.push(successor);
  }
  assert(std::ranges::count(waitingInputs, 0) == std::ssize(graph) && "a group feeds itself");
  return ordered;
}

} // namespace

std::vector<Group> formGroups(const OperatorGraph &graph, std::span<const Match> matches) {
  std::vector<OperatorId> leaders(graph.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  std::vector<bool> isMatched(graph.size());
  std::vector<Group> groups(graph.size());
  for (size_t index = 0; index < matches.size(); ++index) {
    const OperatorId leader = matches[index].operators.back();
    groups[leader].match = index;
    for (const OperatorId id : matches[index].operators) {
      leaders[id] = leader;
      isMatched[id] = true;
    }
  }
  joinViews(graph, isMatched, leaders);
  for (OperatorId id = 0; id < graph.size(); ++id)
    groups[leaders[id]].operators.push_back(id);
  return putInOrder(graph, leaders, std::move(groups));
}

} // namespace sn::fusion
