#pragma once

#include "sn/Fusion/OperatorGraph.h"

#include "mlir/IR/Block.h"

namespace sn::fusion {

struct BlockOperators {
  OperatorGraph graph;
  /// Per operator.
  std::vector<mlir::Operation *> operations;
};

/// The composites of a block, and as unnamed operators whatever else has operands, apart from the
/// terminator.
BlockOperators readOperators(mlir::Block &block);

} // namespace sn::fusion
