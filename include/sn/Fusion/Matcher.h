// Applies rules to a graph. docs/fusion.md says what a match is, and which of several wins.

#pragma once

#include "sn/Fusion/OperatorGraph.h"
#include "sn/Fusion/Rules.h"

namespace sn::fusion {

/// The most casts and identities in a row that an edge of a pattern looks through.
inline constexpr size_t maxLookedThrough = 16;

struct Match {
  /// A position in the list of rules.
  size_t rule = 0;
  /// The operators of the included nodes, ascending.
  std::vector<OperatorId> named;
  /// Those, and the ones that were looked through between them, ascending.
  std::vector<OperatorId> operators;
};

struct Finding {
  std::string message;
  /// The operator that it is about, if any.
  std::optional<OperatorId> where;
};

struct Matching {
  /// In the order in which they were taken. They are disjoint, and none feeds itself, not even by
  /// way of others.
  std::vector<Match> matches;
  /// For each rule whose search was cut short.
  std::vector<Finding> warnings;
  /// If asked for: why each rule without a match has none.
  std::vector<Finding> nearMisses;
};

Matching matchRules(const OperatorGraph &graph, std::span<const Rule> rules, bool explain = false);

struct Group {
  /// A position in the list of matches, or nothing for an operator that no rule took.
  std::optional<size_t> match;
  /// Ascending.
  std::vector<OperatorId> operators;
};

/// Divides all operators: a group per match and per unmatched operator, except that an unmatched
/// view or identity joins a neighbour. A group comes after those that feed it, and otherwise stands
/// where its last operator stood.
std::vector<Group> formGroups(const OperatorGraph &graph, std::span<const Match> matches);

} // namespace sn::fusion
