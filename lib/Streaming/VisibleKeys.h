// Proves which keys a range of queries does not need.

#pragma once

#include "lib/Streaming/BoxBounds.h"
#include "lib/Streaming/HiddenRows.h"
#include "lib/Streaming/ScoreRegion.h"

namespace sn::streaming {

/// A key is not needed if it adds 0 to each of the region's sums, stays below each maximum, and is
/// 0 in whatever else is read outside. A NaN that it might have added does not count.
class VisibleKeys {
public:
  VisibleKeys(const ScoreRegion &region, ConstantBounds &constants);

  /// Both ends are multiples of `step`, or the last key. It is never empty.
  Range of(Range queries, int64_t step);

  /// If there are any, the ranges hold only for the other rows.
  const std::optional<HiddenRows> &hiddenRows() const { return hidden; }

private:
  /// What one of some tensors must lie within, where keys are left out.
  struct Demand {
    llvm::SmallVector<std::pair<mlir::Value, ScoreDims>, 1> tensors;
    Bounds allowed;
  };

  void addDemands(mlir::Operation *member, const Division &division);
  Bounds allowedBy(graph::ReduceOp reduce, bool isAlongKeys);
  std::optional<HiddenRows> findHiddenRows(graph::ReduceOp peak);
  bool maySkip(Range queries, Range keys);

  const ScoreRegion &region;
  BoxBounds bounds;
  llvm::SmallVector<Demand> demands;
  std::optional<HiddenRows> hidden;
};

} // namespace sn::streaming
