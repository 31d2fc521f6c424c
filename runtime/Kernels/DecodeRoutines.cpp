#include "runtime/Kernels/DecodeRoutines.h"

#include "runtime/Base/Encoding.h"
#include "runtime/Base/Shape.h"

#include <array>
#include <cmath>
#include <cstdlib>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/Kernels/DecodeRoutines.cpp"
#include <hwy/foreach_target.h>

#include "runtime/Kernels/ProductLanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sn::kernels::HWY_NAMESPACE {
namespace {

using namespace products;

constexpr int64_t run = 16;
/// Decoding is slow enough to hide the wait for memory, if the codes are asked for this early.
constexpr int64_t bytesAhead = 4096;

using Floats32 = CastEncoding<float, float>;

template <typename Codes>
constexpr bool hasFewCodes = std::is_same_v<Codes, SmallFloatEncoding<DType::F4E2M1>>;
template <int Bits, bool IsSigned>
constexpr bool hasFewCodes<SmallIntegerEncoding<Bits, IsSigned>> = true;

template <typename Codes>
constexpr auto firstValues = [] {
  std::array<float, run> values{};
  for (uint8_t code = 0; code < run; ++code)
    values[code] = static_cast<float>(Codes::widen(code));
  return values;
}();

/// E4M3FN by way of FP16, which the processor widens, subnormals and all.
struct E4M3AsHalf {
  using Stored = int8_t;
  using Computed = float;
  static float widen(int8_t code) {
    const auto bits = static_cast<uint16_t>(code * 0x80 & 0xBF80);
    // Only the code of NaN carries into the exponent's top bit.
    const auto half = static_cast<uint16_t>(bits | ((bits + 0x80) & 0x4000));
    return static_cast<float>(std::bit_cast<_Float16>(half)) * 0x1p8F;
  }
};

/// Rounds to BF16 without a test for NaN, which is right unless a NaN has bits in its lower half.
struct BFloat16OfPlainNans {
  static uint32_t narrow(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    return bits + 0x7FFF + (bits >> 16 & 1);
  }
  static float widen(uint32_t bits) { return std::bit_cast<float>(bits & 0xFFFF0000); }
};

HWY_INLINE float withPlainNan(float value) { return __builtin_isnan(value) ? NAN : value; }

template <typename Codes, typename Rounded>
HWY_INLINE float decode(typename Codes::Stored code, float zero, float scale) {
  return Rounded::widen(Rounded::narrow((widenToFloat<Codes>(code) - zero) * scale));
}

/// Decodes whole runs of contiguous rows. `Step` is that of both the zeros and the scales.
template <typename Codes, typename Rounded, int64_t Step>
class RunDecoder {
public:
  using Stored = Codes::Stored;
  /// A row then decodes each of its 16 possible codes once, and looks its own up.
  static constexpr bool looksUp = hasFewCodes<Codes> && Step == 0 && 2 * lanes >= run;

  static HWY_NOINLINE void decodeRows(float *to, const Stored *codes, const Plane plane,
                                      PlaneTerms zeros, PlaneTerms scales) {
    const int64_t rowBytes = std::max<int64_t>(std::abs(plane.fromRow) * sizeof(Stored), 1);
    const int64_t ahead =
        plane.rows == 1 ? bytesAhead : ceilDiv(bytesAhead, rowBytes) * plane.fromRow;
    for (int64_t row = 0; row < plane.rows; ++row) {
      if constexpr (looksUp)
        lookUpRow(to, codes, plane.columns, *zeros.first, *scales.first, ahead);
      else
        computeRow(to, codes, plane.columns, zeros.first, scales.first, ahead);
      to += plane.toRow;
      codes += plane.fromRow;
      zeros.first += zeros.row;
      scales.first += scales.row;
    }
  }

private:
  static HWY_INLINE void computeRow(float *to, const Stored *codes, int64_t columns,
                                    const float *zeros, const float *scales, int64_t ahead) {
    using Rounding = std::conditional_t<std::is_same_v<Rounded, BFloat16Encoding> && Step == 0 &&
                                            sizeof(Stored) == 1,
                                        BFloat16OfPlainNans, Rounded>;
    const float zero = withPlainNan(*zeros);
    const float scale = withPlainNan(*scales);
#pragma clang loop vectorize(disable) unroll(disable)
    for (int64_t column = 0; column < columns; column += run) {
      __builtin_prefetch(codes + column + ahead);
#pragma clang loop vectorize(assume_safety) vectorize_width(run) unroll(disable)
      for (int64_t index = column; index < column + run; ++index)
        to[index] = decode<Codes, Rounding>(codes[index], Step == 0 ? zero : zeros[index],
                                            Step == 0 ? scale : scales[index]);
    }
  }

  static HWY_INLINE void lookUpRow(float *to, const uint8_t *codes, int64_t columns, float zero,
                                   float scale, int64_t ahead) {
    std::array<float, run> table;
#pragma clang loop vectorize_width(run) unroll(disable)
    for (int code = 0; code < run; ++code)
      table[code] = decode<Floats32, Rounded>(firstValues<Codes>[code], zero, scale);
    const hn::RebindToSigned<decltype(floats)> integers;
#pragma clang loop unroll(disable)
    for (int64_t column = 0; column < columns; column += lanes) {
      __builtin_prefetch(codes + column + ahead);
      const auto code = hn::PromoteTo(
          integers, hn::LoadU(hn::Rebind<uint8_t, decltype(floats)>(), codes + column));
      const auto lane = hn::IndicesFromVec(floats, code & hn::Set(integers, lanes - 1));
      Floats values = hn::TableLookupLanes(load(table.data()), lane);
      if constexpr (lanes < run)
        values = hn::IfThenElse(hn::RebindMask(floats, hn::TestBit(code, hn::Set(integers, lanes))),
                                hn::TableLookupLanes(load(table.data() + lanes), lane), values);
      store(values, to + column);
    }
  }
};

/// The terms with a stride of 1 along the columns, in place or else in `copy`.
PlaneTerms spread(PlaneTerms terms, const Plane &plane, std::vector<float> &copy) {
  if (terms.column == 1)
    return terms;
  const int64_t rows = terms.row == 0 ? 1 : plane.rows;
  copy.resize(rows * plane.columns);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < plane.columns; ++column)
      copy[row * plane.columns + column] = terms.first[row * terms.row + column * terms.column];
  return {copy.data(), rows == 1 ? 0 : plane.columns, 1};
}

template <typename Codes, typename Rounded>
void decodePlane(float *to, const void *source, const Plane &plane, PlaneTerms zeros,
                 PlaneTerms scales) {
  const auto *codes = static_cast<const Codes::Stored *>(source);
  Plane runs = plane;
  runs.columns = plane.toColumn == 1 && plane.fromColumn == 1 ? plane.columns / run * run : 0;
  thread_local std::array<std::vector<float>, 2> copies;
  if (runs.columns > 0 && zeros.column == 0 && scales.column == 0)
    RunDecoder<Codes, Rounded, 0>::decodeRows(to, codes, runs, zeros, scales);
  else if (runs.columns > 0)
    RunDecoder<Codes, Rounded, 1>::decodeRows(to, codes, runs, spread(zeros, runs, copies[0]),
                                              spread(scales, runs, copies[1]));
  for (int64_t row = 0; row < plane.rows && runs.columns < plane.columns; ++row)
#pragma clang loop vectorize(disable) unroll(disable)
    for (int64_t column = runs.columns; column < plane.columns; ++column)
      to[row * plane.toRow + column * plane.toColumn] =
          decode<Codes, Rounded>(codes[row * plane.fromRow + column * plane.fromColumn],
                                 zeros.first[row * zeros.row + column * zeros.column],
                                 scales.first[row * scales.row + column * scales.column]);
}

void chooseDecodeRoutine(DType codes, std::optional<DType> rounded, DecodeRoutine *routine) {
  const auto choose = [&]<typename Codes>(Codes) -> DecodeRoutine {
    if constexpr (std::is_same_v<Codes, Floats32> ||
                  (sizeof(typename Codes::Stored) == 1 && sizeof(typename Codes::Computed) > 1)) {
      if (rounded == DType::BF16)
        return decodePlane<Codes, BFloat16Encoding>;
      return rounded ? decodePlane<Codes, CastEncoding<_Float16, float>>
                     : decodePlane<Codes, Floats32>;
    }
    return nullptr;
  };
  *routine =
      codes == DType::F8E4M3FN && lanes >= 8 ? choose(E4M3AsHalf()) : withEncoding(codes, choose);
}

} // namespace
} // namespace sn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sn::kernels {

HWY_EXPORT(chooseDecodeRoutine);

DecodeRoutine findDecodeRoutine(DType codes, std::optional<DType> rounded) {
  DecodeRoutine routine = nullptr;
  HWY_DYNAMIC_DISPATCH(chooseDecodeRoutine)(codes, rounded, &routine);
  return routine;
}

} // namespace sn::kernels
#endif
