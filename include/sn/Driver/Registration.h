// Everything that a tool needs to read the compiler's IR and to name its passes.

#pragma once

#include <string>

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace sn {

void registerDialects(mlir::DialectRegistry &registry);

/// Registers passes and pipelines under their command-line names, once.
void registerPasses();

/// Registers the passes of a shared library that defines `mlirGetPassPluginInfo`. Throws `Error`.
void loadPassPlugin(const std::string &file);

} // namespace sn
