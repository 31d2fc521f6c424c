// The compiler's phases as pass pipelines. `sn-opt` knows them as `--sn-import`, `--sn-graph`,
// `--sn-flow` and `--sn-tile`.

#pragma once

#include "sn/Driver/Options.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace sn {

class SolvedSections;

/// Adds the passes that take a module from the end of the previous phase to the end of this one.
/// Their remarks say why each decision was taken. The phase `flow` leaves in `solved` what spares
/// the phase `tile` work.
void buildPhase(mlir::OpPassManager &passes, Phase phase, const CompileOptions &options,
                const std::shared_ptr<SolvedSections> &solved);

/// Adds those that the user wants after the phase. Throws `Error` if one is not known.
void addUserPasses(mlir::OpPassManager &passes, Phase phase, const CompileOptions &options);

/// The last phase whose result the module holds. Never `Graph`, which leaves no mark and may be run
/// again.
Phase phaseOf(mlir::ModuleOp module);

void registerPipelines();

} // namespace sn
