#include "runtime/Base/Quantization.h"

#include "runtime/Base/Encoding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sn {
namespace {

/// With shorter runs, the repeated scales would take a good part of what the codes save.
constexpr int64_t leastRunLength = 32;

/// A tensor as `[outer][length][inner]`.
struct Layout {
  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t run;

  Layout(const Shape &shape, const Quantization &quantization)
      : outer(elementCount(std::span(shape).first(quantization.firstDim))),
        length(quantization.length(shape)),
        inner(elementCount(std::span(shape).subspan(quantization.endDim))),
        run(quantization.runLength(shape)) {}

  int64_t scaleAt(int64_t slab, int64_t position) const {
    return (slab * ceilDiv(length, run) + position / run) * inner;
  }
};

float scaleFor(float largest, DType codes) {
  const auto greatest = static_cast<float>(rangeOf(codes).greatest);
  if (scaleTypeFor(codes) == DType::F32 || !std::isfinite(largest))
    return largest / greatest;
  return std::ldexp(
      1.0F, std::max(std::ilogb(std::max(largest, 0x1p-127F)) - std::ilogb(greatest), -127));
}

/// The sizes of floats, NaN included, are ordered as their bits.
int32_t sizeBits(float value) { return std::bit_cast<int32_t>(value) & INT32_MAX; }

/// Sets `largest` to the greatest `sizeBits` in each column of `rows`.
void findLargest(std::span<const float> rows, std::span<int32_t> largest) {
  // A single column has a loop of its own, which the compiler vectorises along the rows.
  if (largest.size() == 1) {
    largest[0] = std::accumulate(rows.begin(), rows.end(), 0, [](int32_t most, float value) {
      return std::max(most, sizeBits(value));
    });
    return;
  }
  std::ranges::fill(largest, 0);
  for (size_t row = 0; row < rows.size(); row += largest.size())
    for (size_t column = 0; column < largest.size(); ++column)
      largest[column] = std::max(largest[column], sizeBits(rows[row + column]));
}

/// `scales` advance by `scaleStep` for each value.
template <typename Encoding>
void encodeRun(std::span<const float> values, const float *scales, int64_t scaleStep,
               float greatest, std::byte *codes) {
  const auto encode = [&](float value, float scale) {
    const float ratio = value / scale;
    // A group of zeros has the scale 0, and one with a NaN says so by its scale.
    const float size = std::isnan(ratio) ? 0 : std::clamp(ratio, -greatest, greatest);
    if constexpr (std::is_same_v<typename Encoding::Computed, float>)
      return static_cast<std::byte>(Encoding::narrow(size));
    else // Adding so large a number leaves no fraction.
      return static_cast<std::byte>(
          Encoding::narrow(static_cast<int32_t>(size + 0x1.8p23F - 0x1.8p23F)));
  };
  if (const float scale = *scales; scaleStep == 0)
    std::ranges::transform(values, codes, [&](float value) { return encode(value, scale); });
  else
    std::transform(values.begin(), values.end(), scales, codes, encode);
}

auto *findEncoder(DType codes) {
  return withEncoding(codes, []<typename Encoding>(Encoding) {
    // Only types of one byte are codes.
    return &encodeRun<
        std::conditional_t<sizeof(typename Encoding::Stored) == 1, Encoding, BoolEncoding>>;
  });
}

std::span<const float> floatsOf(const Tensor &tensor) {
  return {reinterpret_cast<const float *>(tensor.bytes().data()),
          static_cast<size_t>(tensor.elementCount())};
}

} // namespace

int64_t Quantization::length(const Shape &codes) const {
  return elementCount(std::span(codes).subspan(firstDim, endDim - firstDim));
}

int64_t Quantization::runLength(const Shape &codes) const {
  const int64_t group = std::clamp<int64_t>(length(codes), 1, groupSize);
  const int64_t common = std::gcd(length(codes), group);
  return common >= leastRunLength ? common : group;
}

Shape Quantization::shapeOfScales(const Shape &codes) const {
  Shape shape = codes;
  shape.erase(shape.begin() + firstDim + 1, shape.begin() + endDim);
  shape[firstDim] = ceilDiv(length(codes), runLength(codes));
  return shape;
}

DType scaleTypeFor(DType codes) { return codes == DType::F4E2M1 ? DType::F8E8M0 : DType::F32; }

QuantizedTensor quantize(const Tensor &values, DType codes, const Quantization &quantization) {
  const Shape &shape = values.shape();
  const Tensor wide = values.convertedTo(DType::F32);
  const auto encode = findEncoder(codes);
  const auto greatest = static_cast<float>(rangeOf(codes).greatest);
  QuantizedTensor result{Tensor::zeros(codes, shape)};
  std::byte *to = result.codes.mutableBytes().data();
  if (!quantization.hasScales()) {
    const auto scale = static_cast<float>(quantization.fixedScale);
    encode(floatsOf(wide), &scale, 0, greatest, to);
    return result;
  }

  result.scales = Tensor::zeros(scaleTypeFor(codes), quantization.shapeOfScales(shape));
  const Layout layout(shape, quantization);
  const auto inner = static_cast<size_t>(layout.inner);
  std::vector<int32_t> largest(inner);
  std::vector<float> scales(inner);
  for (int64_t slab = 0; slab < layout.outer; ++slab) {
    for (int64_t start = 0, end = 0; start < layout.length; start = end) {
      end = start + std::min(quantization.groupSize, layout.length - start);
      const size_t first = (slab * layout.length + start) * inner;
      const std::span<const float> group = floatsOf(wide).subspan(first, (end - start) * inner);
      findLargest(group, largest);
      for (int64_t column = 0; column < layout.inner; ++column) {
        scales[column] = scaleFor(std::bit_cast<float>(largest[column]), codes);
        for (int64_t position = start; position < end; position += layout.run)
          result.scales.set(layout.scaleAt(slab, position) + column,
                            Scalar::ofReal(scales[column]));
      }
      const size_t atOnce = inner == 1 ? group.size() : inner;
      for (size_t row = 0; row < group.size(); row += atOnce)
        encode(group.subspan(row, atOnce), scales.data(), inner == 1 ? 0 : 1, greatest,
               to + first + row);
    }
  }
  return result;
}

Tensor dequantize(const QuantizedTensor &tensor, const Quantization &quantization) {
  const Tensor &codes = tensor.codes;
  std::array<float, 256> decoded;
  for (size_t code = 0; code < decoded.size(); ++code) {
    const Scalar value = loadScalar(codes.type(), &code);
    decoded[code] = isFloat(codes.type()) ? value.asFloat() : static_cast<float>(value.integer);
  }
  const Tensor scales = quantization.hasScales() ? tensor.scales.convertedTo(DType::F32) : Tensor();
  const Layout layout(codes.shape(), quantization);
  Tensor result = Tensor::zeros(DType::F32, codes.shape());
  auto *to = reinterpret_cast<float *>(result.mutableBytes().data());
  const std::byte *from = codes.bytes().data();
  for (int64_t slab = 0; slab < layout.outer; ++slab)
    for (int64_t position = 0; position < layout.length; ++position)
      for (int64_t column = 0; column < layout.inner; ++column)
        *to++ =
            decoded[static_cast<size_t>(*from++)] *
            (quantization.hasScales() ? floatsOf(scales)[layout.scaleAt(slab, position) + column]
                                      : static_cast<float>(quantization.fixedScale));
  return result;
}

} // namespace sn
