#include "runtime/Base/DType.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace sn {
namespace {

struct TypeFacts {
  std::string_view name;
  int64_t bytes;
  DType compute;
};

constexpr std::array<TypeFacts, 10> facts = {{{"bool", 1, DType::Bool},
                                              {"int8", 1, DType::I64},
                                              {"uint8", 1, DType::I64},
                                              {"int16", 2, DType::I64},
                                              {"int32", 4, DType::I64},
                                              {"int64", 8, DType::I64},
                                              {"bfloat16", 2, DType::F32},
                                              {"float16", 2, DType::F32},
                                              {"float32", 4, DType::F32},
                                              {"float64", 8, DType::F32}}};

template <typename T>
T read(const void *address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
void write(void *address, T value) {
  std::memcpy(address, &value, sizeof value);
}

uint16_t toBFloat16(float value) {
  if (std::isnan(value))
    return 0x7FC0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

} // namespace

int64_t byteWidth(DType type) { return facts[static_cast<size_t>(type)].bytes; }
DType computeType(DType type) { return facts[static_cast<size_t>(type)].compute; }
bool isFloat(DType type) { return computeType(type) == DType::F32; }
std::string_view nameOf(DType type) { return facts[static_cast<size_t>(type)].name; }

std::optional<DType> parseDType(std::string_view name) {
  for (size_t index = 0; index < facts.size(); ++index)
    if (facts[index].name == name)
      return static_cast<DType>(index);
  return std::nullopt;
}

bool Scalar::operator==(const Scalar &other) const {
  return std::bit_cast<uint32_t>(real) == std::bit_cast<uint32_t>(other.real) &&
         integer == other.integer;
}

Scalar loadScalar(DType type, const void *address) {
  switch (type) {
  case DType::Bool:
    return Scalar::ofInteger(read<uint8_t>(address) != 0 ? 1 : 0);
  case DType::I8:
    return Scalar::ofInteger(read<int8_t>(address));
  case DType::U8:
    return Scalar::ofInteger(read<uint8_t>(address));
  case DType::I16:
    return Scalar::ofInteger(read<int16_t>(address));
  case DType::I32:
    return Scalar::ofInteger(read<int32_t>(address));
  case DType::I64:
    return Scalar::ofInteger(read<int64_t>(address));
  case DType::BF16:
    return Scalar::ofReal(std::bit_cast<float>(uint32_t{read<uint16_t>(address)} << 16));
  case DType::F16:
    return Scalar::ofReal(static_cast<float>(read<_Float16>(address)));
  case DType::F32:
    return Scalar::ofReal(read<float>(address));
  case DType::F64:
    return Scalar::ofReal(static_cast<float>(read<double>(address)));
  }
  return {};
}

void storeScalar(DType type, Scalar value, void *address) {
  switch (type) {
  case DType::Bool:
    return write<uint8_t>(address, value.integer != 0 ? 1 : 0);
  case DType::I8:
  case DType::U8:
    return write(address, static_cast<uint8_t>(value.integer));
  case DType::I16:
    return write(address, static_cast<int16_t>(value.integer));
  case DType::I32:
    return write(address, static_cast<int32_t>(value.integer));
  case DType::I64:
    return write(address, value.integer);
  case DType::BF16:
    return write(address, toBFloat16(value.real));
  case DType::F16:
    return write(address, static_cast<_Float16>(value.real));
  case DType::F32:
    return write(address, value.real);
  case DType::F64:
    return write(address, static_cast<double>(value.real));
  }
}

void convertElements(DType fromType, const std::byte *from, int64_t fromStrideBytes, int64_t count,
                     DType toType, std::byte *to) {
  // Whole models take this path, so it is a loop that the compiler vectorises.
  if (fromType == DType::F32 && toType == DType::BF16 && fromStrideBytes == sizeof(float)) {
    for (int64_t index = 0; index < count; ++index)
      write(to + index * sizeof(uint16_t), toBFloat16(read<float>(from + index * sizeof(float))));
    return;
  }
  for (int64_t index = 0; index < count; ++index)
    storeScalar(toType, loadScalar(fromType, from + index * fromStrideBytes),
                to + index * byteWidth(toType));
}

} // namespace sn
