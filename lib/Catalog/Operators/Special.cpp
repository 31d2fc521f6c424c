// The gamma and error functions' families. The formulas are in the NIST Digital Library of
// Mathematical Functions, chapters 5 and 7.

#include "lib/Catalog/Table.h"

#include <cmath>
#include <numbers>

namespace sn::catalog {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

auto special(Expr (*function)(Expr)) {
  return [function](Value x) {
    return elementwise(realType(x.type()), {x}, [&](Expr e) { return function(toReal(e)); });
  };
}

/// Lowest power first.
Expr polynomial(Expr x, std::initializer_list<double> coefficients) {
  Expr total = *std::rbegin(coefficients);
  for (auto each = std::rbegin(coefficients) + 1; each != std::rend(coefficients); ++each)
    total = x * total + *each;
  return total;
}

/// The first for `F32`, and the second for `F64`.
template <typename T>
T byType(Expr x, T ofFloats, T ofDoubles) {
  return x.realType() == DType::F64 ? ofDoubles : ofFloats;
}

/// From here on, the asymptotic series below are as exact as the type.
int asymptoticFrom(Expr x) { return byType(x, 4, 32); }

/// Stirling's series, after the recurrence has raised a small argument.
Expr logGammaOfPositive(Expr x) {
  const Expr isSmall = x < asymptoticFrom(x);
  const Expr y = where(isSmall, x + asymptoticFrom(x), x);
  const Expr inverse = 1 / square(y);
  const Expr series = x.realType() == DType::F64
                          ? polynomial(inverse, {1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680})
                          : polynomial(inverse, {1.0 / 12, -1.0 / 360, 1.0 / 1260});
  Expr steps = x;
  for (int step = 1; step < asymptoticFrom(x); ++step)
    steps = steps * (x + step);
  return (y - 0.5) * (log(y) - 1) + (std::log(2 * pi) - 1) / 2 + series / y -
         log(where(isSmall, steps, 1.0));
}

/// `pi * x`, less whole half turns, so that the poles at the integers are exact.
Expr reducedAngle(Expr x) { return (x - roundEven(x)) * pi; }

Expr logGamma(Expr x) {
  const Expr direct = logGammaOfPositive(where(x < 0, 1 - x, x));
  const Expr reflected = std::log(pi) - log(abs(sin(reducedAngle(x)))) - direct;
  return where(x < 0 && x > -infinity, reflected, direct);
}

Expr digamma(Expr x) {
  const Expr positive = where(x < 0, 1 - x, x);
  const Expr y = positive + asymptoticFrom(x);
  Expr total = log(y) - 0.5 / y -
               polynomial(1 / square(y), {0, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240});
  total = total - 1 / positive;
  for (int step = 1; step < asymptoticFrom(x); ++step)
    total = total - 1 / (positive + step);
  const Expr angle = reducedAngle(x);
  return where(x < 0, where(angle == 0, notANumber, total - pi / realFunction(Opcode::Tan, angle)),
               total);
}

/// Past this, `1 - erf(x)` has lost digits, and the continued fraction has converged.
constexpr double tailFrom = 2;

/// `exp(x^2) erfc(x)` in the tail, by Laplace's continued fraction.
Expr scaledTail(Expr x) {
  const int depth = byType(x, 12, 56);
  Expr fraction = x;
  for (int level = depth; level > 0; --level)
    fraction = x + level / 2.0 / fraction;
  return inv_sqrtpi / fraction;
}

Expr erfc(Expr x) {
  // From here on the result is 0 even in `F64`. The bound keeps the gradient at infinity finite.
  constexpr double zeroFrom = 30;
  return where(x > tailFrom, exp(-square(min(x, zeroFrom))) * scaledTail(x), 1 - erf(x));
}

Expr scaledErfc(Expr x) {
  return where(x > tailFrom, scaledTail(x), exp(square(x)) * (1 - erf(x)));
}

Expr logNormalCdf(Expr x) {
  const Expr t = x * (1 / sqrt2);
  return where(t < -tailFrom, log(scaledTail(-t) * 0.5) - square(t), log1p(erfc(t) * -0.5));
}

/// The root of `erf(y) = x`. The caller gives `rest = 1 - |x|`, which has more digits in the tails.
Expr inverseErf(Expr x, Expr rest) {
  // Winitzki's approximation, good to 0.2%, and then a few steps of Newton's method.
  constexpr double a = 0.147;
  const Expr sign = where(x < 0, -1.0, 1.0);
  const Expr size = x * sign;
  const Expr w = log(rest * (2 - rest));
  const Expr middle = w * 0.5 + 2 / (pi * a);
  Expr y = where(size < 0.1, size / (2 * inv_sqrtpi), sqrt(sqrt(square(middle) - w / a) - middle));
  for (int step = 0; step < byType(x, 2, 5); ++step) {
    const Expr excess = where(size < 0.5, erf(y) - size, rest - erfc(y));
    y = y - excess / (exp(-square(y)) * (2 * inv_sqrtpi));
  }
  return where(rest == 0, infinity, y) * sign;
}

} // namespace

void addSpecial(Table &table) {
  table.add("lgamma|special_gammaln(self)", special(logGamma));
  table.add("digamma|special_digamma|special_psi(self)", special(digamma));
  table.add("erfc|special_erfc(self)", special(erfc));
  table.add("special_erfcx(self)", special(scaledErfc));
  table.add("erfinv|special_erfinv(self)",
            special([](Expr x) { return inverseErf(x, 1 - abs(x)); }));
  table.add("special_ndtr(self)", special([](Expr x) { return erfc(x * (-1 / sqrt2)) * 0.5; }));
  table.add("special_log_ndtr(self)", special(logNormalCdf));
  table.add("special_ndtri(self)",
            special([](Expr p) { return inverseErf(p * 2 - 1, min(p, 1 - p) * 2) * sqrt2; }));
  table.add("special_entr(self)",
            special([](Expr x) { return where(x < 0, -infinity, -xLogY(x, x)); }));
}

} // namespace sn::catalog
