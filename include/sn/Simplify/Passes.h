// Declares `createInlineComposites()` and the other passes of Passes.td, and
// `registerSimplifyPasses()`.

#pragma once

#include "mlir/Pass/Pass.h"

namespace sn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "sn/Simplify/Passes.h.inc"

} // namespace sn
