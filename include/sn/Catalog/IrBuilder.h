// Makes a `Builder` that appends to MLIR.

#pragma once

#include "sn/Catalog/Builder.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace sn::catalog {

inline Tensor wrap(mlir::Value value) { return Tensor(value.getAsOpaquePointer()); }
inline mlir::Value unwrap(Tensor tensor) {
  return mlir::Value::getFromOpaquePointer(tensor.opaque());
}
Tensors wrap(mlir::ValueRange values);
llvm::SmallVector<mlir::Value> unwrap(const Tensors &tensors);

/// Adds a function to `module`. It is valid at all times, and its signature grows with `input` and
/// `output`. Each outermost composite is the next operator of the traced program.
Builder buildFunction(mlir::ModuleOp module, llvm::StringRef name = "main");

/// Builds at the insertion point of `at`, and tells its listener, so it works in a rewrite pattern.
/// Every operation gets `location`, and those outside composites get `attributes`. `input` and
/// `output` extend the function around that point.
Builder buildAt(const mlir::OpBuilder &at, mlir::Location location,
                llvm::ArrayRef<mlir::NamedAttribute> attributes = {});

} // namespace sn::catalog
