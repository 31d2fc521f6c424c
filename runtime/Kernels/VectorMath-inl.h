// Elementary functions on vectors of floats, within 4 ulp over the whole range.

// Highway includes this once per instruction set.
#if defined(SN_KERNELS_VECTOR_MATH) == defined(HWY_TARGET_TOGGLE)
#ifdef SN_KERNELS_VECTOR_MATH
#undef SN_KERNELS_VECTOR_MATH
#else
#define SN_KERNELS_VECTOR_MATH
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace sn::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::CappedTag<float, 16> floats;
using Floats = hn::Vec<decltype(floats)>;

HWY_INLINE Floats splat(float value) { return hn::Set(floats, value); }

/// The coefficients go from the highest power down.
template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, float highest, Rest... rest) {
  Floats sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// `e^x = 2^exponent * mantissa`
struct Exponential {
  hn::Vec<hn::RebindToSigned<decltype(floats)>> exponent;
  Floats mantissa;
};

/// Cody and Waite's reduction, then Taylor's series. For `|x|` up to 128, or NaN.
HWY_INLINE Exponential splitExp(Floats x) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves that in the low bits.
  const Floats shifter = splat(0x1.8p23F);
  const Floats shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), shifter);
  const Floats whole = shifted - shifter;
  const Floats rest =
      hn::MulAdd(whole, splat(2.12194440e-4F), hn::MulAdd(whole, splat(-0.693359375F), x));
  const hn::RebindToSigned<decltype(floats)> integers;
  return {
      hn::BitCast(integers, shifted) - hn::BitCast(integers, shifter),
      polynomial(rest, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F)};
}

template <typename Integers>
HWY_INLINE Floats powerOfTwo(Integers exponent) {
  return hn::BitCast(floats, hn::ShiftLeft<23>(exponent + hn::Set(hn::DFromV<Integers>(), 127)));
}

/// Keeps a NaN, which `hn::Min` does on some targets only.
HWY_INLINE Floats atMost(Floats x, float limit) {
  return hn::IfThenElse(x > splat(limit), splat(limit), x);
}

HWY_INLINE Floats vectorExp(Floats x) {
  // Masked scores are common, and a product that underflows is slow on some processors.
  const auto vanishes = x < splat(-104);
  const auto [exponent, mantissa] = splitExp(atMost(hn::IfThenZeroElse(vanishes, x), 89));
  // Scaling in two steps reaches the subnormals and infinity.
  const auto half = hn::ShiftRight<1>(exponent);
  return hn::IfThenZeroElse(vanishes, mantissa * powerOfTwo(half) * powerOfTwo(exponent - half));
}

/// For `|x|` up to 80, or NaN.
HWY_INLINE Floats moderateExp(Floats x) {
  const auto [exponent, mantissa] = splitExp(x);
  return mantissa * powerOfTwo(exponent);
}

HWY_INLINE Floats vectorTanh(Floats x) {
  const Floats size = atMost(hn::Abs(x), 10);
  const Floats square = size * size;
  const Floats series = polynomial(square, 21844.0F / 6081075, -1382.0F / 155925, 62.0F / 2835,
                                   -17.0F / 315, 2.0F / 15, -1.0F / 3);
  const Floats near = hn::MulAdd(size * square, series, size);
  const Floats far = splat(1) - splat(2) / (moderateExp(size + size) + splat(1));
  return hn::CopySign(hn::IfThenElse(size < splat(0.45F), near, far), x);
}

/// The polynomials are minimax fits: to `erf(x) / x - 1` in `x^2` on [0, 1], and to `log(erfc(x))`
/// in `x - 1` on [1, 4], weighted by `erfc(x)`.
HWY_INLINE Floats vectorErf(Floats x) {
  const Floats size = atMost(hn::Abs(x), 4);
  const Floats excess = polynomial(size * size, 7.88892139e-05F, -0.00080207875F, 0.00518953009F,
                                   -0.0268544424F, 0.112836003F, -0.37612626F, 0.128379166F);
  const Floats logTail =
      polynomial(size - splat(1), 0.000154264111F, -0.00171377847F, 0.00974959601F, -0.0414247178F,
                 -0.843135297F, -2.63896561F, -1.84960556F);
  const Floats near = hn::MulAdd(size, excess, size);
  return hn::CopySign(hn::IfThenElse(size < splat(1), near, splat(1) - moderateExp(logTail)), x);
}

HWY_INLINE Floats vectorLog(Floats x) {
  // Highway's is defined for positive finite numbers only.
  const Floats zero = hn::Zero(floats);
  const Floats infinity = hn::Inf(floats);
  const Floats special =
      hn::IfThenElse(x == zero, hn::Neg(infinity), hn::IfThenElse(x < zero, hn::NaN(floats), x));
  return hn::IfThenElse(hn::And(x > zero, x < infinity), hn::Log(floats, x), special);
}

/// The logarithm of the rounded sum, plus the first-order effect of its rounding.
HWY_INLINE Floats vectorLog1p(Floats x) {
  const Floats sum = x + splat(1);
  const auto isOrdinary = hn::And(sum > hn::Zero(floats), sum < hn::Inf(floats));
  const Floats correction = hn::IfThenElseZero(isOrdinary, (x - (sum - splat(1))) / sum);
  return hn::IfThenElse(sum == splat(1), x, vectorLog(sum) + correction);
}

HWY_INLINE Floats vectorExpm1(Floats x) {
  const Floats series = polynomial(x, 1.0F / 362880, 1.0F / 40320, 1.0F / 5040, 1.0F / 720,
                                   1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F);
  const Floats near = hn::CopySign(hn::MulAdd(x * x, series, x), x);
  return hn::IfThenElse(hn::Abs(x) < splat(0.7F), near, vectorExp(x) - splat(1));
}

/// `sin(x + quarters * pi / 2)`. Cody and Waite's reduction, then Taylor's series. The C library
/// takes the lanes for which three terms of pi are too few.
template <int Quarters>
HWY_INLINE Floats shiftedSine(Floats x) {
  const Floats shifter = splat(0x1.8p23F);
  const Floats shifted = hn::MulAdd(x, splat(2 * std::numbers::inv_pi_v<float>), shifter);
  const Floats whole = shifted - shifter;
  Floats rest = x;
  // The first two have so few bits that their multiples are exact.
  for (const float part : {0x1.92p0F, 0x1.fb4p-12F, 0x1.4442d2p-24F})
    rest = hn::NegMulAdd(whole, splat(part), rest);
  const Floats square = rest * rest;
  const Floats sine = hn::CopySign(
      hn::MulAdd(rest * square,
                 polynomial(square, 1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6), rest),
      rest);
  const Floats cosine =
      polynomial(square, -1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1.0F);
  const hn::RebindToSigned<decltype(floats)> integers;
  const auto quadrant = hn::BitCast(integers, shifted) + hn::Set(integers, Quarters);
  const auto isOdd = hn::RebindMask(floats, hn::TestBit(quadrant, hn::Set(integers, 1)));
  const Floats sign = hn::BitCast(floats, hn::ShiftLeft<31>(hn::ShiftRight<1>(quadrant)));
  const Floats result = hn::Xor(hn::IfThenElse(isOdd, cosine, sine), sign);

  const auto isAccurate =
      hn::And(hn::Abs(x) < splat(8192), hn::Abs(rest) >= hn::Abs(whole) * splat(0x1p-22F));
  if (HWY_LIKELY(hn::AllTrue(floats, isAccurate)))
    return result;
  std::array<float, hn::MaxLanes(floats)> lanes;
  hn::StoreU(x, floats, lanes.data());
  for (float &lane : lanes)
    lane = Quarters == 0 ? std::sin(lane) : std::cos(lane);
  return hn::IfThenElse(isAccurate, result, hn::LoadU(floats, lanes.data()));
}

HWY_INLINE Floats vectorSin(Floats x) { return shiftedSine<0>(x); }
HWY_INLINE Floats vectorCos(Floats x) { return shiftedSine<1>(x); }

} // namespace sn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
