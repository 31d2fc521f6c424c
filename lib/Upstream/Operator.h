// What the conversions of single operations share. Each builds the body of one composite, and
// throws `Error` for what it cannot convert.

#pragma once

#include "sn/Catalog/IrBuilder.h"

namespace sn::upstream {

using catalog::Tensor;
using catalog::Tensors;

struct Operator {
  mlir::Operation *op;
  catalog::Builder &builder;
  /// For the operands, and for the outer values that the regions use. A scalar has rank 0.
  llvm::DenseMap<mlir::Value, Tensor> inputs = llvm::DenseMap<mlir::Value, Tensor>();

  Tensor operator[](mlir::Value value) const { return inputs.at(value); }
};

/// The one value of a constant, or of a view of one, that has no other.
std::optional<Scalar> splatOf(Tensor tensor);

/// For the operations of linalg.
Tensors convertStructured(Operator &source);
/// The name that fusion rules and precision overrides know it by.
std::string nameOfStructured(mlir::Operation *op);

/// For those of tensor, and for scalar ones.
Tensor convertOnTensors(Operator &source);

} // namespace sn::upstream
