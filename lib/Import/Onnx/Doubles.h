// Sizes are often computed in `float64`, where FP32's rounding could change a shape.

#pragma once

#include "lib/Import/Onnx/Idioms.h"

namespace sn::onnx {

/// Gives all its digits to `result`, which `node` has been folded to in FP32, if that is plain
/// arithmetic on `float64`.
void refoldInDouble(const Application &node, Item &result);

} // namespace sn::onnx
