#pragma once

#include "lib/Mapping/Evaluator/Machine.h"

#include "mlir/IR/BuiltinOps.h"

namespace sn {

/// The part of the module's target that the mapper may use. Reports an error if it has none.
mlir::FailureOr<Machine> readMachine(mlir::ModuleOp module);

} // namespace sn
