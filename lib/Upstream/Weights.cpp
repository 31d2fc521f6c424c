#include "lib/Upstream/Weights.h"

#include "dialects/Graph/GraphOps.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Upstream/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StableHashing.h"

#include <fmt/core.h>

using namespace mlir;

namespace sn {
namespace {

Bytes valuesOf(graph::ConstantOp constant) {
  return std::as_bytes(std::span(constant.getElements().getRawData()));
}

} // namespace

void outlineWeights(ModuleOp module, llvm::function_ref<Path()> stem) {
  SmallVector<graph::ConstantOp> weights;
  llvm::stable_hash digest = 0;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    for (graph::ConstantOp constant : function.getOps<graph::ConstantOp>())
      if (constant->hasAttrOfType<StringAttr>(upstream::weightAttrName) &&
          !constant.getElements().isSplat() && bitWidth(graph::dtypeOf(constant)) >= 8) {
        weights.push_back(constant);
        digest = llvm::stable_hash_combine(digest, llvm::xxh3_64bits(asText(valuesOf(constant))));
      }
  if (weights.empty())
    return;
  const Path path = absolute(Path(fmt::format("{}.{:016x}.weights", stem().string(), digest)));
  AtomicFile file(path);
  for (graph::ConstantOp constant : weights) {
    const catalog::Tensor weight =
        catalog::buildAt(OpBuilder(constant), constant.getLoc())
            .parameter(
                {.names = {constant->getAttrOfType<StringAttr>(upstream::weightAttrName).str()},
                 .role = catalog::ParameterSource::Role::Parameter,
                 .type = graph::dtypeOf(constant),
                 .shape = graph::shapeOf(constant),
                 .file = path,
                 .offsetBytes = file.size(),
                 .strides = rowMajorStrides(graph::shapeOf(constant))});
    file.write(valuesOf(constant));
    constant.replaceAllUsesWith(catalog::unwrap(weight));
    constant.erase();
  }
  file.commit();
}

} // namespace sn
