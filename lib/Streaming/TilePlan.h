// Cuts a run of image operations into chains, and sizes their tiles.

#pragma once

#include "dialects/Flow/Target.h"
#include "lib/Streaming/ImageRuns.h"
#include "runtime/Base/Shape.h"

namespace sn::streaming {

/// Along an axis, tile `t` holds the pixels of `range`, moved by `t * step`. Some may lie outside
/// the image; they have any value.
struct Tiling {
  Range range;
  int64_t step = 1;

  /// What the operands of an operation with this tiling must have.
  Tiling before(const Reach &reach) const;
};

using Tilings = llvm::SmallVector<Tiling, 2>;

struct TilePlan {
  struct Step {
    const ImageOp *image = nullptr;
    /// Of its result; empty for a view that only operations outside the chain read.
    Tilings tilings;
    /// Whether its result is needed whole.
    bool escapes = false;
  };

  /// In program order.
  std::vector<Step> steps;
  PerAxis tileCounts;
  /// The work of its contractions and reductions, as a multiple of that without tiles.
  double workRatio = 1;
};

/// The chains of `run` that gain from tiles. They point into `run`. `tileSize` is the side of a
/// tile at a chain's coarsest image, or 0 to choose by the chip.
std::vector<TilePlan> planTiles(const ImageRun &run, const flow::Target &target, int64_t tileSize);

} // namespace sn::streaming
