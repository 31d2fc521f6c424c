// Groups that the model declares itself, with `op_fusion`. The Python package ends the module path
// of their operators in `@op_fusion/NAME/NUMBER`.

#pragma once

#include "sn/Fusion/OperatorGraph.h"
#include "sn/Fusion/Rules.h"

namespace sn::fusion {

/// A rule for each name, which has no pattern and outranks every other.
std::vector<Rule> declaredRules(const OperatorGraph &graph);

/// The groups of that name, each ascending.
std::vector<std::vector<OperatorId>> declaredGroups(const OperatorGraph &graph,
                                                    std::string_view name);

} // namespace sn::fusion
