// Pointwise arithmetic on numbers of any kind.

#include "lib/Catalog/Table.h"

#include <cmath>

namespace sn::catalog {
namespace {

using Binary = Expr (*)(Expr, Expr);

auto promoting(Binary function) {
  return
      [function](Operand a, Operand b) { return elementwise(promote({a, b}), {a, b}, function); };
}

Value add(Operand a, Operand b, Number alpha) {
  return elementwise(promote({a, b}), {a, b}, [&](Expr x, Expr y) { return x + y * alpha; });
}

Value sub(Operand a, Operand b, Number alpha) {
  return elementwise(promote({a, b}), {a, b}, [&](Expr x, Expr y) { return x - y * alpha; });
}

/// Whether a truncating division, which left `rest`, rounded upwards.
Expr roundedUp(Expr rest, Expr divisor) { return rest != 0 && ((rest < 0) ^ (divisor < 0)); }

Expr remainder(Expr a, Expr b) {
  const Expr rest = a % b;
  return where(roundedUp(rest, b), rest + b, rest);
}

Expr floorDivide(Expr a, Expr b) {
  const Expr rest = a % b;
  if (!rest.isReal())
    return a / b - roundedUp(rest, b);
  // `floor(a / b)` would disagree with the remainder where the quotient rounds to an integer.
  // A divisor of zero gives nothing to round, but must pass no gradient either.
  return where(b == 0, floor(a / b), roundEven((a - rest) / b) - roundedUp(rest, b));
}

/// As stored in a narrow type: -3 is 253 to `U8`.
Operand narrowed(const Operand &x, DType type) {
  if (type == computeType(type) || holdsAll(type, x.type()))
    return x;
  if (const Value *tensor = x.tensor())
    return cast(*tensor, type);
  const Scalar value = x.number()->as(type);
  return isFloat(type) ? Number(value.real) : Number(value.integer);
}

/// For a result that depends on how integers wrap, which that of a sum does not.
Operand wrapped(const Operand &x, DType type) { return isFloat(type) ? x : narrowed(x, type); }

auto wrapping(Binary function) {
  return [function](Operand a, Operand b) {
    const DType type = promote({a, b});
    return elementwise(type, {wrapped(a, type), wrapped(b, type)}, function);
  };
}

/// Unlike one of floats, a division of integers by zero is an error.
Value divideWhole(Operand a, Operand b, Binary division) {
  const DType type = promote({a, b});
  a = wrapped(a, type);
  b = wrapped(b, type);
  const Value result = elementwise(type, {a, b}, division);
  if (!isFloat(type) && result.count() > 0 && (b.tensor() != nullptr || b.number()->real() == 0))
    checkEach(
        asTensor(result.scope(), b, type), [](Expr e) { return e != 0; },
        "an integer is divided by zero");
  return result;
}

/// For a remainder, unlike a quotient, PyTorch narrows floats too.
auto remainderOf(Binary division) {
  return [division](Operand a, Operand b) {
    const DType type = promote({a, b});
    return divideWhole(narrowed(a, type), narrowed(b, type), division);
  };
}

Value divide(Operand a, Operand b, const std::optional<std::string> &rounding) {
  const DType type = promote({a, b});
  if (!rounding)
    return elementwise(realType(type), {a, b}, over);
  if (*rounding == "floor")
    return divideWhole(a, b, floorDivide);
  require(*rounding == "trunc", "the rounding mode must be 'floor' or 'trunc'");
  return divideWhole(a, b, [](Expr x, Expr y) {
    const Expr quotient = x / y;
    return quotient.isReal() ? trunc(quotient) : quotient;
  });
}

/// By squaring, so that integers stay exact.
Value integerPower(Operand base, Operand exponent, DType type) {
  // A negative exponent matters only for its parity, and so does one that would overflow any base
  // but -1, 0 and 1.
  constexpr int bits = 6;
  Operand result = elementwise(DType::I64, {base, exponent},
                               [](Expr x, Expr n) { return n >= 0 || abs(x) == 1; });
  for (int bit = bits - 1; bit >= 0; --bit)
    result = elementwise(bit == 0 ? type : DType::I64, {result, base, exponent},
                         [&](Expr sofar, Expr x, Expr n) {
                           const Expr small = where((n >> bits) == 0, n, n | ((1 << bits) - 2));
                           return square(sofar) * where(small & (1 << bit), x, 1);
                         });
  return *result.tensor();
}

Value power(Operand base, Operand exponent) {
  const DType type = promote({base, exponent});
  if (isFloat(type))
    return elementwise(type, {base, exponent}, pow);
  require(exponent.number() == nullptr || exponent.number()->integer() >= 0,
          "an integer has no negative power; convert it to a float first");
  if (exponent.number() != nullptr && exponent.number()->integer() == 2)
    return elementwise(type, {base}, square);
  return integerPower(base, exponent, type);
}

/// PyTorch's overloads narrow both operands first. ONNX's `Pow` does not.
Value narrowPower(Operand base, Operand exponent) {
  const DType type = promote({base, exponent});
  // A negative number must stay one, to be refused.
  const bool keepsExponent = !isFloat(type) && exponent.number() != nullptr;
  return power(narrowed(base, type), keepsExponent ? exponent : narrowed(exponent, type));
}

Value clampBetween(Value x, const std::optional<Operand> &low, const std::optional<Operand> &high) {
  if (low && high)
    return elementwise(promote({x, *low, *high}), {x, *low, *high}, clamp);
  require(low || high, "it needs a minimum or a maximum");
  return low ? promoting(max)(x, *low) : promoting(min)(x, *high);
}

/// A bound that is a tensor wraps, unlike a number, even one from `item()`.
Value clampBetweenTensors(Value x, std::optional<Operand> low, std::optional<Operand> high) {
  const DType type = promote({x, low.value_or(x), high.value_or(x)});
  if (low)
    low = wrapped(*low, type);
  if (high)
    high = wrapped(*high, type);
  return clampBetween(*wrapped(x, type).tensor(), low, high);
}

Value lerp(Value start, Value end, Operand weight) {
  // Each half is exact at its own end.
  return elementwise(start.type(), {start, end, weight}, [](Expr a, Expr b, Expr w) {
    const Expr span = b - a;
    return where(abs(w) < 0.5, a + w * span, b - span * (1 - w));
  });
}

auto addScaled(Binary function) {
  return [function](Value x, Value a, Value b, Number scale) {
    return elementwise(promote({x, a, b}), {x, a, b},
                       [&](Expr e, Expr p, Expr q) { return e + function(p * scale, q); });
  };
}

/// Integers are whole already.
auto rounding(Opcode opcode) {
  return [opcode](Value x) {
    return elementwise(x.type(), {x},
                       [&](Expr e) { return e.isReal() ? realFunction(opcode, e) : e; });
  };
}

Value roundToDecimals(Value x, int64_t decimals) {
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return elementwise(x.type(), {x}, [&](Expr e) {
    return decimals < 0 ? roundEven(e / scale) * scale : roundEven(e * scale) / scale;
  });
}

Value nanToNum(Value x, std::optional<double> nan, std::optional<double> high,
               std::optional<double> low) {
  if (!isFloat(x.type()))
    return x;
  const double largest = largestFinite(x.type());
  return elementwise(x.type(), {x}, [&](Expr e) {
    const Expr finite = where(e == infinity, high.value_or(largest),
                              where(e == -infinity, low.value_or(-largest), e));
    return where(isNan(e), nan.value_or(0), finite);
  });
}

auto sameType(Expr (*function)(Expr)) {
  return [function](Value x) { return elementwise(x.type(), {x}, function); };
}

} // namespace

void addArithmetic(Table &table) {
  table.add("add(self, other, alpha=1)", add);
  table.add("sub|subtract(self, other, alpha=1)", sub);
  table.add("rsub(self, other, alpha=1)",
            [](Operand a, Operand b, Number alpha) { return sub(b, a, alpha); });
  table.add("mul|multiply(self, other)", promoting(times));
  table.add("div|divide|true_divide(self, other, rounding_mode=None)", divide);
  table.add("floor_divide(self, other)",
            [](Operand a, Operand b) { return divideWhole(a, b, floorDivide); });
  table.add("remainder(self, other)", remainderOf(remainder));
  table.add("fmod(self, other)", remainderOf([](Expr a, Expr b) { return a % b; }));
  table.add("pow(self, exponent)", power);
  table.add("pow.Scalar|pow.Tensor|pow.Tensor_Scalar|pow.Tensor_Tensor(self, exponent)",
            narrowPower);
  table.add("square(self)", [](Value x) { return power(x, 2); });
  table.add("float_power(self, exponent)", [](Operand base, Operand exponent) {
    return elementwise(DType::F64, {base, exponent}, pow);
  });
  table.add("addcmul(self, tensor1, tensor2, value=1)", addScaled(times));
  table.add("addcdiv(self, tensor1, tensor2, value=1)", addScaled(over));
  table.add("lerp(self, end, weight)", lerp);

  table.add("maximum|max.other(self, other)", wrapping(max));
  table.add("minimum|min.other(self, other)", wrapping(min));
  table.add("fmax(self, other)", wrapping([](Expr a, Expr b) {
              return where(isNan(a), b, where(isNan(b), a, max(a, b)));
            }));
  table.add("fmin(self, other)", wrapping([](Expr a, Expr b) {
              return where(isNan(a), b, where(isNan(b), a, min(a, b)));
            }));
  table.add("clamp|clip|clamp_min|clamp_max(self, min=None, max=None)", clampBetween);
  table.add("clamp.Tensor|clip.Tensor|clamp_min.Tensor|clamp_max.Tensor(self, min=None, max=None)",
            clampBetweenTensors);
  table.add("nan_to_num(self, nan=None, posinf=None, neginf=None)", nanToNum);
  table.add("heaviside(self, values)",
            promoting([](Expr x, Expr at) { return where(x == 0, at, x > 0); }));

  table.add("neg|negative(self)", sameType([](Expr x) { return -x; }));
  table.add("abs|absolute(self)", sameType(abs));
  table.add("sign|sgn(self)",
            sameType([](Expr x) { return where(x > 0, 1, where(x < 0, -1, 0)); }));
  table.add("frac(self)", sameType([](Expr x) { return x - trunc(x); }));
  table.add("floor(self)", rounding(Opcode::Floor));
  table.add("ceil(self)", rounding(Opcode::Ceil));
  table.add("trunc|fix(self)", rounding(Opcode::Trunc));
  table.add("round(self)", rounding(Opcode::RoundEven));
  table.add("round.decimals(self, decimals)", roundToDecimals);

  table.add("bitwise_and|__and__(self, other)", promoting([](Expr a, Expr b) { return a & b; }));
  table.add("bitwise_or|__or__(self, other)", promoting([](Expr a, Expr b) { return a | b; }));
  table.add("bitwise_xor|__xor__(self, other)", promoting([](Expr a, Expr b) { return a ^ b; }));
  table.add("bitwise_not(self)",
            sameType([](Expr x) { return x.type() == DType::Bool ? !x : x ^ -1; }));
  table.add("bitwise_left_shift|__lshift__(self, other)",
            wrapping([](Expr a, Expr b) { return a << b; }));
  table.add("bitwise_right_shift|__rshift__(self, other)",
            wrapping([](Expr a, Expr b) { return a >> b; }));
}

} // namespace sn::catalog
