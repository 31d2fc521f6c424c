// Declares `createPartition()` and `registerPartitionPasses()`.

#pragma once

#include "sn/Partition/Options.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace sn {

/// A way to partition a module that `TensorParallel::Auto` has found.
struct Prospect {
  int64_t chips = 1;
  double expectedSeconds = 0;
  /// If the mapping lost nothing.
  double leastSeconds = 0;
};

/// Removes and returns the list that the pass leaves on a module if it is given a `rank`.
std::vector<Prospect> takeProspects(mlir::ModuleOp module);

/// The chips that the pass took out of the module's target.
int64_t idleChipsOf(mlir::ModuleOp module);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "sn/Partition/Passes.h.inc"

} // namespace sn
