// Declares `createMatchRulesPass()` and `registerFusionPasses()`.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

#include <map>

namespace sn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "sn/Fusion/Passes.h.inc"

/// How many groups each loaded rule fused. Empty unless `graph-match-rules` has run.
std::map<std::string, int64_t> readRuleCounts(mlir::ModuleOp module);

} // namespace sn
