// What links the graphs of one program: residents that they share.

#pragma once

#include "sn/Driver/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace sn {

/// Makes parameters that have a name in common one tensor, with all their names. Throws `Error` if
/// they differ in type or values. Constants stay each graph's own.
void shareParameters(mlir::ModuleOp module);

/// Replaces each of these inputs with a buffer, and each output with an assignment to it. A buffer
/// that no model has starts as zeros. Throws `Error` for an unknown tensor or another type.
void bindRegions(mlir::ModuleOp module, const std::vector<RegionBinding> &bindings);

} // namespace sn
