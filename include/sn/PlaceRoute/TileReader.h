// From verified tile IR to the solvers' and the runtime's structures.

#pragma once

#include "dialects/Tile/TileOps.h"
#include "sn/PlaceRoute/Netlist.h"

namespace sn::tile {

/// Stages and buffers are numbered in the section's order. Once it is routed, its streams are gone,
/// and the result does not say which buffers a stage uses.
Pipeline readPipeline(SectionOp section);
/// Reports an error if a unit has no seat.
mlir::FailureOr<Placement> readPlacement(SectionOp section);

/// Sections and residents are in the module's order. Reports an error unless the module has a
/// target, routes and addresses.
mlir::FailureOr<Program> readProgram(mlir::ModuleOp module);

/// Null if the module holds only sections.
ProgramOp findProgram(mlir::ModuleOp module);

} // namespace sn::tile
