#include "dialects/Flow/KernelAttrs.h"
#include "lib/Mapping/Nests/NestAnalysis.h"
#include "lib/Mapping/Nests/Refinement.h"
#include "sn/Mapping/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_REFINELOOPSPASS
#include "sn/Mapping/Passes.h.inc"

namespace {

struct RefineLoopsPass : impl::RefineLoopsPassBase<RefineLoopsPass> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      auto &nests = getChildAnalysis<NestAnalysis>(function);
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
