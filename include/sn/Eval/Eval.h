// The reference interpreter of the graph dialect: plain loops, and no code in common with the
// simulator's kernels, so that each is evidence about the other.

#pragma once

#include "runtime/Base/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

namespace sn::eval {

/// It holds every value at once, so it refuses tensors beyond this.
inline constexpr int64_t maxElements = int64_t{1} << 28;

/// Parameters' values, under their first names.
using State = std::map<std::string, Tensor>;

/// Runs one step of a verified function. A parameter that `state` lacks is read from its source. On
/// success, `state` has every parameter's value for the next step. Bad input, such as an index out
/// of range, is reported as an error at its operation, and leaves `state` as it was.
mlir::FailureOr<std::vector<Tensor>> evaluate(mlir::func::FuncOp function,
                                              llvm::ArrayRef<Tensor> inputs, State &state);

/// From the parameters' sources.
mlir::FailureOr<std::vector<Tensor>> evaluate(mlir::func::FuncOp function,
                                              llvm::ArrayRef<Tensor> inputs);

} // namespace sn::eval
