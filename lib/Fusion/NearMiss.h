#pragma once

#include "lib/Fusion/GraphIndex.h"
#include "sn/Fusion/Matcher.h"

namespace sn::fusion {

/// Says why a rule has no match. `owners` has, per operator, the rule that took it before, or null.
Finding explainMiss(const GraphIndex &graph, const Rule &rule, std::span<const Rule *const> owners);

} // namespace sn::fusion
