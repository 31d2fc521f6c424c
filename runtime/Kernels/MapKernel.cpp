#include "runtime/Kernels/Body.h"
#include "runtime/Kernels/KernelKinds.h"

#include <algorithm>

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
      BodyRunner runner(nest, program, scratch, overwritesLiveInput());
      Box tile;
      for (int64_t number = tiles.begin; number < tiles.end; ++number) {
        tiling.seek(tile, nest.box.dims(), number);
        runTile(runner, tile);
      }
    });
  }

private:
  /// A sole result is the last thing that is computed.
  bool overwritesLiveInput() const {
    return nest.outputs.size() > 1 && std::ranges::any_of(nest.outputs, [&](const Operand &output) {
             return std::ranges::count(nest.inputs, output.base, &Operand::base) > 0;
           });
  }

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

/// Widening and narrowing again would change a stored `F64`, or a boolean other than 0 and 1.
bool copiesBits(const Kernel &kernel) {
  const DType type = kernel.outputs[0].type;
  return kernel.inputs.size() == 1 && kernel.body.results == std::vector{0} &&
         kernel.inputs[0].type == type && type != DType::F64 && type != DType::Bool;
}

} // namespace

std::unique_ptr<HostKernel> makeUncutMapKernel(const Kernel &kernel) {
  if (copiesBits(kernel))
    return makeCopyKernel(kernel);
  return std::make_unique<MapKernel>(kernel);
}

} // namespace sn::kernels
