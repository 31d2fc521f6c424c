// Turns a factor's codes into the floats that they stand for, compiled for each instruction set.

#pragma once

#include "runtime/Kernels/CopyRoutines.h"

#include <optional>

namespace sn::kernels {

/// The zeros or the scales of a plane. Strides are in elements.
struct PlaneTerms {
  const float *first = nullptr;
  int64_t row = 0;
  int64_t column = 0;
};

/// Writes `(codes - zeros) * scales`, rounded. Codes that are floats may be decoded in place.
using DecodeRoutine = void (*)(float *to, const void *codes, const Plane &plane, PlaneTerms zeros,
                               PlaneTerms scales);

/// `rounded` is `BF16` or `F16`. Null unless the codes are `F32`, or numbers of one byte.
DecodeRoutine findDecodeRoutine(DType codes, std::optional<DType> rounded);

} // namespace sn::kernels
