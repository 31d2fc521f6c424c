#include "runtime/Kernels/SmallIntegers.h"

#include <algorithm>

namespace sn::kernels {
namespace {

/// Below this, floats have every integer. Above it, rounding still keeps their order with those.
constexpr int64_t large = int64_t{1} << 24;

class Rewriter {
public:
  Rewriter(const ScalarProgram &source, std::span<const IntegerArgument> arguments)
      : source(source), arguments(arguments), first(static_cast<int>(source.arguments.size())),
        registers(first + source.instructions.size()) {
    for (int reg = 0; reg < std::ssize(registers); ++reg)
      if (source.typeOf(reg) == DType::I64)
        registers[reg].bound =
            std::min(reg < first ? arguments[reg].bound : boundOf(definitionOf(reg)), large);
    for (const int result : source.results)
      registers[result].isNeeded = true;
    for (auto reg = static_cast<int>(registers.size()); reg-- > first;)
      markOperands(reg);
  }

  ScalarProgram rewrite() {
    target.arguments = source.arguments;
    for (int reg = 0; reg < std::ssize(registers); ++reg) {
      Register &each = registers[reg];
      if (reg < first && each.isNeededAsFloat && !each.isNeeded && isSmall(reg)) {
        target.arguments[reg] = DType::F32;
        each.asFloat = reg;
        continue;
      }
      if (reg < first)
        each.same = reg;
      else if (each.isNeeded)
        each.same = copy(definitionOf(reg), takesFloats(definitionOf(reg)));
      if (each.isNeededAsFloat)
        each.asFloat = isComputedAsFloat(reg)
                           ? addAsFloat(definitionOf(reg))
                           : target.append({Opcode::Convert, DType::F32, {each.same}});
    }
    for (const int result : source.results)
      target.results.push_back(registers[result].same);
    return std::move(target);
  }

private:
  struct Register {
    int64_t bound = large;
    /// In its own type.
    bool isNeeded = false;
    bool isNeededAsFloat = false;
    /// Those forms in the new program.
    int same = 0;
    int asFloat = 0;
  };

  const Instruction &definitionOf(int reg) const { return source.instructions[reg - first]; }
  bool isSmall(int reg) const { return registers[reg].bound < large; }

  bool isComputedAsFloat(int reg) const {
    return reg >= first && (isSmall(reg) || definitionOf(reg).opcode == Opcode::Constant);
  }

  /// A product could be a negative zero, so it counts as large.
  int64_t boundOf(const Instruction &instruction) const {
    const auto of = [&](int operand) { return registers[instruction.operands[operand]].bound; };
    switch (instruction.opcode) {
    case Opcode::Constant:
      return std::abs(std::clamp(instruction.constant.integer, -large, large));
    case Opcode::Convert:
      return source.typeOf(instruction.operands[0]) == DType::Bool ? 1 : large;
    case Opcode::Abs:
      return of(0);
    case Opcode::Add:
    case Opcode::Sub:
      return of(0) + of(1);
    case Opcode::Min:
    case Opcode::Max:
      return std::max(of(0), of(1));
    case Opcode::Select:
      return std::max(of(1), of(2));
    default:
      return large;
    }
  }

  /// Whether it makes a float or a boolean of integers, and is better given floats.
  bool takesFloats(const Instruction &instruction) const {
    const int left = instruction.operands[0];
    if (instruction.opcode == Opcode::Constant || instruction.type == DType::I64 ||
        source.typeOf(left) != DType::I64)
      return false;
    if (instruction.opcode == Opcode::Convert)
      return isSmall(left);
    // Any other large integer would have to be converted for each element.
    const auto suits = [&](int reg) {
      return reg < first ? isSmall(reg) || arguments[reg].isSteady : isComputedAsFloat(reg);
    };
    const int right = instruction.operands[1];
    return (isSmall(left) || isSmall(right)) && suits(left) && suits(right);
  }

  void markOperands(int reg) {
    Register &each = registers[reg];
    const Instruction &instruction = definitionOf(reg);
    const bool givesFloats = each.isNeededAsFloat || (each.isNeeded && takesFloats(instruction));
    for (int index = 0; index < operandCount(instruction.opcode); ++index) {
      const int operand = instruction.operands[index];
      const bool isInteger = source.typeOf(operand) == DType::I64;
      registers[operand].isNeededAsFloat |= givesFloats && isInteger;
      registers[operand].isNeeded |=
          (givesFloats && !isInteger) || (each.isNeeded && !takesFloats(instruction));
    }
  }

  int copy(Instruction instruction, bool onFloats) {
    const bool convertsInteger = instruction.opcode == Opcode::Convert &&
                                 source.typeOf(instruction.operands[0]) == DType::I64;
    for (int &operand : instruction.usedOperands())
      operand = onFloats && source.typeOf(operand) == DType::I64 ? registers[operand].asFloat
                                                                 : registers[operand].same;
    if (onFloats && convertsInteger && instruction.type == DType::F32)
      return instruction.operands[0];
    return target.append(instruction);
  }

  int addAsFloat(Instruction instruction) {
    instruction.type = DType::F32;
    if (instruction.opcode == Opcode::Constant)
      instruction.constant = Scalar::ofReal(static_cast<float>(instruction.constant.integer));
    return copy(instruction, true);
  }

  const ScalarProgram &source;
  std::span<const IntegerArgument> arguments;
  int first;
  std::vector<Register> registers;
  ScalarProgram target;
};

} // namespace

ScalarProgram withSmallIntegersAsFloats(const ScalarProgram &program,
                                        std::span<const IntegerArgument> arguments) {
  return Rewriter(program, arguments).rewrite();
}

} // namespace sn::kernels
