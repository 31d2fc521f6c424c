#include "sn/Driver/Parsing.h"

#include "sn/Driver/Nesting.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/MemoryBufferRef.h"

using namespace mlir;

namespace sn {
namespace {

constexpr const char *cureForDialect =
    "; lower the model to linalg on tensors or to tosa, with the tools that wrote it. What those "
    "leave unlowered has no such form, so write the model without it";

/// Gives the cure in place of the parser's note on registering dialects.
LogicalResult adviseOnUnknownDialect(Diagnostic &diagnostic) {
  const std::string text = diagnostic.str();
  const auto [before, name] = StringRef(text).split("not found for custom op ");
  if (name.empty())
    return failure();
  emitError(diagnostic.getLocation()) << name.trim() << " is not known" << cureForDialect;
  return success();
}

/// Names each kind at its first location, which the parser would not know yet.
LogicalResult checkOperationsKnown(ModuleOp module) {
  DenseSet<OperationName> unknown;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op->isRegistered())
      return WalkResult::advance();
    if (unknown.insert(op->getName()).second)
      emitError(op->getLoc()) << "'" << op->getName() << "' is not known" << cureForDialect;
    return WalkResult::skip();
  });
  return success(unknown.empty());
}

} // namespace

OwningOpRef<ModuleOp> parseIr(MLIRContext &context, const std::string &content,
                              const std::string &file) {
  checkNesting(content, file);
  OwningOpRef<ModuleOp> module;
  {
    const ScopedDiagnosticHandler advice(&context, adviseOnUnknownDialect);
    context.allowUnregisteredDialects(true);
    module = parseSourceString<ModuleOp>(content, &context, file);
    context.allowUnregisteredDialects(false);
  }
  // Bytecode has no lines, and so its errors no place.
  if (!module && isBytecode(llvm::MemoryBufferRef(content, "")))
    emitError(UnknownLoc::get(&context)) << file << " cannot be read by MLIR " << LLVM_VERSION_MAJOR
                                         << "; if a later one wrote it, give it as text";
  if (module && failed(checkOperationsKnown(*module)))
    return nullptr;
  return module;
}

} // namespace sn
