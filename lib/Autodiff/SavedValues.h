#pragma once

#include "dialects/Graph/GraphOps.h"

namespace sn::autodiff {

/// `backward` reads values of the body of `forward`. Afterwards it reads the composite's operands
/// and results instead, and computes again whatever that makes cheaper. If it needs further
/// results, `forward` is replaced by a composite that has them.
void supplyForwardValues(graph::CompositeOp forward, mlir::Block &backward);

} // namespace sn::autodiff
