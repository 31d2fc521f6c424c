#include "runtime/Kernels/ProductRoutines.h"

#include "runtime/Base/Shape.h"
#include "runtime/Kernels/CacheLine.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/Kernels/ProductRoutines.cpp"
#include <hwy/foreach_target.h>

#include "runtime/Kernels/VectorMath-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sn::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t lanes = hn::MaxLanes(floats);
/// The sums of a tile, two vectors of `right` and one of `left` fill 15 of AVX2's 16 registers.
/// With AVX-512, 16 sums are enough to keep the multipliers busy.
constexpr int64_t tileRows = lanes == 16 ? 8 : 6;
constexpr int64_t tileColumns = 2 * lanes;

template <int64_t Rows, int64_t Columns>
using Sums = std::array<std::array<Floats, Columns>, Rows>;

HWY_INLINE Floats load(const float *from) { return hn::LoadU(floats, from); }

HWY_INLINE Floats load(const hwy::bfloat16_t *from) {
  return hn::PromoteTo(floats, hn::LoadU(hn::Rebind<hwy::bfloat16_t, decltype(floats)>(), from));
}

/// Reads at most `count` elements; the other lanes are 0.
template <typename T>
HWY_INLINE Floats loadFirst(const T *from, int64_t count) {
  if (HWY_LIKELY(count >= lanes))
    return load(from);
  std::array<T, lanes> padded{};
  std::copy_n(from, count, padded.begin());
  return load(padded.data());
}

/// Stores or adds at most `count` elements.
HWY_INLINE void finish(Floats sum, float *out, int64_t count, bool adds) {
  if (HWY_LIKELY(count >= lanes))
    return hn::StoreU(adds ? load(out) + sum : sum, floats, out);
  std::array<float, lanes> sums;
  hn::StoreU(sum, floats, sums.data());
#pragma clang loop vectorize(disable) unroll(disable)
  for (int64_t lane = 0; lane < count; ++lane)
    out[lane] = adds ? out[lane] + sums[lane] : sums[lane];
}

template <int64_t Rows, int64_t Vectors>
void multiplyTile(const Product &product, int64_t firstRow, int64_t firstColumn,
                  const Lookahead &next) {
  const float *right = static_cast<const float *>(product.right) + firstColumn;
  const int64_t outStride = product.outStride;
  float *out = product.out + firstRow * outStride + firstColumn;
  std::array<const float *, Rows> left;
  Sums<Rows, Vectors> sums;
#pragma unroll
  for (int64_t row = 0; row < Rows; ++row) {
    left[row] = product.left + (firstRow + row) * product.leftStride;
    sums[row].fill(hn::Zero(floats));
    __builtin_prefetch(out + row * outStride);
    __builtin_prefetch(out + row * outStride + Vectors * lanes - 1);
  }
  const int64_t rightStride = product.rightStride;
  const int64_t depth = product.depth;
  auto addStep = [&](int64_t step) HWY_ATTR __attribute__((always_inline)) {
    std::array<Floats, Vectors> factors;
#pragma unroll
    for (int64_t vector = 0; vector < Vectors; ++vector)
      factors[vector] = load(right + vector * lanes);
#pragma unroll
    for (int64_t row = 0; row < Rows; ++row) {
      const Floats scale = splat(left[row][step]);
#pragma unroll
      for (int64_t vector = 0; vector < Vectors; ++vector)
        sums[row][vector] = hn::MulAdd(scale, factors[vector], sums[row][vector]);
    }
    right += rightStride;
  };
  int64_t step = 0;
  for (; step + floatsPerLine <= depth; step += floatsPerLine) {
    // More at once would overflow the processor's queue of misses, and stall it.
    const std::byte *line = next.first + step * next.elementBytes;
#pragma clang loop unroll(disable)
    for (int64_t row = 0; row < next.rows; ++row)
      __builtin_prefetch(line + row * next.strideBytes, 0, 2);
#pragma unroll 4
    for (int64_t within = 0; within < floatsPerLine; ++within)
      addStep(step + within);
  }
#pragma clang loop unroll(disable)
  for (; step < depth; ++step)
    addStep(step);
  const int64_t columns = product.columns - firstColumn;
  const bool adds = product.adds;
#pragma unroll
  for (int64_t row = 0; row < Rows; ++row)
#pragma unroll
    for (int64_t vector = 0; vector < Vectors; ++vector)
      finish(sums[row][vector], out + row * outStride + vector * lanes, columns - vector * lanes,
             adds);
}

template <int64_t Vectors, int64_t... Rows>
constexpr auto tilesByRows(std::integer_sequence<int64_t, Rows...>) {
  return std::array{multiplyTile<Rows + 1, Vectors>...};
}

/// As in BLIS (Van Zee and van de Geijn, 2015), a panel of `right` stays in the L1 cache while the
/// rows of `left` stream from L2. Unlike there, `left` need not be packed: its next rows are
/// fetched from memory a few per tile, behind the arithmetic.
void multiplyTiled(const Product &product) {
  constexpr std::make_integer_sequence<int64_t, tileRows> rowCounts;
  static constexpr std::array tiles = {tilesByRows<1>(rowCounts), tilesByRows<2>(rowCounts)};
  Lookahead next = product.lookahead;
  int64_t unfetchedRows = next.rows;
  const int64_t rowsPerTile = ceilDiv(unfetchedRows, ceilDiv(product.rows, tileRows) *
                                                         ceilDiv(product.columns, tileColumns));
  for (int64_t column = 0; column < product.columns; column += tileColumns)
    for (int64_t row = 0; row < product.rows; row += tileRows) {
      next.rows = std::min(rowsPerTile, unfetchedRows);
      const bool wide = product.columns - column > lanes;
      tiles[wide ? 1 : 0][std::min(product.rows - row, tileRows) - 1](product, row, column, next);
      next.first += next.rows * next.strideBytes;
      unfetchedRows -= next.rows;
    }
}

/// Adds `Steps` scaled rows of `right` to the sums of `count` columns, which `Vectors` hold.
template <typename T, int64_t Steps, int64_t Vectors>
HWY_INLINE void addScaledTile(const Product &product, int64_t firstStep, int64_t column,
                              int64_t count, float *HWY_RESTRICT sums) {
  const T *right = static_cast<const T *>(product.right) + firstStep * product.rightStride + column;
  Sums<Steps, Vectors> factors;
#pragma unroll
  for (int64_t step = 0; step < Steps; ++step) {
    __builtin_prefetch(right + (step + Steps) * product.rightStride, 0, 2);
#pragma unroll
    for (int64_t vector = 0; vector < Vectors; ++vector)
      factors[step][vector] = loadFirst(right + step * product.rightStride + vector * lanes, count);
  }
  const float *left = product.left + firstStep;
  sums += column * product.rows;
#pragma clang loop unroll(disable)
  for (int64_t row = 0; row < product.rows; ++row, left += product.leftStride)
#pragma unroll
    for (int64_t vector = 0; vector < Vectors; ++vector) {
      float *slot = sums + (vector * product.rows + row) * lanes;
      Floats sum = load(slot);
#pragma unroll
      for (int64_t step = 0; step < Steps; ++step)
        sum = hn::MulAdd(splat(left[step]), factors[step][vector], sum);
      hn::StoreU(sum, floats, slot);
    }
}

template <typename T, int64_t Steps>
void addScaledRows(const Product product, int64_t firstStep, float *sums) {
  int64_t column = 0;
  for (; column + tileColumns <= product.columns; column += tileColumns)
    addScaledTile<T, Steps, 2>(product, firstStep, column, tileColumns, sums);
  for (; column < product.columns; column += lanes)
    addScaledTile<T, Steps, 1>(product, firstStep, column, product.columns - column, sums);
}

template <typename T>
void multiplyScaledRows(const Product &product) {
  // A vector for each row, then the next columns' vectors. Padding to whole vectors needs room.
  alignas(cacheLineBytes) std::array<float, 2 * maxScaledSums> sums;
  std::fill_n(sums.begin(), product.rows * roundUp(product.columns, lanes), 0.0F);
  int64_t step = 0;
  for (; step + 4 <= product.depth; step += 4)
    addScaledRows<T, 4>(product, step, sums.data());
  for (; step < product.depth; ++step)
    addScaledRows<T, 1>(product, step, sums.data());
  for (int64_t row = 0; row < product.rows; ++row)
    for (int64_t column = 0; column < product.columns; column += lanes)
      finish(load(sums.data() + column * product.rows + row * lanes),
             product.out + row * product.outStride + column, product.columns - column,
             product.adds);
}

constexpr int64_t dotRows = 3;
constexpr int64_t dotColumns = 4;

/// A tile's columns lie `spacing` apart, so that successive tiles read long streams of memory.
template <typename T, int64_t Rows>
void multiplyDotTile(const Product &product, int64_t firstRow, int64_t firstColumn,
                     int64_t spacing) {
  const float *left = product.left + firstRow * product.leftStride;
  std::array<const T *, dotColumns> right;
  for (int64_t column = 0; column < dotColumns; ++column)
    right[column] =
        static_cast<const T *>(product.right) +
        std::min(firstColumn + column * spacing, product.columns - 1) * product.rightStride;
  Sums<Rows, dotColumns> sums;
  for (auto &row : sums)
    row.fill(hn::Zero(floats));

  auto addSteps = [&](int64_t step, int64_t count) HWY_ATTR __attribute__((always_inline)) {
#pragma unroll
    for (int64_t column = 0; column < dotColumns; ++column) {
      __builtin_prefetch(right[column] + product.rightStride + step, 0, 2);
      const Floats factor = loadFirst(right[column] + step, count);
#pragma unroll
      for (int64_t row = 0; row < Rows; ++row)
        sums[row][column] = hn::MulAdd(loadFirst(left + row * product.leftStride + step, count),
                                       factor, sums[row][column]);
    }
  };
  int64_t step = 0;
  for (; step + lanes <= product.depth; step += lanes)
    addSteps(step, lanes);
  if (step < product.depth)
    addSteps(step, product.depth - step);

#pragma unroll
  for (int64_t row = 0; row < Rows; ++row) {
    float *out = product.out + (firstRow + row) * product.outStride + firstColumn;
#pragma unroll
    for (int64_t column = 0; column < dotColumns; ++column)
      if (const int64_t at = column * spacing; firstColumn + at < product.columns) {
        const float sum = hn::GetLane(hn::SumOfLanes(floats, sums[row][column]));
        out[at] = product.adds ? out[at] + sum : sum;
      }
  }
}

template <typename T>
void multiplyDots(const Product &product) {
  static constexpr std::array tiles = {multiplyDotTile<T, 1>, multiplyDotTile<T, 2>,
                                       multiplyDotTile<T, dotRows>};
  const int64_t spacing = ceilDiv(product.columns, dotColumns);
  for (int64_t column = 0; column < spacing; ++column)
    for (int64_t row = 0; row < product.rows; row += dotRows)
      tiles[std::min(product.rows - row, dotRows) - 1](product, row, column, spacing);
}

void chooseProductRoutines(ProductRoutines *routines) {
  *routines = {.tiled = multiplyTiled,
               .tileRows = tileRows,
               .tileColumns = tileColumns,
               .float32 = {multiplyScaledRows<float>, multiplyDots<float>},
               .bfloat16 = {multiplyScaledRows<hwy::bfloat16_t>, multiplyDots<hwy::bfloat16_t>}};
}

} // namespace
} // namespace sn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sn::kernels {

HWY_EXPORT(chooseProductRoutines);

ProductRoutines findProductRoutines() {
  ProductRoutines routines{};
  HWY_DYNAMIC_DISPATCH(chooseProductRoutines)(&routines);
  return routines;
}

} // namespace sn::kernels
#endif
