#include "dialects/Flow/Target.h"
#include "runtime/Arch/ArchLoader.h"
#include "runtime/Base/Error.h"
#include "sn/Mapping/Passes.h"

namespace sn {

#define GEN_PASS_DEF_SETTARGETPASS
#include "sn/Mapping/Passes.h.inc"

namespace {

struct SetTargetPass : impl::SetTargetPassBase<SetTargetPass> {
  using SetTargetPassBase::SetTargetPassBase;

  void runOnOperation() override {
    try {
      const Arch chip =
          loadArch(arch, std::vector<std::string>(overrides.begin(), overrides.end()));
      flow::setTarget(getOperation(), {chip, tiles == 0 ? chip.tiles : tiles, chips});
    } catch (const Error &error) {
      mlir::emitError(getOperation().getLoc()) << error.what();
      return signalPassFailure();
    }
    if (mlir::failed(flow::readTarget(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace sn
