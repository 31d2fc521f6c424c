// Products of matrices that fit the caches, compiled for each instruction set.

#pragma once

#include <cstddef>
#include <cstdint>

namespace sn::kernels {

/// Rows that will be read next, each of as many elements as the product is deep.
struct Lookahead {
  const std::byte *first = nullptr;
  int64_t rows = 0;
  int64_t elementBytes = 0;
  int64_t strideBytes = 0;
};

/// `out[rows][columns] = left[rows][depth] * right`, or `+=`. Strides are between rows, in
/// elements. The order of an element's sum depends on the routine and `depth` alone.
struct Product {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  const float *left = nullptr;
  int64_t leftStride = 0;
  const void *right = nullptr;
  int64_t rightStride = 0;
  float *out = nullptr;
  int64_t outStride = 0;
  bool adds = false;
  Lookahead lookahead;
};

using ProductRoutine = void (*)(const Product &product);

/// For few rows. They read each element of `right` from memory once, and in order.
struct StreamingRoutines {
  /// `right[depth][columns]`, with at most `maxScaledSums` elements in `out`.
  ProductRoutine scaledRows;
  /// `right[columns][depth]`
  ProductRoutine dots;
};

inline constexpr int64_t maxScaledSums = 4096;

struct ProductRoutines {
  /// `right[depth][columns]` holds floats, and its rows are padded to a multiple of `tileColumns`.
  ProductRoutine tiled;
  int64_t tileRows;
  int64_t tileColumns;
  /// By the type of `right`.
  StreamingRoutines float32;
  StreamingRoutines bfloat16;
};

ProductRoutines findProductRoutines();

} // namespace sn::kernels
