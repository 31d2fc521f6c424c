// What each opcode means.

#pragma once

#include "runtime/Base/ScalarProgram.h"

namespace sn::eval {

/// Between compute types.
Scalar convert(Scalar value, DType from, DType to);

std::vector<Scalar> run(const ScalarProgram &program, std::vector<Scalar> arguments);

/// A binary operation on a compute type.
Scalar apply(Opcode opcode, DType type, Scalar lhs, Scalar rhs);

} // namespace sn::eval
