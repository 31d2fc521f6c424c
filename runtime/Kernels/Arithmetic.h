// Helpers for scalar programs, and the combiners that kernels have routines of their own for.

#pragma once

#include "runtime/Base/ScalarProgram.h"

#include <functional>
#include <span>

namespace sn::kernels {

/// The opcode, if the program is one instruction on its two arguments.
inline std::optional<Opcode> soleOpcodeOf(const ScalarProgram &program) {
  if (program.arguments.size() != 2 || program.instructions.size() != 1 ||
      program.results != std::vector{2} || program.instructions[0].operands != std::array{0, 1, 0})
    return std::nullopt;
  return program.instructions[0].opcode;
}

/// Appends the instructions of `source`, with these registers as its arguments. Returns the
/// register of its first result.
inline int appendProgram(ScalarProgram &program, const ScalarProgram &source,
                         std::vector<int> registers) {
  for (Instruction instruction : source.instructions) {
    for (int &operand : instruction.usedOperands())
      operand = registers[operand];
    registers.push_back(program.append(instruction));
  }
  return registers[source.results[0]];
}

/// The compiler maps it onto whatever vectors the target has.
template <int64_t Lanes>
using FloatVector __attribute__((vector_size(Lanes * sizeof(float)))) = float;

// These take floats or vectors of them, by reference, since each target passes vectors in its own
// way.

struct Sum {
  template <typename T>
  static void into(T &total, const T &term) {
    total += term;
  }
};

struct RunningProduct {
  template <typename T>
  static void into(T &total, const T &term) {
    total *= term;
  }
};

// NOLINTBEGIN(misc-redundant-expression): only a NaN differs from itself.
struct Minimum {
  template <typename T>
  static void into(T &total, const T &term) {
    total = total != total ? total : (total < term ? total : term);
  }
};

struct Maximum {
  template <typename T>
  static void into(T &total, const T &term) {
    total = total != total ? total : (total > term ? total : term);
  }
};
// NOLINTEND(misc-redundant-expression)

/// One of those as a function of two floats.
template <typename Combiner>
struct Combined {
  float operator()(float total, float term) const {
    Combiner::into(total, term);
    return total;
  }
};

} // namespace sn::kernels
