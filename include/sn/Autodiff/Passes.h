// Declares the passes of Passes.td, and `registerAutodiffPasses()`.

#pragma once

#include "sn/Autodiff/Options.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace sn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "sn/Autodiff/Passes.h.inc"

std::unique_ptr<mlir::Pass> createDifferentiate(TrainingOptions training);
std::unique_ptr<mlir::Pass> createApplyOptimizer(TrainingOptions training);

} // namespace sn
