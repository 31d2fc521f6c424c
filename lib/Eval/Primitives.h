// What each operation on tensors means.

#pragma once

#include "dialects/Graph/GraphOps.h"
#include "runtime/Base/Tensor.h"

namespace sn::eval {

/// Throws `Error` for an index out of range.
std::vector<Tensor> evaluatePrimitive(graph::Primitive op, llvm::ArrayRef<Tensor> operands);

/// Throws `Error` if it has no source, or if the file does not hold it.
Tensor readParameter(graph::ParameterOp op);

} // namespace sn::eval
