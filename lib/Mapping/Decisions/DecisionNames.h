#pragma once

#include "lib/Mapping/Decisions/Decisions.h"
#include "lib/Mapping/Decisions/Hints.h"

#include <map>

namespace sn {

/// Gives each stage, in program order, the module, operator and number by which a decision names
/// it.
class DecisionNames {
public:
  Decision next(flow::StageOp stage) {
    const graph::OperatorOrigin origin = mainOperatorOf(stage);
    return {.module = origin.module, .opType = origin.type, .nest = counts[origin.module]++};
  }

private:
  std::map<std::string, int64_t> counts;
};

} // namespace sn
