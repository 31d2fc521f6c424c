#include "runtime/Kernels/KernelKinds.h"
#include "runtime/Kernels/LoopNest.h"
#include "runtime/Kernels/WorkerPool.h"

namespace sn::kernels {
namespace {

/// A partly guarded tile is filled and then overwritten, so it should stay in the cache.
constexpr int64_t tileElements = 8192;

class CopyKernel final : public HostKernel {
public:
  explicit CopyKernel(const Kernel &kernel) : nest(kernel) {}

  void run(const HostCall &call, Workers &workers) override {
    nest.load(call);
    const Tiling tiling = nest.tileForStreaming(tileElements, 1);
    const Operand &output = nest.outputs[0];
    Workers::State &pool = workers.state();
    pool.run(tiling.count(nest.box.dims()), nest.partsFor(nest.box.volume() / 2, pool.threads()),
             [&](Range tiles, Scratch &) {
               Box tile;
               for (int64_t number = tiles.begin; number < tiles.end; ++number) {
                 tiling.seek(tile, nest.box.dims(), number);
                 tile.forEachPassing(output.guards,
                                     [&] { nest.inputs[0].readStored(tile, output.place()); });
               }
             });
  }

private:
  LoopNest nest;
};

} // namespace

std::unique_ptr<HostKernel> makeCopyKernel(const Kernel &kernel) {
  return std::make_unique<CopyKernel>(kernel);
}

} // namespace sn::kernels
