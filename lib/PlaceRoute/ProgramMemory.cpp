#include "lib/PlaceRoute/ProgramMemory.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace sn {
namespace {

struct ArgumentTraffic {
  double bytes = 0;
  bool isGathered = false;
};

/// What the transfers move in one call, which for a gather is far less than its argument.
std::vector<ArgumentTraffic> trafficOfArguments(tile::SectionOp section) {
  std::vector<ArgumentTraffic> traffic(static_cast<size_t>(section.getArgumentCount()));
  for (auto transfer : section.getOps<tile::AddressGeneratorsOp>()) {
    const Kernel &kernel = transfer.getKernel().getValue();
    if (!usesMemory(kernel.kind))
      continue;
    auto bytes = packedWidth(kernel.offChipAccess().type);
    for (const Loop &loop : kernel.loops)
      bytes *= static_cast<double>(loop.size);
    ArgumentTraffic &own = traffic[static_cast<size_t>(transfer.getArgument())];
    own.bytes += bytes;
    own.isGathered |= kernel.kind == KernelKind::Gather;
  }
  return traffic;
}

/// Time counts launches and copies as they stand in the IR.
class MemoryReader {
public:
  MemoryReader(tile::ProgramOp program, const flow::Target &target)
      : program(program), target(target), symbols(program.getParentOp()) {
    const Fabric fabric = target.fabric();
    stages.assign(static_cast<size_t>(target.pipelineStages),
                  {{.hbmBytes = fabric.capacityBytes(Memory::Hbm),
                    .ddrBytes = fabric.capacityBytes(Memory::Ddr),
                    .chips = target.pipelineStages}});
  }

  FailureOr<std::vector<StageMemory>> run() && {
    SmallVector<Operation *> events;
    const WalkResult result = program.walk([&](Operation *op) -> WalkResult {
      const int64_t now = std::ssize(events);
      if (auto tensor = dyn_cast<tile::Tensor>(op))
        return declare(tensor, now);
      if (isa<tile::LaunchOp, tile::CopyOp>(op)) {
        spans.try_emplace(op->getBlock(), Range{now, now}).first->second.end = now + 1;
        events.push_back(op);
      }
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      return failure();
    for (int64_t now = 0; Operation *event : events) {
      currentGraph = event->getParentOfType<tile::GraphOp>();
      if (auto launch = dyn_cast<tile::LaunchOp>(event))
        read(launch, now++);
      else
        read(cast<tile::CopyOp>(event), now++);
    }
    for (const auto &[graph, traffic] : trafficOfGraphs) {
      const double total = llvm::sum_of(llvm::make_second_range(traffic), 1.0);
      for (const auto &[tensor, bytes] : traffic)
        allocationOf(tensor).trafficShare += bytes / total;
    }
    program.walk([&](tile::OutputOp output) {
      allocationOf(tile::placeOf(output.getStorage()).tensor).lifetime.reset();
    });
    return std::move(stages);
  }

private:
  struct Declaration {
    size_t number = 0;
    int64_t time = 0;
  };

  LogicalResult declare(tile::Tensor tensor, int64_t now) {
    if (tensor.getPipelineStage() >= target.pipelineStages)
      return tensor.emitOpError() << "lies on pipeline stage " << tensor.getPipelineStage()
                                  << ", but the target has " << target.pipelineStages;
    auto &[problem, tensors, tables] = stages[static_cast<size_t>(tensor.getPipelineStage())];
    auto resident = dyn_cast<tile::ResidentOp>(*tensor);
    // Split by batch, each chip has all the weights.
    if (resident && resident->hasAttr(graph::shardAttrName))
      problem.chips = target.chips * target.pipelineStages;
    declarations[tensor] = {tensors.size(), now};
    tensors.push_back(tensor);
    problem.allocations.push_back(
        {.bytes = tile::heldBytesOf(tensor),
         .lifetime = isa<tile::TemporaryOp>(*tensor) ? std::optional(Range()) : std::nullopt,
         .isWeight = resident && resident.getRole() == graph::Role::Parameter});
    problem.hasWideWeights |=
        problem.allocations.back().isWeight && tensor.getTensorType().getElementTypeBitWidth() > 16;
    return success();
  }

  Allocation &allocationOf(tile::Tensor tensor) {
    return stages[static_cast<size_t>(tensor.getPipelineStage())]
        .problem.allocations[declarations[tensor].number];
  }

  void use(tile::Tensor tensor, Range time, double bytes) {
    Allocation &allocation = allocationOf(tensor);
    allocation.trafficBytes += bytes;
    trafficOfGraphs[currentGraph][tensor] += bytes;
    if (std::optional<Range> &lifetime = allocation.lifetime)
      lifetime = {lifetime->size() > 0 ? lifetime->begin : time.begin, time.end};
  }

  void read(tile::LaunchOp launch, int64_t now) {
    const auto [traffic, isNew] = traffics.try_emplace(launch.getSectionAttr());
    if (isNew)
      traffic->second = trafficOfArguments(symbols.lookup<tile::SectionOp>(launch.getSection()));
    for (int64_t round = 0; round < tile::roundsOf(launch); ++round)
      for (OperandRange arguments : launch.getIterations())
        for (auto [argument, own] : llvm::zip_equal(arguments, traffic->second)) {
          tile::Tensor tensor = tile::placeOf(argument, round).tensor;
          // What a repeat takes from outside, its next round may need again.
          const bool isOutside = isa<tile::RepeatOp>(launch->getParentOp()) &&
                                 tensor->getBlock() != launch->getBlock();
          use(tensor, isOutside ? spans[launch->getBlock()] : Range{now, now + 1}, own.bytes);
          if (own.isGathered)
            stages[static_cast<size_t>(tensor.getPipelineStage())].tables.insert(tensor);
        }
  }

  void read(tile::CopyOp copy, int64_t now) {
    auto [from, offset, bytes] = tile::placeOf(copy.getFrom());
    tile::Tensor to = tile::placeOf(copy.getTo()).tensor;
    use(from, {now, now + 1}, static_cast<double>(bytes));
    use(to, {declarations[to].time, now + 1}, static_cast<double>(bytes));
    allocationOf(from).staysInDdr |= copy.getPrefetch();
  }

  tile::ProgramOp program;
  const flow::Target &target;
  SymbolTable symbols;
  std::vector<StageMemory> stages;
  DenseMap<Operation *, Declaration> declarations;
  Operation *currentGraph = nullptr;
  llvm::MapVector<Operation *, llvm::MapVector<tile::Tensor, double>> trafficOfGraphs;
  /// The time of each block.
  DenseMap<Block *, Range> spans;
  DenseMap<Attribute, std::vector<ArgumentTraffic>> traffics;
};

} // namespace

FailureOr<std::vector<StageMemory>> describeMemory(tile::ProgramOp program,
                                                   const flow::Target &target) {
  return MemoryReader(program, target).run();
}

} // namespace sn
