#include "runtime/Kernels/VectorProgram.h"

#include <algorithm>
#include <cassert>

namespace sn::kernels {
namespace {

/// The exponent, if this is a square or a cube. PyTorch multiplies those out too.
std::optional<float> smallExponent(const ScalarProgram &program, const Instruction &instruction) {
  const int64_t index = instruction.operands[1] - std::ssize(program.arguments);
  if (instruction.opcode != Opcode::Pow || index < 0)
    return std::nullopt;
  const Instruction &exponent = program.instructions[index];
  if (exponent.opcode != Opcode::Constant ||
      (exponent.constant.real != 2 && exponent.constant.real != 3))
    return std::nullopt;
  return exponent.constant.real;
}

} // namespace

VectorProgram::VectorProgram(const ScalarProgram &program, Form form)
    : chosenForm(form), argumentCount(program.arguments.size()) {
  std::vector<int> valueOf;
  valueOf.reserve(argumentCount + program.instructions.size());
  for (size_t index = 0; index < argumentCount; ++index)
    valueOf.push_back(
        addValue(program.arguments[index], isPerRow(index) ? Extent::PerRow : Extent::PerElement));

  for (const Instruction &instruction : program.instructions) {
    if (instruction.opcode == Opcode::Constant) {
      valueOf.push_back(addValue(instruction.type, Extent::Constant));
      constants.push_back({valueOf.back(), Element(instruction.type, instruction.constant),
                           findCopyRoutines(instruction.type).copy});
      continue;
    }
    // The last operand is repeated, so that every step has three.
    std::array<int, 3> operands{};
    for (int index = 0; index < 3; ++index)
      operands[index] =
          valueOf[instruction.operands[std::min(index, operandCount(instruction.opcode) - 1)]];
    if (const std::optional<float> exponent = smallExponent(program, instruction))
      valueOf.push_back(addPower(operands[0], *exponent));
    else
      valueOf.push_back(addInstruction(instruction, operands));
  }

  for (const int reg : program.results) {
    const int value = forEveryElement(valueOf[reg]);
    values[value].isRepeated = true;
    redirectable.push_back(static_cast<size_t>(value) >= argumentCount &&
                           values[value].extent != Extent::Constant &&
                           std::ranges::find(results, value) == results.end());
    results.push_back(value);
  }
  assignBuffers();
}

int VectorProgram::addValue(DType type, Extent extent) {
  values.push_back({type, extent});
  return static_cast<int>(values.size()) - 1;
}

int VectorProgram::addInstruction(const Instruction &instruction, std::array<int, 3> operands) {
  const bool oncePerRow = std::ranges::none_of(
      operands, [&](int operand) { return values[operand].extent == Extent::PerElement; });
  const auto isOneNumber = [&](int operand) {
    return values[operand].extent == Extent::Constant ||
           (values[operand].extent == Extent::PerRow && chosenForm.rowByRow);
  };
  const DType operandType = values[operands[2]].type;
  Uniform uniform = isOneNumber(operands[0]) ? Uniform::First : Uniform::Neither;
  if (isOneNumber(operands[1]))
    uniform = Uniform::Second;
  LaneRoutine routine = findLaneRoutine(instruction, operandType, uniform);
  if (routine == nullptr) {
    uniform = Uniform::Neither;
    routine = findLaneRoutine(instruction, operandType, uniform);
  }
  for (int index = 0; index < 3; ++index) {
    if (uniform == (index == 0 ? Uniform::First : Uniform::Second))
      continue;
    values[operands[index]].isRepeated = true;
    if (!oncePerRow)
      operands[index] = forEveryElement(operands[index]);
  }
  const int result = addValue(instruction.type, oncePerRow ? Extent::PerRow : Extent::PerElement);
  steps.push_back(
      {.compute = routine, .perRow = oncePerRow, .result = result, .operands = operands});
  return result;
}

int VectorProgram::addPower(int base, float exponent) {
  const Instruction multiply{.opcode = Opcode::Mul};
  const int square = addInstruction(multiply, {base, base, base});
  return exponent == 2 ? square : addInstruction(multiply, {square, base, base});
}

int VectorProgram::forEveryElement(int value) {
  if (values[value].extent != Extent::PerRow)
    return value;
  if (values[value].spread < 0) {
    const int spread = addValue(values[value].type, Extent::PerElement);
    values[value].spread = spread;
    steps.push_back({.spread = findCopyRoutines(values[value].type).copy,
                     .result = spread,
                     .operands = {value, value, value}});
  }
  return values[value].spread;
}

void VectorProgram::assignBuffers() {
  const size_t never = steps.size();
  std::vector<size_t> lastUse(values.size(), never);
  for (size_t index = 0; index < steps.size(); ++index)
    for (const int operand : steps[index].operands)
      lastUse[operand] = index;
  for (const int result : results)
    lastUse[result] = never;
  for (size_t argument = 0; argument < argumentCount; ++argument)
    values[argument].buffer = bufferCount++;
  for (const Constant &constant : constants) {
    values[constant.value].buffer = bufferCount++;
    lastUse[constant.value] = never;
  }

  std::vector<int> vacant;
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step &step = steps[index];
    Value &result = values[step.result];
    auto vacate = [&](bool sameTypeOnly) {
      for (const int operand : step.operands)
        if (lastUse[operand] == index && (!sameTypeOnly || values[operand].type == result.type)) {
          vacant.push_back(values[operand].buffer);
          lastUse[operand] = never;
        }
    };
    // Working in place keeps the fewest buffers in the cache.
    if (step.compute != nullptr)
      vacate(true);
    if (vacant.empty())
      vacant.push_back(bufferCount++);
    result.buffer = vacant.back();
    vacant.pop_back();
    vacate(false);
  }
}

Frame::Frame(const VectorProgram &program, int64_t capacity, Scratch &scratch)
    : program(&program), buffers(scratch.take<std::byte *>(program.bufferCount)),
      arrays(scratch.take<std::byte *>(std::ssize(program.values))) {
  assert(capacity <= chunkElements);
  for (int buffer = 0; buffer < program.bufferCount; ++buffer)
    buffers[buffer] = scratch.take<std::byte>(chunkBytes);
  for (size_t value = 0; value < program.values.size(); ++value)
    arrays[value] = homeOf(value);
  for (const VectorProgram::Constant &constant : program.constants)
    constant.copy(
        arrays[constant.value], constant.element.everywhere().base,
        {.columns = program.values[constant.value].isRepeated ? roundUp(capacity, laneGroup) : 1,
         .fromColumn = 0});
}

void Frame::offerResultBuffer(size_t result, std::byte *array) {
  const int value = program->results[result];
  if (program->redirectable[result])
    arrays[value] = array != nullptr ? array : homeOf(value);
}

void Frame::run(int64_t rows, int64_t columns, std::span<const Upcoming> upcoming) {
  for (int64_t number = 0; const VectorProgram::Step &step : program->steps) {
    for (const auto [start, bytes] : upcoming) {
      const int64_t lines = ceilDiv(bytes / cacheLineBytes, program->stepCount());
      for (int64_t line = number * lines; line < (number + 1) * lines; ++line)
        __builtin_prefetch(start + line * cacheLineBytes, 0, 2);
    }
    ++number;
    const auto [first, second, third] = step.operands;
    if (step.compute != nullptr)
      step.compute(arrays[step.result], arrays[first], arrays[second], arrays[third],
                   step.perRow ? rows : rows * columns);
    else
      step.spread(
          arrays[step.result], arrays[first],
          {.rows = rows, .columns = columns, .toRow = columns, .fromRow = 1, .fromColumn = 0});
  }
}

} // namespace sn::kernels
