// Refuses a model that cannot fit off-chip memory before the time to map it is spent.

#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace sn {

/// For a module after the phase `graph`, when its weights have their precisions and shards. Reports
/// an error if its parameters alone are more than a chip holds.
mlir::LogicalResult checkParametersFit(mlir::ModuleOp module);

} // namespace sn
