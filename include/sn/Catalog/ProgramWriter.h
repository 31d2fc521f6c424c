// The bodies of maps, for passes that use the `Builder` without the catalogue's promotion.

#pragma once

#include "runtime/Base/ScalarProgram.h"

namespace sn {

/// Writes a scalar program, working out each instruction's type. Values are registers, of which the
/// arguments are the first.
class ProgramWriter {
public:
  explicit ProgramWriter(std::vector<DType> arguments) { program.arguments = std::move(arguments); }

  int integer(int64_t value) { return constant(DType::I64, Scalar::ofInteger(value)); }
  int constant(DType type, Scalar value) {
    return program.append({Opcode::Constant, type, {}, value});
  }
  int convert(int value, DType type) { return program.append({Opcode::Convert, type, {value}}); }
  int select(int condition, int ifTrue, int ifFalse) {
    return program.append({Opcode::Select, program.typeOf(ifTrue), {condition, ifTrue, ifFalse}});
  }
  int apply(Opcode opcode, int operand) {
    return program.append({opcode, program.typeOf(operand), {operand}});
  }
  int apply(Opcode opcode, int lhs, int rhs) {
    const bool compares = opcode >= Opcode::Equal && opcode <= Opcode::LessEqual;
    return program.append({opcode, compares ? DType::Bool : program.typeOf(lhs), {lhs, rhs}});
  }

  DType typeOf(int value) const { return program.typeOf(value); }
  /// For the instructions that have no method here.
  ScalarProgram &written() { return program; }

  ScalarProgram finish(std::vector<int> results) {
    program.results = std::move(results);
    return std::move(program);
  }

private:
  ScalarProgram program;
};

/// One instruction on two arguments, as the combiner of a sum is.
inline ScalarProgram binaryProgram(Opcode opcode, DType type = DType::F32) {
  ProgramWriter code({type, type});
  return code.finish({code.apply(opcode, 0, 1)});
}

} // namespace sn
