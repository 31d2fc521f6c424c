#include "lib/Catalog/Expr.h"

#include "runtime/Base/Error.h"

#include <algorithm>
#include <cassert>
#include <cmath>

namespace sn::catalog {
namespace {

DType higherKind(DType a, DType b) { return kindOf(a) < kindOf(b) ? b : a; }
DType commonType(Expr a, Expr b) { return higherKind(a.type(), b.type()); }
DType arithmeticType(Expr a, Expr b) { return higherKind(commonType(a, b), DType::I64); }

Expr arithmetic(Opcode opcode, Expr a, Expr b) {
  const DType type = arithmeticType(a, b);
  return Expr::apply(opcode, type, type, {a, b});
}

Expr compare(Opcode opcode, Expr a, Expr b) {
  return Expr::apply(opcode, commonType(a, b), DType::Bool, {a, b});
}

Expr bitwise(Opcode opcode, DType type, Expr a, Expr b) {
  if (isFloat(type))
    fail("it takes integers or booleans, not floats");
  return Expr::apply(opcode, type, type, {a, b});
}

/// `a` in the type of its arithmetic with `b`.
Expr unchanged(Expr a, Expr b) {
  const DType type = arithmeticType(a, b);
  return isFloat(type) ? toReal(a) : a.to(type);
}

bool isLiteral(Expr x, double value) { return x.constant() && x.constant()->real() == value; }

} // namespace

Number::Number(double value)
    : kind(DType::F32), asReal(value),
      asInteger(std::abs(value) < 0x1p63 ? static_cast<int64_t>(value)
                                         : std::numeric_limits<int64_t>::min()) {}

Scalar Number::as(DType stored) const {
  if (stored == DType::Bool)
    return Scalar::ofInteger(asReal != 0 ? 1 : 0);
  return asStored(stored, isFloat(stored) ? Scalar::ofReal(asReal) : Scalar::ofInteger(asInteger));
}

Number highestOf(DType type) {
  if (isFloat(type))
    return infinity;
  if (type == DType::Bool)
    return true;
  return type == DType::I64 ? INT64_MAX : static_cast<int64_t>(rangeOf(type).greatest);
}

Number lowestOf(DType type) {
  if (isFloat(type))
    return -infinity;
  return rangeOf(type).least == 0 ? Number(false) : static_cast<int64_t>(rangeOf(type).least);
}

double largestFinite(DType floatType) {
  return rangeOf(isFloat(floatType) ? floatType : DType::F32).greatest;
}

int kindOf(DType type) {
  if (type == DType::Bool)
    return 0;
  return isFloat(type) ? 2 : 1;
}

DType Expr::realType() const {
  const bool isWide =
      inDoubles || (program != nullptr && std::ranges::count(program->arguments, DType::F64) > 0);
  return isWide ? DType::F64 : DType::F32;
}

int Expr::materialize(ScalarProgram &into, DType target) const {
  if (literal)
    return into.append(
        {.opcode = Opcode::Constant, .type = target, .constant = literal->as(target)});
  if (type() == target)
    return reg;
  return into.append({.opcode = Opcode::Convert, .type = target, .operands = {reg}});
}

Expr Expr::to(DType target) const {
  target = computeType(target);
  if (!literal)
    return {program, materialize(*program, target), inDoubles || target == DType::F64};
  Expr converted = *this;
  converted.inDoubles |= target == DType::F64;
  if (isFloat(target))
    converted.literal = literal->real();
  else if (target == DType::I64)
    converted.literal = literal->integer();
  else
    converted.literal = literal->real() != 0;
  return converted;
}

Expr Expr::roundedTo(DType stored) const {
  const DType wide = computeType(stored);
  Expr result = to(stored);
  if (stored == wide)
    return result;
  if (literal) {
    const Scalar value = literal->as(stored);
    result.literal = isFloat(stored) ? Number(value.real) : Number(value.integer);
    return result;
  }
  return {program,
          program->append(
              {.opcode = Opcode::Round, .type = wide, .operands = {result.reg}, .stored = stored}),
          inDoubles};
}

Expr Expr::apply(Opcode opcode, DType operandType, DType resultType,
                 std::initializer_list<Expr> operands) {
  ScalarProgram *program = nullptr;
  bool inDoubles = false;
  for (const Expr &operand : operands) {
    program = operand.program != nullptr ? operand.program : program;
    inDoubles |= operand.realType() == DType::F64;
  }
  for (DType *type : {&operandType, &resultType})
    if (isFloat(*type))
      *type = inDoubles ? DType::F64 : DType::F32;
  assert(program != nullptr && "arithmetic on literals alone belongs in C++");
  Instruction instruction{.opcode = opcode, .type = resultType};
  for (size_t index = 0; const Expr &operand : operands) {
    const bool isCondition = opcode == Opcode::Select && index == 0;
    instruction.operands[index++] =
        operand.materialize(*program, isCondition ? DType::Bool : operandType);
  }
  return {program, program->append(instruction), inDoubles};
}

Expr operator+(Expr a, Expr b) {
  // Only the negative zero leaves every float as it is.
  if (isLiteral(b, 0) && std::signbit(b.constant()->real()))
    return toReal(a);
  return arithmetic(Opcode::Add, a, b);
}

Expr operator*(Expr a, Expr b) {
  return isLiteral(b, 1) ? unchanged(a, b) : arithmetic(Opcode::Mul, a, b);
}

Expr operator/(Expr a, Expr b) {
  return isLiteral(b, 1) ? unchanged(a, b) : arithmetic(Opcode::Div, a, b);
}

Expr operator-(Expr a, Expr b) { return arithmetic(Opcode::Sub, a, b); }
Expr operator%(Expr a, Expr b) { return arithmetic(Opcode::Rem, a, b); }
Expr operator-(Expr a) { return a.isReal() ? realFunction(Opcode::Neg, a) : 0 - a; }

Expr operator==(Expr a, Expr b) { return compare(Opcode::Equal, a, b); }
Expr operator!=(Expr a, Expr b) { return compare(Opcode::NotEqual, a, b); }
Expr operator<(Expr a, Expr b) { return compare(Opcode::Less, a, b); }
Expr operator<=(Expr a, Expr b) { return compare(Opcode::LessEqual, a, b); }
Expr operator>(Expr a, Expr b) { return b < a; }
Expr operator>=(Expr a, Expr b) { return b <= a; }

Expr operator&(Expr a, Expr b) { return bitwise(Opcode::And, commonType(a, b), a, b); }
Expr operator|(Expr a, Expr b) { return bitwise(Opcode::Or, commonType(a, b), a, b); }
Expr operator^(Expr a, Expr b) { return bitwise(Opcode::Xor, commonType(a, b), a, b); }
Expr operator<<(Expr a, Expr b) { return bitwise(Opcode::ShiftLeft, arithmeticType(a, b), a, b); }
Expr operator>>(Expr a, Expr b) { return bitwise(Opcode::ShiftRight, arithmeticType(a, b), a, b); }
Expr operator&&(Expr a, Expr b) { return bitwise(Opcode::And, DType::Bool, a, b); }
Expr operator||(Expr a, Expr b) { return bitwise(Opcode::Or, DType::Bool, a, b); }
Expr operator!(Expr a) { return bitwise(Opcode::Xor, DType::Bool, a, true); }

Expr where(Expr condition, Expr ifTrue, Expr ifFalse) {
  const DType type = commonType(ifTrue, ifFalse);
  return Expr::apply(Opcode::Select, type, type, {condition, ifTrue, ifFalse});
}

Expr min(Expr a, Expr b) {
  return commonType(a, b) == DType::Bool ? a & b : arithmetic(Opcode::Min, a, b);
}

Expr max(Expr a, Expr b) {
  return commonType(a, b) == DType::Bool ? a | b : arithmetic(Opcode::Max, a, b);
}

Expr clamp(Expr x, Expr low, Expr high) { return min(max(x, low), high); }

Expr abs(Expr x) {
  return x.type() == DType::Bool ? x : Expr::apply(Opcode::Abs, x.type(), x.type(), {x});
}

Expr isNan(Expr x) { return compare(Opcode::NotEqual, x, x); }
Expr toReal(Expr x) { return x.to(x.realType()); }

Expr realFunction(Opcode opcode, Expr x) {
  return Expr::apply(opcode, DType::F32, DType::F32, {x});
}

Expr realFunction(Opcode opcode, Expr a, Expr b) {
  return Expr::apply(opcode, DType::F32, DType::F32, {a, b});
}

Expr pow(Expr base, Expr exponent) {
  // The same special cases as PyTorch's kernel, whose results differ from `powf`'s at -0 and -inf.
  const Expr x = toReal(base);
  if (isLiteral(exponent, 1))
    return x;
  if (isLiteral(exponent, 2))
    return square(x);
  if (isLiteral(exponent, 3))
    return square(x) * x;
  if (isLiteral(exponent, 0.5))
    return sqrt(x);
  if (isLiteral(exponent, -0.5))
    return rsqrt(x);
  if (isLiteral(exponent, -1))
    return 1.0 / x;
  if (isLiteral(exponent, -2))
    return 1.0 / square(x);
  return realFunction(Opcode::Pow, x, exponent);
}

Expr timesLogarithm(Expr x, Expr y, Expr (*logarithm)(Expr)) {
  const Expr factor = logarithm(y);
  // With a finite factor the product is 0 by itself, and `x` keeps its gradient.
  const Expr isFinite = abs(factor) < infinity;
  return where(x == 0 && !(isFinite || isNan(y)), 0.0, x * factor);
}

Expr hypot(Expr a, Expr b) {
  const Expr x = abs(a);
  const Expr y = abs(b);
  const Expr large = max(x, y);
  const Expr length = where(large == 0, 0.0, large * sqrt(1 + square(min(x, y) / large)));
  return where(x == infinity || y == infinity, infinity, length);
}

} // namespace sn::catalog
