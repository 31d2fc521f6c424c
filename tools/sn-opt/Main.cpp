// Runs the compiler's passes and phases on a file of IR.

#include "runtime/Base/Error.h"
#include "runtime/Base/Files.h"
#include "runtime/Base/Version.h"
#include "sn/Driver/Nesting.h"
#include "sn/Driver/Registration.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"

namespace cl = llvm::cl;

namespace {

/// As MLIR's own main does it, but with a check of the text before the parser sees it.
mlir::LogicalResult optimize(const std::string &inputName, const std::string &outputName,
                             mlir::DialectRegistry &registry,
                             const mlir::MlirOptMainConfig &config) {
  std::string reason;
  std::unique_ptr<llvm::MemoryBuffer> input = mlir::openInputFile(inputName, &reason);
  if (!input)
    throw sn::Error(reason);
  // A mapped input would change under the parser if it were overwritten.
  input = llvm::MemoryBuffer::getMemBufferCopy(input->getBuffer(), input->getBufferIdentifier());
  sn::checkNesting(input->getBuffer(), input->getBufferIdentifier());
  if (outputName == "-")
    return mlir::MlirOptMain(llvm::outs(), std::move(input), registry, config);
  sn::AtomicFile file(outputName);
  std::string text;
  llvm::raw_string_ostream output(text);
  if (mlir::failed(mlir::MlirOptMain(output, std::move(input), registry, config)))
    return mlir::failure();
  file.write(text);
  file.commit();
  return mlir::success();
}

} // namespace

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  sn::registerDialects(registry);
  sn::registerPasses();

  const std::string overview = mlir::registerCLIOptions(
      "Runs OpenRDU's compiler passes on MLIR. For example:\n\n"
      "  sn-opt model.mlir --graph-inline-composites --graph-expand-primitives\n",
      registry);
  cl::opt<std::string> input(cl::Positional, cl::desc("<input file>"), cl::init("-"));
  cl::opt<std::string> output("o", cl::desc("Output file"), cl::value_desc("file"), cl::init("-"));
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &out) { out << "sn-opt (OpenRDU) " << sn::version() << "\n"; });
  // Like the other tools, and unlike MLIR's own parsing, exit with 2 for a wrong command line.
  if (!cl::ParseCommandLineOptions(argc, argv, overview, &llvm::errs()))
    return 2;
  const auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));
  const llvm::InitLLVM initialized(argc, argv);
  try {
    return mlir::asMainReturnCode(optimize(input, output, registry, config));
  } catch (const sn::Error &error) {
    llvm::errs() << "error: " << error.what() << "\n";
    return 1;
  }
}
