#include "runtime/Sim/Netlist.h"

#include "runtime/Base/Error.h"
#include "runtime/Sim/Bounds.h"
#include "runtime/Sim/Streams.h"
#include "runtime/Sim/Wiring.h"

#include <algorithm>
#include <set>

namespace sn {
namespace {

constexpr int64_t maxArguments = 1 << 20;

void checkUnit(const StageUnit &unit, const Section &section) {
  const auto where = [&] { return "the unit at " + formatSite(unit.seat.site); };
  if (unit.stage < 0 || unit.stage >= std::ssize(section.stages))
    fail("{} belongs to stage {} of {}", where(), unit.stage, section.stages.size());
  if (unit.kernel < 0 || unit.kernel >= std::ssize(section.kernels))
    fail("{} runs kernel {} of {}", where(), unit.kernel, section.kernels.size());
  const Kernel &kernel = section.kernels[static_cast<size_t>(unit.kernel)];
  if (usesMemory(kernel.kind) && (unit.argument < 0 || unit.argument >= section.argumentCount))
    fail("{} takes argument {} of {}", where(), unit.argument, section.argumentCount);
  if (unit.share.size() != kernel.loops.size())
    fail("{} has {} counters for {} loops", where(), unit.share.size(), kernel.loops.size());
  for (size_t loop = 0; loop < kernel.loops.size(); ++loop) {
    const auto [begin, end] = unit.share[loop];
    if (std::min(begin, end) < 0 || std::max(begin, end) > kernel.loops[loop].block)
      fail("{} counts from {} to {} in a block of {}", where(), begin, end,
           kernel.loops[loop].block);
  }
}

bool firesInStep(const Kernel &left, const Kernel &right) {
  return &left == &right ||
         (left.kind == right.kind && left.loops == right.loops && left.inputs == right.inputs &&
          left.outputs == right.outputs && left.indirections == right.indirections);
}

/// Whether the shares are the cells of a grid that covers the block.
bool sharesTileBlock(const Stage &stage) {
  std::set<std::vector<Range>> cells;
  for (const StageUnit *unit : stage.units) {
    const bool idle = std::ranges::any_of(unit->share, [](Range r) { return r.size() == 0; });
    if (!idle && !cells.insert(unit->share).second)
      return false;
  }
  size_t gridCells = 1;
  for (size_t loop = 0; loop < stage.kernel->loops.size(); ++loop) {
    std::set<Range> parts;
    for (const std::vector<Range> &cell : cells)
      parts.insert(cell[loop]);
    int64_t covered = 0;
    for (const Range part : parts) {
      if (part.begin != covered)
        return false;
      covered = part.end;
    }
    gridCells *= parts.size();
    if (covered != stage.kernel->loops[loop].block || gridCells > cells.size())
      return false;
  }
  return true;
}

void addPort(Netlist &netlist, size_t index, Port port) {
  Stage &stage = netlist.stages[index];
  const Kernel &kernel = *stage.kernel;
  const Access &access = *port.access;
  if (const std::optional<std::string> overrun = findOverrun(kernel, access, port.offChip))
    fail("{} may {} {}", netlist.describeStage(index), port.isOutput ? "write" : "read", *overrun);
  if (port.offChip) {
    ArgumentUse &use = netlist.arguments[stage.argument];
    use.bytes = std::max(use.bytes, packedBytes(access.type, elementCount(access.shape)));
    use.alignment = std::max(use.alignment, byteWidth(access.type));
    if (use.readers + use.writers > 0 && use.spread != spreadOf(access.type))
      fail("{} unpacks its argument in another way than an earlier stage",
           netlist.describeStage(index));
    use.spread = spreadOf(access.type);
    ++(port.isOutput ? use.writers : use.readers);
  } else {
    for (size_t loop = 0; port.isOutput && loop < port.level(); ++loop)
      if (kernel.loops[loop].reduced && kernel.loops[loop].trips() > 1)
        fail("{} leaves a slot before its reduction is complete", netlist.describeStage(index));
    for (const StageUnit *unit : stage.units)
      port.touched.push_back(touchedAddresses(kernel, access, unit->share));
  }
  stage.ports.push_back(std::move(port));
}

void completeStage(Netlist &netlist, size_t index) {
  Stage &stage = netlist.stages[index];
  if (stage.units.empty())
    fail("{} has no units", netlist.describeStage(index));
  const auto kernelOf = [&](const StageUnit *unit) -> const Kernel & {
    return netlist.section->kernels[static_cast<size_t>(unit->kernel)];
  };
  const StageUnit *first = stage.units.front();
  const Kernel &kernel = kernelOf(first);
  stage.kernel = &kernel;
  stage.argument = usesMemory(kernel.kind) ? static_cast<size_t>(first->argument) : 0;
  bool oneKernel = true;
  for (const StageUnit *unit : stage.units) {
    if (!firesInStep(kernel, kernelOf(unit)) ||
        (usesMemory(kernel.kind) && unit->argument != first->argument))
      fail("the units of {} disagree on their loops or addresses", netlist.describeStage(index));
    oneKernel = oneKernel && (unit->kernel == first->kernel || kernelOf(unit) == kernel);
  }
  stage.uniform = oneKernel && sharesTileBlock(stage);
  for (size_t input = 0; input < kernel.inputs.size(); ++input)
    addPort(netlist, index, {&kernel.inputs[input], false, kernel.readsOffChip(input)});
  for (const Access &output : kernel.outputs)
    addPort(netlist, index, {&output, true, kernel.writesOffChip()});
}

std::vector<Buffer> groupPmus(const Section &section) {
  std::map<int64_t, Buffer> groups;
  for (const Pmu &pmu : section.pmus) {
    Buffer &buffer =
        groups.try_emplace(pmu.buffer, Buffer{pmu.buffer, {}, pmu.type, pmu.depth}).first->second;
    // One PMU without slots withholds every credit, which is a deadlock and no contradiction.
    const int64_t depth = std::min(buffer.depth, pmu.depth);
    if (pmu.type != buffer.type || (depth > 0 && pmu.depth != buffer.depth))
      fail("the PMUs of buffer {} disagree on their type or depth", pmu.buffer);
    buffer.depth = depth;
    buffer.pmus.push_back(&pmu);
  }
  std::vector<Buffer> buffers;
  buffers.reserve(groups.size());
  for (auto &[group, buffer] : groups)
    buffers.push_back(std::move(buffer));
  return buffers;
}

void findHoles(Buffer &buffer) {
  std::vector<Range> owned;
  for (const Pmu *pmu : buffer.pmus) {
    const auto [begin, end] = pmu->addresses;
    if (begin < 0 || end > buffer.slotElements)
      fail("the PMU at {} owns addresses {} to {} of a slot of {}", formatSite(pmu->site), begin,
           end, buffer.slotElements);
    if (begin < end)
      owned.push_back(pmu->addresses);
  }
  std::ranges::sort(owned);
  owned.push_back({buffer.slotElements, buffer.slotElements});
  int64_t covered = 0;
  for (const Range range : owned) {
    if (range.begin < covered)
      fail("two PMUs of buffer {} own address {}", buffer.controlGroup, range.begin);
    if (range.begin > covered)
      buffer.holes.push_back({covered, range.begin});
    covered = range.end;
  }
}

void completeBuffer(Netlist &netlist, Buffer &buffer) {
  std::vector<PortId> users = buffer.readers;
  if (buffer.writer)
    users.push_back(*buffer.writer);
  if (users.empty())
    return;
  buffer.slotElements = elementCount(netlist.port(users.back()).access->shape);
  for (const PortId user : users) {
    const Access &access = *netlist.port(user).access;
    if (access.type != buffer.type || elementCount(access.shape) != buffer.slotElements)
      fail("{} expects slots of {} {} elements, but buffer {} has slots of {} {} elements",
           netlist.describeStage(user.stage), elementCount(access.shape), nameOf(access.type),
           buffer.controlGroup, buffer.slotElements, nameOf(buffer.type));
  }
  findHoles(buffer);
  if (!buffer.writer)
    for (const PortId reader : buffer.readers)
      netlist.stages[reader.stage].fault =
          fmt::format("no route leads to buffer {}, which it reads", buffer.controlGroup);
  else if (buffer.depth <= 0)
    netlist.stages[buffer.writer->stage].fault =
        fmt::format("buffer {}, which it writes, has no slots", buffer.controlGroup);
}

} // namespace

std::string Netlist::describeStage(size_t stage) const {
  const StageLabel &label = section->stages[stage];
  for (const int64_t index : label.operators) {
    if (index < 0 || index >= std::ssize(section->operators))
      continue;
    const Operator &op = section->operators[static_cast<size_t>(index)];
    if (!op.source.empty())
      return fmt::format("stage '{}' ({} at {})", label.name, op.type, op.source);
  }
  return fmt::format("stage '{}'", label.name);
}

Netlist loadSection(const Section &section, const Fabric &fabric) {
  try {
    if (section.argumentCount < 0 || section.argumentCount > maxArguments)
      fail("it has {} arguments, and the limit is {}", section.argumentCount, maxArguments);
    for (size_t index = 0; index < section.kernels.size(); ++index)
      if (const std::optional<std::string> defect = findDefect(section.kernels[index]))
        fail("kernel {} is ill-formed: {}", index, *defect);
    Netlist netlist{&section, std::vector<Stage>(section.stages.size()), groupPmus(section),
                    std::vector<ArgumentUse>(static_cast<size_t>(section.argumentCount))};
    for (const StageUnit &unit : section.units) {
      checkUnit(unit, section);
      netlist.stages[static_cast<size_t>(unit.stage)].units.push_back(&unit);
    }
    for (size_t stage = 0; stage < netlist.stages.size(); ++stage)
      completeStage(netlist, stage);
    wire(netlist, fabric);
    for (Buffer &buffer : netlist.buffers)
      completeBuffer(netlist, buffer);
    return netlist;
  } catch (const Error &error) {
    fail("cannot load section '{}': {}; compile the model again", section.name, error.what());
  }
}

} // namespace sn
