#pragma once

#include "sn/Precision/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace sn::precision {

/// Stores caches as codes of `type`, or measures their rows if the calibration asks for that. A
/// cache is a buffer of floats that steps write rows of, and that a contraction reads.
void quantizeCaches(mlir::ModuleOp module, DType type, const Calibration &calibration);

} // namespace sn::precision
