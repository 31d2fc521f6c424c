// The combiners that kernels have routines of their own for.

#pragma once

#include "runtime/Base/ScalarProgram.h"

#include <functional>

namespace sn::kernels {

/// The opcode, if the program is one instruction on its two arguments.
inline std::optional<Opcode> soleOpcodeOf(const ScalarProgram &program) {
  if (program.arguments.size() != 2 || program.instructions.size() != 1 ||
      program.results != std::vector{2} || program.instructions[0].operands != std::array{0, 1, 0})
    return std::nullopt;
  return program.instructions[0].opcode;
}

struct Minimum {
  float operator()(float a, float b) const { return a < b || __builtin_isnan(a) ? a : b; }
};

struct Maximum {
  float operator()(float a, float b) const { return a > b || __builtin_isnan(a) ? a : b; }
};

} // namespace sn::kernels
