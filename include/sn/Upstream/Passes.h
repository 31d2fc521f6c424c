// Reads programs in MLIR's own dialects.

#pragma once

#include "runtime/Base/Files.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace sn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "sn/Upstream/Passes.h.inc"

void registerUpstreamDialects(mlir::DialectRegistry &registry);

/// Whether the module's functions have other operations than ours, or none of ours.
bool needsImport(mlir::ModuleOp module);

/// From tosa, linalg, tensor, arith and math to composites.
void buildUpstreamConversion(mlir::OpPassManager &passes);

/// Turns the constants that the import has marked into weights, whose values go to one file. It is
/// named after `stem` and its content, so it never replaces a file that other IR refers to.
void outlineWeights(mlir::ModuleOp module, llvm::function_ref<Path()> stem);

} // namespace sn
