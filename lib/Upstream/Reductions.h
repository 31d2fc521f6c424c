// Reads how a structured operation's body combines its accumulators with the values of each step.

#pragma once

#include "lib/Upstream/LoopBody.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace sn::upstream {

/// Whether the result only adds up products.
bool sumsProducts(mlir::linalg::LinalgOp op, unsigned result);

/// Gives the result, whose dimensions follow the loops `kept`.
Tensor reduce(Operator &source, LoopBody &body, unsigned result, const Shape &kept);

} // namespace sn::upstream
