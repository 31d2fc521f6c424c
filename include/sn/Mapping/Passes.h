#pragma once

#include "dialects/Flow/FlowOps.h"

#include "mlir/Pass/Pass.h"

namespace sn {

/// On the module: the shares of the PCUs, PMUs and address generators that the mapper may use.
inline constexpr llvm::StringLiteral resourcesAttrName = "flow.resources";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "sn/Mapping/Passes.h.inc"

} // namespace sn
