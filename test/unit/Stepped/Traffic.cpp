#include "test/unit/Stepped/Traffic.h"

#include "runtime/Program/Widening.h"

#include <algorithm>
#include <cmath>

namespace sn::test {
namespace {

/// How a share of a contraction is laid on the systolic array.
struct Tiling {
  int64_t cycles = 0;
  /// How often each operand streams past.
  std::array<int64_t, 2> sweeps{};
  /// Of the operand that streams more, per step along K.
  int64_t bits = 0;
};

Tiling tile(const Kernel &kernel, const Box &box, const Arch::Pcu &pcu) {
  int64_t batch = 1;
  int64_t depth = 1;
  std::array<int64_t, 2> own{1, 1};
  for (size_t loop = 0; loop < box.size(); ++loop) {
    const bool left = kernel.inputs[0].usesLoop(loop);
    const bool right = kernel.inputs[1].usesLoop(loop);
    (kernel.loops[loop].reduced ? depth : left == right ? batch : own[right]) *= box[loop].size();
  }
  const auto laidAs = [&](int64_t leftSide, int64_t rightSide) {
    const int64_t leftTiles = ceilDiv(own[0], leftSide);
    const int64_t rightTiles = ceilDiv(own[1], rightSide);
    return Tiling{batch * leftTiles * rightTiles * std::max(depth, pcu.stages),
                  {rightTiles, leftTiles},
                  std::max(own[0] * rightTiles * bitWidth(kernel.inputs[0].type),
                           own[1] * leftTiles * bitWidth(kernel.inputs[1].type))};
  };
  return std::ranges::min(laidAs(2 * pcu.lanes, pcu.stages), laidAs(pcu.stages, 2 * pcu.lanes), {},
                          [](const Tiling &way) { return std::pair(way.cycles, way.bits); });
}

} // namespace

int64_t passesOf(const Kernel &kernel, const Arch::Pcu &pcu) {
  return std::max<int64_t>(1, ceilDiv(kernel.operationCount(), pcu.stages));
}

StageTraffic::StageTraffic(const Netlist &netlist, size_t stage,
                           std::span<const WalkedStream> streams, const Fabric &fabric,
                           const ExtentValues &extents, int64_t burstBytes)
    : netlist(netlist), stage(netlist.stages[stage]), kernel(*this->stage.kernel), fabric(fabric),
      indices(indicesOf(kernel, extents)), burstBytes(burstBytes) {
  for (size_t port = 0; port < this->stage.ports.size(); ++port)
    if (this->stage.ports[port].buffer)
      findRoutes(port, streams);
}

void StageTraffic::findRoutes(size_t port, std::span<const WalkedStream> streams) {
  const bool writes = stage.ports[port].isOutput;
  const auto number = static_cast<int>(writes ? port - kernel.inputs.size() : port);
  std::map<UnitPort, size_t> units;
  for (size_t unit = 0; unit < stage.units.size(); ++unit) {
    const FirstPorts first = stage.units[unit]->ports;
    units[{stage.units[unit]->seat, (writes ? first.output : first.input) + number}] = unit;
  }
  std::map<Seat, size_t> pmus;
  for (const Pmu *pmu : netlist.buffers[stage.ports[port].buffer.value_or(0)].pmus)
    pmus.emplace(Seat{pmu->site, 0}, pmus.size());

  for (const WalkedStream &stream : streams)
    for (const WalkedStream::Crossing &crossing : stream.crossings)
      for (int64_t beyond = crossing.sinks.begin; beyond < crossing.sinks.end; ++beyond) {
        const UnitPort &sink = stream.sinks[static_cast<size_t>(beyond)];
        const auto unit = units.find(writes ? stream.source : sink);
        const auto pmu = pmus.find((writes ? sink : stream.source).seat);
        if (unit != units.end() && pmu != pmus.end())
          routes[{port, unit->second, pmu->second}].push_back({Gate::Kind::Link, crossing.link});
      }
}

std::vector<Activity> StageTraffic::activities(std::span<const int64_t> trips) const {
  std::vector<Activity> activities;
  std::vector<Box> boxes;
  for (const StageUnit *unit : stage.units) {
    Box &box = boxes.emplace_back();
    for (size_t index = 0; index < trips.size(); ++index) {
      const int64_t start = trips[index] * kernel.loops[index].block;
      box.push_back({start + unit->share[index].begin,
                     std::min(start + unit->share[index].end, indices[index].end)});
    }
    if (volume(box) == 0)
      continue;
    if (runsOnPcu(kernel.kind))
      activities.push_back({Activity::Kind::Pipeline, {boxes.size() - 1}, pipelineCycles(box)});
    else if (usesMemory(kernel.kind))
      activities.push_back({Activity::Kind::Bursts, {boxes.size() - 1}, bursts(box)});
    else
      activities.push_back({Activity::Kind::Packets, {boxes.size() - 1}, packets(box)});
  }
  for (size_t port = 0; port < stage.ports.size(); ++port)
    if (stage.ports[port].buffer)
      addVectors(port, boxes, trips, activities);
  std::erase_if(activities, [](const Activity &activity) { return activity.steps == 0; });
  return activities;
}

void StageTraffic::addVectors(size_t port, std::span<const Box> boxes,
                              std::span<const int64_t> trips,
                              std::vector<Activity> &activities) const {
  const Port &wires = stage.ports[port];
  const Access &access = *wires.access;
  // Readers that count through the same addresses listen to one multicast, and writers stay apart.
  struct Audience {
    std::vector<size_t> units;
    int64_t sweeps = 1;
  };
  std::map<std::pair<Box, size_t>, Audience> audiences;
  for (size_t unit = 0; unit < boxes.size(); ++unit) {
    if (volume(boxes[unit]) == 0)
      continue;
    Box inSlot = boxes[unit];
    for (size_t loop = 0; loop < inSlot.size(); ++loop) {
      const int64_t start = loop < wires.level() ? trips[loop] * kernel.loops[loop].block : 0;
      inSlot[loop] = access.usesLoop(loop)
                         ? Range{inSlot[loop].begin - start, inSlot[loop].end - start}
                         : Range{0, 1};
    }
    auto &[units, sweeps] = audiences[{inSlot, wires.isOutput ? unit : 0}];
    units.push_back(unit);
    if (kernel.kind == KernelKind::Contract && !wires.isOutput)
      sweeps = std::max(sweeps, tile(kernel, boxes[unit], fabric.arch().pcu)
                                    .sweeps[factorOfInput(factorsOf(kernel), port)]);
  }

  const std::vector<const Pmu *> &pmus = netlist.buffers[wires.buffer.value_or(0)].pmus;
  const Affine address = access.address(kernel.loops.size());
  for (const auto &[pattern, audience] : audiences) {
    const auto &[units, sweeps] = audience;
    const Range touched = wires.touched[units.front()];
    if (touched.size() == 0)
      continue;
    Shape elements(pmus.size());
    forEachPoint(pattern.first, [&](const Shape &point) {
      // Padding has no address, and comes from the nearest PMU that the unit is wired to.
      const int64_t at = std::clamp(valueAt(address, point), touched.begin, touched.end - 1);
      for (size_t pmu = 0; pmu < pmus.size(); ++pmu)
        elements[pmu] += pmus[pmu]->addresses.overlaps({at, at + 1});
    });
    for (size_t pmu = 0; pmu < pmus.size(); ++pmu)
      if (elements[pmu] > 0)
        activities.push_back(vectorsBetween(port, pmu, units, elements[pmu] * sweeps));
  }
}

Activity StageTraffic::vectorsBetween(size_t port, size_t pmu, const std::vector<size_t> &units,
                                      int64_t elements) const {
  const Port &wires = stage.ports[port];
  const Site site = netlist.buffers[wires.buffer.value_or(0)].pmus[pmu]->site;
  std::vector<Gate> unitPorts;
  std::vector<Gate> links;
  for (const size_t unit : units) {
    unitPorts.push_back({Gate::Kind::UnitPort, unit * stage.ports.size() + port});
    if (const auto route = routes.find({port, unit, pmu}); route != routes.end())
      for (const Gate link : route->second)
        if (std::ranges::find(links, link) == links.end())
          links.push_back(link);
  }
  std::vector<Gate> gates{{wires.isOutput ? Gate::Kind::PmuWrite : Gate::Kind::PmuRead,
                           static_cast<size_t>(site.row * fabric.columns() + site.column)}};
  gates.insert(wires.isOutput ? gates.begin() : gates.end(), links.begin(), links.end());
  gates.insert(wires.isOutput ? gates.begin() : gates.end(), unitPorts.begin(), unitPorts.end());
  const int64_t bytes = packedBytes(wires.access->type, elements);
  return {Activity::Kind::Vectors, units, ceilDiv(bytes, fabric.arch().network.vectorBytes), gates};
}

int64_t StageTraffic::pipelineCycles(const Box &box) const {
  const Arch::Pcu &pcu = fabric.arch().pcu;
  const double rate = pcu.efficiency * rateOf(kernel, pcu);
  const int64_t cycles = kernel.kind == KernelKind::Contract
                             ? tile(kernel, box, pcu).cycles
                             : ceilDiv(volume(box), pcu.lanes) * passesOf(kernel, pcu);
  return std::llround(std::ceil(static_cast<double>(cycles) / rate));
}

int64_t StageTraffic::bursts(const Box &box) const {
  const Access &access = kernel.offChipAccess();
  const Affine address = access.address(box.size());
  std::vector<Affine> indexAddresses;
  for (size_t index = 0; index < kernel.indirections.size(); ++index)
    indexAddresses.push_back(kernel.inputs[1 + index].address(box.size()));

  // An index that comes from data may lead anywhere, so each has runs of its own.
  std::map<Shape, std::vector<int64_t>> addressesByIndex;
  Shape sources(indexAddresses.size());
  forEachPoint(box, [&](const Shape &point) {
    if (!passesGuards(access, point))
      return;
    for (size_t index = 0; index < sources.size(); ++index)
      sources[index] = valueAt(indexAddresses[index], point);
    addressesByIndex[sources].push_back(valueAt(address, point));
  });

  int64_t count = 0;
  for (auto &[index, addresses] : addressesByIndex) {
    std::ranges::sort(addresses);
    int64_t burstStart = 0;
    for (size_t next = 0; next < addresses.size(); ++next)
      if (next == 0 || addresses[next] > addresses[next - 1] + 1 ||
          (addresses[next] - burstStart) * bitWidth(access.type) >= 8 * burstBytes) {
        ++count;
        burstStart = addresses[next];
      }
  }
  return kernel.combiner.empty() ? count : 2 * count;
}

int64_t StageTraffic::packets(const Box &box) const {
  const int64_t chips = chipsOf(kernel);
  int64_t receivedByAll = 0;
  forEachPoint(box, [&](const Shape &point) {
    const int64_t sender = valueAt(kernel.counters[0], point);
    for (int64_t chip = 0; chip < chips; ++chip)
      receivedByAll += chip != sender &&
                       (kernel.counters.size() == 1 || chip == valueAt(kernel.counters[1], point));
  });
  return ceilDiv(packedBytes(kernel.outputs[0].type, receivedByAll),
                 chips * fabric.arch().network.vectorBytes);
}

} // namespace sn::test
