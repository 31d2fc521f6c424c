#include "runtime/Program/Version1.h"

#include "runtime/Program/Buckets.h"

#include <algorithm>
#include <utility>

namespace sn {
namespace {

/// Gives the program arguments and results of `F64`, around the same arithmetic in `F32`.
void convertAtEnds(ScalarProgram &program, std::span<const Access> inputs,
                   std::span<const Access> outputs) {
  const ScalarProgram old = std::exchange(program, {.arguments = program.arguments});
  const auto converted = [&](int reg, DType type) {
    return program.append({Opcode::Convert, type, {reg}});
  };
  std::vector<int> registers;
  for (size_t index = 0; index < old.arguments.size(); ++index) {
    const bool isDouble = index < inputs.size() && inputs[index].type == DType::F64;
    if (isDouble)
      program.arguments[index] = DType::F64;
    registers.push_back(isDouble ? converted(static_cast<int>(index), DType::F32)
                                 : static_cast<int>(index));
  }
  for (Instruction instruction : old.instructions) {
    for (int &operand : instruction.usedOperands())
      operand = registers[operand];
    if (instruction.stored == DType::F64)
      instruction.stored = DType::F32;
    registers.push_back(program.append(instruction));
  }
  for (size_t index = 0; const int result : old.results) {
    const bool isDouble = index < outputs.size() && outputs[index].type == DType::F64;
    program.results.push_back(isDouble ? converted(registers[result], DType::F64)
                                       : registers[result]);
    ++index;
  }
}

/// Version 1 stored `F64`, but computed on it in `F32`.
void spellOutConversions(Kernel &kernel) {
  const auto hasDoubles = [](const std::vector<Access> &accesses) {
    return std::ranges::count(accesses, DType::F64, &Access::type) > 0;
  };
  if (!hasDoubles(kernel.inputs) && !hasDoubles(kernel.outputs))
    return;
  if (kernel.kind == KernelKind::Contract)
    kernel.body = {.arguments = {DType::F32, DType::F32}, .results = {0, 1}};
  ScalarProgram &program = runsOnPcu(kernel.kind) ? kernel.body : kernel.combiner;
  // A defect is reported afterwards.
  if (!program.empty() && !findDefect(program))
    convertAtEnds(program,
                  runsOnPcu(kernel.kind)
                      ? kernel.inputs
                      : std::vector(2, kernel.inputs.empty() ? Access() : kernel.inputs[0]),
                  kernel.outputs);
}

} // namespace

void migrateKernelsOfVersion1(Program &program) {
  for (Section &section : program.sections)
    std::ranges::for_each(section.kernels, spellOutConversions);
}

void migrateVersion1(Program &program) {
  // It was mapped for chips that all reach each other over `chip_link`.
  program.arch.node.chips = std::max(program.arch.node.chips, program.chips);
  if (program.minReplicas > 0)
    addReplicaTransfers(program);
}

} // namespace sn
