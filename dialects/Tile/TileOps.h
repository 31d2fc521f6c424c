// The tile dialect: units, routes and regions of memory. TileOps.td documents each operation.

#pragma once

#include "dialects/Flow/FlowOps.h"
#include "runtime/Program/Program.h"

namespace sn {
// NOLINTBEGIN(readability-identifier-naming): the name that LLVM's hashing looks up.
llvm::hash_code hash_value(Seat seat);
llvm::hash_code hash_value(const std::vector<SwitchSetting> &settings);
// NOLINTEND(readability-identifier-naming)
} // namespace sn

#include "dialects/Tile/TileDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/Tile/TileTypes.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Tile/TileAttrs.h.inc"

#include "dialects/Tile/TileInterfaces.h.inc"

#define GET_OP_CLASSES
#include "dialects/Tile/TileOps.h.inc"

namespace sn::tile {

/// What one chip holds of it.
int64_t heldBytesOf(Tensor tensor);
/// For a tensor that has its address.
Region regionOf(Tensor tensor);

/// The bytes of a tensor that a `!tile.storage` names.
struct Place {
  Tensor tensor;
  int64_t offsetBytes = 0;
  int64_t bytes = 0;
};

/// In this round of the repeat that defines `storage`, if one does.
Place placeOf(mlir::Value storage, int64_t round = 0);
Region regionOf(const Place &place);
/// Of the repeat around `op`, or 1.
int64_t roundsOf(mlir::Operation *op);

} // namespace sn::tile
