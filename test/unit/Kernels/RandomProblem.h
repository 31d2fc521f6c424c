#pragma once

#include "test/unit/Kernels/Reference.h"

namespace sn::test {

/// A kernel of about `iterations` or fewer, with loops in any order and any strides, guards and
/// types. Its result is exact, whatever the order of its sums.
Problem randomProblem(KernelKind kind, int64_t iterations, Random &random);

/// `result = opcode(arguments...)`
ScalarProgram singleInstruction(Instruction instruction, std::vector<DType> arguments);

} // namespace sn::test
