// Strided copies with a change of type, compiled for each instruction set.

#pragma once

#include "runtime/Base/DType.h"

namespace sn::kernels {

/// A plane is transposed in squares of this side, if it holds one.
inline constexpr int64_t transposeSide = 8;

/// Strides are in elements, and may be zero or negative.
struct Plane {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t toRow = 0;
  int64_t toColumn = 1;
  int64_t fromRow = 0;
  int64_t fromColumn = 1;
};

/// Writes only the plane's elements. It may also read between the elements of a source row.
using CopyRoutine = void (*)(void *to, const void *from, const Plane &plane);

struct CopyRoutines {
  /// As `loadScalar`.
  CopyRoutine widen;
  /// As `storeScalar`.
  CopyRoutine narrow;
  /// Bit for bit.
  CopyRoutine copy;
  /// Null for booleans and `I64`.
  CopyRoutine widenToFloat;
};

CopyRoutines findCopyRoutines(DType stored);

/// From floats that hold whole numbers below 2^31, to `int64_t`s.
struct IntegerRoutines {
  CopyRoutine add;
  CopyRoutine copy;
};

IntegerRoutines findIntegerRoutines();

/// Writes `count` pairs of an element of `first` and one of `second`.
void interleave(float *to, const float *first, const float *second, int64_t count);

} // namespace sn::kernels
