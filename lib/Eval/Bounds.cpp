#include "lib/Eval/Bounds.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

namespace sn::eval {
namespace {

using Number = Bounds::Number;
static_assert(std::numeric_limits<Number>::digits >= 64);

bool isFinite(Bounds value) { return std::isfinite(value.low) && std::isfinite(value.high); }

Bounds truth(bool always, bool never) { return {always ? 1.0L : 0.0L, never ? 0.0L : 1.0L}; }

/// For a function that is monotonic in each argument.
template <typename Function>
Bounds atCorners(Bounds a, Bounds b, Function function) {
  const auto [low, high] = std::minmax({function(a.low, b.low), function(a.low, b.high),
                                        function(a.high, b.low), function(a.high, b.high)});
  return {low, high};
}

/// Before the result is rounded or wraps. Nothing for an operation that is not followed.
std::optional<Bounds> exactBounds(Opcode opcode, DType type, Bounds a, Bounds b) {
  const bool areEqual = a.low == b.high && a.high == b.low;
  const bool areApart = a.high < b.low || b.high < a.low;
  const Number largestOfB = std::max(-b.low, b.high);
  switch (opcode) {
  case Opcode::Add:
    return atCorners(a, b, std::plus());
  case Opcode::Sub:
    return atCorners(a, b, std::minus());
  case Opcode::Mul:
    return atCorners(a, b, std::multiplies());
  case Opcode::Div:
    return b.excludesZero() ? std::optional(atCorners(a, b, std::divides())) : std::nullopt;
  case Opcode::Rem:
    if (type != DType::I64 || !b.excludesZero())
      return std::nullopt;
    return Bounds{std::clamp(a.low, 1 - largestOfB, 0.0L),
                  std::clamp(a.high, 0.0L, largestOfB - 1)};
  case Opcode::Min:
    return Bounds{std::min(a.low, b.low), std::min(a.high, b.high)};
  case Opcode::Max:
    return Bounds{std::max(a.low, b.low), std::max(a.high, b.high)};
  case Opcode::Abs:
    return Bounds{std::max({a.low, -a.high, 0.0L}), std::max(-a.low, a.high)};
  case Opcode::Equal:
    return truth(areEqual, areApart);
  case Opcode::NotEqual:
    return truth(areApart, areEqual);
  case Opcode::Less:
    return truth(a.high < b.low, a.low >= b.high);
  case Opcode::LessEqual:
    return truth(a.high <= b.low, a.low > b.high);
  case Opcode::And:
    return type == DType::Bool ? exactBounds(Opcode::Min, type, a, b) : std::nullopt;
  case Opcode::Or:
    return type == DType::Bool ? exactBounds(Opcode::Max, type, a, b) : std::nullopt;
  case Opcode::Xor:
    return type == DType::Bool ? exactBounds(Opcode::NotEqual, type, a, b) : std::nullopt;
  default:
    return std::nullopt;
  }
}

Bounds boundsOf(const Instruction &instruction, const std::vector<Bounds> &registers) {
  const auto [first, second, third] = instruction.operands;
  switch (instruction.opcode) {
  case Opcode::Constant:
    return Bounds::exactly(instruction.constant, instruction.type);
  case Opcode::Convert:
    return storedAs(registers[first], instruction.type);
  case Opcode::Round:
    return storedAs(registers[first], instruction.stored);
  case Opcode::Select:
    if (registers[first].isZero() || registers[first].excludesZero())
      return registers[registers[first].isZero() ? third : second];
    return hull(registers[second], registers[third]);
  default:
    const Bounds a = registers[first];
    const Bounds b = operandCount(instruction.opcode) > 1 ? registers[second] : a;
    const std::optional<Bounds> exact =
        isFinite(a) && isFinite(b) ? exactBounds(instruction.opcode, instruction.type, a, b)
                                   : std::nullopt;
    return exact ? storedAs(*exact, instruction.type) : Bounds::ofType(instruction.type);
  }
}

} // namespace

Bounds Bounds::ofType(DType type) {
  if (isFloat(type))
    return {-std::numeric_limits<Number>::infinity(), std::numeric_limits<Number>::infinity()};
  if (type == DType::Bool)
    return {0, 1};
  const Number count = std::ldexp(1.0L, static_cast<int>(8 * byteWidth(type)));
  return type == DType::U8 ? Bounds{0, count - 1} : Bounds{-count / 2, count / 2 - 1};
}

Bounds Bounds::exactly(Scalar value, DType type) {
  const Number number = isFloat(type) ? value.real : static_cast<Number>(value.integer);
  return std::isfinite(number) ? Bounds{number, number} : ofType(type);
}

Bounds hull(Bounds a, Bounds b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Bounds storedAs(Bounds value, DType type) {
  const Bounds any = Bounds::ofType(type);
  if (type == DType::Bool)
    return truth(value.excludesZero(), value.isZero());
  if (!isFloat(type)) {
    const Bounds whole{std::trunc(value.low), std::trunc(value.high)};
    return whole.low >= any.low && whole.high <= any.high ? whole : any;
  }
  if (std::max(-value.low, value.high) > std::numeric_limits<float>::max())
    return any;
  auto rounded = [&](Number bound) {
    std::array<std::byte, sizeof(double)> element{};
    storeScalar(type, Scalar::ofReal(static_cast<float>(bound)), element.data());
    return Bounds::exactly(loadScalar(type, element.data()), type);
  };
  return hull(rounded(value.low), rounded(value.high));
}

std::vector<Bounds> boundsOfResults(const ScalarProgram &program, std::vector<Bounds> arguments) {
  std::vector<Bounds> registers = std::move(arguments);
  for (const Instruction &instruction : program.instructions)
    registers.push_back(boundsOf(instruction, registers));
  std::vector<Bounds> results;
  results.reserve(program.results.size());
  for (const int reg : program.results)
    results.push_back(registers[reg]);
  return results;
}

} // namespace sn::eval
