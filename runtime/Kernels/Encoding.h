// How each stored type is held and converted, in a form that the compiler vectorises.

#pragma once

#include "runtime/Base/DType.h"

#include <bit>

namespace sn::kernels {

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
    return visit(CastEncoding<double, float>{});
  }
  __builtin_unreachable();
}

} // namespace sn::kernels
