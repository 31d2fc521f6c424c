// Between regions of scalar operations and the programs that a PCU runs.
//
// These operations have `Opcode`'s meaning, which agrees with `arith`'s wherever that is defined.
// All that MLIR's folders and patterns make of them can be read again.

#pragma once

#include "dialects/Graph/Types.h"
#include "runtime/Base/ScalarProgram.h"

#include "mlir/IR/OpImplementation.h"

namespace sn::graph {

/// Reads one block that ends in `graph.yield`, or reports an error at the first operation that has
/// no opcode. An empty region gives an empty program.
mlir::FailureOr<ScalarProgram> readScalarProgram(mlir::Region &region);

/// Appends what stands for `op` on these registers, with a result of this compute type, and gives
/// that result's register. Nothing if no instructions do. The types in `op` itself are ignored.
std::optional<int> appendOperation(ScalarProgram &program, mlir::Operation *op,
                                   llvm::ArrayRef<int> operands, DType type);

/// For a region that has been verified.
ScalarProgram programOf(mlir::Region &region);

/// Fills an empty region from a program without defects. Reading it back gives the same values, but
/// a conversion to `Bool` has become a comparison, and one to the same type is gone.
void buildScalarRegion(mlir::Region &region, const ScalarProgram &program, mlir::Location location);

/// Prints ` with (%x: f32) { ... }`, or nothing for an empty region: `custom<Body>` in a format.
void printBody(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::Region &region);
mlir::ParseResult parseBody(mlir::OpAsmParser &parser, mlir::Region &region);

} // namespace sn::graph
