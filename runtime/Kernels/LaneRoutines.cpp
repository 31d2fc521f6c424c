#include "runtime/Kernels/LaneRoutines.h"

#include "runtime/Base/Shape.h"
#include "runtime/Kernels/Arithmetic.h"
#include "runtime/Kernels/Encoding.h"

#include <algorithm>
#include <cmath>
#include <cstring>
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

template <typename Function, Uniform Which>
void applyWithUniform(void *result, const void *first, const void *second, const void *,
                      int64_t count) {
  constexpr bool isFirst = Which == Uniform::First;
  const float number = *static_cast<const float *>(isFirst ? first : second);
  const auto *array = static_cast<const float *>(isFirst ? second : first);
  using Result =
      std::conditional_t<std::is_same_v<decltype(Function{}(0.F, 0.F)), bool>, Bool, float>;
  count = roundUp(count, laneGroup);
#pragma clang loop vectorize(assume_safety) vectorize_width(laneGroup) interleave_count(1)
  for (int64_t index = 0; index < count; ++index)
    static_cast<Result *>(result)[index] =
        isFirst ? Function{}(number, array[index]) : Function{}(array[index], number);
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

template <typename Function>
LaneRoutine ofTwoFloats(Uniform uniform) {
  constexpr std::array<LaneRoutine, 3> routines = {apply<float, Function, true>,
                                                   applyWithUniform<Function, Uniform::First>,
                                                   applyWithUniform<Function, Uniform::Second>};
  return routines[static_cast<size_t>(uniform)];
}

LaneRoutine findCommonFloat(Opcode opcode, Uniform uniform) {
  switch (opcode) {
  case Opcode::Add:
    return ofTwoFloats<std::plus<float>>(uniform);
  case Opcode::Sub:
    return ofTwoFloats<std::minus<float>>(uniform);
  case Opcode::Mul:
    return ofTwoFloats<std::multiplies<float>>(uniform);
  case Opcode::Div:
    return ofTwoFloats<std::divides<float>>(uniform);
  case Opcode::Min:
    return ofTwoFloats<Combined<Minimum>>(uniform);
  case Opcode::Max:
    return ofTwoFloats<Combined<Maximum>>(uniform);
  case Opcode::Less:
    return ofTwoFloats<std::less<float>>(uniform);
  default:
    return nullptr;
  }
}

LaneRoutine findFloat(const Instruction &instruction) {
  switch (instruction.opcode) {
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
  case Opcode::Expm1:
    return applyMath<vectorExpm1>;
  case Opcode::Log1p:
    return applyMath<vectorLog1p>;
  case Opcode::Sin:
    return applyMath<vectorSin>;
  case Opcode::Cos:
    return applyMath<vectorCos>;
  default:
    return findRareFloat(instruction);
  }
}

LaneRoutine chooseLaneRoutine(const Instruction &instruction, DType operandType, Uniform uniform) {
  const LaneRoutine common =
      operandType == DType::F32 ? findCommonFloat(instruction.opcode, uniform) : nullptr;
  if (common != nullptr || uniform != Uniform::Neither)
    return common;
  if (instruction.opcode == Opcode::Round)
    return withEncoding(instruction.stored, []<typename Encoding>(Encoding) {
      using T = Encoding::Computed;
      return vectorised<T>([](T a) { return Encoding::widen(Encoding::narrow(a)); });
    });
  if (operandType == DType::F32)
    return findFloat(instruction);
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

template <typename Function>
void reduceRows(float *results, const float *matrix, int64_t rows, int64_t columns,
                int64_t rowStride) {
  constexpr int64_t lanes = 8;
  // Independent chains hide each other's latency.
  constexpr int64_t chains = 4;
  for (int64_t row = 0; row < rows; ++row, matrix += rowStride) {
    const auto load = [&](int64_t column) HWY_ATTR {
      FloatVector<lanes> vector;
      std::memcpy(&vector, matrix + column, sizeof vector);
      return vector;
    };
    float result = matrix[0];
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
      Function::into(result, matrix[column]);
    results[row] = result;
  }
}

RowRoutine chooseRowRoutine(Opcode opcode) {
  if (opcode == Opcode::Add)
    return reduceRows<Sum>;
  if (opcode == Opcode::Min)
    return reduceRows<Minimum>;
  return opcode == Opcode::Max ? reduceRows<Maximum> : nullptr;
}

void writeSequence(int64_t *values, int64_t first, int64_t step, int64_t count) {
  for (int64_t index = 0; index < count; ++index, first += step)
    values[index] = first;
}

} // namespace
} // namespace sn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sn::kernels {

HWY_EXPORT(chooseLaneRoutine);
HWY_EXPORT(chooseRowRoutine);
HWY_EXPORT(writeSequence);

LaneRoutine findLaneRoutine(const Instruction &instruction, DType operandType, Uniform uniform) {
  return HWY_DYNAMIC_DISPATCH(chooseLaneRoutine)(instruction, operandType, uniform);
}

void countUp(int64_t *values, int64_t first, int64_t step, int64_t count) {
  HWY_DYNAMIC_DISPATCH(writeSequence)(values, first, step, count);
}

RowRoutine findRowRoutine(Opcode opcode) { return HWY_DYNAMIC_DISPATCH(chooseRowRoutine)(opcode); }

} // namespace sn::kernels
#endif
