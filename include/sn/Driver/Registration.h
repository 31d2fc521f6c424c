// Everything that a tool needs to read the compiler's IR and to name its passes.

#pragma once

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace sn {

void registerDialects(mlir::DialectRegistry &registry);

/// Registers passes and pipelines under their command-line names.
void registerPasses();

} // namespace sn
