// Pointwise functions of real numbers. Integers give `F32`.

#include "lib/Catalog/Table.h"

#include <numbers>

namespace sn::catalog {
namespace {

using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::pi;

auto unary(std::function<Expr(Expr)> function) {
  return [function = std::move(function)](Value x) {
    return elementwise(realType(x.type()), {x}, [&](Expr e) { return function(toReal(e)); });
  };
}

auto unary(Opcode opcode) {
  return unary([opcode](Expr x) { return realFunction(opcode, x); });
}

auto binary(Expr (*function)(Expr, Expr)) {
  return [function](Operand a, Operand b) {
    return elementwise(realType(promote({a, b})), {a, b},
                       [&](Expr x, Expr y) { return function(toReal(x), toReal(y)); });
  };
}

/// Past this, `x * x + 1` is `x * x` in FP32, and soon overflows.
constexpr double huge = 0x1p20;

/// `exp(x) / 2`, which is finite a little further than `exp(x)`.
Expr halfExp(Expr x) {
  const Expr root = exp(x * 0.5);
  return root * 0.5 * root;
}

Expr sinh(Expr x) {
  const Expr size = abs(x);
  return where(size < 20, (expm1(x) - expm1(-x)) * 0.5, copySign(halfExp(size), x));
}

Expr asinh(Expr x) {
  const Expr size = abs(x);
  const Expr squared = square(x);
  const Expr ofSize =
      where(size > huge, log(size) + ln2, log1p(size + squared / (1 + sqrt(1 + squared))));
  // At 0, `abs` and `copySign` pass no gradient.
  return where(x == 0, x, copySign(ofSize, x));
}

Expr acosh(Expr x) {
  const Expr excess = x - 1;
  return where(x > huge, log(x) + ln2, log1p(excess + sqrt(excess) * sqrt(x + 1)));
}

/// A power of the base gives its exponent exactly, which bucketing code relies on.
Expr logarithm(Expr x, double base, double logOfBase) {
  const Expr estimate = log(x) / logOfBase;
  const Expr whole = roundEven(estimate);
  const Expr ratio = x / realFunction(Opcode::Pow, base, whole);
  // The second term is zero, but carries the gradient, which the rounding has lost.
  return where(ratio == 1, whole + (ratio - 1) / logOfBase, estimate);
}

Expr logAddExp(Expr a, Expr b) {
  // Equal infinities have no difference.
  return max(a, b) + log1p(exp(-abs(where(a == b, 0.0, a - b))));
}

Value logit(Value x, std::optional<double> eps) {
  return unary([&](Expr e) {
    const Expr p = eps ? where(e < *eps, *eps, min(e, 1 - *eps)) : e;
    return log(p / (1 - p));
  })(x);
}

/// A power of two that is out of range is applied in three parts.
Expr scaleByParts(Expr x, Expr exponent) {
  const double normalUpTo = x.realType() == DType::F64 ? 1022 : 126;
  // This far, the least float overflows and the greatest vanishes.
  const double most = 2.5 * normalUpTo;
  const Expr n = clamp(exponent, -most, most);
  const Expr third = where(abs(n) > normalUpTo, trunc(n / 3), 0.0);
  const Expr factor = pow(2.0, third);
  return x * factor * factor * pow(2.0, n - third * 2);
}

/// Except for a float and an integer, PyTorch too lets the power overflow.
Value loadExponent(Operand x, Operand exponent) {
  if (isFloat(x.type()) && !isFloat(exponent.type()))
    return binary(scaleByParts)(x, exponent);
  return binary([](Expr e, Expr n) { return e * pow(2.0, n); })(x, exponent);
}

Value logCumSumExp(Value x, int64_t dim) {
  if (x.count() == 0 || countOver(x, {dim}) == 1)
    return x;
  const DType type = realComputeType(x.type());
  const Tensors totals =
      x.scope().builder().scan({cast(x, type).tensor()}, x.dim(dim),
                               recordCombiner(logAddExp, type), {Number(-infinity).as(DType::F32)});
  return cast(x.scope().wrap(totals.front()), x.type());
}

} // namespace

void addFunctions(Table &table) {
  table.add("sqrt(self)", unary(Opcode::Sqrt));
  table.add("rsqrt(self)", unary(Opcode::Rsqrt));
  table.add("reciprocal(self)", unary([](Expr x) { return 1 / x; }));
  table.add("exp(self)", unary(Opcode::Exp));
  table.add("exp2|special_exp2(self)", unary([](Expr x) { return pow(2.0, x); }));
  table.add("expm1|special_expm1(self)", unary(Opcode::Expm1));
  table.add("log(self)", unary(Opcode::Log));
  table.add("log2(self)", unary([](Expr x) { return logarithm(x, 2, ln2); }));
  table.add("log10(self)", unary([](Expr x) { return logarithm(x, 10, ln10); }));
  table.add("log1p|special_log1p(self)", unary(Opcode::Log1p));
  table.add("logit|special_logit(self, eps=None)", logit);
  table.add("sigmoid|special_expit(self)", unary(sigmoid));
  table.add("erf|special_erf(self)", unary(Opcode::Erf));

  table.add("sin(self)", unary(Opcode::Sin));
  table.add("cos(self)", unary(Opcode::Cos));
  table.add("tan(self)", unary(Opcode::Tan));
  table.add("asin|arcsin(self)", unary(Opcode::Asin));
  table.add("acos|arccos(self)", unary(Opcode::Acos));
  table.add("atan|arctan(self)", unary(Opcode::Atan));
  table.add("sinc|special_sinc(self)",
            unary([](Expr x) { return where(x == 0, 1.0, sin(x * pi) / (x * pi)); }));
  table.add("deg2rad(self)", unary([](Expr x) { return x * (pi / 180); }));
  table.add("rad2deg(self)", unary([](Expr x) { return x * (180 / pi); }));
  table.add("sinh(self)", unary(sinh));
  table.add("cosh(self)", unary([](Expr x) { return halfExp(x) + halfExp(-x); }));
  table.add("tanh(self)", unary(Opcode::Tanh));
  table.add("asinh|arcsinh(self)", unary(asinh));
  table.add("acosh|arccosh(self)", unary(acosh));
  table.add("atanh|arctanh(self)", unary([](Expr x) { return (log1p(x) - log1p(-x)) * 0.5; }));

  table.add("atan2|arctan2(self, other)",
            binary([](Expr y, Expr x) { return realFunction(Opcode::Atan2, y, x); }));
  table.add("copysign(self, other)", binary(copySign));
  table.add("hypot(self, other)", binary(hypot));
  table.add("logaddexp(self, other)", binary(logAddExp));
  table.add("logaddexp2(self, other)",
            binary([](Expr a, Expr b) { return logAddExp(a * ln2, b * ln2) / ln2; }));
  table.add("logcumsumexp(self, dim)", logCumSumExp);
  table.add("special_xlog1py(self, other)",
            binary([](Expr x, Expr y) { return timesLogarithm(x, y, log1p); }));
  table.add("xlogy|special_xlogy(self, other)", binary(xLogY));
  table.add("ldexp(self, other)", loadExponent);
}

} // namespace sn::catalog
