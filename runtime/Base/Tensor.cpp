#include "runtime/Base/Tensor.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <algorithm>
#include <cassert>
#include <cstdlib>

namespace sn {

std::optional<int64_t> checkedByteSize(DType type, std::span<const int64_t> shape) {
  constexpr int64_t largest = int64_t{1} << 56;
  int64_t bytes = byteWidth(type);
  for (const int64_t size : shape) {
    if (size < 0 || size > largest / bytes)
      return std::nullopt;
    bytes *= std::max<int64_t>(size, 1);
  }
  return elementCount(shape) * byteWidth(type);
}

std::string formatTensorType(DType type, std::span<const int64_t> shape) {
  return std::string(nameOf(type)) + formatShape(shape);
}

Tensor Tensor::zeros(DType type, Shape shape) {
  const std::optional<int64_t> bytes = checkedByteSize(type, shape);
  if (!bytes)
    fail("a tensor of {} cannot be held in memory", formatTensorType(type, shape));
  constexpr size_t alignment = 64;
  const auto size = static_cast<size_t>(*bytes);
  size_t space = size + alignment;
  // Unlike an aligned `new`, calloc leaves fresh pages untouched until they are used.
  std::shared_ptr<void> storage(std::calloc(space, 1), std::free);
  void *start = storage.get();
  if (start == nullptr)
    throw std::bad_alloc();
  std::align(alignment, size, start, space);
  Tensor tensor =
      borrow(type, std::move(shape), {static_cast<std::byte *>(start), size}, std::move(storage));
  tensor.writable = true;
  return tensor;
}

Tensor Tensor::copyOf(DType type, Shape shape, std::span<const std::byte> bytes) {
  Tensor tensor = zeros(type, std::move(shape));
  assert(bytes.size() == tensor.bytes().size());
  std::ranges::copy(bytes, tensor.mutableBytes().begin());
  return tensor;
}

Tensor Tensor::borrow(DType type, Shape shape, std::span<const std::byte> bytes,
                      std::shared_ptr<const void> owner) {
  assert(checkedByteSize(type, shape) == std::ssize(bytes));
  Tensor tensor;
  tensor.elementType = type;
  tensor.sizes = std::move(shape);
  tensor.contents = bytes;
  tensor.owner = std::move(owner);
  return tensor;
}

std::span<std::byte> Tensor::mutableBytes() {
  assert(writable || contents.empty());
  return {const_cast<std::byte *>(contents.data()), contents.size()};
}

Tensor Tensor::convertedTo(DType type) const {
  if (type == elementType)
    return *this;
  Tensor converted = zeros(type, sizes);
  convertElements(elementType, contents.data(), byteWidth(elementType), elementCount(), type,
                  converted.mutableBytes().data());
  return converted;
}

Scalar Tensor::at(int64_t index) const {
  return loadScalar(elementType, &contents[static_cast<size_t>(index * byteWidth(elementType))]);
}

void Tensor::set(int64_t index, Scalar value) {
  storeScalar(elementType, value,
              &mutableBytes()[static_cast<size_t>(index * byteWidth(elementType))]);
}

} // namespace sn
