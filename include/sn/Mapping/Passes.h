#pragma once

#include "dialects/Flow/FlowOps.h"

#include "mlir/Pass/Pass.h"

namespace sn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "sn/Mapping/Passes.h.inc"

} // namespace sn
