#include "lib/Catalog/Order.h"

#include <numbers>

namespace sn::catalog {
namespace {

constexpr int mantissaBits = 23;
constexpr double mantissaScale = 1 << mantissaBits;
constexpr int exponentBias = 127;
constexpr double leastExponent = 1 - exponentBias;

/// Exact for a whole exponent: the exponential is far nearer to it than any other BF16 value is.
Expr powerOfTwo(Expr exponent) { return exp(exponent * std::numbers::ln2).roundedTo(DType::BF16); }

} // namespace

Expr orderOf(Expr x) {
  const Expr size = abs(x);
  // Near the middle between two powers of two, either exponent serves.
  const Expr exponent =
      clamp(roundEven(log(size) * std::numbers::log2e), leastExponent, double{exponentBias});
  const Expr excess = min(size / powerOfTwo(exponent) - 1.0, 1.0);
  // Below a power of two floats are twice as dense, except for the subnormals.
  const Expr fraction = where(excess < 0.0 && exponent > leastExponent, excess + excess, excess);
  const Expr bits = ((exponent + exponentBias).to(DType::I64) << mantissaBits) +
                    (fraction * mantissaScale).to(DType::I64);
  return where(isNan(x), orderOfInfinity + 1, where(x < 0.0, -bits, bits));
}

Expr withOrder(Expr order) {
  const Expr bits = abs(order);
  const Expr field = max(bits >> mantissaBits, 1);
  const Expr mantissa = toReal(bits - ((field - 1) << mantissaBits)) * (1 / mantissaScale);
  const Expr size = mantissa * powerOfTwo(toReal(field - exponentBias));
  return where(order > orderOfInfinity, notANumber, where(order < 0, -size, size));
}

} // namespace sn::catalog
