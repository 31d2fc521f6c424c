#pragma once

#include "sn/Fusion/OperatorGraph.h"
#include "sn/Fusion/Rules.h"

namespace sn::fusion {

/// A rule's pattern with one option taken at each choice. The choices are gone, and so are the
/// nodes that only the other options lead to.
struct Pattern {
  struct Node {
    const PatternNode *written = nullptr;
    /// Sorted.
    std::vector<std::string> tracedNames;
    std::vector<size_t> parents;
    std::vector<size_t> children;

    bool fits(const Operator &candidate) const;
  };

  /// In the file's order.
  std::vector<Node> nodes;
};

/// In order of preference. The patterns point into the rule.
std::vector<Pattern> resolveChoices(const Rule &rule);

} // namespace sn::fusion
