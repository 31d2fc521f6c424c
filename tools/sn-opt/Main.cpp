// Runs the compiler's passes and phases on a file of IR.

#include "runtime/Base/Version.h"
#include "sn/Driver/Registration.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"

namespace cl = llvm::cl;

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
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));
}
