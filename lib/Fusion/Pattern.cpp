#include "lib/Fusion/Pattern.h"

#include "lib/Fusion/OperatorNames.h"

#include <algorithm>

namespace sn::fusion {
namespace {

/// `taken` has, for each choice, the position of an option.
Pattern resolve(const std::vector<PatternNode> &nodes, const std::vector<size_t> &taken) {
  auto pastChoices = [&](size_t node) {
    while (nodes[node].isChoice())
      node = nodes[node].children[taken[node]];
    return node;
  };
  std::vector<bool> isRoot(nodes.size(), true);
  for (const PatternNode &node : nodes)
    for (const size_t child : node.children)
      isRoot[child] = false;
  std::vector<size_t> pending;
  for (size_t node = 0; node < nodes.size(); ++node)
    if (isRoot[node])
      pending.push_back(node);
  std::vector<bool> isKept(nodes.size());
  while (!pending.empty()) {
    const size_t node = pastChoices(pending.back());
    pending.pop_back();
    if (!isKept[node])
      pending.insert(pending.end(), nodes[node].children.begin(), nodes[node].children.end());
    isKept[node] = true;
  }

  Pattern pattern;
  std::vector<size_t> positions(nodes.size());
  for (size_t node = 0; node < nodes.size(); ++node)
    if (isKept[node]) {
      positions[node] = pattern.nodes.size();
      pattern.nodes.push_back({&nodes[node], tracedNamesOf(nodes[node])});
    }
  for (size_t parent = 0; parent < pattern.nodes.size(); ++parent)
    for (const size_t written : pattern.nodes[parent].written->children) {
      const size_t child = positions[pastChoices(written)];
      pattern.nodes[parent].children.push_back(child);
      pattern.nodes[child].parents.push_back(parent);
    }
  return pattern;
}

/// Counts `taken` up, the last choice fastest. False after the last combination.
bool advance(const std::vector<PatternNode> &nodes, std::vector<size_t> &taken) {
  for (size_t node = nodes.size(); node-- > 0;) {
    if (nodes[node].isChoice() && ++taken[node] < nodes[node].children.size())
      return true;
    taken[node] = 0;
  }
  return false;
}

} // namespace

bool Pattern::Node::fits(const Operator &candidate) const {
  return std::ranges::find(tracedNames, candidate.type) != tracedNames.end() &&
         (!written->module || fitsModule(*written->module, candidate.module));
}

std::vector<Pattern> resolveChoices(const Rule &rule) {
  std::vector<size_t> taken(rule.pattern.size());
  std::vector<Pattern> patterns{resolve(rule.pattern, taken)};
  while (advance(rule.pattern, taken))
    patterns.push_back(resolve(rule.pattern, taken));
  return patterns;
}

} // namespace sn::fusion
