#include "runtime/Program/Structure.h"

#include "runtime/Arch/ArchKeys.h"
#include "runtime/Arch/Limits.h"
#include "runtime/Base/Tensor.h"
#include "runtime/Base/Text.h"
#include "runtime/Program/Transfers.h"

#include <fmt/core.h>

#include <algorithm>

namespace sn {
namespace {

using Defect = std::optional<std::string>;

/// Of the numbers of flows, buffers and arguments, so that they can index an array; and of depths.
constexpr int64_t maxNumber = 1 << 22;
/// Of the numbers of seats and ports.
constexpr int maxPort = 1 << 11;
/// As large as a loop may be, so that rounding an extent up cannot overflow.
constexpr int64_t maxExtent = int64_t{1} << 56;

bool isIndex(int64_t index, int64_t count) { return index >= 0 && index < count; }

/// The first defect among `items`, with the item's name and position before it.
template <typename Item, typename Check>
Defect findAmong(std::string_view name, const std::vector<Item> &items, Check check) {
  for (size_t index = 0; index < items.size(); ++index)
    if (const Defect defect = check(items[index]))
      return fmt::format("{} {}: {}", name, index, *defect);
  return std::nullopt;
}

Defect findIndexDefect(std::string_view name, int64_t index, int64_t count) {
  if (isIndex(index, count))
    return std::nullopt;
  return fmt::format("there is no {} {}", name, index);
}

bool areOn(int64_t pipelineStage, std::span<const Region> regions) {
  return std::ranges::count(regions, pipelineStage, &Region::pipelineStage) == std::ssize(regions);
}

bool shardsCover(const Sharding &sharding, const DeviceTensor &tensor, int64_t chips) {
  const auto [dim, chunk, replicas, pieces] = sharding;
  if (!checkedByteSize(tensor.type, tensor.shape) || !isIndex(dim, std::ssize(tensor.shape)) ||
      replicas < 1 || chips % replicas != 0 || pieces < 1)
    return false;
  const int64_t size = tensor.shape[static_cast<size_t>(dim)];
  return chunk >= ceilDiv(size, chips / replicas) && chunk <= size && chunk % pieces == 0 &&
         size % pieces == 0;
}

class StructureChecker {
public:
  explicit StructureChecker(const Program &program) : program(program), fabric(program.fabric()) {}

  Defect run() {
    if (Defect defect = among("resident", program.residents))
      return defect;
    if (Defect defect = findResidentOverlap())
      return defect;
    if (Defect defect = findScalesDefect())
      return defect;
    if (Defect defect = among("section", program.sections))
      return defect;
    return among("graph", program.graphs);
  }

private:
  template <typename Item, typename... Context>
  Defect among(std::string_view name, const std::vector<Item> &items, const Context &...context) {
    return findAmong(name, items, [&](const Item &item) { return check(item, context...); });
  }

  Defect check(Site site) const {
    if (fabric.contains(site))
      return std::nullopt;
    return fmt::format("site {} is off the mesh", formatSite(site));
  }

  Defect check(const Kernel &kernel) const {
    for (const Loop &loop : kernel.loops)
      if (!loop.extent.empty() && !isSetOnChip(loop.extent) &&
          !program.extents.contains(loop.extent))
        return fmt::format("there is no extent {}", quote(loop.extent));
    if (Defect defect = findDefect(kernel))
      return defect;
    if (kernel.kind == KernelKind::Exchange && chipsOf(kernel) != program.chips)
      return fmt::format("it exchanges among {} chips of {}", chipsOf(kernel), program.chips);
    for (const auto *accesses : {&kernel.inputs, &kernel.outputs})
      for (const Access &access : *accesses)
        if (!checkedByteSize(access.type, access.shape))
          return "an access is too large";
    return std::nullopt;
  }

  Defect check(const StageUnit &unit, const Section &section) const {
    if (Defect defect = check(unit.seat.site))
      return defect;
    if (Defect defect = findIndexDefect("seat", unit.seat.index, maxPort))
      return defect;
    for (const int port : {unit.ports.input, unit.ports.output})
      if (Defect defect = findIndexDefect("port", port, maxPort))
        return defect;
    if (Defect defect = findIndexDefect("stage", unit.stage, std::ssize(section.stages)))
      return defect;
    if (Defect defect = findIndexDefect("kernel", unit.kernel, std::ssize(section.kernels)))
      return defect;
    const Kernel &kernel = section.kernels[static_cast<size_t>(unit.kernel)];
    if (unit.share.size() != kernel.loops.size())
      return fmt::format("it has {} counters for {} loops", unit.share.size(), kernel.loops.size());
    for (size_t loop = 0; loop < kernel.loops.size(); ++loop)
      if (const auto [begin, end] = unit.share[loop];
          begin < 0 || begin > end || end > kernel.loops[loop].block)
        return fmt::format("it counts from {} to {} in a block of {}", begin, end,
                           kernel.loops[loop].block);
    if (!usesMemory(kernel.kind))
      return std::nullopt;
    return findIndexDefect("argument", unit.argument, section.argumentCount);
  }

  Defect check(const Pmu &pmu) const {
    const auto [begin, end] = pmu.addresses;
    if (begin < 0 || begin > end || pmu.depth < 0 || pmu.depth > maxNumber ||
        !checkedByteSize(pmu.type, Shape{pmu.depth, end}))
      return fmt::format("it cannot hold addresses {} to {} of {} slots", begin, end, pmu.depth);
    if (Defect defect = findIndexDefect("buffer", pmu.buffer, maxNumber))
      return defect;
    return check(pmu.site);
  }

  Defect check(const SwitchSetting &setting) const {
    auto isPort = [](const SwitchPort &port) {
      return isIndex(port.seat, maxPort) && isIndex(port.port, maxPort);
    };
    if (!isPort(setting.from) || !std::ranges::all_of(setting.to, isPort))
      return "it names a port that no switch has";
    if (Defect defect = findIndexDefect("flow", setting.flow, maxNumber))
      return defect;
    return check(setting.site);
  }

  static Defect check(const StageLabel &stage, const Section &section) {
    for (const int64_t index : stage.operators)
      if (Defect defect = findIndexDefect("operator", index, std::ssize(section.operators)))
        return defect;
    return std::nullopt;
  }

  Defect check(const Section &section) {
    if (!isIndex(section.argumentCount, maxNumber))
      return fmt::format("it cannot have {} arguments", section.argumentCount);
    if (Defect defect = among("kernel", section.kernels))
      return defect;
    if (Defect defect = among("unit", section.units, section))
      return defect;
    if (Defect defect = among("PMU", section.pmus))
      return defect;
    if (Defect defect = among("switch setting", section.switches))
      return defect;
    noteArguments(section);
    return among("stage", section.stages, section);
  }

  void noteArguments(const Section &section) {
    std::map<int64_t, int64_t> &needed = argumentBytes.emplace_back();
    for (const StageUnit &unit : section.units) {
      const Kernel &kernel = section.kernels[static_cast<size_t>(unit.kernel)];
      if (!usesMemory(kernel.kind))
        continue;
      const Access &array = kernel.offChipAccess();
      int64_t &bytes = needed[unit.argument];
      bytes = std::max(bytes, packedBytes(array.type, elementCount(array.shape)));
    }
  }

  Defect check(const Region &region) const {
    if (Defect defect =
            findIndexDefect("pipeline stage", region.pipelineStage, program.pipelineStages))
      return defect;
    const int64_t capacity = fabric.capacityBytes(region.memory);
    if (region.address >= 0 && region.bytes >= 0 && region.bytes <= capacity - region.address)
      return std::nullopt;
    return fmt::format("{} bytes at address {} do not lie in a memory of {}", region.bytes,
                       region.address, formatBytes(capacity));
  }

  Defect check(const DeviceTensor &tensor) const {
    if (!checkedByteSize(tensor.type, tensor.shape) || byteSize(tensor) > tensor.region.bytes)
      return fmt::format("{} is {}, which does not fit its {} bytes", quote(tensor.name),
                         formatTensorType(tensor.type, tensor.shape), tensor.region.bytes);
    return check(tensor.region);
  }

  Defect check(const Resident &resident) {
    const DeviceTensor &tensor = resident.tensor;
    if (resident.role == Resident::Role::ChipIndex &&
        (tensor.type != DType::I64 || !tensor.shape.empty()))
      return "a chip's index is one int64";
    if (resident.sharding.divides() && !shardsCover(resident.sharding, tensor, program.chips))
      return fmt::format("the shards of {} do not cover it", quote(tensor.name));
    DeviceTensor held = resident.onChip();
    if (const int64_t shares = resident.replicaShares; shares != 1) {
      if (shares != program.minReplicas || shares < 1 || !checkedByteSize(held.type, held.shape) ||
          elementCount(held.shape) % shares != 0)
        return fmt::format("the replicas' shares of {} do not cover it", quote(tensor.name));
      held.shape = {elementCount(held.shape) / shares};
    }
    for (const Region &copy : resident.copies)
      if (resident.updated || copy.bytes != tensor.region.bytes)
        return fmt::format("the copies of {} would differ from it", quote(tensor.name));
    if (Defect defect = among("copy", resident.copies))
      return defect;
    return check(held);
  }

  Defect findScalesDefect() const {
    std::map<std::string_view, const DeviceTensor *> byName;
    for (const Resident &resident : program.residents)
      byName.emplace(resident.tensor.name, &resident.tensor);
    for (const Resident &resident : program.residents) {
      const Quantization &quantization = resident.quantization;
      const DeviceTensor &codes = resident.tensor;
      if (quantization == Quantization())
        continue;
      if (!quantization || quantization.firstDim < 0 ||
          quantization.endDim <= quantization.firstDim ||
          quantization.endDim > std::ssize(codes.shape) || byteWidth(codes.type) != 1)
        return fmt::format("the groups of {} are not those of its codes", quote(codes.name));
      const auto scales = byName.find(codes.name + std::string(scalesSuffix));
      if (quantization.hasScales() &&
          (scales == byName.end() || scales->second->type != scaleTypeFor(codes.type) ||
           scales->second->shape != quantization.shapeOfScales(codes.shape)))
        return fmt::format("{} lacks its scales", quote(codes.name));
    }
    return std::nullopt;
  }

  Defect findResidentOverlap() const {
    using Occupant = std::pair<Region, const std::string *>;
    std::vector<Occupant> occupants;
    for (const Resident &resident : program.residents) {
      if (resident.tensor.region.bytes == 0)
        continue;
      occupants.emplace_back(resident.tensor.region, &resident.tensor.name);
      for (const Region &copy : resident.copies)
        occupants.emplace_back(copy, &resident.tensor.name);
    }
    std::ranges::stable_sort(occupants, {}, [](const Occupant &each) {
      return std::pair(each.first.space(), each.first.address);
    });
    const auto first = std::ranges::adjacent_find(occupants, overlap, &Occupant::first);
    if (first == occupants.end())
      return std::nullopt;
    return fmt::format("the residents {} and {} overlap", quote(*first[0].second),
                       quote(*first[1].second));
  }

  /// The arguments of one iteration of a launch.
  Defect check(const std::vector<Region> &arguments, const Launch &launch) {
    const auto section = static_cast<size_t>(launch.section);
    if (const int64_t count = program.sections[section].argumentCount;
        std::ssize(arguments) != count)
      return fmt::format("it passes {} arguments to a section that takes {}", arguments.size(),
                         count);
    for (const auto [index, needed] : argumentBytes[section])
      if (const int64_t bytes = arguments[static_cast<size_t>(index)].bytes; bytes < needed)
        return fmt::format("argument {} has {} bytes, but the section addresses {}", index, bytes,
                           needed);
    if (!areOn(launch.pipelineStage, arguments))
      return "it passes memory of another pipeline stage";
    return among("argument", arguments);
  }

  Defect check(const Launch &launch) {
    if (Defect defect = findIndexDefect("section", launch.section, std::ssize(program.sections)))
      return defect;
    if (launch.iterations.empty())
      return "it has no iteration";
    if (Defect defect =
            findIndexDefect("pipeline stage", launch.pipelineStage, program.pipelineStages))
      return defect;
    if (!launch.replicaStrides.empty() &&
        (launch.replicaStrides.size() != launch.iterations.front().size() ||
         program.minReplicas == 0))
      return "it needs replicas, and a stride for each argument";
    return among("iteration", launch.iterations, launch);
  }

  Defect check(const Transfer &transfer, const Graph &graph) {
    if (Defect defect = among("region", transfer.regions))
      return defect;
    if (!isIndex(transfer.position, std::ssize(graph.launches) + 1) ||
        (&transfer != graph.transfers.data() && transfer.position < (&transfer)[-1].position))
      return "it is out of order";
    const std::vector<Region> &regions = transfer.regions;
    if (isAmongReplicas(transfer))
      return !regions.empty() && areOn(regions.front().pipelineStage, regions)
                 ? Defect()
                 : "it needs regions of one pipeline stage";
    if (regions.size() != 2 || regions[0].bytes != regions[1].bytes ||
        overlap(regions[0], regions[1]))
      return "a copy needs two separate regions of one size";
    return std::nullopt;
  }

  Defect check(const Graph &graph) {
    if (Defect defect = among("input", graph.inputs))
      return defect;
    if (Defect defect = among("output", graph.outputs))
      return defect;
    if (Defect defect = among("side output", graph.sideOutputs))
      return defect;
    if (Defect defect = among("check", graph.checks))
      return defect;
    for (const DeviceTensor &holds : graph.checks)
      if (elementCount(holds.shape) != 1)
        return fmt::format("the check {} is not one element", quote(holds.name));
    if (Defect defect = among("launch", graph.launches))
      return defect;
    return among("transfer", graph.transfers, graph);
  }

  const Program &program;
  Fabric fabric;
  /// Per section, what its address generators reach of each argument.
  std::vector<std::map<int64_t, int64_t>> argumentBytes;
};

} // namespace

std::optional<std::string> findDefect(const Program &program) {
  if (const std::optional<ArchDefect> defect = findDefect(program.arch))
    return "the chip: " + defect->message;
  if (program.tiles < 1 || program.tiles > program.arch.tiles)
    return fmt::format("it uses {} tiles of a chip that has {}", program.tiles, program.arch.tiles);
  if (program.chips < 1 || program.chips > mostChipsPerProgram)
    return fmt::format("it uses {} chips, and the limit is {}", program.chips, mostChipsPerProgram);
  if (program.pipelineStages < 1 || program.pipelineStages > mostChipsPerProgram / program.chips)
    return fmt::format("it has {} pipeline stages of {}, and the limit is {} chips",
                       program.pipelineStages, countOf(program.chips, "chip"), mostChipsPerProgram);
  if (program.minReplicas < 0 || program.minReplicas > mostReplicas)
    return fmt::format("it needs {} replicas, and the limit is {}", program.minReplicas,
                       mostReplicas);
  for (const auto &[name, size] : program.extents)
    if (size < 1 || size > maxExtent)
      return fmt::format("the extent {} has size {}", quote(name), size);
  if (program.graphs.empty())
    return "it has no graph";
  return StructureChecker(program).run();
}

} // namespace sn
