// Compares a run's outputs with reference values.

#pragma once

#include "runtime/Base/Tensor.h"

namespace sn {

struct Comparison {
  /// Infinite where only one side is NaN, or the two are different infinities.
  double largestError = 0;
  /// The row-major position of that error.
  int64_t position = 0;
  double allowedError = 0;

  bool matches() const { return largestError <= allowedError; }
};

/// Integers must be equal. Floats may differ by `tolerance` times the largest finite magnitude in
/// `expected`. The shapes and the compute types must be the same.
Comparison compareTensors(const Tensor &actual, const Tensor &expected, double tolerance);

} // namespace sn
