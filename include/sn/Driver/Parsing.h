// Reads IR that anyone may have written.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace sn {

/// Parses and verifies text or bytecode, all of whose operations must be known. Throws `Error` as
/// `checkNesting` does. For any other fault it reports errors to the context, and gives null.
mlir::OwningOpRef<mlir::ModuleOp> parseIr(mlir::MLIRContext &context, const std::string &content,
                                          const std::string &file);

} // namespace sn
