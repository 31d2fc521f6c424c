#include "lib/Fusion/LaunchGroups.h"

#include "lib/Fusion/GraphIndex.h"

#include <algorithm>

namespace sn::fusion {
namespace {

using Launches = std::vector<std::vector<OperatorId>>;

/// Per launch, the operators that begin in it.
Launches assignOperators(const OperatorGraph &graph, const Launches &launches) {
  const size_t nowhere = launches.size();
  std::vector<size_t> homes(graph.size(), nowhere);
  for (size_t launch = launches.size(); launch-- > 0;)
    for (const OperatorId id : launches[launch])
      homes[id] = launch;
  // One that was folded away, or merged with an equal one, must be ready for its first consumer.
  for (OperatorId id = graph.size(); id-- > 0;)
    for (const OperatorId input : graph[id].inputs)
      homes[input] = std::min(homes[input], homes[id]);

  Launches assigned(launches.size());
  for (OperatorId id = 0; id < graph.size(); ++id)
    if (homes[id] != nowhere && graph[id].kind != Operator::Kind::Identity &&
        !graph[id].type.empty())
      assigned[homes[id]].push_back(id);
  return assigned;
}

/// Sections are cut out of program order, so only a launch's last operator can go on in the next.
/// Others that both list are views and constants, which each reads for itself.
bool continuesIn(const OperatorGraph &graph, const std::vector<OperatorId> &launch,
                 const std::vector<OperatorId> &next) {
  return !launch.empty() && graph[launch.back()].kind == Operator::Kind::Compute &&
         std::ranges::binary_search(next, launch.back());
}

} // namespace

std::vector<LaunchGroup> groupLaunches(const OperatorGraph &graph, const Launches &launches,
                                       size_t mostOperators) {
  std::vector<LaunchGroup> groups;
  const Launches assigned = assignOperators(graph, launches);
  for (size_t launch = 0; launch < launches.size(); ++launch) {
    if (launch > 0 && continuesIn(graph, launches[launch - 1], launches[launch]) &&
        groups.back().operators.size() + assigned[launch].size() <= mostOperators)
      groups.back().isCut = true;
    else
      groups.emplace_back();
    for (const OperatorId id : assigned[launch]) {
      if (groups.back().operators.size() == mostOperators)
        groups.emplace_back();
      groups.back().operators.push_back(id);
    }
  }
  for (LaunchGroup &group : groups)
    normalize(group.operators);
  return groups;
}

} // namespace sn::fusion
