#include "runtime/Kernels/WindowRoutines.h"

#include "runtime/Kernels/Arithmetic.h"

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/Kernels/WindowRoutines.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sn::kernels::HWY_NAMESPACE {
namespace {

/// Independent sums, which hide each other's latency.
constexpr int64_t spotCount = 4;

template <typename Combiner, Weights Weighted, int64_t Step, int64_t Lanes>
struct Slider {
  using Vector = FloatVector<Lanes>;

  static HWY_INLINE Vector load(const float *from) {
    Vector vector;
    std::memcpy(&vector, from, sizeof vector);
    return vector;
  }

  /// Reads nothing past the last element that it takes.
  static HWY_INLINE Vector loadValues(const float *from) {
    if constexpr (Step == 1)
      return load(from);
    else if constexpr (Lanes == 4)
      return __builtin_shufflevector(load(from), load(from + 3), 0, 2, 5, 7);
    else
      return __builtin_shufflevector(load(from), load(from + 7), 0, 2, 4, 6, 9, 11, 13, 15);
  }

  /// A *spot* is one vector of the result. A row's last overlaps the one before, and the plane's
  /// last is repeated, so that there are no tails.
  static void slide(const WindowPlane plane) {
    int64_t row = 0;
    int64_t column = 0;
    while (row < plane.rows) {
      std::array<float *, spotCount> out;
      std::array<const float *, spotCount> values;
      std::array<const float *, spotCount> weights;
      std::array<Vector, spotCount> totals;
#pragma unroll
      for (int64_t spot = 0; spot < spotCount; ++spot) {
        const int64_t atRow = std::min(row, plane.rows - 1);
        const int64_t atColumn = std::min(column, plane.columns - Lanes);
        out[spot] = plane.out + atRow * plane.outRow + atColumn;
        values[spot] = plane.values + atRow * plane.valueRow + atColumn * Step;
        if constexpr (Weighted != Weights::None)
          weights[spot] = plane.weights +
                          (Weighted == Weights::PerPlane ? 0 : atRow * plane.weightRow) +
                          (Weighted == Weights::PerColumn ? atColumn : 0);
        totals[spot] = plane.initial - Vector{};
        column += Lanes;
        if (column >= plane.columns) {
          column = 0;
          ++row;
        }
      }
#pragma clang loop unroll(disable)
      for (const Tap tap : plane.taps) {
#pragma unroll
        for (int64_t spot = 0; spot < spotCount; ++spot) {
          Vector term = loadValues(values[spot] + tap.value);
          if constexpr (Weighted == Weights::PerColumn)
            term *= load(weights[spot] + tap.weight);
          else if constexpr (Weighted != Weights::None)
            term *= weights[spot][tap.weight];
          Combiner::into(totals[spot], term);
        }
      }
#pragma unroll
      for (int64_t spot = 0; spot < spotCount; ++spot)
        std::memcpy(out[spot], &totals[spot], sizeof(Vector));
    }
  }
};

template <typename Combiner, Weights Weighted, int64_t Step>
void slide(const WindowPlane &plane) {
  if (plane.columns >= 8)
    Slider<Combiner, Weighted, Step, 8>::slide(plane);
  else
    Slider<Combiner, Weighted, Step, leastWindowColumns>::slide(plane);
}

template <int64_t Step>
WindowRoutine chooseForStep(Opcode combiner, Weights weights) {
  using enum Weights;
  constexpr std::array sums = {slide<Sum, None, Step>, slide<Sum, PerPlane, Step>,
                               slide<Sum, PerRow, Step>, slide<Sum, PerColumn, Step>};
  if (combiner == Opcode::Add)
    return sums[static_cast<size_t>(weights)];
  if (combiner == Opcode::Min && weights == None)
    return slide<Minimum, None, Step>;
  return combiner == Opcode::Max && weights == None ? slide<Maximum, None, Step> : nullptr;
}

WindowRoutine chooseWindowRoutine(Opcode combiner, Weights weights, int64_t step) {
  if (step == 1)
    return chooseForStep<1>(combiner, weights);
  return step == 2 ? chooseForStep<2>(combiner, weights) : nullptr;
}

} // namespace
} // namespace sn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sn::kernels {

HWY_EXPORT(chooseWindowRoutine);

WindowRoutine findWindowRoutine(Opcode combiner, Weights weights, int64_t step) {
  return HWY_DYNAMIC_DISPATCH(chooseWindowRoutine)(combiner, weights, step);
}

} // namespace sn::kernels
#endif
