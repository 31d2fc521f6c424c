#include "sn/PlaceRoute/TileReader.h"

#include "dialects/Flow/KernelAttrs.h"
#include "dialects/Flow/Target.h"
#include "dialects/Graph/Origin.h"
#include "dialects/Graph/Results.h"
#include "dialects/Graph/ShardAttr.h"

#include "mlir/IR/Threading.h"
#include "llvm/Support/Path.h"

#include <set>

using namespace mlir;

namespace sn::tile {
namespace {

SectionStage readStage(Stage op) {
  SectionStage stage{.kernel = flow::assembleKernel(op.getKernel(), op.getBody(), op.getCombiner()),
                     .split = op.getSplit().vec(),
                     .expectedCycles = op.getExpectedCycles()};
  stage.inputs = stage.inputBytes = Shape(stage.kernel.inputs.size());
  stage.outputs = stage.outputBytes = Shape(stage.kernel.outputs.size());
  if (auto pcus = dyn_cast<PcusOp>(*op))
    stage.turn = static_cast<int64_t>(pcus.getTurn().value_or(0));
  if (auto transfer = dyn_cast<AddressGeneratorsOp>(*op))
    (stage.kernel.writesOffChip() ? stage.outputs : stage.inputs).front() = transfer.getArgument();
  return stage;
}

Operator operatorOf(const graph::OperatorOrigin &origin) {
  const std::string source =
      origin.file.empty()
          ? ""
          : (llvm::sys::path::filename(origin.file) + ":" + Twine(origin.line)).str();
  return {origin.type, origin.module, source};
}

void labelStages(SectionOp op, Section &section) {
  SmallVector<Location> locations = {op.getLoc()};
  for (Stage stage : op.getOps<Stage>())
    locations.push_back(stage.getLoc());
  std::map<graph::OperatorOrigin, int64_t> numbers;
  for (const graph::OperatorOrigin &origin : graph::collectOperators(locations)) {
    numbers[origin] = std::ssize(section.operators);
    section.operators.push_back(operatorOf(origin));
  }
  for (auto [stage, label] : llvm::zip_first(op.getOps<Stage>(), section.stages)) {
    label.name = stage.getSymName();
    for (const graph::OperatorOrigin &origin : graph::collectOperators(stage.getLoc()))
      label.operators.push_back(numbers[origin]);
  }
}

LogicalResult readSection(SectionOp op, Section &section) {
  if (!op.isRouted())
    return emitError(op.getLoc()) << "section '" << op.getSymName()
                                  << "' has no routes; run --tile-route first";
  section = configureUnits(readPipeline(op), *readPlacement(op));
  section.name = op.getSymName();
  section.type = parseSectionType(op.getType()).value_or(SectionType::Forward);
  section.rule = op.getRule().value_or("");
  section.argumentCount = op.getArgumentCount();
  for (RouteOp route : op.getOps<RouteOp>())
    llvm::append_range(section.switches, route.getSettings().getValue());
  labelStages(op, section);
  return success();
}

DeviceTensor deviceTensorOf(StringRef name, RankedTensorType type, Value storage) {
  return {name.str(), graph::dtypeOf(type), type.getShape().vec(), regionOf(placeOf(storage))};
}

Resident::Role roleOf(graph::Role role) {
  switch (role) {
  case graph::Role::Constant:
    return Resident::Role::Constant;
  case graph::Role::Parameter:
    return Resident::Role::Parameter;
  case graph::Role::Buffer:
    return Resident::Role::Buffer;
  case graph::Role::OptimizerState:
    return Resident::Role::OptimizerState;
  case graph::Role::Hyperparameter:
    return Resident::Role::Hyperparameter;
  case graph::Role::Gradient:
    return Resident::Role::Gradient;
  case graph::Role::ChipIndex:
    return Resident::Role::ChipIndex;
  }
  llvm_unreachable("the verifier admits no other role");
}

bool isAllZeros(ElementsAttr value) {
  const auto elements = dyn_cast_or_null<DenseElementsAttr>(value);
  return elements && llvm::all_of(elements.getRawData(), [](char byte) { return byte == 0; });
}

Resident readResident(ResidentOp op) {
  const auto names = op.getNames().getAsValueRange<StringAttr>();
  Resident resident{.tensor = deviceTensorOf(*names.begin(), op.getTensorType(), op),
                    .role = roleOf(op.getRole()),
                    .updated = op.getUpdated(),
                    .hasValues = op.getSourceAttr() || op.getValueAttr(),
                    .startsAtZero = isAllZeros(op.getValueAttr())};
  resident.tensor.region = regionOf(cast<Tensor>(*op));
  resident.replicaShares = op.getReplicaShares();
  for (Operation *user : op->getUsers())
    if (isa<MirrorOp>(user))
      resident.copies.push_back(regionOf(cast<Tensor>(user)));
  llvm::sort(resident.copies);
  if (const auto shard = op->getAttrOfType<graph::ShardAttr>(graph::shardAttrName))
    resident.sharding = {shard.getDim(),
                         std::exchange(resident.tensor.shape[shard.getDim()], shard.getSize()),
                         shard.getReplicas(), shard.getPieces()};
  if (const auto quantized = op->getAttrOfType<graph::QuantizedAttr>(graph::quantizedAttrName))
    resident.quantization = quantized.getValue();
  for (StringRef alias : llvm::drop_begin(names))
    resident.aliases.push_back(alias.str());
  return resident;
}

using SectionNumbers = DenseMap<StringAttr, int64_t>;

Launch readLaunch(LaunchOp op, const SectionNumbers &sectionNumbers, Range rounds) {
  Launch launch{.section = sectionNumbers.at(op.getSectionAttr().getAttr())};
  for (int64_t round = rounds.begin; round < rounds.end; ++round)
    for (OperandRange arguments : op.getIterations()) {
      std::vector<Region> &regions = launch.iterations.emplace_back();
      for (Value argument : arguments)
        regions.push_back(regionOf(placeOf(argument, round)));
    }
  if (op->getNumOperands() > 0)
    launch.pipelineStage = launch.iterations.front().front().pipelineStage;
  const auto isShare = [](Value argument) { return argument.getDefiningOp<ShareOp>(); };
  if (llvm::any_of(op.getIterations().front(), isShare))
    for (const Value argument : op.getIterations().front())
      launch.replicaStrides.push_back(isShare(argument) ? placeOf(argument).bytes : 0);
  return launch;
}

Graph readGraph(GraphOp op, const SectionNumbers &sectionNumbers, bool launchesLoop) {
  Graph graph{op.getGraphName().str()};
  for (InputOp input : op.getOps<InputOp>())
    graph.inputs.push_back(deviceTensorOf(input.getTensorName(), input.getTensorType(), input));
  for (OutputOp output : op.getOps<OutputOp>()) {
    auto named = [&](StringRef name) {
      return deviceTensorOf(name, output.getTensorType(), output.getStorage());
    };
    if (auto message = output->getAttrOfType<StringAttr>(graph::checkAttrName))
      graph.checks.push_back(named(message));
    else if (output->hasAttr(graph::sideOutputAttrName))
      graph.sideOutputs.push_back(named(output.getTensorName()));
    else
      graph.outputs.push_back(named(output.getTensorName()));
  }
  for (Operation &inner : op.getOps()) {
    if (auto launch = dyn_cast<LaunchOp>(inner))
      graph.launches.push_back(readLaunch(launch, sectionNumbers, {0, 1}));
    if (auto copy = dyn_cast<CopyOp>(inner))
      graph.transfers.push_back(
          {copy.getCommon() ? Transfer::Kind::Broadcast : Transfer::Kind::Copy,
           parseSectionType(copy.getType()).value_or(SectionType::Forward),
           std::ssize(graph.launches),
           {regionOf(placeOf(copy.getFrom())), regionOf(placeOf(copy.getTo()))}});
    auto repeat = dyn_cast<RepeatOp>(inner);
    if (!repeat)
      continue;
    const auto launches = llvm::to_vector(repeat.getOps<LaunchOp>());
    const int64_t atOnce = launchesLoop && launches.size() == 1 ? repeat.getRounds() : 1;
    for (int64_t round = 0; round < repeat.getRounds(); round += atOnce)
      for (LaunchOp launch : launches)
        graph.launches.push_back(readLaunch(launch, sectionNumbers, {round, round + atOnce}));
  }
  return graph;
}

/// An extent may not exceed any loop that it bounds.
std::map<std::string, int64_t> findExtents(ArrayRef<Section> sections) {
  std::map<std::string, int64_t> extents;
  for (const Section &section : sections)
    for (const Kernel &kernel : section.kernels)
      for (const Loop &loop : kernel.loops)
        if (!loop.extent.empty() && !isSetOnChip(loop.extent)) {
          const int64_t own = loop.size * loop.extentUnit;
          int64_t &size = extents.emplace(loop.extent, own).first->second;
          size = std::min(size, own);
        }
  return extents;
}

LogicalResult requireAddresses(ProgramOp program) {
  const WalkResult result = program.walk([](Tensor tensor) -> WalkResult {
    if (tensor.getAddressAttr())
      return WalkResult::advance();
    return emitError(tensor.getLoc()) << "a tensor has no address; run --tile-plan-memory first";
  });
  return failure(result.wasInterrupted());
}

} // namespace

Pipeline readPipeline(SectionOp section) {
  Pipeline pipeline{.expectedCycles = section.getExpectedCycles(),
                    .overlapsIterations = section.getOverlapsIterations()};
  DenseMap<StringRef, size_t> stages;
  DenseMap<StringRef, int64_t> buffers;
  for (Stage stage : section.getOps<Stage>()) {
    stages[stage.getSymName()] = pipeline.stages.size();
    pipeline.stages.push_back(readStage(stage));
  }
  for (PmusOp pmus : section.getOps<PmusOp>()) {
    const flow::BufferType buffer = pmus.getBuffer();
    buffers[pmus.getSymName()] = std::ssize(pipeline.buffers);
    pipeline.buffers.push_back({graph::dtypeOf(buffer.getElementType()), buffer.getSlotElements(),
                                buffer.getDepth(), buffer.getPmus()});
  }
  for (StreamOp stream : section.getOps<StreamOp>()) {
    const bool writes = stages.contains(stream.getSource());
    SectionStage &stage =
        pipeline.stages[stages.at(writes ? stream.getSource() : stream.getSink())];
    (writes ? stage.outputs : stage.inputs)[stream.getPort()] =
        buffers.at(writes ? stream.getSink() : stream.getSource());
    (writes ? stage.outputBytes : stage.inputBytes)[stream.getPort()] = stream.getBytes();
  }
  return pipeline;
}

FailureOr<Placement> readPlacement(SectionOp section) {
  Placement placement;
  for (Operation &op : section.getOps()) {
    if (!isa<Stage, PmusOp>(op))
      continue;
    auto stage = dyn_cast<Stage>(op);
    const SeatsAttr seats = stage ? stage.getSeatsAttr() : cast<PmusOp>(op).getSeatsAttr();
    if (!seats)
      return emitError(op.getLoc()) << "section '" << section.getSymName()
                                    << "' has units without seats; run --tile-place first";
    (stage ? placement.stages : placement.buffers).push_back(seats.getValue().vec());
  }
  return placement;
}

ProgramOp findProgram(ModuleOp module) {
  auto programs = module.getOps<ProgramOp>();
  return programs.empty() ? nullptr : *programs.begin();
}

FailureOr<Program> readProgram(ModuleOp module) {
  const FailureOr<flow::Target> target = flow::readTarget(module);
  if (failed(target))
    return failure();
  Program program{.arch = target->arch,
                  .tiles = target->tiles,
                  .chips = target->chips,
                  .pipelineStages = target->pipelineStages};
  auto sections = llvm::to_vector(module.getOps<SectionOp>());
  program.sections.resize(sections.size());
  if (failed(failableParallelForEachN(module.getContext(), 0, sections.size(), [&](size_t index) {
        return readSection(sections[index], program.sections[index]);
      })))
    return failure();
  program.extents = findExtents(program.sections);

  ProgramOp op = findProgram(module);
  if (!op)
    return program;
  if (failed(requireAddresses(op)))
    return failure();
  op.walk([&](ShareOp share) { program.minReplicas = share.getCount(); });
  SectionNumbers sectionNumbers;
  for (auto [number, section] : llvm::enumerate(sections))
    sectionNumbers[section.getSymNameAttr()] = static_cast<int64_t>(number);
  // Scales are made together with their codes.
  std::set<std::string> madeScales;
  for (ResidentOp resident : op.getOps<ResidentOp>())
    if (const Resident &read = program.residents.emplace_back(readResident(resident));
        read.quantization && read.hasValues)
      madeScales.insert(read.tensor.name + std::string(scalesSuffix));
  for (Resident &resident : program.residents)
    resident.hasValues |= madeScales.contains(resident.tensor.name);
  for (GraphOp graph : op.getOps<GraphOp>())
    program.graphs.push_back(readGraph(graph, sectionNumbers, program.arch.launch.loops));
  return program;
}

} // namespace sn::tile
