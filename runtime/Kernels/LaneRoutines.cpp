#include "runtime/Kernels/LaneRoutines.h"

#include "runtime/Base/Shape.h"
#include "runtime/Kernels/Arithmetic.h"
#include "runtime/Kernels/Encoding.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/Kernels/LaneRoutines.cpp"
#include <hwy/foreach_target.h>

#include "runtime/Kernels/VectorMath-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sn::kernels::HWY_NAMESPACE {
namespace {

using Bool = uint8_t;

/// Applies a function of one or two `T`s, in a loop that the compiler vectorises if it is `cheap`.
template <typename T, typename Function, bool Cheap>
void apply(void *result, const void *first, const void *second, const void *, int64_t count) {
  auto at = [=](int64_t index) {
    if constexpr (std::is_invocable_v<Function, T>)
      return Function{}(static_cast<const T *>(first)[index]);
    else
      return Function{}(static_cast<const T *>(first)[index],
                        static_cast<const T *>(second)[index]);
  };
  using Result = std::conditional_t<std::is_same_v<decltype(at(0)), bool>, Bool, decltype(at(0))>;
  if constexpr (Cheap) {
    count = roundUp(count, laneGroup);
#pragma clang loop vectorize(assume_safety) vectorize_width(laneGroup) interleave_count(1)
    for (int64_t index = 0; index < count; ++index)
      static_cast<Result *>(result)[index] = at(index);
  } else {
    for (int64_t index = 0; index < count; ++index)
      static_cast<Result *>(result)[index] = at(index);
  }
}

template <typename T, typename Function>
LaneRoutine vectorised(Function) {
  return apply<T, Function, true>;
}

template <typename T, typename Function>
LaneRoutine oneByOne(Function) {
  return apply<T, Function, false>;
}

template <Floats (*function)(Floats)>
void applyMath(void *result, const void *first, const void *, const void *, int64_t count) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(floats));
  const auto *from = static_cast<const float *>(first);
  auto *to = static_cast<float *>(result);
  // Two independent chains hide each other's latency.
  int64_t index = 0;
  for (; index + lanes < count; index += 2 * lanes) {
    const Floats low = function(hn::LoadU(floats, from + index));
    const Floats high = function(hn::LoadU(floats, from + index + lanes));
    hn::StoreU(low, floats, to + index);
    hn::StoreU(high, floats, to + index + lanes);
  }
  if (index < count)
    hn::StoreU(function(hn::LoadU(floats, from + index)), floats, to + index);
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

template <typename T>
LaneRoutine findConversion(DType type) {
  if (type == DType::Bool)
    return vectorised<T>([](T a) { return a != 0; });
  if (type == DType::F32)
    return vectorised<T>([](T a) { return static_cast<float>(a); });
  return vectorised<T>([](T a) {
    if constexpr (std::is_same_v<T, float>)
      if (!(std::abs(a) < 0x1p63F))
        return std::numeric_limits<int64_t>::min();
    return static_cast<int64_t>(a);
  });
}

/// The instructions that are written alike for several types.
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
  default:
    break;
  }
  if constexpr (std::is_integral_v<T>) {
    if (instruction.opcode == Opcode::And)
      return vectorised<T>([](T a, T b) -> T { return a & b; });
    if (instruction.opcode == Opcode::Or)
      return vectorised<T>([](T a, T b) -> T { return a | b; });
    if (instruction.opcode == Opcode::Xor)
      return vectorised<T>([](T a, T b) -> T { return a ^ b; });
  }
  return nullptr;
}

LaneRoutine findInteger(const Instruction &instruction) {
  using Signed = int64_t;
  // Unsigned arithmetic wraps, and makes a negative shift count a large one.
  using Bits = uint64_t;
  switch (instruction.opcode) {
  case Opcode::Add:
    return vectorised<Bits>([](Bits a, Bits b) { return a + b; });
  case Opcode::Sub:
    return vectorised<Bits>([](Bits a, Bits b) { return a - b; });
  case Opcode::Mul:
    return vectorised<Bits>([](Bits a, Bits b) { return a * b; });
  case Opcode::Div:
    return oneByOne<Signed>([](Signed a, Signed b) {
      if (b == -1)
        return static_cast<Signed>(-static_cast<Bits>(a));
      return b == 0 ? 0 : a / b;
    });
  case Opcode::Rem:
    return oneByOne<Signed>([](Signed a, Signed b) { return b == 0 || b == -1 ? 0 : a % b; });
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

/// These are rare in models, so the C library computes them.
LaneRoutine findRareFloat(const Instruction &instruction) {
  switch (instruction.opcode) {
  case Opcode::Rem:
    return oneByOne<float>([](float a, float b) { return std::fmod(a, b); });
  case Opcode::Expm1:
    return oneByOne<float>([](float a) { return std::expm1(a); });
  case Opcode::Log1p:
    return oneByOne<float>([](float a) { return std::log1p(a); });
  case Opcode::Sin:
    return oneByOne<float>([](float a) { return std::sin(a); });
  case Opcode::Cos:
    return oneByOne<float>([](float a) { return std::cos(a); });
  case Opcode::Tan:
    return oneByOne<float>([](float a) { return std::tan(a); });
  case Opcode::Asin:
    return oneByOne<float>([](float a) { return std::asin(a); });
  case Opcode::Acos:
    return oneByOne<float>([](float a) { return std::acos(a); });
  case Opcode::Atan:
    return oneByOne<float>([](float a) { return std::atan(a); });
  case Opcode::Pow:
    return oneByOne<float>([](float a, float b) { return std::pow(a, b); });
  case Opcode::Atan2:
    return oneByOne<float>([](float a, float b) { return std::atan2(a, b); });
  default:
    return findShared<float>(instruction);
  }
}

constexpr auto add = [](float a, float b) { return a + b; };

LaneRoutine findFloat(const Instruction &instruction) {
  switch (instruction.opcode) {
  case Opcode::Add:
    return vectorised<float>(add);
  case Opcode::Sub:
    return vectorised<float>([](float a, float b) { return a - b; });
  case Opcode::Mul:
    return vectorised<float>([](float a, float b) { return a * b; });
  case Opcode::Div:
    return vectorised<float>([](float a, float b) { return a / b; });
  case Opcode::Min:
    return vectorised<float>(Minimum{});
  case Opcode::Max:
    return vectorised<float>(Maximum{});
  case Opcode::Abs:
    return vectorised<float>([](float a) { return std::abs(a); });
  case Opcode::Neg:
    return vectorised<float>([](float a) { return -a; });
  case Opcode::Floor:
    return vectorised<float>([](float a) { return std::floor(a); });
  case Opcode::Ceil:
    return vectorised<float>([](float a) { return std::ceil(a); });
  case Opcode::Trunc:
    return vectorised<float>([](float a) { return std::trunc(a); });
  case Opcode::RoundEven:
    return vectorised<float>([](float a) { return std::nearbyint(a); });
  case Opcode::Sqrt:
    return vectorised<float>([](float a) { return std::sqrt(a); });
  case Opcode::Rsqrt:
    return vectorised<float>([](float a) { return 1 / std::sqrt(a); });
  case Opcode::CopySign:
    return vectorised<float>([](float a, float b) { return std::copysign(a, b); });
  case Opcode::RoundStochastic:
    return vectorised<float>(
        [](float a, float b) { return BFloat16Encoding::roundStochastically(a, b); });
  case Opcode::Exp:
    return applyMath<vectorExp>;
  case Opcode::Log:
    return applyMath<vectorLog>;
  case Opcode::Tanh:
    return applyMath<vectorTanh>;
  case Opcode::Erf:
    return applyMath<vectorErf>;
  default:
    return findRareFloat(instruction);
  }
}

LaneRoutine chooseLaneRoutine(const Instruction &instruction, DType operandType) {
  if (instruction.opcode == Opcode::Round)
    return withEncoding(instruction.stored, []<typename Encoding>(Encoding) {
      using T = Encoding::Computed;
      return vectorised<T>([](T a) { return Encoding::widen(Encoding::narrow(a)); });
    });
  if (operandType == DType::F32)
    return findFloat(instruction);
  return operandType == DType::I64 ? findInteger(instruction) : findShared<Bool>(instruction);
}

/// Reduces `Count` partial results to the first, as a tree.
template <int64_t Count, typename Function>
HWY_INLINE void foldHalves(float *partials) {
  if constexpr (Count > 1) {
    for (int64_t lane = 0; lane < Count / 2; ++lane)
      partials[lane] = Function{}(partials[lane], partials[lane + Count / 2]);
    foldHalves<Count / 2, Function>(partials);
  }
}

template <typename Function>
void reduceRows(float *results, const float *matrix, int64_t rows, int64_t columns) {
  const int64_t grouped = columns / laneGroup * laneGroup;
  for (int64_t row = 0; row < rows; ++row, matrix += columns) {
    std::array<float, laneGroup> partials{matrix[0]};
    if (grouped > 0) {
      std::copy_n(matrix, laneGroup, partials.begin());
      for (int64_t column = laneGroup; column < grouped; column += laneGroup)
#pragma clang loop vectorize(assume_safety) vectorize_width(laneGroup) unroll(disable)
        for (int64_t lane = 0; lane < laneGroup; ++lane)
          partials[lane] = Function{}(partials[lane], matrix[column + lane]);
      foldHalves<laneGroup, Function>(partials.data());
    }
    float result = partials[0];
    for (int64_t column = std::max<int64_t>(grouped, 1); column < columns; ++column)
      result = Function{}(result, matrix[column]);
    results[row] = result;
  }
}

RowRoutine chooseRowRoutine(Opcode opcode) {
  if (opcode == Opcode::Add)
    return reduceRows<decltype(add)>;
  if (opcode == Opcode::Min)
    return reduceRows<Minimum>;
  return opcode == Opcode::Max ? reduceRows<Maximum> : nullptr;
}

} // namespace
} // namespace sn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sn::kernels {

HWY_EXPORT(chooseLaneRoutine);
HWY_EXPORT(chooseRowRoutine);

LaneRoutine findLaneRoutine(const Instruction &instruction, DType operandType) {
  return HWY_DYNAMIC_DISPATCH(chooseLaneRoutine)(instruction, operandType);
}

RowRoutine findRowRoutine(Opcode opcode) { return HWY_DYNAMIC_DISPATCH(chooseRowRoutine)(opcode); }

} // namespace sn::kernels
#endif
