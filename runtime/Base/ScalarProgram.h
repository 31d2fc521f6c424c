// The instruction set of a PCU's SIMD pipeline.

#pragma once

#include "runtime/Base/DType.h"

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sn {

/// Every instruction is total: none traps, whatever its operands. Integers wrap.
enum class Opcode : uint8_t {
  Constant,
  /// To the instruction's type. Float to integer truncates, and gives the least integer for NaN and
  /// for values out of range. To `Bool` tests for non-zero.
  Convert,
  /// The value as it would be after being stored as `Instruction::stored` and read back.
  Round,
  /// Operands: condition, value if true, value if false.
  Select,

  // Floats or integers. Integer `Div` truncates; `Rem` has the dividend's sign; both give 0 for an
  // integer divisor of 0. `Min` and `Max` propagate NaN.
  Add,
  Sub,
  Mul,
  Div,
  Rem,
  Min,
  Max,
  Abs,
  // Any compute type, giving `Bool`. Only `NotEqual` is true of a NaN.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  // Integers or booleans.
  And,
  Or,
  Xor,
  // Integers. A count outside 0 to 63 shifts every bit out. `ShiftRight` keeps the sign.
  ShiftLeft,
  ShiftRight,
  ShiftRightLogical,
  // Floats, as in <cmath>.
  Neg,
  Floor,
  Ceil,
  Trunc,
  RoundEven,
  Sqrt,
  Rsqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Tanh,
  Erf,
  Pow,
  Atan2,
  CopySign,
  /// Operands: a value and a draw from [0, 1). Gives the value's BF16 neighbour that is further
  /// from zero if the draw and the value's way there add up to 1, and otherwise the nearer to zero.
  /// The draw is cut to 16 bits; one outside its range counts as 0.
  RoundStochastic,
};

inline constexpr int opcodeCount = static_cast<int>(Opcode::RoundStochastic) + 1;

std::string_view nameOf(Opcode opcode);
std::optional<Opcode> parseOpcode(std::string_view name);
int operandCount(Opcode opcode);

struct Instruction {
  Opcode opcode = Opcode::Constant;
  /// The compute type of the result.
  DType type = DType::F32;
  /// Registers; those past `operandCount(opcode)` are 0.
  std::array<int, 3> operands{};
  /// Only for `Constant`.
  Scalar constant;
  /// Only for `Round`.
  DType stored = DType::F32;

  /// The operands that the opcode takes.
  std::span<int> usedOperands() { return std::span(operands).first(operandCount(opcode)); }
  std::span<const int> usedOperands() const {
    return std::span(operands).first(operandCount(opcode));
  }

  bool operator==(const Instruction &) const = default;
};

/// Straight-line code in single-assignment form. The arguments are the first registers, and each
/// instruction defines the next one.
struct ScalarProgram {
  /// Compute types.
  std::vector<DType> arguments;
  std::vector<Instruction> instructions;
  std::vector<int> results;

  DType typeOf(int reg) const;
  /// Returns the register that the instruction defines.
  int append(const Instruction &instruction);
  /// The instructions that take a pipeline stage: all but constants.
  int64_t operationCount() const;
  /// Whether it does arithmetic in `F64`, which a PCU emulates.
  bool usesDoubles() const;
  bool empty() const { return results.empty(); }

  /// Drops the instructions that no result depends on.
  void eraseDeadInstructions();
  /// Drops such arguments too. Returns the positions that the remaining arguments had.
  std::vector<size_t> eraseDeadRegisters();

  bool operator==(const ScalarProgram &) const = default;
};

/// Says why the program is ill-formed or ill-typed, if it is.
std::optional<std::string> findDefect(const ScalarProgram &program);

} // namespace sn
