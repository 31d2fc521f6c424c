#include "runtime/Program/Legality.h"

#include "runtime/Program/LegalityRules.h"

#include <algorithm>
#include <set>

namespace sn {
namespace {

using legality::Buffers;
using legality::Violations;

template <typename Container>
bool isIndexOf(int64_t index, const Container &container) {
  return index >= 0 && index < std::ssize(container);
}

/// Whether an array fits in `bytes`. It cannot overflow, whatever a file claims.
bool fitsIn(int64_t bytes, DType type, std::span<const int64_t> shape) {
  if (bytes < 0 || std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    return false;
  if (std::ranges::find(shape, 0) != shape.end())
    return true;
  int64_t room = std::min(bytes / byteWidth(type), INT64_MAX / 8) * spreadOf(type);
  for (int64_t size : shape)
    room /= size;
  return room > 0;
}

void checkKernel(const Arch &arch, const Kernel &kernel, size_t index, Violations &violations) {
  if (const std::optional<std::string> defect = findDefect(kernel))
    return violations.add("kernel {} is ill-formed: {}", index, *defect);
  if (std::ssize(kernel.inputs) > arch.pcu.inputPorts ||
      std::ssize(kernel.outputs) > arch.pcu.outputPorts)
    violations.add("kernel {} has {} inputs and {} outputs, but a unit has ports for {} and {}",
                   index, kernel.inputs.size(), kernel.outputs.size(), arch.pcu.inputPorts,
                   arch.pcu.outputPorts);
  if (const int64_t operations = kernel.operationCount();
      operations > arch.pcu.stages * arch.pcu.passes)
    violations.add("kernel {} has {} operations, but a PCU holds {}", index, operations,
                   arch.pcu.stages * arch.pcu.passes);
}

/// The stages on one unit divide its ports and its passes among them.
void checkSharing(const Arch &arch, const Section &section, std::span<const StageUnit *const> units,
                  Violations &violations) {
  const Seat seat = units.front()->seat;
  FirstPorts free;
  int64_t passes = 0;
  std::set<int64_t> stages;
  for (const StageUnit *unit : units) {
    const Kernel &kernel = section.kernels[unit->kernel];
    if (unit->ports.input < free.input || unit->ports.output < free.output ||
        !stages.insert(unit->stage).second || (units.size() > 1 && !runsOnPcu(kernel.kind)))
      return violations.add("two units take seat {} at {}", seat.index, formatSite(seat.site));
    free = {unit->ports.input + static_cast<int>(kernel.inputs.size()),
            unit->ports.output + static_cast<int>(kernel.outputs.size())};
    passes += std::max<int64_t>(1, ceilDiv(kernel.operationCount(), arch.pcu.stages));
  }
  if (free.input > arch.pcu.inputPorts || free.output > arch.pcu.outputPorts ||
      passes > arch.pcu.passes)
    violations.add("the stages on the unit at {} take {} input ports, {} output ports and {} "
                   "passes, but it has {}, {} and {}",
                   formatSite(seat.site), free.input, free.output, passes, arch.pcu.inputPorts,
                   arch.pcu.outputPorts, arch.pcu.passes);
}

void checkSeats(const Fabric &fabric, const Section &section, Violations &violations) {
  const auto require = [&](Seat seat, UnitKind kind, std::string_view name) {
    if (!fabric.contains(seat.site) || fabric.kindAt(seat) != kind)
      violations.add("there is no {} on seat {} at {}", name, seat.index, formatSite(seat.site));
  };
  std::map<Seat, std::vector<const StageUnit *>> seated;
  for (const StageUnit &unit : section.units) {
    if (!isIndexOf(unit.kernel, section.kernels) || !isIndexOf(unit.stage, section.stages))
      violations.add("the unit at {} names a kernel or stage that does not exist",
                     formatSite(unit.seat.site));
    else if (runsOnPcu(section.kernels[unit.kernel].kind))
      require(unit.seat, UnitKind::Pcu, "PCU");
    else
      require(unit.seat, UnitKind::AddressGenerator, "address generator");
    seated[unit.seat].push_back(&unit);
  }
  std::set<Site> pmuSites;
  for (const Pmu &pmu : section.pmus) {
    require({pmu.site, 0}, UnitKind::Pmu, "PMU");
    if (!pmuSites.insert(pmu.site).second)
      violations.add("two units take seat 0 at {}", formatSite(pmu.site));
  }
  for (auto next = seated.begin(); next != seated.end() && !violations.any(); ++next) {
    std::ranges::sort(next->second, {}, [](const StageUnit *unit) { return unit->ports.output; });
    checkSharing(fabric.arch(), section, next->second, violations);
  }
}

/// Whether the shares are the cells of a grid over the block, each once.
bool sharesTileBlock(const Kernel &kernel, std::span<const StageUnit *const> units) {
  std::set<std::vector<Range>> shares;
  for (const StageUnit *unit : units)
    if (unit->share.size() != kernel.loops.size() || !shares.insert(unit->share).second)
      return false;
  size_t cells = 1;
  for (size_t loop = 0; loop < kernel.loops.size(); ++loop) {
    std::set<Range> parts;
    for (const StageUnit *unit : units)
      parts.insert(unit->share[loop]);
    int64_t next = 0;
    for (Range part : parts) {
      if (part.begin != next || part.end <= part.begin)
        return false;
      next = part.end;
    }
    cells *= parts.size();
    if (next != kernel.loops[loop].block || cells > units.size())
      return false;
  }
  return true;
}

void checkStages(const Section &section, Violations &violations) {
  std::vector<std::vector<const StageUnit *>> stages(section.stages.size());
  for (const StageUnit &unit : section.units)
    stages[unit.stage].push_back(&unit);
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if (stages[stage].empty()) {
      violations.add("stage {} has no unit", stage);
      continue;
    }
    const StageUnit &first = *stages[stage].front();
    const Kernel &kernel = section.kernels[first.kernel];
    if (std::ranges::any_of(stages[stage], [&](const StageUnit *unit) {
          return unit->kernel != first.kernel || unit->argument != first.argument;
        }))
      violations.add("the units of stage {} differ in their kernel or argument", stage);
    else if (!sharesTileBlock(kernel, stages[stage]))
      violations.add("the counters of stage {} do not tile its block", stage);
    if (usesMemory(kernel.kind) && (first.argument < 0 || first.argument >= section.argumentCount))
      violations.add("stage {} uses argument {} of {}", stage, first.argument,
                     section.argumentCount);
  }
}

Buffers checkBuffers(const Arch &arch, const Section &section, Violations &violations) {
  Buffers buffers;
  for (const Pmu &pmu : section.pmus)
    buffers[pmu.buffer].push_back(&pmu);
  for (auto &[buffer, pmus] : buffers) {
    std::ranges::sort(pmus, {}, &Pmu::addresses);
    int64_t next = 0;
    for (const Pmu *pmu : pmus) {
      if (pmu->addresses.begin != next || pmu->addresses.end <= next) {
        violations.add("the address ranges of buffer {} do not tile its slot", buffer);
        break;
      }
      next = pmu->addresses.end;
      if (pmu->depth < 1 || pmu->depth != pmus.front()->depth || pmu->type != pmus.front()->type)
        violations.add("the PMUs of buffer {} need one type and one positive depth", buffer);
      else if (!fitsIn(arch.pmu.capacityBytes(), pmu->type,
                       Shape{pmu->addresses.size(), pmu->depth}))
        violations.add("the PMU at {} holds {} bytes, too few for {} slots of {} {} elements",
                       formatSite(pmu->site), arch.pmu.capacityBytes(), pmu->depth,
                       pmu->addresses.size(), nameOf(pmu->type));
    }
  }
  return buffers;
}

void checkRegion(const Fabric &fabric, const Region &region, std::string_view owner,
                 Violations &violations) {
  const int64_t capacity = fabric.capacityBytes(region.memory);
  if (region.address < 0 || region.bytes < 0 || region.bytes > capacity - region.address)
    violations.add("{} takes {} bytes from address {}, in a memory of {}", owner, region.bytes,
                   region.address, capacity);
}

void checkTensor(const Fabric &fabric, const DeviceTensor &tensor, Violations &violations) {
  checkRegion(fabric, tensor.region, fmt::format("tensor '{}'", tensor.name), violations);
  if (!fitsIn(tensor.region.bytes, tensor.type, tensor.shape))
    violations.add("tensor '{}' does not fit its region of {} bytes", tensor.name,
                   tensor.region.bytes);
}

/// The arguments of a legal section, each with an access to it.
using OffChipAccesses = std::set<std::pair<int64_t, const Access *>>;

OffChipAccesses findOffChipAccesses(const Section &section) {
  OffChipAccesses accesses;
  for (const StageUnit &unit : section.units)
    if (const Kernel &kernel = section.kernels[unit.kernel]; usesMemory(kernel.kind))
      accesses.emplace(unit.argument, &kernel.offChipAccess());
  return accesses;
}

void checkLaunch(const Fabric &fabric, const Launch &launch, const Section &section,
                 const OffChipAccesses &accesses, Violations &violations) {
  const std::string owner = fmt::format("a launch of section '{}'", section.name);
  if (launch.iterations.empty() || (launch.iterations.size() > 1 && !fabric.arch().launch.loops))
    violations.add("{} has {} iterations, which this chip cannot run", owner,
                   launch.iterations.size());
  for (const std::vector<Region> &arguments : launch.iterations) {
    if (std::ssize(arguments) != section.argumentCount)
      return violations.add("{} passes {} arguments instead of {}", owner, arguments.size(),
                            section.argumentCount);
    for (const Region &region : arguments)
      checkRegion(fabric, region, owner, violations);
    for (const auto &[argument, access] : accesses)
      if (!fitsIn(arguments[argument].bytes, access->type, access->shape))
        violations.add("{} passes {} bytes as argument {}, which is accessed as {} {} elements",
                       owner, arguments[argument].bytes, argument, elementCount(access->shape),
                       nameOf(access->type));
  }
}

void checkExtents(const Program &program, const Section &section, Violations &violations) {
  for (const Kernel &kernel : section.kernels)
    for (const Loop &loop : kernel.loops)
      if (!loop.extent.empty() && !isSetOnChip(loop.extent) &&
          !program.extents.contains(loop.extent))
        violations.add("section '{}' uses the unknown extent '{}'", section.name, loop.extent);
}

} // namespace

std::vector<std::string> findViolations(const Fabric &fabric, const Section &section) {
  Violations violations;
  for (size_t index = 0; index < section.kernels.size(); ++index)
    checkKernel(fabric.arch(), section.kernels[index], index, violations);
  checkSeats(fabric, section, violations);
  const Buffers buffers = checkBuffers(fabric.arch(), section, violations);
  if (!violations.any())
    checkStages(section, violations);
  if (!violations.any())
    legality::checkRoutes(fabric, section, buffers, violations);
  return violations.take();
}

std::vector<std::string> findViolations(const Program &program) {
  if (program.tiles < 1 || program.tiles > program.arch.tiles)
    return {fmt::format("the program uses {} tiles of {}", program.tiles, program.arch.tiles)};
  const Fabric fabric = program.fabric();
  Violations violations;
  for (const Section &section : program.sections) {
    for (const std::string &violation : findViolations(fabric, section))
      violations.add("in section '{}', {}", section.name, violation);
    checkExtents(program, section, violations);
  }
  if (violations.any())
    return violations.take();

  std::vector<OffChipAccesses> accesses;
  std::ranges::transform(program.sections, std::back_inserter(accesses), findOffChipAccesses);
  for (const Resident &resident : program.residents) {
    DeviceTensor held = resident.onChip();
    if (resident.replicaShares > 1)
      held.shape = {elementCount(held.shape) / resident.replicaShares};
    checkTensor(fabric, held, violations);
    for (const Region &copy : resident.copies)
      checkRegion(fabric, copy, fmt::format("a copy of '{}'", held.name), violations);
  }
  for (const Graph &graph : program.graphs) {
    for (const Transfer &transfer : graph.transfers)
      for (const Region &region : transfer.regions)
        checkRegion(fabric, region, "a transfer", violations);
    for (const auto *tensors : graph.hostTensors())
      for (const DeviceTensor &tensor : *tensors)
        checkTensor(fabric, tensor, violations);
    for (const Launch &launch : graph.launches) {
      if (isIndexOf(launch.section, program.sections))
        checkLaunch(fabric, launch, program.sections[launch.section], accesses[launch.section],
                    violations);
      else
        violations.add("graph '{}' launches section {}, which does not exist", graph.name,
                       launch.section);
    }
  }
  return violations.take();
}

} // namespace sn
