#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace sn {

/// How an element is stored. A `Bool` takes one byte, which is 0 or 1. The small floats are those
/// of the Open Compute Project's OFP8 and MX specifications, and ONNX's two without a negative
/// zero.
enum class DType : uint8_t {
  Bool,
  I8,
  U8,
  I16,
  I32,
  I64,
  BF16,
  F16,
  F32,
  F64,
  U16,
  U32,
  I4,
  U4,
  I2,
  U2,
  F8E4M3FN,
  F8E4M3FNUZ,
  F8E5M2,
  F8E5M2FNUZ,
  F8E8M0,
  F4E2M1,
};

inline constexpr int dtypeCount = static_cast<int>(DType::F4E2M1) + 1;

/// Of one element on the chip, in its memories and in a PEF, where elements of under a byte are
/// packed.
int64_t bitWidth(DType type);
/// The bytes that `count` packed elements take.
int64_t packedBytes(DType type, int64_t count);
/// For estimates of traffic and room on the chip.
inline double packedWidth(DType type) { return static_cast<double>(bitWidth(type)) / 8; }

/// Of one element on this computer, where an element of under a byte has a byte's low bits to
/// itself.
int64_t byteWidth(DType type);
/// The bytes on this computer for each one on the chip.
inline int64_t spreadOf(DType type) { return 8 * byteWidth(type) / bitWidth(type); }

bool isFloat(DType type);
/// The type that arithmetic on a stored type is done in: `F32`, `F64`, `I64` or `Bool`.
DType computeType(DType type);
/// Both are floats, both integers, or both booleans.
bool areOfOneKind(DType first, DType second);

struct FiniteRange {
  double least = 0;
  double greatest = 0;
};

/// The finite values. The ends of `I64` are rounded.
FiniteRange rangeOf(DType type);
/// Whether storing any value of `narrow` as `wide` keeps it, infinities and NaN too.
bool holdsAll(DType wide, DType narrow);

/// PyTorch's spelling, such as `float32`.
std::string_view nameOf(DType type);
std::optional<DType> parseDType(std::string_view name);

/// One value of a compute type: `real` for floats, and `integer` for the other two. That of an
/// `F32` is exactly a `float`.
struct Scalar {
  double real = 0;
  int64_t integer = 0;

  static Scalar ofReal(double value) { return {value, 0}; }
  static Scalar ofInteger(int64_t value) { return {0, value}; }

  float asFloat() const { return static_cast<float>(real); }
  /// The number, whichever member a value of `type` has it in. A large integer is rounded.
  double asDouble(DType type) const { return isFloat(type) ? real : static_cast<double>(integer); }
  /// Bit for bit, so that a NaN equals itself.
  bool operator==(const Scalar &other) const;
};

/// Reads one stored element, widened to its compute type.
Scalar loadScalar(DType type, const void *address);
/// Stores a value of the type's kind. Integers wrap. Floats round to nearest even, by way of `F32`
/// unless the type is `F64`. One that is too large gives an infinity, or else NaN, or else the
/// largest value, whichever the type has.
void storeScalar(DType type, Scalar value, void *address);
/// The value after being stored and read back.
Scalar asStored(DType type, Scalar value);

/// As `storeScalar` of `loadScalar` for each element, between types of one kind. The result is
/// contiguous.
void convertElements(DType fromType, const std::byte *from, int64_t fromStrideBytes, int64_t count,
                     DType toType, std::byte *to);

/// Between elements of under a byte as this computer holds them, and packed from each byte's lowest
/// bits up. `first` is the position in `packed` of the first of `elements`.
void packElements(DType type, std::span<const std::byte> elements, std::byte *packed);
void unpackElements(DType type, const std::byte *packed, std::span<std::byte> elements,
                    int64_t first = 0);

} // namespace sn
