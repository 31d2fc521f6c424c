#include "dialects/Flow/KernelAttrs.h"
#include "lib/Mapping/NestReader.h"
#include "lib/Mapping/Refinement.h"
#include "sn/Mapping/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_REFINELOOPSPASS
#include "sn/Mapping/Passes.h.inc"

namespace {

struct RefineLoopsPass : impl::RefineLoopsPassBase<RefineLoopsPass> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function) {
        FailureOr<BlockNests> nests = readNests(block);
        if (failed(nests))
          return signalPassFailure();
        refineLoops(nests->graph);
        for (auto [stage, nest] : llvm::zip_equal(nests->stages, nests->graph.nests))
          stage.setKernelAttr(flow::kernelAttrOf(&getContext(), std::move(nest.kernel)));
      }
  }
};

} // namespace
} // namespace sn
