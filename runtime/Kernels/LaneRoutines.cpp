#include "runtime/Kernels/LaneRoutines.h"

#include "runtime/Base/Encoding.h"
#include "runtime/Base/Shape.h"
#include "runtime/Kernels/Arithmetic.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/Kernels/LaneRoutines.cpp"
#include <hwy/foreach_target.h>

#include "runtime/Kernels/VectorMath-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sn::kernels::HWY_NAMESPACE {
namespace {

using Bool = uint8_t;

template <typename T, typename Function>
HWY_INLINE auto callAt(const void *first, const void *second, int64_t index) {
  if constexpr (std::is_invocable_v<Function, T>)
    return Function{}(static_cast<const T *>(first)[index]);
  else
    return Function{}(static_cast<const T *>(first)[index], static_cast<const T *>(second)[index]);
}

template <typename T, typename Function>
using ValueOf = decltype(callAt<T, Function>(nullptr, nullptr, 0));

/// Applies a function of one or two `T`s, in a loop that the compiler vectorises.
template <typename T, typename Function>
void apply(void *result, const void *first, const void *second, const void *, int64_t count) {
  using Result =
      std::conditional_t<std::is_same_v<ValueOf<T, Function>, bool>, Bool, ValueOf<T, Function>>;
  count = roundUp(count, laneGroup);
#pragma clang loop vectorize(assume_safety) vectorize_width(laneGroup) interleave_count(1)
  for (int64_t index = 0; index < count; ++index)
    static_cast<Result *>(result)[index] = callAt<T, Function>(first, second, index);
}

template <typename T, typename Function>
LaneRoutine vectorised(Function) {
  return apply<T, Function>;
}

/// `Fast` vectorises, and serves the operands that `IsOrdinary` admits. `Exact` takes the others
/// one by one.
template <typename T, typename IsOrdinary, typename Fast, typename Exact>
void applyMostly(void *result, const void *first, const void *second, const void *, int64_t count) {
  using Result = ValueOf<T, Exact>;
  constexpr int64_t batch = 8 * laneGroup;
  for (int64_t start = 0; start < count; start += batch) {
    const T *left = static_cast<const T *>(first) + start;
    const T *right = static_cast<const T *>(second) + start;
    Result *results = static_cast<Result *>(result) + start;
    const int64_t size = std::min(count - start, batch);
    std::conditional_t<sizeof(T) == 8, int64_t, int32_t> rare = 0;
#pragma clang loop vectorize(enable) interleave_count(1)
    for (int64_t index = 0; index < size; ++index)
      rare |= callAt<T, IsOrdinary>(left, right, index) ? 0 : -1;
    if (rare == 0 && size % laneGroup == 0) {
      apply<T, Fast>(results, left, right, nullptr, size);
      continue;
    }
#pragma clang loop vectorize(disable) unroll(disable)
    for (int64_t index = 0; index < size; ++index)
      results[index] = callAt<T, IsOrdinary>(left, right, index)
                           ? callAt<T, Fast>(left, right, index)
                           : callAt<T, Exact>(left, right, index);
  }
}

template <typename T, typename IsOrdinary, typename Fast, typename Exact>
LaneRoutine mostlyVectorised(IsOrdinary, Fast, Exact) {
  return applyMostly<T, IsOrdinary, Fast, Exact>;
}

/// So many vectors at once hide the latency of a function, if they leave it enough registers.
template <typename Function, int64_t Vectors = 4>
void applyWide(void *result, const void *first, const void *, const void *, int64_t count) {
  int64_t index = 0;
  const auto step = [&]<int64_t Lanes>() HWY_ATTR {
    FloatVector<Lanes> vector;
    std::memcpy(&vector, static_cast<const float *>(first) + index, sizeof vector);
    vector = Function::of(vector);
    std::memcpy(static_cast<float *>(result) + index, &vector, sizeof vector);
  };
  constexpr int64_t wide = std::max<int64_t>(Vectors * hn::MaxLanes(floats), laneGroup);
  for (; index + wide <= count; index += wide)
    step.template operator()<wide>();
  for (; index < count; index += laneGroup)
    step.template operator()<laneGroup>();
}

template <auto function>
void applyMath(void *result, const void *first, const void *second, const void *, int64_t count) {
  const auto at = [&](const void *array, int64_t index) HWY_ATTR {
    return hn::LoadU(floats, static_cast<const float *>(array) + index);
  };
  for (int64_t index = 0; index < count; index += hn::MaxLanes(floats)) {
    float *to = static_cast<float *>(result) + index;
    if constexpr (std::is_invocable_v<decltype(function), Floats>)
      hn::StoreU(function(at(first, index)), floats, to);
    else
      hn::StoreU(function(at(first, index), at(second, index)), floats, to);
  }
}

template <typename T>
void select(void *result, const void *first, const void *second, const void *third, int64_t count) {
  count = roundUp(count, laneGroup);
#pragma clang loop vectorize(assume_safety) vectorize_width(laneGroup) interleave_count(1)
  for (int64_t index = 0; index < count; ++index) {
    const T ifTrue = static_cast<const T *>(second)[index];
    const T ifFalse = static_cast<const T *>(third)[index];
    static_cast<T *>(result)[index] = static_cast<const Bool *>(first)[index] ? ifTrue : ifFalse;
  }
}

/// AVX2 converts only such integers to and from floats.
HWY_INLINE bool fitsInt32(int64_t a) { return static_cast<uint64_t>(a) + INT32_MAX < UINT32_MAX; }

template <typename T>
LaneRoutine findConversion(DType type) {
  if (type == DType::Bool)
    return vectorised<T>([](T a) { return a != 0; });
  if (type == DType::I64)
    return vectorised<T>([](T a) { return static_cast<int64_t>(a); });
  if (type == DType::F64)
    return vectorised<T>([](T a) { return static_cast<double>(a); });
  return mostlyVectorised<T>([](T a) { return fitsInt32(a); },
                             [](T a) { return static_cast<float>(static_cast<int32_t>(a)); },
                             [](T a) { return static_cast<float>(a); });
}

/// The instructions that are written alike for integers and booleans.
template <typename T>
LaneRoutine findShared(const Instruction &instruction) {
  switch (instruction.opcode) {
  case Opcode::Convert:
    return findConversion<T>(instruction.type);
  case Opcode::Select:
    return select<T>;
  case Opcode::Equal:
    return vectorised<T>([](T a, T b) { return a == b; });
  case Opcode::NotEqual:
    return vectorised<T>([](T a, T b) { return a != b; });
  case Opcode::Less:
    return vectorised<T>([](T a, T b) { return a < b; });
  case Opcode::LessEqual:
    return vectorised<T>([](T a, T b) { return a <= b; });
  case Opcode::And:
    return vectorised<T>([](T a, T b) -> T { return a & b; });
  case Opcode::Or:
    return vectorised<T>([](T a, T b) -> T { return a | b; });
  case Opcode::Xor:
    return vectorised<T>([](T a, T b) -> T { return a ^ b; });
  default:
    return nullptr;
  }
}

/// A double's quotient of such small integers never rounds up to a whole number.
HWY_INLINE int32_t smallQuotient(int64_t a, int64_t b) {
  return static_cast<int32_t>(static_cast<double>(static_cast<int32_t>(a)) /
                              static_cast<int32_t>(b));
}

LaneRoutine findInteger(const Instruction &instruction) {
  using Signed = int64_t;
  // Unsigned arithmetic wraps, and makes a negative shift count a large one.
  using Bits = uint64_t;
  const auto areSmall = [](Signed a, Signed b) { return fitsInt32(a) && fitsInt32(b) && b != 0; };
  switch (instruction.opcode) {
  case Opcode::Add:
    return vectorised<Bits>([](Bits a, Bits b) { return a + b; });
  case Opcode::Sub:
    return vectorised<Bits>([](Bits a, Bits b) { return a - b; });
  case Opcode::Mul:
    return vectorised<Bits>([](Bits a, Bits b) { return a * b; });
  case Opcode::Div:
    return mostlyVectorised<Signed>(
        areSmall, [](Signed a, Signed b) -> Signed { return smallQuotient(a, b); },
        [](Signed a, Signed b) {
          if (b == -1)
            return static_cast<Signed>(-static_cast<Bits>(a));
          return b == 0 ? 0 : a / b;
        });
  case Opcode::Rem:
    return mostlyVectorised<Signed>(
        areSmall,
        [](Signed a, Signed b) -> Signed {
          return static_cast<int32_t>(a) - smallQuotient(a, b) * static_cast<int32_t>(b);
        },
        [](Signed a, Signed b) { return b == 0 || b == -1 ? 0 : a % b; });
  case Opcode::Min:
    return vectorised<Signed>([](Signed a, Signed b) { return a < b ? a : b; });
  case Opcode::Max:
    return vectorised<Signed>([](Signed a, Signed b) { return a > b ? a : b; });
  case Opcode::Abs:
    return vectorised<Bits>([](Bits a) { return static_cast<Signed>(a) < 0 ? -a : a; });
  case Opcode::ShiftLeft:
    return vectorised<Bits>([](Bits a, Bits b) { return b < 64 ? a << b : 0; });
  case Opcode::ShiftRight:
    return vectorised<Bits>(
        [](Bits a, Bits b) { return static_cast<Signed>(a) >> (b < 64 ? b : 63); });
  case Opcode::ShiftRightLogical:
    return vectorised<Bits>([](Bits a, Bits b) { return b < 64 ? a >> b : 0; });
  default:
    return findShared<Signed>(instruction);
  }
}

/// As `std::pow`. Doubles keep the digits that the product with the logarithm loses.
HWY_INLINE float raise(float base, float exponent) {
  // The fraction lies within a factor of the root of 2 from 1.
  constexpr auto lowest = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  constexpr double shifter = 0x1.8p52;
  const auto bits = std::bit_cast<uint64_t>(static_cast<double>(std::abs(base)));
  const uint64_t biased = (bits - lowest + (uint64_t{1023} << 52)) >> 52;
  const auto fraction = std::bit_cast<double>(bits - ((biased - 1023) << 52));
  const double octaves =
      std::bit_cast<double>(std::bit_cast<uint64_t>(shifter) + biased) - (shifter + 1023);
  // The series of `atanh`.
  const double ratio = (fraction - 1) / (fraction + 1);
  double series = 0;
#pragma unroll
  for (int odd = 11; odd > 0; odd -= 2)
    series = (odd == 11 ? 0 : series * (ratio * ratio)) + 2 * std::numbers::log2e / odd;
  const double ofBase = base == 0          ? -HUGE_VAL
                        : std::isinf(base) ? HUGE_VAL
                                           : octaves + ratio * series;
  const double logarithm = std::clamp(ofBase * exponent, -200.0, 200.0);

  const double shifted = logarithm + shifter;
  const double rest = (logarithm - (shifted - shifter)) * std::numbers::ln2;
  double power = 1;
#pragma unroll
  for (int term = 8; term > 0; --term)
    power = power * (rest * (1.0 / term)) + 1;
  const auto size = static_cast<float>(std::bit_cast<double>(
      std::bit_cast<uint64_t>(power) + (std::bit_cast<uint64_t>(shifted) << 52)));
  const float half = exponent * 0.5F;
  const bool isWhole = std::trunc(exponent) == exponent;
  // Without branches, the loop around this vectorises.
  const auto any = [](auto... holds) HWY_ATTR { return (static_cast<int>(holds) | ...) != 0; };
  const bool isOne = any(exponent == 0, base == 1, !any(base != -1, !std::isinf(exponent)));
  const bool isNan =
      any(std::isunordered(base, exponent), !any(base >= 0, std::isinf(base), isWhole));
  const float result = any(!isWhole, std::trunc(half) == half) ? size : std::copysign(size, base);
  return isOne ? 1 : (isNan ? NAN : result);
}

LaneRoutine findFloat(const Instruction &instruction) {
  switch (instruction.opcode) {
  case Opcode::Convert:
    if (instruction.type == DType::F32)
      return vectorised<float>([](float a) { return a; });
    if (instruction.type == DType::F64)
      return vectorised<float>([](float a) { return double{a}; });
    return mostlyVectorised<float>(
        [](float a) { return std::abs(a) < 0x1p31F; },
        [](float a) -> int64_t { return static_cast<int32_t>(a); },
        [](float a) { return std::abs(a) < 0x1p63F ? static_cast<int64_t>(a) : INT64_MIN; });
  case Opcode::Rem:
    return mostlyVectorised<float>(
        // Doubles then hold the quotient's whole part, and its product with `b`, exactly.
        [](float a, float b) { return std::abs(a) * 0x1p-24F < std::abs(b) && std::isfinite(b); },
        [](float a, float b) {
          return std::copysign(static_cast<float>(a - std::trunc(double{a} / b) * b), a);
        },
        [](float a, float b) { return std::fmod(a, b); });
  case Opcode::Pow:
    return vectorised<float>([](float a, float b)
                                 __attribute__((always_inline)) HWY_ATTR { return raise(a, b); });
  case Opcode::RoundStochastic:
    return vectorised<float>(
        [](float a, float b) { return BFloat16Encoding::roundStochastically(a, b); });
    // clang-format off
  case Opcode::Exp: return instruction.constant.real == 2 ? applyWide<Exp2, 8> : applyWide<Exp, 8>;
  case Opcode::Log: return applyMath<vectorLog>;
  case Opcode::Tanh: return applyWide<Tanh>;
  case Opcode::Erf: return applyWide<Erf>;
  case Opcode::Expm1: return applyWide<Expm1>;
  case Opcode::Log1p: return applyMath<vectorLog1p>;
  case Opcode::Sin: return applyMath<vectorSin>;
  case Opcode::Cos: return applyMath<vectorCos>;
  case Opcode::Tan: return applyMath<vectorTan>;
  case Opcode::Asin: return applyMath<vectorAsin>;
  case Opcode::Acos: return applyMath<vectorAcos>;
  case Opcode::Atan: return applyMath<vectorAtan>;
  case Opcode::Atan2: return applyMath<vectorAtan2>;
  default: return nullptr;
    // clang-format on
  }
}

template <double (*function)(double)>
LaneRoutine eachDouble() {
  return vectorised<double>([](double a) { return function(a); });
}

/// Functions come from the C library.
LaneRoutine findDouble(const Instruction &instruction) {
  const auto each = [](auto function) { return vectorised<double>(function); };
  // clang-format off
  switch (instruction.opcode) {
  case Opcode::Convert:
    if (instruction.type == DType::I64)
      return each([](double a) { return std::abs(a) < 0x1p63 ? static_cast<int64_t>(a) : INT64_MIN; });
    if (instruction.type == DType::Bool)
      return each([](double a) { return a != 0; });
    return instruction.type == DType::F32 ? each([](double a) { return static_cast<float>(a); })
                                          : each([](double a) { return a; });
  case Opcode::Select: return select<double>;
  case Opcode::Equal: return each(std::equal_to<double>());
  case Opcode::NotEqual: return each(std::not_equal_to<double>());
  case Opcode::Less: return each(std::less<double>());
  case Opcode::LessEqual: return each(std::less_equal<double>());
  case Opcode::Add: return each(std::plus<double>());
  case Opcode::Sub: return each(std::minus<double>());
  case Opcode::Mul: return each(std::multiplies<double>());
  case Opcode::Div: return each(std::divides<double>());
  case Opcode::Min: return each([](double a, double b) { return Minimum::into(a, b), a; });
  case Opcode::Max: return each([](double a, double b) { return Maximum::into(a, b), a; });
  case Opcode::Rem: return each([](double a, double b) { return std::fmod(a, b); });
  case Opcode::Pow: return each([](double a, double b) { return std::pow(a, b); });
  case Opcode::Atan2: return each([](double a, double b) { return std::atan2(a, b); });
  case Opcode::CopySign: return each([](double a, double b) { return std::copysign(a, b); });
  case Opcode::Neg: return each(std::negate<double>());
  case Opcode::Rsqrt: return each([](double a) { return 1 / std::sqrt(a); });
  case Opcode::Abs: return eachDouble<std::fabs>();
  case Opcode::Floor: return eachDouble<std::floor>();
  case Opcode::Ceil: return eachDouble<std::ceil>();
  case Opcode::Trunc: return eachDouble<std::trunc>();
  case Opcode::RoundEven: return eachDouble<std::nearbyint>();
  case Opcode::Sqrt: return eachDouble<std::sqrt>();
  case Opcode::Exp: return eachDouble<std::exp>();
  case Opcode::Expm1: return eachDouble<std::expm1>();
  case Opcode::Log: return eachDouble<std::log>();
  case Opcode::Log1p: return eachDouble<std::log1p>();
  case Opcode::Sin: return eachDouble<std::sin>();
  case Opcode::Cos: return eachDouble<std::cos>();
  case Opcode::Tan: return eachDouble<std::tan>();
  case Opcode::Asin: return eachDouble<std::asin>();
  case Opcode::Acos: return eachDouble<std::acos>();
  case Opcode::Atan: return eachDouble<std::atan>();
  case Opcode::Tanh: return eachDouble<std::tanh>();
  case Opcode::Erf: return eachDouble<std::erf>();
  default: return nullptr;
  }
  // clang-format on
}

LaneRoutine chooseLaneRoutine(const Instruction &instruction, DType operandType) {
  if (instruction.opcode == Opcode::Round)
    return withEncoding(instruction.stored, []<typename Encoding>(Encoding) {
      using T = Encoding::Computed;
      return vectorised<T>([](T a) { return Encoding::widen(Encoding::narrow(a)); });
    });
  if (operandType == DType::F32)
    return findFloat(instruction);
  if (operandType == DType::F64)
    return findDouble(instruction);
  return operandType == DType::I64 ? findInteger(instruction) : findShared<Bool>(instruction);
}

/// Combines the lanes as a tree.
template <typename Function, int64_t Count>
HWY_INLINE float foldHalves(FloatVector<Count> partials) {
  if constexpr (Count == 2) {
    return Combined<Function>{}(partials[0], partials[1]);
  } else {
    auto halves = __builtin_bit_cast(std::array<FloatVector<Count / 2>, 2>, partials);
    Function::into(halves[0], halves[1]);
    return foldHalves<Function, Count / 2>(halves[0]);
  }
}

/// `termsAt` gives a float, or a vector of them, like the one that it is passed.
template <typename Function>
HWY_INLINE float reduceRow(int64_t columns, const auto &termsAt) {
  constexpr int64_t lanes = 8;
  // Independent chains hide each other's latency.
  constexpr int64_t chains = 4;
  const auto load = [&](int64_t column) HWY_ATTR { return termsAt(column, FloatVector<lanes>{}); };
  float result = termsAt(0, 0.0F);
  int64_t column = 1;
  if (columns >= lanes) {
    FloatVector<lanes> total = load(0);
    column = lanes;
    if (columns >= chains * lanes) {
      std::array totals = {total, load(lanes), load(2 * lanes), load(3 * lanes)};
      for (column = chains * lanes; column + chains * lanes <= columns; column += chains * lanes)
#pragma unroll
        for (int64_t chain = 0; chain < chains; ++chain)
          Function::into(totals[chain], load(column + chain * lanes));
      Function::into(totals[0], totals[1]);
      Function::into(totals[2], totals[3]);
      Function::into(totals[0], totals[2]);
      total = totals[0];
    }
    for (; column + lanes <= columns; column += lanes)
      Function::into(total, load(column));
    result = foldHalves<Function, lanes>(total);
  }
#pragma clang loop vectorize(disable) unroll(disable)
  for (; column < columns; ++column)
    Function::into(result, termsAt(column, 0.0F));
  return result;
}

template <typename T>
HWY_INLINE T loadLike(T like, const float *from) {
  std::memcpy(&like, from, sizeof like);
  return like;
}

template <typename Function>
void reduceRows(float *results, const float *matrix, int64_t rows, int64_t columns,
                int64_t rowStride) {
  for (int64_t row = 0; row < rows; ++row, matrix += rowStride)
    results[row] = reduceRow<Function>(columns, [&](int64_t column, auto like) HWY_ATTR {
      return loadLike(like, matrix + column);
    });
}

template <Opcode Code, bool LeftMoves, bool RightMoves>
float addTerms(const float *left, const float *right, int64_t count) {
  return reduceRow<Sum>(count, [&]<typename T>(int64_t column, T zero) HWY_ATTR -> T {
    const T first = LeftMoves ? loadLike(zero, left + column) : *left - zero;
    const T second = RightMoves ? loadLike(zero, right + column) : *right - zero;
    if constexpr (Code == Opcode::Mul)
      return first * second;
    else
      return (Code == Opcode::Less ? first < second : first <= second) ? zero + 1 : zero;
  });
}

template <bool LeftMoves, bool RightMoves>
TermRoutine termRoutineOf(Opcode opcode) {
  if (opcode == Opcode::Mul)
    return addTerms<Opcode::Mul, LeftMoves, RightMoves>;
  if (opcode == Opcode::Less)
    return addTerms<Opcode::Less, LeftMoves, RightMoves>;
  return opcode == Opcode::LessEqual ? addTerms<Opcode::LessEqual, LeftMoves, RightMoves> : nullptr;
}

TermRoutine chooseTermRoutine(Opcode opcode, int64_t leftStep, int64_t rightStep) {
  if (leftStep == 1 && rightStep == 1)
    return termRoutineOf<true, true>(opcode);
  if (leftStep == 1 && rightStep == 0)
    return termRoutineOf<true, false>(opcode);
  return leftStep == 0 && rightStep == 1 ? termRoutineOf<false, true>(opcode) : nullptr;
}

RowRoutine chooseRowRoutine(Opcode opcode) {
  if (opcode == Opcode::Add)
    return reduceRows<Sum>;
  if (opcode == Opcode::Mul)
    return reduceRows<RunningProduct>;
  if (opcode == Opcode::Min)
    return reduceRows<Minimum>;
  return opcode == Opcode::Max ? reduceRows<Maximum> : nullptr;
}

void writeSequence(int64_t *values, int64_t first, int64_t step, int64_t count) {
  for (int64_t index = 0; index < count; ++index, first += step)
    values[index] = first;
}

void writeFloatSequence(float *values, int32_t first, int32_t step, int64_t count) {
#pragma clang loop vectorize(enable) interleave_count(2)
  for (int64_t index = 0; index < count; ++index, first += step)
    values[index] = static_cast<float>(first);
}

} // namespace
} // namespace sn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sn::kernels {

HWY_EXPORT(chooseLaneRoutine);
HWY_EXPORT(chooseRowRoutine);
HWY_EXPORT(chooseTermRoutine);
HWY_EXPORT(writeSequence);
HWY_EXPORT(writeFloatSequence);

LaneRoutine findLaneRoutine(const Instruction &instruction, DType operandType) {
  return HWY_DYNAMIC_DISPATCH(chooseLaneRoutine)(instruction, operandType);
}

void countUp(int64_t *values, int64_t first, int64_t step, int64_t count) {
  HWY_DYNAMIC_DISPATCH(writeSequence)(values, first, step, count);
}

void countUp(float *values, int64_t first, int64_t step, int64_t count) {
  HWY_DYNAMIC_DISPATCH(writeFloatSequence)(values, static_cast<int32_t>(first),
                                           static_cast<int32_t>(step), count);
}

RowRoutine findRowRoutine(Opcode opcode) { return HWY_DYNAMIC_DISPATCH(chooseRowRoutine)(opcode); }

TermRoutine findTermRoutine(Opcode opcode, int64_t leftStep, int64_t rightStep) {
  return HWY_DYNAMIC_DISPATCH(chooseTermRoutine)(opcode, leftStep, rightStep);
}

} // namespace sn::kernels
#endif
