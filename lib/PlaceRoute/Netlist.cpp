#include "sn/PlaceRoute/Netlist.h"

#include "dialects/Flow/Turns.h"
#include "runtime/Base/Real.h"

#include <algorithm>
#include <numeric>

namespace sn {
namespace {

int64_t elementsPerPmu(const PipelineBuffer &buffer) {
  return ceilDiv(buffer.slotElements, buffer.pmus);
}

/// Per unit.
std::vector<Range> findTouchedPmus(std::span<const Range> addressesOfUnit,
                                   const PipelineBuffer &buffer) {
  const int64_t perPmu = elementsPerPmu(buffer);
  std::vector<Range> touched;
  for (const Range addresses : addressesOfUnit) {
    const Range pmus{addresses.begin / perPmu,
                     std::min(ceilDiv(addresses.end, perPmu), buffer.pmus)};
    if (addresses.size() > 0 && pmus.size() > 0) {
      touched.push_back(pmus);
      continue;
    }
    // A share that is all padding still takes tokens, from the PMU nearest to its addresses.
    const int64_t nearest = std::min(pmus.begin, buffer.pmus - 1);
    touched.push_back({nearest, nearest + 1});
  }
  return touched;
}

/// Widens ranges over the gaps between them, until together they cover all `count` PMUs.
void closeGaps(std::vector<Range> &ranges, int64_t count) {
  std::vector<Range *> sorted;
  sorted.reserve(ranges.size());
  for (Range &range : ranges)
    sorted.push_back(&range);
  std::ranges::stable_sort(sorted, {}, &Range::begin);
  Range *furthest = sorted.front();
  furthest->begin = 0;
  for (Range *range : sorted) {
    furthest->end = std::max(furthest->end, range->begin);
    if (range->end > furthest->end)
      furthest = range;
  }
  furthest->end = count;
}

/// Units that differ only in loops that the access ignores move the same data.
double distinctShares(const SectionStage &stage, const Access &access) {
  int64_t shares = 1;
  for (size_t loop = 0; loop < stage.split.size(); ++loop)
    if (access.usesLoop(loop))
      shares *= stage.split[loop];
  return static_cast<double>(shares);
}

Connection connect(const Pipeline &pipeline, const Arch &arch, size_t stageIndex, size_t port,
                   bool writes) {
  const SectionStage &stage = pipeline.stages[stageIndex];
  const Access &access = (writes ? stage.kernel.outputs : stage.kernel.inputs)[port];
  const auto buffer = static_cast<size_t>((writes ? stage.outputs : stage.inputs)[port]);
  const double load = static_cast<double>((writes ? stage.outputBytes : stage.inputBytes)[port]) /
                      static_cast<double>(std::max<int64_t>(stage.expectedCycles, 1)) /
                      static_cast<double>(arch.network.linkBytesPerCycle());
  const double shares = writes ? static_cast<double>(stage.units()) : distinctShares(stage, access);
  return {.stage = stageIndex,
          .buffer = buffer,
          .writes = writes,
          .stagePort = static_cast<int>(port),
          .load = load,
          .loadPerUnit = load / shares};
}

/// What one connection's units touch of a slot.
struct Reach {
  /// Per unit.
  std::vector<Range> addresses;
  /// The load that stays local if the units lie in the order of these addresses.
  double gain = 0;
};

Reach findReach(const Pipeline &pipeline, const Connection &connection,
                std::span<const std::vector<Range>> shares) {
  const Kernel &kernel = pipeline.stages[connection.stage].kernel;
  const Access &access = (connection.writes ? kernel.outputs : kernel.inputs)[connection.stagePort];
  Reach reach;
  double spanned = 0;
  for (const std::vector<Range> &share : shares)
    spanned += real(reach.addresses.emplace_back(touchedAddresses(kernel, access, share)).size());
  const double ofAll = real(std::ranges::max(reach.addresses, {}, &Range::end).end -
                            std::ranges::min(reach.addresses, {}, &Range::begin).begin);
  reach.gain = connection.load * (1 - spanned / real(std::ssize(shares)) / std::max(ofAll, 1.0));
  return reach;
}

/// Returns the stage's line, and completes its connections.
std::vector<int64_t> lineUp(const Pipeline &pipeline, const SectionStage &stage,
                            std::span<Connection> connections) {
  std::vector<int64_t> line(static_cast<size_t>(stage.units()));
  std::iota(line.begin(), line.end(), 0);
  std::vector<std::vector<Range>> shares;
  for (const int64_t unit : line)
    shares.push_back(shareOf(stage, unit));
  std::vector<Reach> reaches;
  for (const Connection &connection : connections)
    reaches.push_back(findReach(pipeline, connection, shares));
  std::vector<const Reach *> byGain;
  for (const Reach &reach : reaches)
    byGain.push_back(&reach);
  std::ranges::stable_sort(byGain, {}, &Reach::gain);
  for (const Reach *reach : byGain)
    std::ranges::stable_sort(line, {}, [&](int64_t unit) { return reach->addresses[unit].begin; });
  for (size_t index = 0; Connection &connection : connections) {
    const PipelineBuffer &buffer = pipeline.buffers[connection.buffer];
    const std::vector<Range> touched = findTouchedPmus(reaches[index++].addresses, buffer);
    for (const int64_t unit : line)
      connection.pmusOfUnit.push_back(touched[unit]);
    if (connection.writes)
      closeGaps(connection.pmusOfUnit, buffer.pmus);
  }
  return line;
}

} // namespace

std::vector<Range> shareOf(const SectionStage &stage, int64_t unit) {
  std::vector<Range> share(stage.split.size());
  for (size_t loop = share.size(); loop-- > 0;) {
    const int64_t parts = stage.split[loop];
    const int64_t block = stage.kernel.loops[loop].block;
    const int64_t part = unit % parts;
    share[loop] = {part * block / parts, (part + 1) * block / parts};
    unit /= parts;
  }
  return share;
}

Circuit findCircuit(const Pipeline &pipeline, const Arch &arch) {
  Circuit circuit;
  std::vector<Connection> &connections = circuit.connections;
  std::vector<int> readers(pipeline.buffers.size());
  const std::vector<FirstPorts> ports = firstPortsOf(pipeline);
  const std::vector<size_t> busyTurns = busyTurnsOf(pipeline);
  for (size_t stage = 0; stage < pipeline.stages.size(); ++stage) {
    const Kernel &kernel = pipeline.stages[stage].kernel;
    const size_t first = connections.size();
    for (size_t port = 0; port < kernel.inputs.size(); ++port) {
      if (kernel.readsOffChip(port))
        continue;
      Connection &read = connections.emplace_back(connect(pipeline, arch, stage, port, false));
      read.pmuPort = readers[read.buffer]++;
    }
    if (!kernel.writesOffChip())
      for (size_t port = 0; port < kernel.outputs.size(); ++port)
        connections.push_back(connect(pipeline, arch, stage, port, true));
    for (Connection &connection : std::span(connections).subspan(first)) {
      connection.unitPort =
          connection.stagePort + (connection.writes ? ports[stage].output : ports[stage].input);
      connection.busyTurn = busyTurns[stage];
    }
    circuit.lines.push_back(
        lineUp(pipeline, pipeline.stages[stage], std::span(connections).subspan(first)));
  }
  return circuit;
}

Section configureUnits(const Pipeline &pipeline, const Placement &placement) {
  Section section{.overlapsIterations = pipeline.overlapsIterations};
  const std::vector<FirstPorts> ports = firstPortsOf(pipeline);
  for (int64_t index = 0; const SectionStage &stage : pipeline.stages) {
    section.kernels.push_back(stage.kernel);
    for (int64_t unit = 0; Seat seat : placement.stages[index])
      section.units.push_back(
          {seat, index, index, shareOf(stage, unit++), stage.argument(), ports[index]});
    ++index;
  }
  section.stages.resize(pipeline.stages.size());
  for (int64_t index = 0; const PipelineBuffer &buffer : pipeline.buffers) {
    for (int64_t begin = 0; Seat seat : placement.buffers[index]) {
      const int64_t end = std::min(begin + elementsPerPmu(buffer), buffer.slotElements);
      section.pmus.push_back({seat.site, index, buffer.type, {begin, end}, buffer.depth});
      begin = end;
    }
    ++index;
  }
  return section;
}

} // namespace sn
