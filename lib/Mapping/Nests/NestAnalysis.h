// From untiled stages in the IR to what the solvers work on.

#pragma once

#include "dialects/Flow/FlowOps.h"
#include "lib/Mapping/Nests/NestGraph.h"

namespace sn {

struct FunctionNests {
  NestGraph graph;
  /// Per nest.
  std::vector<flow::StageOp> stages;
  /// Per tensor.
  std::vector<mlir::Value> values;
};

/// An MLIR analysis of a function. It has reported an error, and is a failure, if a stage is tiled
/// already or has hints that do not suit it.
struct NestAnalysis : mlir::FailureOr<FunctionNests> {
  explicit NestAnalysis(mlir::Operation *function);
};

} // namespace sn
