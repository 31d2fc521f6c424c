#include "runtime/Sim/FiringCost.h"

#include "runtime/Program/Collectives.h"
#include "runtime/Sim/Streams.h"
#include "runtime/Sim/UnitWork.h"

#include <cmath>
#include <numeric>
#include <utility>

namespace sn {
namespace {

std::vector<uint32_t> findLeaders(const Stage &stage, const Port &port) {
  std::vector<uint32_t> leaders(stage.units.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  if (port.isOutput)
    return leaders;
  std::map<std::vector<Range>, uint32_t> firstWithShare;
  for (uint32_t &unit : leaders) {
    std::vector<Range> share = stage.units[unit]->share;
    for (size_t loop = 0; loop < share.size(); ++loop)
      if (!port.access->usesLoop(loop))
        share[loop] = {};
    unit = firstWithShare.try_emplace(std::move(share), unit).first->second;
  }
  return leaders;
}

void boundBy(FiringCost &cost, double cycles, Limit limit) {
  // A tie, give or take rounding, stays with the earlier cause.
  if (cycles > cost.cycles * (1 + 1e-9))
    cost.limit = limit;
  cost.cycles = std::max(cost.cycles, cycles);
}

/// For the host to point a gather at the entries that were chosen, if the chip's software needs it.
double hostCyclesOf(const Kernel &kernel, const Arch &arch) {
  const int64_t least = 1024 * arch.software.hostLookupKib;
  const auto isLarge = [&](const Indirection &index) {
    return static_cast<double>(index.stride) * packedWidth(kernel.inputs[0].type) >=
           static_cast<double>(least);
  };
  // A gather without indirections, as of a diagonal, has addresses that are known in advance.
  const bool waits = least > 0 && kernel.kind == KernelKind::Gather &&
                     !kernel.indirections.empty() &&
                     std::ranges::all_of(kernel.indirections, isLarge);
  return waits ? arch.launchCycles() : 0;
}

} // namespace

StageCosts::StageCosts(const Netlist &netlist, size_t stage, const Fabric &fabric,
                       const Extents &extents, const Lengths &lengths, Memory memory,
                       const Speedups &speedups)
    : netlist(&netlist), stage(&netlist.stages[stage]), fabric(&fabric), memory(memory),
      speedups(speedups), cut(cutLoops(*this->stage->kernel, extents)),
      raggedness(Raggedness::of(*this->stage->kernel, cut, lengths)) {
  std::vector<Range> block;
  for (size_t loop = 0; loop < cut.size(); ++loop) {
    block.push_back({0, blockLength(cut[loop], 0)});
    if (cut[loop].size % block.back().end != 0)
      unevenLoops.emplace_back(loop, cut[loop].trips() - 1);
  }
  for (const Port &port : this->stage->ports) {
    leaders.push_back(findLeaders(*this->stage, port));
    std::vector<PmuShares> &ofUnits = shares.emplace_back(leaders.back().size());
    for (size_t unit = 0; port.buffer && unit < ofUnits.size(); ++unit)
      if (leaders.back()[unit] == unit)
        ofUnits[unit] = sharesOfPmus(*this->stage, port, unit, netlist.buffers[*port.buffer]);
    if (port.offChip)
      for (const Guard &guard : port.access->guards)
        guards.push_back({BlockAffine::of(guard.index, cut), std::max<int64_t>(guard.size, 0),
                          valuesInBox(0, guard.index.coefficients, block)});
  }
  lastKey.guardOffsets.resize(guards.size());
}

double StageCosts::latencyCycles() const {
  const Arch &arch = fabric->arch();
  if (stage->kernel->kind == KernelKind::Exchange)
    return std::isinf(speedups.of(Resource::ChipLink))
               ? 0
               : exchangeCost(arch, *stage->kernel).latencyCycles;
  if (!runsOnPcu(stage->kernel->kind))
    return fabric->memory(memory).latencyNs * arch.clockGhz +
           hostCyclesOf(*stage->kernel, arch) / speedups.of(Resource::Launch);
  return static_cast<double>(arch.pcu.stages * pipelinePasses(*stage->kernel, arch));
}

FiringCost StageCosts::typicalCost() const {
  return price({0, std::vector<std::optional<int64_t>>(guards.size())});
}

size_t StageCosts::classOf(std::span<const int64_t> trips) {
  uint32_t shortLoops = 0;
  for (const auto &[loop, lastTrip] : unevenLoops)
    shortLoops |= static_cast<uint32_t>(trips[loop] == lastTrip) << loop;
  bool changed = shortLoops != lastKey.shortLoops;
  lastKey.shortLoops = shortLoops;
  for (size_t index = 0; index < guards.size(); ++index) {
    const auto &[function, size, reach] = guards[index];
    const int64_t start = function.at(trips);
    std::optional<int64_t> offset;
    // Blocks that lie wholly outside the guard are all alike.
    if (start + reach.begin >= size || start + reach.end <= 0)
      offset = -reach.end;
    else if (start + reach.begin < 0 || start + reach.end > size)
      offset = start;
    changed = changed || offset != lastKey.guardOffsets[index];
    lastKey.guardOffsets[index] = offset;
  }
  if (raggedness) {
    raggedness->findLengthsAt(trips, nextLengths);
    changed = changed || nextLengths != lastKey.lengths;
    std::swap(nextLengths, lastKey.lengths);
  }
  if (lastClass && !changed)
    return *lastClass;
  const auto [entry, isNew] = classes.try_emplace(lastKey, costs.size());
  if (isNew)
    costs.push_back(price(lastKey));
  lastClass = entry->second;
  return entry->second;
}

int64_t StageCosts::lastRegularTrip(std::span<const int64_t> trips, size_t loop) const {
  int64_t last = cut[loop].trips() - 2;
  if (raggedness)
    last = std::min(last, raggedness->lastAlikeTrip(trips, loop));
  std::vector<Range> visited;
  for (size_t index = 0; index < cut.size(); ++index)
    visited.push_back(index <= loop ? Range{trips[index], trips[index] + 1}
                                    : Range{0, cut[index].trips()});
  for (const auto &[function, size, reach] : guards) {
    const int64_t step = function.perTrip[loop];
    if (step == 0)
      continue;
    const Range starts = valuesInBox(function.offset, function.perTrip, visited);
    const int64_t roomBelow = starts.begin + reach.begin;
    const int64_t roomAbove = size - (starts.end - 1 + reach.end);
    if (roomBelow < 0 || roomAbove < 0)
      return -1;
    last = std::min(last, trips[loop] + (step > 0 ? roomAbove / step : roomBelow / -step));
  }
  return last;
}

FiringCost StageCosts::price(const ClassKey &key) const {
  const Arch &arch = fabric->arch();
  FiringCost cost{.limit = usesMemory(stage->kernel->kind) ? Limit::Memory : Limit::Compute,
                  .memory = memory,
                  .bufferBytes = std::vector<double>(stage->ports.size())};
  std::vector<std::vector<double>> bytes(stage->ports.size());
  double chipLinkCycles = 0;
  for (const StageUnit *unit : stage->units) {
    const Kernel &kernel = netlist->section->kernels[static_cast<size_t>(unit->kernel)];
    std::vector<Range> box = unit->share;
    for (size_t loop = 0; loop < box.size(); ++loop)
      box[loop] = clipShare(box[loop], cut[loop],
                            (key.shortLoops >> loop & 1U) != 0 ? cut[loop].trips() - 1 : 0);
    UnitWork work{.portBytes = std::vector<double>(stage->ports.size())};
    const auto add = [&](const std::vector<Range> &part) {
      work += workOf(*stage, kernel, part, key.guardOffsets, arch,
                     std::max<int64_t>(fabric->memory(memory).burstBytes, 1));
    };
    raggedness && !key.lengths.empty() ? raggedness->forEachPart(box, key.lengths, add) : add(box);
    cost.pcuCycles = std::max(cost.pcuCycles, work.computeCycles / speedups.of(Resource::Compute));
    cost.compute.ofSlowestUnit = std::max(cost.compute.ofSlowestUnit, work.computeCycles);
    cost.compute.ofAllUnits += work.computeCycles;
    cost.compute.atPeak += work.peakCycles;
    cost.flops += work.flops;
    for (size_t port = 0; port < bytes.size(); ++port)
      bytes[port].push_back(work.portBytes[port]);
    if (work.linkBytes > 0)
      chipLinkCycles += work.linkBytes * exchangeCost(arch, kernel).cyclesPerByte() /
                        speedups.of(Resource::ChipLink);
    if (!usesMemory(kernel.kind))
      continue;
    const bool updates = kernel.kind == KernelKind::Scatter && !kernel.combiner.empty();
    (kernel.writesOffChip() ? cost.writtenBytes : cost.readBytes) += work.offChipBytes;
    cost.readBytes += updates ? work.offChipBytes : 0;
    cost.memoryCycles += (updates ? 2 : 1) * work.burstBytes / fabric->bytesPerCycle(memory) /
                         speedups.of(resourceOf(memory));
  }
  boundBy(cost, cost.pcuCycles, Limit::Compute);
  boundBy(cost, cost.memoryCycles / fabric->memory(memory).streamShare, Limit::Memory);
  const size_t links = LinkNumbering(*fabric).count();
  std::vector<Demand> demands(links + 2 * netlist->section->pmus.size());
  for (size_t port = 0; port < bytes.size(); ++port)
    addConnection(cost, port, bytes[port], demands);
  for (size_t resource = 0; resource < demands.size(); ++resource)
    if (const Demand &demand = demands[resource]; demand.cycles > 0)
      cost.demands.push_back({resource, demand.cycles, demand.streamCycles});
  if (chipLinkCycles > 0)
    cost.demands.push_back({chipLinkResource, chipLinkCycles, chipLinkCycles});
  for (const Demand &demand : cost.demands)
    boundBy(cost, demand.cycles, limitOf(demand.resource, links));
  return cost;
}

void StageCosts::addConnection(FiringCost &cost, size_t index, std::span<const double> unitBytes,
                               std::span<Demand> demands) const {
  const Port &port = stage->ports[index];
  if (!port.buffer)
    return;
  const Arch &arch = fabric->arch();
  const auto vectorBytes = static_cast<double>(arch.network.vectorBytes);
  const std::vector<uint32_t> &leaderOf = leaders[index];
  std::vector<double> leaderBytes(unitBytes.size());
  for (size_t unit = 0; unit < unitBytes.size(); ++unit)
    leaderBytes[leaderOf[unit]] = std::max(leaderBytes[leaderOf[unit]], unitBytes[unit]);

  const Buffer &buffer = netlist->buffers[*port.buffer];
  const auto pmuRate =
      static_cast<double>(port.isOutput ? 1 : arch.pmu.readPorts) * speedups.of(Resource::PmuPort);
  const size_t firstPmu = LinkNumbering(*fabric).count() + (port.isOutput ? 1 : 0);
  // Per leading unit and PMU. A stream that flows in every firing takes whole vectors.
  std::vector<PmuShares> vectors = shares[index];
  for (size_t unit = 0; unit < vectors.size(); ++unit) {
    auto &[first, streams, steady] = vectors[unit];
    double throughPort = 0;
    for (size_t next = first; double &stream : streams) {
      const double bytes = leaderBytes[unit] * stream;
      stream = steady ? std::max(std::ceil(bytes / vectorBytes - 1e-6), 0.0) : bytes / vectorBytes;
      const auto pmu = static_cast<size_t>(buffer.pmus[next++] - netlist->section->pmus.data());
      demands[firstPmu + 2 * pmu].addStream(stream / pmuRate);
      cost.bufferBytes[index] += bytes;
      throughPort += stream;
    }
    boundBy(cost, throughPort / speedups.of(Resource::UnitPort), Limit::UnitPort);
  }

  const auto linkRate =
      static_cast<double>(arch.network.vectorsPerLink) * speedups.of(Resource::Link);
  if (std::isinf(linkRate))
    return;
  // A multicast crosses a link once, however many of its units lie beyond.
  std::vector<const RouteTree::Branch *> countedOn(unitBytes.size());
  for (const auto &[sender, receivers, branches] : port.routes)
    for (const RouteTree::Branch &branch : branches)
      for (const uint32_t receiver :
           std::span(receivers).subspan(branch.firstReceiver, branch.receiverCount)) {
        const uint32_t leader = leaderOf[port.isOutput ? sender : receiver];
        if (port.isOutput || std::exchange(countedOn[leader], &branch) != &branch)
          demands[branch.link].addStream(vectors[leader].of(port.isOutput ? receiver : sender) /
                                         linkRate);
      }
}

} // namespace sn
