#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sn {

/// How an element is stored. A `Bool` takes one byte, which is 0 or 1.
enum class DType : uint8_t { Bool, I8, U8, I16, I32, I64, BF16, F16, F32, F64 };

int64_t byteWidth(DType type);
bool isFloat(DType type);

/// The type that arithmetic on a stored type is done in: `F32`, `I64` or `Bool`. An RDU has no
/// FP64 units, so `F64` computes in `F32` too.
DType computeType(DType type);

/// PyTorch's spelling, such as `float32`.
std::string_view nameOf(DType type);
std::optional<DType> parseDType(std::string_view name);

/// One value of a compute type: `real` for `F32`, `integer` for the other two.
struct Scalar {
  float real = 0;
  int64_t integer = 0;

  static Scalar ofReal(float value) { return {value, 0}; }
  static Scalar ofInteger(int64_t value) { return {0, value}; }

  /// Bit for bit, so that a NaN equals itself.
  bool operator==(const Scalar &other) const;
};

/// Reads one stored element, widened to its compute type.
Scalar loadScalar(DType type, const void *address);
/// Stores a value of `computeType(type)`. Floats round to nearest even and integers wrap.
void storeScalar(DType type, Scalar value, void *address);

/// As `storeScalar` of `loadScalar` for each element, between types of one compute type. The result
/// is contiguous.
void convertElements(DType fromType, const std::byte *from, int64_t fromStrideBytes, int64_t count,
                     DType toType, std::byte *to);

} // namespace sn
