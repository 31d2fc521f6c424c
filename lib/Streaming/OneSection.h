// Keeps a streamed attention in one section, so that its scores never go off chip.

#pragma once

#include "dialects/Flow/Target.h"

namespace sn::streaming {

/// On a small chip, forbids cuts from the first contraction of `ops` to their end. The mapper fails
/// on a section that cannot fit, so this does nothing unless every buffer can have a PMU and be
/// tiled freely.
void keepInOneSection(llvm::ArrayRef<mlir::Operation *> ops, const flow::Target &target);

} // namespace sn::streaming
