// The instructions of a `ScalarProgram` over arrays, compiled for each instruction set.

#pragma once

#include "runtime/Base/ScalarProgram.h"

namespace sn::kernels {

/// A routine may read and write on to the next multiple of this many elements. So there is no tail
/// loop, and an element's result cannot depend on its position.
inline constexpr int64_t laneGroup = 16;

/// The arrays hold `float`, `int64_t` or, for booleans, bytes. `result` may be an operand of the
/// same type.
using LaneRoutine = void (*)(void *result, const void *first, const void *second, const void *third,
                             int64_t count);

/// For any instruction but a constant. `operandType` is that of its last operand.
LaneRoutine findLaneRoutine(const Instruction &instruction, DType operandType);

/// Reduces each row of a dense matrix.
using RowRoutine = void (*)(float *results, const float *matrix, int64_t rows, int64_t columns);

/// Null unless `opcode` is `Add`, `Min` or `Max`.
RowRoutine findRowRoutine(Opcode opcode);

} // namespace sn::kernels
