#pragma once

#include "lib/Driver/Messages.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace sn {

/// Reads the model, whatever its format, into a verified module that has a target. Weights that
/// lie in a file of IR are written to a file whose path starts with `weightsStem`.
mlir::OwningOpRef<mlir::ModuleOp> loadModel(mlir::MLIRContext &context,
                                            const CompileOptions &options, Messages &messages,
                                            llvm::function_ref<Path()> weightsStem);

} // namespace sn
