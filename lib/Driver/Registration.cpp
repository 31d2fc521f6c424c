#include "sn/Driver/Registration.h"

#include "dialects/Graph/GraphOps.h"
#include "dialects/Tile/TileOps.h"
#include "runtime/Base/Error.h"
#include "sn/Autodiff/Passes.h"
#include "sn/Driver/Pipelines.h"
#include "sn/Eval/Passes.h"
#include "sn/Fusion/Passes.h"
#include "sn/Mapping/Passes.h"
#include "sn/Partition/Passes.h"
#include "sn/Pipelining/Passes.h"
#include "sn/PlaceRoute/Passes.h"
#include "sn/Precision/Passes.h"
#include "sn/Simplify/Passes.h"
#include "sn/Streaming/Passes.h"
#include "sn/Upstream/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "mlir/Transforms/Passes.h"

#include <filesystem>

namespace sn {

void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::arith::ArithDialect, mlir::func::FuncDialect, mlir::math::MathDialect>();
  registry.insert<graph::GraphDialect>();
  registry.insert<flow::FlowDialect, tile::TileDialect>();
  registerUpstreamDialects(registry);
}

void registerPasses() {
  static bool isDone = false;
  if (std::exchange(isDone, true))
    return;
  registerAutodiffPasses();
  registerEvalPasses();
  registerFusionPasses();
  registerUpstreamPasses();
  registerPartitionPasses();
  registerPipeliningPasses();
  registerPlaceRoutePasses();
  registerPrecisionPasses();
  registerSimplifyPasses();
  registerStreamingPasses();
  registerMappingPasses();
  registerPipelines();
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
}

void loadPassPlugin(const std::string &file) {
  // The loader would look for a bare name among the system's libraries.
  llvm::Expected<mlir::PassPlugin> plugin = mlir::PassPlugin::load(std::filesystem::absolute(file));
  if (!plugin)
    fail(
        "--load-pass-plugin: {}; build the plugin against this release, with find_package(OpenRDU)",
        llvm::toString(plugin.takeError()));
  plugin->registerPassRegistryCallbacks();
}

} // namespace sn
