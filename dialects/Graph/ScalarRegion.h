// Between regions of scalar operations and the programs that a PCU runs.
//
// These operations have `Opcode`'s meaning, so `arith`'s folders and patterns, which assume that
// undefined cases never occur, must not run on them. Rewrite the `ScalarProgram` instead.

#pragma once

#include "dialects/Graph/Types.h"
#include "runtime/Base/ScalarProgram.h"

#include "mlir/IR/OpImplementation.h"

namespace sn::graph {

/// Reads one block that ends in `graph.yield`, or reports an error at the first operation that has
/// no opcode. An empty region gives an empty program.
mlir::FailureOr<ScalarProgram> readScalarProgram(mlir::Region &region);

/// For a region that has been verified.
ScalarProgram programOf(mlir::Region &region);

/// Fills an empty region from a program without defects. Reading it back gives the same values, but
/// a conversion to `Bool` has become a comparison, and one to the same type is gone.
void buildScalarRegion(mlir::Region &region, const ScalarProgram &program, mlir::Location location);

/// Prints ` with (%x: f32) { ... }`, or nothing for an empty region: `custom<Body>` in a format.
void printBody(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::Region &region);
mlir::ParseResult parseBody(mlir::OpAsmParser &parser, mlir::Region &region);

} // namespace sn::graph
