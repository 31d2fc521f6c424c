#include "runtime/Session/SectionFigures.h"

#include "runtime/Base/Real.h"
#include "runtime/Program/SeatCounts.h"
#include "runtime/Sim/Streams.h"
#include "runtime/System/SystemStep.h"

#include <cmath>
#include <set>

namespace sn {
namespace {

constexpr size_t linksListed = 64;

/// The sum of `figure(timing)` over all executions.
template <typename Figure>
double total(std::span<const AlikeCalls> calls, Figure figure) {
  double sum = 0;
  for (const AlikeCalls &alike : calls)
    sum += static_cast<double>(alike.count) * figure(*alike.timing);
  return sum;
}

StageReport reportStage(const Netlist &netlist, size_t index, std::span<const AlikeCalls> calls) {
  const auto sum = [&](auto figure) {
    return total(calls, [&](const SectionTiming &timing) {
      return static_cast<double>(std::invoke(figure, timing.stages[index]));
    });
  };
  const StageLabel &label = netlist.section->stages[index];
  StageReport report{.name = label.name,
                     .kind = netlist.stages[index].kernel->kind,
                     .operators = label.operators,
                     .units = std::ssize(netlist.stages[index].units),
                     .firings = reportedCount(sum(&StageTiming::firings)),
                     .flops = std::round(sum(&StageTiming::flops)),
                     .offChipBytes =
                         std::round(sum(&StageTiming::readBytes) + sum(&StageTiming::writtenBytes)),
                     .inputStallCycles = reportedCount(sum(&StageTiming::inputStallCycles)),
                     .outputStallCycles = reportedCount(sum(&StageTiming::outputStallCycles))};
  double busy = 0;
  double longest = 0;
  for (size_t limit = 0; limit < StageTiming().busyCycles.size(); ++limit) {
    const double cycles = sum([&](const StageTiming &stage) { return stage.busyCycles[limit]; });
    busy += cycles;
    if (cycles > longest) {
      longest = cycles;
      report.limit = static_cast<Limit>(limit);
    }
  }
  report.busyCycles = reportedCount(busy);
  return report;
}

/// The buffer must have a writer.
BufferReport reportBuffer(const Netlist &netlist, const Buffer &buffer,
                          std::span<const AlikeCalls> calls) {
  BufferReport report{.writer = static_cast<int64_t>(buffer.writer->stage),
                      .pmus = std::ssize(buffer.pmus),
                      .depth = buffer.depth,
                      .slotBytes = packedBytes(buffer.type, buffer.slotElements)};
  const auto connect = [&](PortId id) {
    const double bytes = std::round(total(calls, [&](const SectionTiming &timing) {
      return timing.stages[id.stage].bufferBytes[id.port];
    }));
    const Port &port = netlist.port(id);
    report.connections.push_back({static_cast<int64_t>(id.stage), port.isOutput, bytes, port.hops});
    return bytes;
  };
  report.traffic.writtenBytes = connect(*buffer.writer);
  for (const PortId reader : buffer.readers) {
    report.readers.push_back(static_cast<int64_t>(reader.stage));
    report.traffic.readBytes += connect(reader);
  }
  return report;
}

std::vector<LinkReport> reportLinks(const Netlist &netlist, const Fabric &fabric,
                                    std::span<const AlikeCalls> calls, int64_t executionCycles) {
  std::map<size_t, double> bytes;
  for (const AlikeCalls &alike : calls)
    for (const auto &[link, itsBytes] : alike.timing->linkBytes)
      bytes[link] += static_cast<double>(alike.count) * itsBytes;
  std::vector<std::pair<size_t, double>> busiest(std::min(bytes.size(), linksListed));
  std::ranges::partial_sort_copy(bytes, busiest, [](const auto &left, const auto &right) {
    return std::pair(-left.second, left.first) < std::pair(-right.second, right.first);
  });
  const double capacity = static_cast<double>(executionCycles) *
                          static_cast<double>(fabric.arch().network.linkBytesPerCycle());
  std::vector<LinkReport> links;
  for (const auto &[link, itsBytes] : busiest) {
    int64_t streams = 0;
    for (const Stage &stage : netlist.stages)
      for (const Port &port : stage.ports)
        streams += std::ranges::any_of(port.routes, [&](const RouteTree &route) {
          return std::ranges::find(route.branches, link, &RouteTree::Branch::link) !=
                 route.branches.end();
        });
    links.push_back({LinkNumbering(fabric).siteOf(link), LinkNumbering::directionOf(link), streams,
                     std::round(itsBytes), std::min(itsBytes / capacity, 1.0)});
  }
  return links;
}

} // namespace

SectionReport describeSection(const Netlist &netlist, const Fabric &fabric) {
  const Section &section = *netlist.section;
  SectionReport report{.name = section.name,
                       .type = section.type,
                       .rule = section.rule,
                       .operators = section.operators,
                       .pmus = std::ssize(section.pmus)};
  const SeatCounts seats = countSeats(section);
  report.pcus = seats.pcus;
  report.addressGenerators = seats.addressGenerators;
  std::set<int64_t> tiles;
  for (const StageUnit &unit : section.units)
    tiles.insert(fabric.tileOf(unit.seat.site));
  for (const Pmu &pmu : section.pmus)
    tiles.insert(fabric.tileOf(pmu.site));
  report.tiles.assign(tiles.begin(), tiles.end());
  return report;
}

void addFigures(SectionReport &section, const Netlist &netlist, const Fabric &fabric, int64_t chips,
                std::span<const AlikeCalls> calls) {
  for (size_t stage = 0; stage < netlist.stages.size(); ++stage) {
    section.stages.push_back(reportStage(netlist, stage, calls));
    section.flops += real(chips) * section.stages.back().flops;
    if (!usesMemory(section.stages.back().kind))
      continue;
    for (const AlikeCalls &alike : calls) {
      const bool inHbm = alike.memories[netlist.stages[stage].argument] == Memory::Hbm;
      Traffic &traffic = inHbm ? section.hbm : section.ddr;
      const double times = real(chips) * static_cast<double>(alike.count);
      traffic.readBytes += std::round(times * alike.timing->stages[stage].readBytes);
      traffic.writtenBytes += std::round(times * alike.timing->stages[stage].writtenBytes);
    }
  }
  for (const Buffer &buffer : netlist.buffers)
    if (buffer.writer)
      section.buffers.push_back(reportBuffer(netlist, buffer, calls));
  section.links = reportLinks(netlist, fabric, calls, section.executionCycles);
}

} // namespace sn
