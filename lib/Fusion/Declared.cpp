#include "lib/Fusion/Declared.h"

#include <limits>
#include <map>
#include <set>

namespace sn::fusion {
namespace {

/// `NAME/NUMBER`, or empty.
std::string_view groupOf(const Operator &each) {
  constexpr std::string_view mark = "@op_fusion/";
  const size_t start = each.module.rfind(mark);
  return start == std::string::npos ? ""
                                    : std::string_view(each.module).substr(start + mark.size());
}

std::string_view ruleOf(std::string_view group) { return group.substr(0, group.find('/')); }

} // namespace

std::vector<Rule> declaredRules(const OperatorGraph &graph) {
  std::set<std::string_view> seen;
  std::vector<Rule> rules;
  for (const Operator &each : graph)
    if (const std::string_view name = ruleOf(groupOf(each));
        !name.empty() && seen.insert(name).second)
      rules.push_back({.name = std::string(name),
                       .place = "op_fusion",
                       .priority = std::numeric_limits<double>::infinity()});
  return rules;
}

std::vector<std::vector<OperatorId>> declaredGroups(const OperatorGraph &graph,
                                                    std::string_view name) {
  std::map<std::string_view, size_t> positions;
  std::vector<std::vector<OperatorId>> groups;
  for (OperatorId id = 0; id < graph.size(); ++id) {
    const std::string_view group = groupOf(graph[id]);
    if (ruleOf(group) != name)
      continue;
    const auto [found, isNew] = positions.emplace(group, groups.size());
    if (isNew)
      groups.emplace_back();
    groups[found->second].push_back(id);
  }
  return groups;
}

} // namespace sn::fusion
