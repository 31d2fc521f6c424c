#include "runtime/Kernels/Body.h"
#include "runtime/Kernels/KernelKinds.h"

namespace sn::kernels {
namespace {

class MapKernel final : public HostKernel {
public:
  explicit MapKernel(const Kernel &kernel) : nest(kernel), body(kernel.body) {}

  void run(const HostCall &call, Workers &workers) override {
    nest.load(call);
    const Tiling tiling = nest.tileForStreaming(chunkElements, laneGroup);
    const VectorProgram &program = body.specialise(nest);
    Workers::State &pool = workers.state();
    const int64_t parts = nest.partsFor(estimateCycles(nest, program.stepCount()), pool.threads());
    pool.run(tiling.count(nest.box.dims()), parts, [&](Range tiles, Scratch &scratch) {
      BodyRunner runner(nest, program, scratch);
      Box tile;
      for (int64_t number = tiles.begin; number < tiles.end; ++number) {
        tiling.seek(tile, nest.box.dims(), number);
        runTile(runner, tile);
      }
    });
  }

private:
  void runTile(BodyRunner &runner, Box &tile) const {
    const bool wholeGroups = tile.volume() % laneGroup == 0;
    for (size_t index = 0; index < nest.outputs.size(); ++index)
      runner.frame.offerResultBuffer(index,
                                     wholeGroups ? nest.outputs[index].inPlace(tile) : nullptr);
    runner.run(tile);
    for (size_t index = 0; index < nest.outputs.size(); ++index)
      if (std::byte *result = runner.frame.result(index);
          result != nest.outputs[index].inPlace(tile))
        nest.outputs[index].write(tile, result, runner.layout);
  }

  LoopNest nest;
  Body body;
};

} // namespace

std::unique_ptr<HostKernel> makeMapKernel(const Kernel &kernel) {
  return std::make_unique<MapKernel>(kernel);
}

} // namespace sn::kernels
