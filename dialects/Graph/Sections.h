// What an operation's attributes say of the section that it will be in.

#pragma once

#include "runtime/Program/Program.h"

#include "mlir/IR/Operation.h"

namespace sn::graph {

/// `Forward` unless the operation is marked.
SectionType sectionTypeOf(mlir::Operation *op);
void setSectionType(mlir::Operation *op, SectionType type);

/// Whether both have one section type and one group, or none.
bool mayShareSection(mlir::Operation *first, mlir::Operation *second);

} // namespace sn::graph
