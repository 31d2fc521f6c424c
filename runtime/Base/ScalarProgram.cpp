#include "runtime/Base/ScalarProgram.h"

#include <fmt/core.h>

#include <algorithm>

namespace sn {
namespace {

enum TypeSet : uint8_t { Floats = 1, Integers = 2, Booleans = 4, Numbers = 3, Bits = 6, All = 7 };

struct Signature {
  std::string_view name;
  int operands;
  TypeSet accepts;
  bool compares = false;
};

constexpr std::array<Signature, opcodeCount> signatures = {{
    {"constant", 0, All},
    {"convert", 1, All},
    {"round", 1, Numbers},
    {"select", 3, All},
    {"add", 2, Numbers},
    {"sub", 2, Numbers},
    {"mul", 2, Numbers},
    {"div", 2, Numbers},
    {"rem", 2, Numbers},
    {"min", 2, Numbers},
    {"max", 2, Numbers},
    {"abs", 1, Numbers},
    {"equal", 2, All, true},
    {"not_equal", 2, All, true},
    {"less", 2, All, true},
    {"less_equal", 2, All, true},
    {"and", 2, Bits},
    {"or", 2, Bits},
    {"xor", 2, Bits},
    {"shift_left", 2, Integers},
    {"shift_right", 2, Integers},
    {"shift_right_logical", 2, Integers},
    {"neg", 1, Floats},
    {"floor", 1, Floats},
    {"ceil", 1, Floats},
    {"trunc", 1, Floats},
    {"round_even", 1, Floats},
    {"sqrt", 1, Floats},
    {"rsqrt", 1, Floats},
    {"exp", 1, Floats},
    {"expm1", 1, Floats},
    {"log", 1, Floats},
    {"log1p", 1, Floats},
    {"sin", 1, Floats},
    {"cos", 1, Floats},
    {"tan", 1, Floats},
    {"asin", 1, Floats},
    {"acos", 1, Floats},
    {"atan", 1, Floats},
    {"tanh", 1, Floats},
    {"erf", 1, Floats},
    {"pow", 2, Floats},
    {"atan2", 2, Floats},
    {"copy_sign", 2, Floats},
    {"round_stochastic", 2, Floats},
}};

const Signature &signatureOf(Opcode opcode) { return signatures[static_cast<size_t>(opcode)]; }

bool contains(TypeSet set, DType type) {
  return (isFloat(type) && computeType(type) == type && (set & Floats) != 0) ||
         (type == DType::I64 && (set & Integers) != 0) ||
         (type == DType::Bool && (set & Booleans) != 0);
}

bool isWellTyped(const ScalarProgram &program, const Instruction &instruction) {
  const Signature &signature = signatureOf(instruction.opcode);
  auto operand = [&](int index) { return program.typeOf(instruction.operands[index]); };
  switch (instruction.opcode) {
  case Opcode::Constant:
  case Opcode::Convert:
    return contains(All, instruction.type);
  case Opcode::Select:
    return operand(0) == DType::Bool && operand(1) == instruction.type &&
           operand(2) == instruction.type;
  case Opcode::RoundStochastic:
    if (instruction.type != DType::F32)
      return false;
    break;
  case Opcode::Round:
    if (computeType(instruction.stored) != instruction.type)
      return false;
    break;
  default:
    break;
  }
  return contains(signature.accepts, operand(0)) && operand(signature.operands - 1) == operand(0) &&
         instruction.type == (signature.compares ? DType::Bool : operand(0));
}

/// Per register, whether a result depends on it.
std::vector<bool> findLiveRegisters(const ScalarProgram &program) {
  const size_t first = program.arguments.size();
  std::vector<bool> isLive(first + program.instructions.size());
  for (const int result : program.results)
    isLive[result] = true;
  for (size_t reg = isLive.size(); reg-- > first;)
    if (isLive[reg])
      for (const int operand : program.instructions[reg - first].usedOperands())
        isLive[operand] = true;
  return isLive;
}

ScalarProgram keepRegisters(const ScalarProgram &program, const std::vector<bool> &isKept) {
  const size_t first = program.arguments.size();
  ScalarProgram kept;
  std::vector<int> renamed(isKept.size());
  for (size_t reg = 0; reg < isKept.size(); ++reg) {
    if (!isKept[reg])
      continue;
    if (reg < first) {
      renamed[reg] = static_cast<int>(kept.arguments.size());
      kept.arguments.push_back(program.arguments[reg]);
      continue;
    }
    Instruction instruction = program.instructions[reg - first];
    for (int &operand : instruction.usedOperands())
      operand = renamed[operand];
    renamed[reg] = kept.append(instruction);
  }
  for (const int result : program.results)
    kept.results.push_back(renamed[result]);
  return kept;
}

} // namespace

std::string_view nameOf(Opcode opcode) { return signatureOf(opcode).name; }
int operandCount(Opcode opcode) { return signatureOf(opcode).operands; }

std::optional<Opcode> parseOpcode(std::string_view name) {
  for (size_t index = 0; index < signatures.size(); ++index)
    if (signatures[index].name == name)
      return static_cast<Opcode>(index);
  return std::nullopt;
}

DType ScalarProgram::typeOf(int reg) const {
  const auto index = static_cast<size_t>(reg);
  return index < arguments.size() ? arguments[index] : instructions[index - arguments.size()].type;
}

int ScalarProgram::append(const Instruction &instruction) {
  instructions.push_back(instruction);
  return static_cast<int>(arguments.size() + instructions.size()) - 1;
}

int64_t ScalarProgram::operationCount() const {
  return std::ranges::count_if(
      instructions, [](const Instruction &each) { return each.opcode != Opcode::Constant; });
}

bool ScalarProgram::usesDoubles() const {
  return std::ranges::any_of(instructions, [&](const Instruction &each) {
    // Choosing between two values only moves one.
    return each.opcode != Opcode::Constant && each.opcode != Opcode::Select &&
           each.opcode != Opcode::Convert && typeOf(each.operands[0]) == DType::F64;
  });
}

void ScalarProgram::eraseDeadInstructions() {
  std::vector<bool> isKept = findLiveRegisters(*this);
  std::fill_n(isKept.begin(), arguments.size(), true);
  *this = keepRegisters(*this, isKept);
}

std::vector<size_t> ScalarProgram::eraseDeadRegisters() {
  const std::vector<bool> isLive = findLiveRegisters(*this);
  std::vector<size_t> positions;
  for (size_t argument = 0; argument < arguments.size(); ++argument)
    if (isLive[argument])
      positions.push_back(argument);
  *this = keepRegisters(*this, isLive);
  return positions;
}

std::optional<std::string> findDefect(const ScalarProgram &program) {
  for (DType type : program.arguments)
    if (!contains(All, type))
      return fmt::format("an argument has type {}, which is not a compute type", nameOf(type));
  auto defined = static_cast<int>(program.arguments.size());
  for (const Instruction &instruction : program.instructions) {
    for (const int reg : instruction.usedOperands())
      if (reg < 0 || reg >= defined)
        return fmt::format("'{}' reads register {} before it is defined",
                           nameOf(instruction.opcode), reg);
    if (!isWellTyped(program, instruction))
      return fmt::format("'{}' cannot give {} from its operands' types", nameOf(instruction.opcode),
                         nameOf(instruction.type));
    ++defined;
  }
  for (int reg : program.results)
    if (reg < 0 || reg >= defined)
      return fmt::format("result register {} is never defined", reg);
  return std::nullopt;
}

} // namespace sn
