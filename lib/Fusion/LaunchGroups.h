#pragma once

#include "sn/Fusion/OperatorGraph.h"

namespace sn::fusion {

/// Whole operators that run in consecutive launches.
struct LaunchGroup {
  /// Ascending, and without identities.
  std::vector<OperatorId> operators;
  /// Whether they take more than one.
  bool isCut = false;
};

/// Gives each live operator to one group of at most `mostOperators`, such that no group feeds an
/// earlier one. Launches that share an operator form one group, as a rule cannot cut an operator.
std::vector<LaunchGroup> groupLaunches(const OperatorGraph &graph,
                                       const std::vector<std::vector<OperatorId>> &launches,
                                       size_t mostOperators);

} // namespace sn::fusion
