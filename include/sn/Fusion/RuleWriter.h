// Writes a mapping's sections as the rules that form them again.

#pragma once

#include "sn/Fusion/OperatorGraph.h"

namespace sn::fusion {

struct WrittenRules {
  std::string text;
  /// How many of the groups the rules fail to form, since their patterns also fit elsewhere.
  size_t missedGroups = 0;
  /// How many sections take several rules, as one pattern must be connected and has a largest size.
  size_t dividedSections = 0;
};

/// `launches` lists, in order, the operators that each launch has a part of, ascending. An operator
/// may be in several launches, or in none if it was folded away.
WrittenRules writeRules(const OperatorGraph &graph,
                        const std::vector<std::vector<OperatorId>> &launches);

} // namespace sn::fusion
