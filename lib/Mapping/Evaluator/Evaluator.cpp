// From a schedule's buffers to its units and its time.

#include "lib/Mapping/Evaluator/Evaluator.h"

#include "lib/Mapping/Evaluator/TransferSplit.h"
#include "runtime/Base/Real.h"
#include "runtime/Program/Collectives.h"

#include <algorithm>
#include <cmath>

namespace sn {
namespace {

using Kind = TaskGraph::Kind;

/// Ports that would shorten the section by less than this, all together, are left idle.
constexpr double negligibleShare = 0.01;
/// A task that takes this share of the section's time may set its pace, and is never negligible.
constexpr double mostNegligibleShare = 0.25;

/// About the least value in `[low, high]` that `suffices`, as `high` does. Its last call is for
/// that.
template <typename Test>
void settleAtLeast(double low, double high, Test suffices) {
  if (suffices(low))
    return;
  for (low = std::max(low, 1.0); high > 1.01 * low;) {
    const double middle = std::sqrt(low * high);
    (suffices(middle) ? high : low) = middle;
  }
  suffices(high);
}

int64_t unitsFor(double portsInUse, double portHeadroom) {
  return static_cast<int64_t>(
      std::clamp(std::ceil(portHeadroom * portsInUse - (portHeadroom - 1) - 1e-9), 1.0, 0x1p40));
}

} // namespace

Evaluator::Evaluator(const SectionProblem &problem, SplitCache &cache)
    : problem(problem), chip(problem.machine()), cache(cache) {
  layout.stages.reserve(problem.stageCount());
  for (size_t stage = 0; stage < problem.stageCount(); ++stage) {
    layout.stages.emplace_back(&arena);
    leastWork += leastWorkOf(problem.nest(stage).kernel, chip.arch);
  }
  for (size_t turns = 1; turns <= TurnPlan::mostTurnsOn(chip.arch); ++turns)
    plans.emplace_back(problem, turns);
}

std::vector<size_t> Evaluator::possibleTurns() const {
  std::vector<size_t> possible;
  for (size_t index = 0; index < plans.size(); ++index)
    if (plans[index].leastPcus() <= chip.pcus &&
        (possible.empty() || plans[index].turns() > plans[possible.back() - 1].turns()))
      possible.push_back(index + 1);
  return possible;
}

void Evaluator::addTask(size_t stage) {
  const Kernel &kernel = problem.nest(stage).kernel;
  Layout::Stage &tiled = layout.stages[stage];
  tiled.task = graph.tasks.size();
  TaskGraph::Task &task = graph.tasks.emplace_back();
  task.latency = chip.signalCycles;
  if (runsOnPcu(kernel.kind)) {
    task.latency += real(chip.arch.pcu.stages);
    return;
  }
  const auto vectorsOf = [&](const Access &access) {
    return bytesThrough(kernel, access, tiled.blocks) / real(chip.arch.network.vectorBytes);
  };
  Transfer &transfer = transfers.emplace_back(Transfer{tiled.task, vectorsOf(kernel.outputs[0])});
  for (size_t port = kernel.readsOffChip(0) ? 1 : 0, read = reads.size();
       port < kernel.inputs.size(); ++port)
    transfer.vectors =
        std::max(transfer.vectors, reads[read - kernel.inputs.size() + port].vectors =
                                       vectorsOf(kernel.inputs[port]));
  if (!kernel.writesOffChip())
    loads[tiled.outputs[0]].writtenVectors = vectorsOf(kernel.outputs[0]);
  if (kernel.kind == KernelKind::Exchange) {
    double iterations = 1;
    for (const Loop &loop : kernel.loops)
      iterations *= real(loop.size);
    task.kind = Kind::Exchange;
    const LinkCost cost = exchangeCost(chip.arch, kernel);
    task.sharedCycles = iterations * linkBytesPerIteration(kernel) * cost.cyclesPerByte();
    task.latency += cost.latencyCycles;
    return;
  }
  task.kind = Kind::OtherTransfer;
  task.sharedCycles =
      chip.memoryCycles(offChipBytes(kernel, tiled.blocks), contiguousBytes(kernel, tiled.blocks),
                        /*isResident=*/false);
  task.latency += chip.memoryLatencyCycles;
}

double Evaluator::streamCyclesOf(const TaskGraph::Task &task) const {
  return task.sharedCycles /
         (task.kind == Kind::Exchange ? 1 : chip.fabric.memory(chip.nearMemory).streamShare);
}

void Evaluator::buildTasks() {
  graph.tasks.clear();
  graph.channels.clear();
  graph.carries.clear();
  reads.clear();
  transfers.clear();
  loads.assign(layout.buffers.size(), {});
  const auto vectorsOf = [&](const Layout::Buffer &buffer) {
    return buffer.tokens * std::ceil(buffer.slotBytes() / real(chip.arch.network.vectorBytes));
  };
  const auto read = [&](size_t index) {
    const Layout::Buffer &buffer = layout.buffers[index];
    graph.channels.push_back({buffer.writerTask, graph.tasks.size(), buffer.tokens});
    reads.push_back({index, vectorsOf(buffer)});
  };
  const auto addTransfer = [&](Kind kind, const Layout::Buffer &buffer) {
    transfers.push_back({graph.tasks.size(), vectorsOf(buffer)});
    graph.tasks.push_back({.kind = kind,
                           .sharedCycles = buffer.memoryCycles,
                           .latency = chip.signalCycles + chip.memoryLatencyCycles});
  };
  for (size_t stage = 0; stage < problem.stageCount(); ++stage) {
    Layout::Stage &tiled = layout.stages[stage];
    tiled.firstTask = graph.tasks.size();
    const size_t firstPort = problem.nest(stage).kernel.readsOffChip(0) ? 1 : 0;
    for (size_t port = firstPort; port < tiled.inputs.size(); ++port)
      if (Layout::Buffer &buffer = layout.buffers[tiled.inputs[port]];
          buffer.isLoaded && buffer.stage == stage && buffer.port == port) {
        buffer.writerTask = graph.tasks.size();
        loads[tiled.inputs[port]].writtenVectors = vectorsOf(buffer);
        addTransfer(Kind::Load, buffer);
      }
    std::ranges::for_each(std::span(tiled.inputs).subspan(firstPort), read);
    addTask(stage);
    for (const size_t index : tiled.outputs) {
      layout.buffers[index].writerTask = tiled.task;
      if (layout.buffers[index].isStored) {
        layout.buffers[index].storeTask = graph.tasks.size();
        read(index);
        addTransfer(Kind::OtherTransfer, layout.buffers[index]);
      }
    }
    for (TaskGraph::Task &task : std::span(graph.tasks).subspan(tiled.firstTask))
      task.turn = plan().turnOf(stage);
  }
}

double Evaluator::roughCycles() const {
  double memory = 0;
  double links = 0;
  for (const Transfer &transfer : transfers) {
    const TaskGraph::Task &task = graph.tasks[transfer.task];
    (task.kind == Kind::Exchange ? links : memory) += task.sharedCycles;
  }
  return std::max({1.0, leastWork / real(chip.pcus), memory, links});
}

void Evaluator::allocateAddressGenerators() {
  const auto fitWithin = [&](double cycles) {
    int64_t units = 0;
    for (const auto [index, vectors] : transfers) {
      const double own = std::max(streamCyclesOf(graph.tasks[index]), negligibleCycles[index]);
      units += layout.tasks[index].units =
          unitsFor(vectors / std::max(own, cycles), chip.portHeadroom);
    }
    return units <= chip.addressGenerators;
  };
  if (transfers.empty())
    return;
  settleAtLeast(0, std::ranges::max(transfers, {}, &Transfer::vectors).vectors, fitWithin);
  for (const auto [index, vectors] : transfers)
    graph.tasks[index].cycles =
        std::max(streamCyclesOf(graph.tasks[index]), vectors / real(layout.tasks[index].units));
}

int64_t Evaluator::setPmusFor(double cycles) {
  const auto timeOf = [&](size_t task) {
    return std::max({graph.tasks[task].cycles, negligibleCycles[task], cycles});
  };
  for (BufferLoad &load : loads)
    load.reading = 0;
  for (size_t channel = 0; channel < reads.size(); ++channel)
    loads[reads[channel].buffer].reading +=
        reads[channel].vectors /
        (timeOf(graph.channels[channel].consumer) * real(chip.arch.pmu.readPorts));
  int64_t pmus = 0;
  for (size_t index = 0; index < loads.size(); ++index) {
    Layout::Buffer &buffer = layout.buffers[index];
    const BufferLoad &load = loads[index];
    // A PMU with less than a vector of each slot would send part-filled ones.
    const double ports =
        std::min(std::max(load.reading, load.writtenVectors / timeOf(buffer.writerTask)),
                 buffer.slotBytes() / real(chip.arch.network.vectorBytes) / chip.portHeadroom);
    pmus += buffer.pmus = std::max(load.forCapacity, unitsFor(ports, chip.portHeadroom));
  }
  return pmus;
}

/// If PMUs are short, the tasks that are fastest give up their ports first.
void Evaluator::allocatePmus() {
  double allVectors = 1;
  for (size_t index = 0; index < loads.size(); ++index) {
    loads[index].forCapacity = layout.buffers[index].pmus;
    allVectors += loads[index].writtenVectors;
  }
  for (const Read &read : reads)
    allVectors += read.vectors;
  settleAtLeast(0, allVectors, [&](double cycles) { return setPmusFor(cycles) <= chip.pmus; });

  const auto slowTo = [&](size_t task, double cycles) {
    graph.tasks[task].cycles = std::max(graph.tasks[task].cycles, cycles);
  };
  for (size_t index = 0; index < loads.size(); ++index) {
    const Layout::Buffer &buffer = layout.buffers[index];
    slowTo(buffer.writerTask, loads[index].writtenVectors / real(buffer.pmus));
    loads[index].reading = 0;
  }
  // Readers share the ports, so the last of them ends only after the reading of all.
  const double readPorts = real(chip.arch.pmu.readPorts);
  for (size_t channel = 0; channel < reads.size(); ++channel) {
    const auto [buffer, vectors] = reads[channel];
    loads[buffer].reading += vectors / (readPorts * real(layout.buffers[buffer].pmus));
    slowTo(graph.channels[channel].consumer, loads[buffer].reading);
  }
}

/// A section of few units is placed in a small area.
void Evaluator::shortenSignals() {
  int64_t units = 0;
  for (const Layout::Task &task : layout.tasks)
    units += task.units;
  for (const Layout::Buffer &buffer : layout.buffers)
    units += buffer.pmus;
  const double saved = chip.signalCycles - chip.signalCyclesAmong(real(units));
  for (TaskGraph::Task &task : graph.tasks)
    task.latency -= saved;
}

/// Spare capacity lets stages run ahead of those that start late. Small buffers get theirs first.
void Evaluator::deepenBuffers() {
  if (problem.trips() > 1) {
    graph.findDepthsForLooping(wantedDepths);
  } else {
    graph.time(TaskGraph::Buffers::Unbounded);
    graph.findWantedDepths(wantedDepths);
  }
  double mostBytes = 1;
  for (size_t channel = 0; channel < reads.size(); ++channel) {
    const Layout::Buffer &buffer = layout.buffers[reads[channel].buffer];
    int64_t &depth = loads[reads[channel].buffer].wantedDepth;
    depth = std::max(depth, buffer.pinnedDepth != 0 ? buffer.depth
                                                    : static_cast<int64_t>(wantedDepths[channel]));
    mostBytes = std::max(mostBytes, buffer.slotBytes() * real(depth));
  }
  const auto depthWith = [&](size_t index, double extraBytes) {
    const Layout::Buffer &buffer = layout.buffers[index];
    // What its PMUs hold anyway costs nothing.
    const double held = real(chip.arch.pmu.capacityBytes()) / buffer.widthBytes /
                        std::ceil(buffer.slotElements / real(buffer.pmus));
    double depth = std::min(std::max(held, real(buffer.depth) + extraBytes / buffer.slotBytes()),
                            real(loads[index].wantedDepth));
    // Memory serves the loads of earlier stages first, and results pile up until it is free.
    if (buffer.isStored && buffer.pinnedDepth == 0 && problem.trips() == 1 &&
        graph.isMemoryScarce())
      depth = std::max(depth, std::min(held, buffer.tokens));
    return std::max(buffer.depth, static_cast<int64_t>(depth));
  };
  const auto pmusWith = [&](size_t index, double extraBytes) {
    const Layout::Buffer &buffer = layout.buffers[index];
    return std::max(buffer.pmus, pmusToHold(chip.arch, buffer, depthWith(index, extraBytes)));
  };
  double extraBytes = 0;
  settleAtLeast(1, 4 * mostBytes, [&](double divisor) {
    extraBytes = std::floor(mostBytes / divisor);
    int64_t pmus = 0;
    for (size_t index = 0; index < loads.size(); ++index)
      pmus += pmusWith(index, extraBytes);
    return pmus <= chip.pmus;
  });
  for (size_t index = 0; index < loads.size(); ++index) {
    const int64_t pmus = pmusWith(index, extraBytes);
    layout.buffers[index].depth = depthWith(index, extraBytes);
    layout.buffers[index].pmus = pmus;
  }
  copyDepthsToChannels();
}

const Layout &Evaluator::evaluate(const Schedule &schedule, Interleaving interleaving) {
  layout.interleaving = interleaving;
  planBuffers(schedule);
  layout.firings = 0;
  for (size_t stage = 0; stage < problem.stageCount(); ++stage) {
    double firings = 1;
    for (const size_t loop : layout.stages[stage].tiledLoops)
      firings *= real(
          ceilDiv(problem.nest(stage).kernel.loops[loop].size, layout.stages[stage].blocks[loop]));
    layout.firings += firings;
  }
  layout.cycles = roughCycles();
  layout.fits = layout.leastPmus <= chip.pmus && layout.deadlockedBuffers == 0;
  if (!layout.fits)
    return layout;

  graph.connect(layout.cycles);
  layout.tasks.assign(graph.tasks.size(), {});
  // A task delays the section by the time of one of its tokens, unless it sets the pace.
  negligibleCycles.clear();
  for (const TaskGraph::Task &task : graph.tasks)
    negligibleCycles.push_back(
        (layout.cycles + problem.launchCycles()) *
        std::min(mostNegligibleShare, negligibleShare * task.tokens / real(std::ssize(transfers))));
  arrangeBuffers();
  allocateAddressGenerators();
  allocatePcus(plan());
  allocatePmus();
  shortenSignals();
  findCarries();
  deepenBuffers();
  layout.cycles = timeCalls();
  for (size_t task = 0; task < graph.tasks.size(); ++task)
    layout.tasks[task].cycles = graph.tasks[task].cycles;
  return layout;
}

std::vector<double> Evaluator::promiseOfAxes() const {
  std::vector<double> ofBuffers(layout.buffers.size());
  for (size_t index = 0; index < reads.size(); ++index) {
    const TaskGraph::Channel &channel = graph.channels[index];
    const size_t buffer = reads[index].buffer;
    ofBuffers[buffer] =
        layout.fits ? std::max(ofBuffers[buffer], std::min(graph.tasks[channel.producer].cycles,
                                                           graph.tasks[channel.consumer].cycles) /
                                                      channel.tokens)
                    : pmusFilledBy(layout.buffers[buffer]);
  }
  std::vector<double> promise(problem.axisSizes().size());
  for (size_t index = 0; index < ofBuffers.size(); ++index) {
    const Layout::Buffer &buffer = layout.buffers[index];
    const SectionProblem::Stage &stage = problem.stage(buffer.stage);
    const uint32_t loops = buffer.isLoaded ? stage.inputs[buffer.port].usedLoops
                                           : stage.outputs[buffer.port].sharedLoops;
    for (size_t loop = 0; loop < stage.axes.size(); ++loop)
      if ((loops >> loop & 1) != 0)
        promise[stage.axes[loop]] += ofBuffers[index];
  }
  return promise;
}

} // namespace sn
