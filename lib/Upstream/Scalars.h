// Scalar operations of arith and math, on any storable type, as instructions of a PCU.

#pragma once

#include "sn/Catalog/ProgramWriter.h"

#include "mlir/IR/Operation.h"

namespace sn::upstream {

/// Of a scalar, or of a tensor's elements. `index` is `I64`. Throws `Error` for what has none.
DType storedTypeOf(mlir::Type type);

/// In its compute type, if the value is a constant scalar.
std::optional<Scalar> constantOf(mlir::Value value);

/// Appends an operation with one result, and gives that result's register. Registers hold compute
/// types, with signless integers extended by their sign. Throws `Error` if no instructions do it.
int translate(ProgramWriter &code, mlir::Operation *op, llvm::ArrayRef<int> operands);

} // namespace sn::upstream
