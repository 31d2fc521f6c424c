// From finished tile IR to a PEF. Failures are reported as diagnostics.

#pragma once

#include "runtime/Base/Files.h"
#include "runtime/Program/Pef.h"

#include "mlir/IR/BuiltinOps.h"

namespace sn {

mlir::FailureOr<Program> buildProgram(mlir::ModuleOp module, std::string name);

/// The cost model's cycles for one call of each section, in the order of `Program::sections`.
std::vector<int64_t> expectedSectionCycles(mlir::ModuleOp module);

/// Streams each resident's values from its source, and throws `Error` if it cannot. Both arguments
/// must outlive it.
ResidentWriter residentWriter(mlir::ModuleOp module, const Program &program);

/// Writes the program that was built from `module`, with each resident's values streamed from its
/// source. The file appears whole or not at all: `checkSources` is called after each resident,
/// and throws `Error` to stop it.
mlir::LogicalResult emitPef(mlir::ModuleOp module, const Program &program, const Path &path,
                            std::string_view metadata, const std::function<void()> &checkSources);

} // namespace sn
