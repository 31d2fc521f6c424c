// How each stored type is held and converted, in a form that the compiler vectorises.

#pragma once

#include "runtime/Base/SmallFloats.h"

#include <algorithm>
#include <bit>
#include <type_traits>

namespace sn {

template <typename StoredType, typename ComputedType>
struct CastEncoding {
  using Stored = StoredType;
  using Computed = ComputedType;
  static Computed widen(Stored value) { return static_cast<Computed>(value); }
  static Stored narrow(Computed value) { return static_cast<Stored>(value); }
};

struct BoolEncoding {
  using Stored = uint8_t;
  using Computed = uint8_t;
  static uint8_t widen(uint8_t value) { return value != 0 ? 1 : 0; }
  static uint8_t narrow(uint8_t value) { return widen(value); }
};

struct BFloat16Encoding {
  using Stored = uint16_t;
  using Computed = float;
  static float widen(uint16_t value) { return std::bit_cast<float>(uint32_t{value} << 16); }
  static uint16_t narrow(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = __builtin_isnan(value) ? 0x7FC00000 : bits + 0x7FFF + (bits >> 16 & 1);
    return static_cast<uint16_t>(rounded >> 16);
  }
  /// As `Opcode::RoundStochastic`: the draw carries into the bits that are kept, or does not.
  static float roundStochastically(float value, float draw) {
    const auto noise = static_cast<int32_t>((draw >= 0 && draw < 1 ? draw : 0) * 0x1p16F);
    const uint32_t bits = std::bit_cast<uint32_t>(value) + static_cast<uint32_t>(noise);
    return __builtin_isnan(value) ? value : std::bit_cast<float>(bits & 0xFFFF0000);
  }
};

/// An integer in the low bits of a byte.
template <int Bits, bool IsSigned>
struct SmallIntegerEncoding {
  using Stored = uint8_t;
  using Computed = int64_t;
  static constexpr int64_t widen(uint8_t code) {
    constexpr int sign = IsSigned ? 1 << (Bits - 1) : 0;
    return ((code & ((1 << Bits) - 1)) ^ sign) - sign;
  }
  static uint8_t narrow(int64_t value) { return static_cast<uint8_t>(value & ((1 << Bits) - 1)); }
};

template <DType Type>
struct SmallFloatEncoding {
  using Stored = uint8_t;
  using Computed = float;
  static constexpr SmallFloat layout = smallFloatOf(Type).value_or(SmallFloat());
  /// From a code's fraction to a float's, and from its exponent.
  static constexpr int shift = 23 - layout.fractionBits;
  static constexpr uint32_t rebias = (127 - layout.bias) << 23;
  static constexpr uint32_t leastNormal = rebias + (1 << 23);

  static constexpr float widen(uint8_t code) {
    const int size = code & (layout.signBit() - 1);
    // Processors are slow on their own subnormals, so none is formed.
    const float subnormal =
        static_cast<float>(size) * std::bit_cast<float>(leastNormal - (layout.fractionBits << 23));
    uint32_t bits = size < 1 << layout.fractionBits ? std::bit_cast<uint32_t>(subnormal)
                                                    : (size << shift) + rebias;
    constexpr int firstSpecial = layout.largestCode() + 1;
    if constexpr (layout.specials == SmallFloat::Specials::NanForNegativeZero)
      bits = code == layout.signBit() ? 0x7FC00000 : bits;
    else if constexpr (layout.specials != SmallFloat::Specials::None)
      bits = size >= firstSpecial ? 0x7FC00000 : bits;
    if constexpr (layout.specials == SmallFloat::Specials::InfinityAndNan)
      bits = size == firstSpecial ? 0x7F800000 : bits;
    return std::bit_cast<float>(bits | (code & layout.signBit()) * (0x80000000 / layout.signBit()));
  }

  static uint8_t narrow(float value) {
    const uint32_t size = std::bit_cast<uint32_t>(value) & INT32_MAX;
    const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 31) * layout.signBit();
    // The last bit of this float is worth the least subnormal, so adding it rounds.
    constexpr uint32_t ruler = leastNormal + (shift << 23);
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(size) + std::bit_cast<float>(ruler)) - ruler;
    const uint32_t normal = (size - rebias + (1 << (shift - 1)) - 1 + (size >> shift & 1)) >> shift;
    return static_cast<uint8_t>(size > 0x7F800000
                                    ? layout.nanCode(sign)
                                    : layout.codeOf(sign, size < leastNormal ? subnormal : normal));
  }
};

struct PowerOfTwoEncoding {
  using Stored = uint8_t;
  using Computed = float;
  static float widen(uint8_t code) {
    return std::bit_cast<float>(uint32_t{code} << 23 |
                                (code == 0 || code == UINT8_MAX ? 1U << 22 : 0));
  }
  static uint8_t narrow(float value) {
    const uint32_t size = std::bit_cast<uint32_t>(value) & INT32_MAX;
    return static_cast<uint8_t>(size < 3U << 21 ? 0 : std::min((size + (1U << 22)) >> 23, 255U));
  }
};

template <typename Encoding>
[[gnu::always_inline]] inline float widenToFloat(typename Encoding::Stored code) {
  // Few processors convert vectors of wider integers.
  if constexpr (sizeof code <= 2 && std::is_integral_v<typename Encoding::Computed>)
    return static_cast<float>(static_cast<int32_t>(Encoding::widen(code)));
  else
    return static_cast<float>(Encoding::widen(code));
}

/// Calls `visit` with an object of the encoding of `type`.
template <typename Visit>
auto withEncoding(DType type, Visit visit) {
  switch (type) {
  case DType::Bool:
    return visit(BoolEncoding{});
  case DType::I8:
    return visit(CastEncoding<int8_t, int64_t>{});
  case DType::U8:
    return visit(CastEncoding<uint8_t, int64_t>{});
  case DType::I16:
    return visit(CastEncoding<int16_t, int64_t>{});
  case DType::I32:
    return visit(CastEncoding<int32_t, int64_t>{});
  case DType::I64:
    return visit(CastEncoding<int64_t, int64_t>{});
  case DType::BF16:
    return visit(BFloat16Encoding{});
  case DType::F16:
    return visit(CastEncoding<_Float16, float>{});
  case DType::F32:
    return visit(CastEncoding<float, float>{});
  case DType::F64:
    return visit(CastEncoding<double, double>{});
  case DType::U16: // `uint16_t` is BF16's.
    return visit(CastEncoding<char16_t, int64_t>{});
  case DType::U32:
    return visit(CastEncoding<uint32_t, int64_t>{});
  case DType::I4:
    return visit(SmallIntegerEncoding<4, true>{});
  case DType::U4:
    return visit(SmallIntegerEncoding<4, false>{});
  case DType::I2:
    return visit(SmallIntegerEncoding<2, true>{});
  case DType::U2:
    return visit(SmallIntegerEncoding<2, false>{});
  case DType::F8E4M3FN:
    return visit(SmallFloatEncoding<DType::F8E4M3FN>{});
  case DType::F8E4M3FNUZ:
    return visit(SmallFloatEncoding<DType::F8E4M3FNUZ>{});
  case DType::F8E5M2:
    return visit(SmallFloatEncoding<DType::F8E5M2>{});
  case DType::F8E5M2FNUZ:
    return visit(SmallFloatEncoding<DType::F8E5M2FNUZ>{});
  case DType::F4E2M1:
    return visit(SmallFloatEncoding<DType::F4E2M1>{});
  case DType::F8E8M0:
    return visit(PowerOfTwoEncoding{});
  }
  __builtin_unreachable();
}

} // namespace sn
