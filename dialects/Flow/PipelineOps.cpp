#include "dialects/Flow/PipelineOps.h"

using namespace mlir;

namespace sn::flow {

FailureOr<Pipeline> readPipeline(SectionOp section) {
  DenseMap<Value, int64_t> numbers;
  for (BlockArgument argument : section.getArguments())
    numbers[argument] = argument.getArgNumber();
  for (auto [index, result] : llvm::enumerate(section.getYielded()))
    numbers[result] = static_cast<int64_t>(section.getArguments().size() + index);

  Pipeline pipeline{.expectedCycles = static_cast<int64_t>(section.getExpectedCycles().value_or(1)),
                    .overlapsIterations = section.getOverlapsIterations()};
  for (StageOp op : section.getBody().getOps<StageOp>()) {
    if (!op.isTiled())
      return section.emitOpError() << "is not tiled; run --flow-map-sections first";
    SectionStage &stage = pipeline.stages.emplace_back(SectionStage{op.readKernel()});
    for (Value input : op.getInputs())
      stage.inputs.push_back(numbers.at(input));
    for (Value output : op.getOutputs()) {
      if (auto buffer = dyn_cast<BufferType>(output.getType())) {
        numbers[output] = std::ssize(pipeline.buffers);
        pipeline.buffers.push_back({graph::dtypeOf(buffer.getElementType()),
                                    buffer.getSlotElements(), buffer.getDepth(), buffer.getPmus()});
      }
      stage.outputs.push_back(numbers.at(output));
    }
    stage.split = op.getSplit() ? op.getSplit()->vec() : Shape(stage.kernel.loops.size(), 1);
    stage.expectedCycles =
        std::max<int64_t>(1, static_cast<int64_t>(op.getExpectedCycles().value_or(1)));
    stage.turn = static_cast<int64_t>(op.getTurn().value_or(0));
    const Shape noTraffic(stage.inputs.size() + stage.outputs.size());
    const ArrayRef<int64_t> bytes = op.getExpectedBytes().value_or(ArrayRef(noTraffic));
    stage.inputBytes = bytes.take_front(stage.inputs.size()).vec();
    stage.outputBytes = bytes.drop_front(stage.inputs.size()).vec();
  }
  return pipeline;
}

} // namespace sn::flow
