#include "runtime/Program/Program.h"

#include "runtime/Base/Text.h"

#include <array>

namespace sn {
namespace {

constexpr std::array<std::string_view, 4> sectionTypeNames = {"fwd", "bckwd", "gradnorm", "opt"};

} // namespace

std::string_view nameOf(SectionType type) { return sectionTypeNames[static_cast<size_t>(type)]; }

std::optional<SectionType> parseSectionType(std::string_view name) {
  return enumNamed<SectionType>(name, sectionTypeNames);
}

int64_t byteSize(const DeviceTensor &tensor) {
  return packedBytes(tensor.type, elementCount(tensor.shape));
}

int64_t hostByteSize(const DeviceTensor &tensor) {
  return elementCount(tensor.shape) * byteWidth(tensor.type);
}

Shape Sharding::shapeOnChip(Shape whole) const {
  if (divides())
    whole[static_cast<size_t>(dim)] = chunk;
  return whole;
}

DeviceTensor Resident::forHost() const {
  DeviceTensor seen = tensor;
  const int64_t spread = spreadOf(tensor.type);
  if (quantization) {
    seen.type = DType::F32;
  } else if (spread > 1 && !seen.shape.empty() && seen.shape.back() % spread == 0) {
    seen.type = DType::U8;
    seen.shape.back() /= spread;
  }
  return seen;
}

int64_t Resident::storedBytes() const {
  return sharding.divides() || replicaShares > 1 ? byteSize(tensor) : tensor.region.bytes;
}

DeviceTensor Resident::onChip() const {
  return {tensor.name, tensor.type, sharding.shapeOnChip(tensor.shape), tensor.region};
}

} // namespace sn
