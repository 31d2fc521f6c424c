#include "runtime/Base/Error.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Driver/Parsing.h"
#include "sn/Driver/Pipelines.h"
#include "sn/Driver/Registration.h"
#include "sn/Eval/Constants.h"
#include "sn/Import/Onnx.h"
#include "test/fuzz/Targets.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace sn::fuzz {
namespace {

/// A context is slow to make, but never frees a type or an attribute.
MLIRContext &recentContext() {
  constexpr int usesPerContext = 256;
  static std::optional<MLIRContext> context;
  static int uses = 0;
  if (uses++ % usesPerContext == 0) {
    DialectRegistry registry;
    registerDialects(registry);
    context.emplace(registry, MLIRContext::Threading::DISABLED);
  }
  return *context;
}

void importAndVerify(function_ref<void(catalog::Builder &, MLIRContext &)> read) {
  MLIRContext &context = recentContext();
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  catalog::Builder builder = catalog::buildFunction(*module);
  read(builder, context);
  if (failed(verify(*module)))
    throw BrokenPromise("the IR is not valid");
}

} // namespace

void readPt2(const Path &file) {
  importAndVerify([&](catalog::Builder &builder, MLIRContext &) { importPt2(file, {}, builder); });
}

void readOnnx(const Path &file) {
  importAndVerify([&](catalog::Builder &builder, MLIRContext &context) {
    importOnnx(file, {}, builder, std::bind_front(eval::evaluateConstants, std::ref(context)));
  });
}

void readMlir(const Path &file) {
  const std::string content(asText(MappedFile(file).bytes()));
  MLIRContext &context = recentContext();
  std::string said;
  const ScopedDiagnosticHandler handler(&context, [&](Diagnostic &each) { said = each.str(); });
  OwningOpRef<ModuleOp> module = parseIr(context, content, file.string());
  PassManager passes(&context);
  passes.enableVerifier(false);
  buildPhase(passes, Phase::Import, {}, nullptr);
  if (!module || failed(passes.run(*module)))
    throw Error(said);
  if (llvm::all_of(module->getOps(), llvm::IsaPred<func::FuncOp>) && failed(verify(*module)))
    throw BrokenPromise("the IR is not valid: " + said);
}

} // namespace sn::fuzz
