#include "dialects/Flow/PipelineOps.h"
#include "lib/Mapping/Hints.h"
#include "lib/Mapping/NestReader.h"
#include "lib/Mapping/UnitAllocation.h"
#include "runtime/Base/Error.h"
#include "sn/Mapping/Passes.h"

#include "mlir/IR/Threading.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_ALLOCATEUNITSPASS
#include "sn/Mapping/Passes.h.inc"

namespace {

void record(flow::SectionOp section, const Pipeline &pipeline) {
  section.setExpectedCycles(pipeline.expectedCycles);
  for (auto [op, stage] :
       llvm::zip_equal(section.getBody().getOps<flow::StageOp>(), pipeline.stages)) {
    op.setSplit(stage.split);
    op.setExpectedCycles(stage.expectedCycles);
    op.setExpectedBytes(
        llvm::to_vector(llvm::concat<const int64_t>(stage.inputBytes, stage.outputBytes)));
    for (auto [result, index] : llvm::zip_equal(op.getResults(), stage.outputs))
      if (auto type = dyn_cast<flow::BufferType>(result.getType()))
        result.setType(flow::BufferType::get(type.getContext(), type.getSlotElements(),
                                             type.getElementType(), type.getDepth(),
                                             pipeline.buffers[index].pmus));
  }
}

void describe(flow::SectionOp section, const Pipeline &pipeline) {
  int64_t pcus = 0;
  int64_t pmus = 0;
  for (const PipelineStage &stage : pipeline.stages)
    pcus += runsOnPcu(stage.kernel.kind) ? stage.units() : 0;
  for (const PipelineBuffer &buffer : pipeline.buffers)
    pmus += buffer.pmus;
  const auto slowest =
      std::ranges::max_element(pipeline.stages, {}, &PipelineStage::expectedCycles);
  Operation &op = *std::next(section.getBody().front().begin(), slowest - pipeline.stages.begin());
  emitRemark(op.getLoc()) << section.getSymName() << " gets " << pcus << " PCUs and " << pmus
                          << " PMUs, and is expected to take " << pipeline.expectedCycles
                          << " cycles; its slowest stage, a "
                          << StringRef(nameOf(slowest->kernel.kind)) << " on " << slowest->units()
                          << (slowest->units() == 1 ? " unit" : " units") << ", takes "
                          << slowest->expectedCycles;
}

LogicalResult allocate(flow::SectionOp section, const Machine &machine, bool explain) {
  FailureOr<Pipeline> pipeline = flow::readPipeline(section);
  if (failed(pipeline))
    return failure();
  try {
    allocateUnits(*pipeline,
                  llvm::map_to_vector(section.getBody().getOps<flow::StageOp>(), readUnitHints),
                  machine);
  } catch (const Error &error) {
    return section.emitOpError() << error.what();
  }
  record(section, *pipeline);
  if (explain)
    describe(section, *pipeline);
  return success();
}

struct AllocateUnitsPass : impl::AllocateUnitsPassBase<AllocateUnitsPass> {
  using AllocateUnitsPassBase::AllocateUnitsPassBase;

  void runOnOperation() override {
    const FailureOr<Machine> machine = readMachine(getOperation());
    auto allocateSection = [&](flow::SectionOp section) {
      return allocate(section, *machine, explain);
    };
    if (failed(machine) ||
        failed(failableParallelForEach(&getContext(),
                                       llvm::to_vector(getOperation().getOps<flow::SectionOp>()),
                                       allocateSection)))
      signalPassFailure();
  }
};

} // namespace
} // namespace sn
