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
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace sn::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::CappedTag<float, 16> floats;
using Floats = hn::Vec<decltype(floats)>;

HWY_INLINE Floats splat(float value) { return hn::Set(floats, value); }

// The functions that models spend most time in take a `FloatVector` of any width. One of several
// registers interleaves their instructions, which hides their latency.

/// The coefficients go from the highest power down.
template <typename Vector, typename... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
#pragma clang fp contract(on)
  Vector sum;
  if constexpr (std::is_same_v<Vector, Floats>) {
    sum = splat(highest);
    ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  } else {
    sum = highest - Vector{};
    ((sum = sum * x + rest), ...);
  }
  return sum;
}

/// Adding 1.5 * 2^23 rounds to an integer, and leaves that in the low bits, with two biases.
inline constexpr float exponentShifter = 0x1.8p23F + 2 * 127;

/// `exp(rest) * 2^(shifted - exponentShifter)`, by a minimax fit for `rest` within `ln 2 / 2`.
template <typename Vector>
HWY_INLINE Vector scaledExp(Vector rest, Vector shifted) {
  using Bits __attribute__((vector_size(sizeof(Vector)))) = uint32_t;
  const Vector mantissa = polynomial(rest, 0.00138145674F, 0.008368738F, 0.041668389F, 0.166665211F,
                                     0.49999994F, 1.0F, 1.0F);
  // Scaling in two steps reaches the subnormals and infinity.
  const auto exponent = __builtin_bit_cast(Bits, shifted);
  const Bits half = exponent >> 1 << 23;
  return mantissa * __builtin_bit_cast(Vector, half) *
         __builtin_bit_cast(Vector, (exponent << 23) - half);
}

/// By Cody and Waite's reduction.
struct Exp {
  template <typename Vector>
  static HWY_INLINE Vector of(Vector x) {
#pragma clang fp contract(on)
    // Masked scores are common, and a product that underflows is slow on some processors.
    const auto vanishes = x < -104;
    x = vanishes ? 0 : (x > 89 ? 89 : x);
    const Vector shifted = x * std::numbers::log2e_v<float> + exponentShifter;
    const Vector whole = shifted - exponentShifter;
    const Vector rest = whole * 2.12194440e-4F + (whole * -0.693359375F + x);
    return vanishes ? 0 : scaledExp(rest, shifted);
  }
};

/// Exact for integers.
struct Exp2 {
  template <typename Vector>
  static HWY_INLINE Vector of(Vector x) {
    x = x < -151 ? -151 : (x > 129 ? 129 : x);
    const Vector shifted = x + exponentShifter;
    return scaledExp((x - (shifted - exponentShifter)) * std::numbers::ln2_v<float>, shifted);
  }
};

struct Expm1 {
  template <typename Vector>
  static HWY_INLINE Vector of(Vector x) {
#pragma clang fp contract(on)
    const Vector series = polynomial(x, 1.0F / 362880, 1.0F / 40320, 1.0F / 5040, 1.0F / 720,
                                     1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F);
    const Vector near = __builtin_elementwise_copysign(x * x * series + x, x);
    return __builtin_elementwise_abs(x) < 0.7F ? near : Exp::of(x) - 1;
  }
};

/// An odd function that rises to 1, as `t / sqrt(1 + t^2)`. The larger `t` is, the less its error
/// matters, so one minimax fit of `t / x - 1` in `x^2` serves up to `limit`, where the result is 1.
template <typename Vector, typename... Coefficients>
HWY_INLINE Vector saturating(Vector x, float limit, Coefficients... excess) {
#pragma clang fp contract(on)
  x = x < -limit ? -limit : x;
  x = x > limit ? limit : x;
  const Vector t = x * polynomial(x * x, excess...) + x;
  const Vector size = __builtin_elementwise_abs(t);
  const Vector root = __builtin_elementwise_sqrt(t * t + 1);
  // Near 1 it is the distance from 1 that is computed, since GELU goes on to subtract the two.
  const auto isLarge = size > 1;
  const Vector quotient = (isLarge ? 1 : size) / (isLarge ? root * (root + size) : root);
  return __builtin_elementwise_copysign(isLarge ? 1 - quotient : quotient, x);
}

struct Tanh {
  template <typename Vector>
  static HWY_INLINE Vector of(Vector x) {
    return saturating(x, 10, 2.27824246e-10F, 2.33471926e-08F, 2.77292088e-06F, 0.000198341673F,
                      0.00833344087F, 0.166666627F, 0.0F);
  }
};

struct Erf {
  template <typename Vector>
  static HWY_INLINE Vector of(Vector x) {
    return saturating(x, 4.2F, 2.16417277e-07F, -1.53761039e-06F, 2.46305826e-05F, 9.55119249e-05F,
                      0.00145516673F, 0.0125958407F, 0.0804767981F, 0.342220515F, 0.128379166F);
  }
};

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

/// `fast`, but the C library's `exact` in the lanes that it does not get right.
template <typename Mask, typename Exact>
HWY_INLINE Floats mended(Floats fast, Mask isRight, Floats a, Floats b, Exact exact) {
  if (HWY_LIKELY(hn::AllTrue(floats, isRight)))
    return fast;
  std::array<std::array<float, hn::MaxLanes(floats)>, 2> lanes;
  hn::StoreU(a, floats, lanes[0].data());
  hn::StoreU(b, floats, lanes[1].data());
  for (size_t lane = 0; lane < lanes[0].size(); ++lane)
    lanes[0][lane] = exact(lanes[0][lane], lanes[1][lane]);
  return hn::IfThenElse(isRight, fast, hn::LoadU(floats, lanes[0].data()));
}

/// An angle, less whole quarter turns. Cody and Waite's reduction, then Taylor's series.
class Angle {
public:
  HWY_INLINE explicit Angle(Floats x) : x(x) {
    const Floats shifter = splat(0x1.8p23F);
    const Floats shifted = hn::MulAdd(x, splat(2 * std::numbers::inv_pi_v<float>), shifter);
    quadrant = hn::BitCast(integers, shifted) - hn::BitCast(integers, shifter);
    whole = shifted - shifter;
    rest = x;
    // The first two have so few bits that their multiples are exact.
    for (const float part : {0x1.92p0F, 0x1.fb4p-12F, 0x1.4442d2p-24F})
      rest = hn::NegMulAdd(whole, splat(part), rest);
  }

  /// `sin(x + quarters * pi / 2)`
  HWY_INLINE Floats sine(int quarters) const {
    const Floats square = rest * rest;
    const Floats odd = hn::CopySign(
        hn::MulAdd(rest * square,
                   polynomial(square, 1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6), rest),
        rest);
    const Floats even =
        polynomial(square, -1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1.0F);
    const auto turned = quadrant + hn::Set(integers, quarters);
    const auto isOdd = hn::RebindMask(floats, hn::TestBit(turned, hn::Set(integers, 1)));
    const Floats sign = hn::BitCast(floats, hn::ShiftLeft<31>(hn::ShiftRight<1>(turned)));
    return hn::Xor(hn::IfThenElse(isOdd, even, odd), sign);
  }

  /// For some angles, three terms of pi are too few.
  template <typename Exact>
  HWY_INLINE Floats checked(Floats result, Exact exact) const {
    const auto isAccurate =
        hn::And(hn::Abs(x) < splat(8192), hn::Abs(rest) >= hn::Abs(whole) * splat(0x1p-22F));
    return mended(result, isAccurate, x, x, exact);
  }

private:
  static constexpr hn::RebindToSigned<decltype(floats)> integers{};

  Floats x;
  Floats whole;
  Floats rest;
  hn::Vec<decltype(integers)> quadrant;
};

HWY_INLINE Floats vectorSin(Floats x) {
  const Angle angle(x);
  return angle.checked(angle.sine(0), [](float a, float) { return std::sin(a); });
}

HWY_INLINE Floats vectorCos(Floats x) {
  const Angle angle(x);
  return angle.checked(angle.sine(1), [](float a, float) { return std::cos(a); });
}

HWY_INLINE Floats vectorTan(Floats x) {
  const Angle angle(x);
  return angle.checked(angle.sine(0) / angle.sine(1), [](float a, float) { return std::tan(a); });
}

HWY_INLINE Floats vectorAsin(Floats x) { return hn::Asin(floats, x); }
HWY_INLINE Floats vectorAcos(Floats x) { return hn::Acos(floats, x); }
HWY_INLINE Floats vectorAtan(Floats x) { return hn::Atan(floats, x); }

HWY_INLINE Floats vectorAtan2(Floats y, Floats x) {
  const Floats slope = hn::Abs(y / x);
  const Floats acute = vectorAtan(slope);
  const auto isBehind = hn::CopySign(splat(1), x) < hn::Zero(floats);
  const Floats size = hn::IfThenElse(isBehind, splat(std::numbers::pi_v<float>) - acute, acute);
  return mended(hn::CopySign(size, y), slope >= hn::Zero(floats), y, x,
                [](float a, float b) { return std::atan2(a, b); });
}

} // namespace sn::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
