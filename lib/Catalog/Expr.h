// Scalar arithmetic that records itself as a `ScalarProgram`.

#pragma once

#include "runtime/Base/ScalarProgram.h"

#include <concepts>
#include <limits>

namespace sn::catalog {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double notANumber = std::numeric_limits<double>::quiet_NaN();

/// A Python scalar.
class Number {
public:
  Number(bool value) : kind(DType::Bool), asReal(value ? 1 : 0), asInteger(value ? 1 : 0) {}
  Number(int value) : Number(int64_t{value}) {}
  Number(int64_t value) : kind(DType::I64), asReal(static_cast<double>(value)), asInteger(value) {}
  Number(double value);

  /// `Bool`, `I64` or `F32`.
  DType type() const { return kind; }
  double real() const { return asReal; }
  int64_t integer() const { return asInteger; }
  /// The value after being stored as `stored`.
  Scalar as(DType stored) const;

private:
  DType kind;
  double asReal;
  int64_t asInteger;
};

/// The least and the greatest value of a type; the infinities for floats.
Number lowestOf(DType type);
Number highestOf(DType type);
double largestFinite(DType floatType);

/// Booleans, then integers, then floats: the order in which kinds of number promote.
int kindOf(DType type);

/// A register of a program that is being recorded, or a literal. Operands of different kinds are
/// converted to the higher kind, and functions of real numbers convert theirs to floats: to `F64`
/// in a program that has such an argument. Of the operands of any operation, at least one must come
/// from the program.
class Expr {
public:
  template <std::convertible_to<Number> T>
  Expr(T value) : literal(Number(value)) {}
  Expr(ScalarProgram &program, Number value) : program(&program), literal(value) {}
  /// With `inDoubles`, all real arithmetic that follows from it is in `F64`.
  static Expr argument(ScalarProgram &program, int index, bool inDoubles = false) {
    return {&program, index, inDoubles};
  }

  DType type() const { return literal ? literal->type() : program->typeOf(reg); }
  bool isReal() const { return isFloat(type()); }
  /// The type of its real arithmetic.
  DType realType() const;
  const std::optional<Number> &constant() const { return literal; }

  /// Converted to the compute type of `target`.
  Expr to(DType target) const;
  /// As it would be after being stored as `stored`.
  Expr roundedTo(DType stored) const;
  /// The register of `into` that holds the value as the compute type `target`.
  int materialize(ScalarProgram &into, DType target) const;

  /// Records an instruction, after converting the operands to `operandType`. Any float type stands
  /// for the widest `realType` of the operands.
  static Expr apply(Opcode opcode, DType operandType, DType resultType,
                    std::initializer_list<Expr> operands);

private:
  Expr(ScalarProgram *program, int reg, bool inDoubles)
      : program(program), reg(reg), inDoubles(inDoubles) {}

  ScalarProgram *program = nullptr;
  int reg = 0;
  bool inDoubles = false;
  std::optional<Number> literal;
};

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
/// Of integers, truncates.
Expr operator/(Expr a, Expr b);
/// Has the dividend's sign.
Expr operator%(Expr a, Expr b);
Expr operator-(Expr a);

Expr operator==(Expr a, Expr b);
Expr operator!=(Expr a, Expr b);
Expr operator<(Expr a, Expr b);
Expr operator<=(Expr a, Expr b);
Expr operator>(Expr a, Expr b);
Expr operator>=(Expr a, Expr b);

Expr operator&(Expr a, Expr b);
Expr operator|(Expr a, Expr b);
Expr operator^(Expr a, Expr b);
Expr operator<<(Expr a, Expr b);
Expr operator>>(Expr a, Expr b);
/// These three test their operands for non-zero.
Expr operator&&(Expr a, Expr b);
Expr operator||(Expr a, Expr b);
Expr operator!(Expr a);

Expr where(Expr condition, Expr ifTrue, Expr ifFalse);
Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);
Expr clamp(Expr x, Expr low, Expr high);
Expr abs(Expr x);
Expr isNan(Expr x);
Expr toReal(Expr x);

/// One of the opcodes that take only floats.
Expr realFunction(Opcode opcode, Expr x);
Expr realFunction(Opcode opcode, Expr a, Expr b);

inline Expr floor(Expr x) { return realFunction(Opcode::Floor, x); }
inline Expr trunc(Expr x) { return realFunction(Opcode::Trunc, x); }
inline Expr roundEven(Expr x) { return realFunction(Opcode::RoundEven, x); }
inline Expr sqrt(Expr x) { return realFunction(Opcode::Sqrt, x); }
inline Expr rsqrt(Expr x) { return realFunction(Opcode::Rsqrt, x); }
inline Expr exp(Expr x) { return realFunction(Opcode::Exp, x); }
inline Expr expm1(Expr x) { return realFunction(Opcode::Expm1, x); }
inline Expr log(Expr x) { return realFunction(Opcode::Log, x); }
inline Expr log1p(Expr x) { return realFunction(Opcode::Log1p, x); }
inline Expr sin(Expr x) { return realFunction(Opcode::Sin, x); }
inline Expr cos(Expr x) { return realFunction(Opcode::Cos, x); }
inline Expr tanh(Expr x) { return realFunction(Opcode::Tanh, x); }
inline Expr erf(Expr x) { return realFunction(Opcode::Erf, x); }
inline Expr copySign(Expr a, Expr b) { return realFunction(Opcode::CopySign, a, b); }
/// Of floats. Common literal exponents become products and roots.
Expr pow(Expr base, Expr exponent);
Expr hypot(Expr a, Expr b);

inline Expr square(Expr x) { return x * x; }
inline Expr sigmoid(Expr x) { return 1.0 / (1.0 + exp(-toReal(x))); }
inline Expr logSigmoid(Expr x) { return min(x, 0.0) - log1p(exp(-abs(x))); }
/// `x * logarithm(y)`, which is 0 where `x` is, unless `y` is NaN.
Expr timesLogarithm(Expr x, Expr y, Expr (*logarithm)(Expr));
inline Expr xLogY(Expr x, Expr y) { return timesLogarithm(x, y, log); }

} // namespace sn::catalog
