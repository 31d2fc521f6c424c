// Passes.td documents each pass.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace sn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "sn/PlaceRoute/Passes.h.inc"

class SolvedSections;

/// What `tile-plan-memory` leaves on a module that it refuses.
inline constexpr llvm::StringLiteral missingBytesAttrName = "tile.missing_bytes";

/// These take from `solved` what they would otherwise work out.
std::unique_ptr<mlir::Pass> createTilePlace(uint64_t seed, std::shared_ptr<SolvedSections> solved);
std::unique_ptr<mlir::Pass> createTileRoute(std::shared_ptr<SolvedSections> solved);

} // namespace sn
