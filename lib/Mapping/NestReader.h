// From untiled stages in the IR to what the solvers work on.

#pragma once

#include "dialects/Flow/FlowOps.h"
#include "lib/Mapping/CostModel.h"
#include "lib/Mapping/NestGraph.h"

namespace sn {

struct BlockNests {
  NestGraph graph;
  /// Per nest.
  std::vector<flow::StageOp> stages;
  /// Per tensor.
  std::vector<mlir::Value> values;
};

/// Reports an error for a stage that is tiled already.
mlir::FailureOr<BlockNests> readNests(mlir::Block &block);

/// The module's target. Its tensors are expected in HBM if the chip has any and the weights fit.
mlir::FailureOr<Machine> readMachine(mlir::ModuleOp module);

} // namespace sn
