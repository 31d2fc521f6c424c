#include "lib/Mapping/CostModel.h"

#include <algorithm>
#include <cmath>

namespace sn {
namespace {

/// Shorter shares of a sum or a vector spend more on filling the pipeline than they gain.
constexpr double leastSummedPerUnit = 256;
constexpr double leastVectorsPerUnit = 8;
/// A stage's streams bring in about this many vectors a cycle, however many units wait for them.
constexpr double inputVectorsPerStage = 32;
/// A buffer's second slot is what lets its writer run ahead.
constexpr double slotsAhead = 2;

} // namespace

Machine::Machine(const Fabric &fabric, Memory memory)
    : arch(fabric.arch()), pcus(fabric.count(UnitKind::Pcu)), pmus(fabric.count(UnitKind::Pmu)),
      addressGenerators(fabric.count(UnitKind::AddressGenerator)),
      burstBytes(fabric.memory(memory).burstBytes),
      memoryBytesPerCycle(fabric.bytesPerCycle(memory)),
      memoryLatencyCycles(fabric.memory(memory).latencyNs * arch.clockGhz),
      signalCycles(static_cast<double>(arch.network.hopCycles) *
                       (fabric.rows() + fabric.columns()) / 3.0 +
                   static_cast<double>(arch.pcu.stages)),
      launchCycles(arch.launch.totalUs() * 1e3 * arch.clockGhz) {}

void Machine::restrictTo(double pcuShare, double pmuShare, double addressGeneratorShare) {
  auto restrict = [](int64_t &count, double share, int64_t least) {
    count = std::max(least, static_cast<int64_t>(static_cast<double>(count) * share));
  };
  const int64_t ports = arch.pcu.inputPorts + arch.pcu.outputPorts;
  restrict(pcus, pcuShare, 1);
  restrict(pmus, pmuShare, ports);
  restrict(addressGenerators, addressGeneratorShare, ports);
}

std::vector<LoopRole> loopRolesOf(const Kernel &kernel) {
  std::vector<LoopRole> roles;
  for (size_t loop = 0; loop < kernel.loops.size(); ++loop) {
    if (kernel.loops[loop].reduced)
      roles.push_back(LoopRole::Summed);
    else if (kernel.kind != KernelKind::Contract || !kernel.inputs[1].usesLoop(loop))
      roles.push_back(LoopRole::Rows);
    else
      roles.push_back(kernel.inputs[0].usesLoop(loop) ? LoopRole::Batch : LoopRole::Columns);
  }
  return roles;
}

UnitSpeed::UnitSpeed(const Kernel &kernel, const Arch &arch)
    : isSystolic(kernel.kind == KernelKind::Contract),
      lanes(static_cast<double>(arch.pcu.lanes * (isSystolic ? 2 : 1))),
      stages(static_cast<double>(arch.pcu.stages)), efficiency(arch.pcu.efficiency) {
  if (isSystolic) {
    const bool isBf16 =
        kernel.inputs[0].type == DType::BF16 && kernel.inputs[1].type == DType::BF16;
    cyclesPerStep = (isBf16 ? 1 : 1 / arch.pcu.fp32Rate) / efficiency;
    return;
  }
  const int64_t operations = kernel.body.operationCount() + kernel.combiner.operationCount();
  int64_t widestBytes = 4;
  for (const auto *accesses : {&kernel.inputs, &kernel.outputs})
    for (const Access &access : *accesses)
      widestBytes = std::max(widestBytes, byteWidth(access.type));
  cyclesPerStep = std::max(
      static_cast<double>(std::max<int64_t>(ceilDiv(operations, arch.pcu.stages), 1)) / efficiency,
      static_cast<double>(ceilDiv(widestBytes * arch.pcu.lanes, arch.network.vectorBytes)));
}

double UnitSpeed::arrayTiles(double alongLanes, double alongStages) const {
  return std::ceil(alongLanes / lanes) * std::ceil(alongStages / stages);
}

double UnitSpeed::cycles(const Volumes &share) const {
  if (!isSystolic)
    return std::ceil(share.total() / lanes) * cyclesPerStep;
  const double rows = share[LoopRole::Rows];
  const double columns = share[LoopRole::Columns];
  return share[LoopRole::Batch] * std::min(arrayTiles(rows, columns), arrayTiles(columns, rows)) *
         std::max(share[LoopRole::Summed], stages) * cyclesPerStep;
}

double UnitSpeed::parallelism(const Volumes &block) const {
  if (!isSystolic)
    return std::clamp(block.total() / (lanes * leastVectorsPerUnit), 1.0,
                      2 * inputVectorsPerStage * cyclesPerStep);
  const double steps = std::clamp(block[LoopRole::Summed], stages, leastSummedPerUnit);
  const double units = cycles(block) / (steps * cyclesPerStep);
  // A PCU at its peak takes a vector a cycle, and only those along the array's stages share theirs.
  const double sharing =
      std::ceil(std::min(block[LoopRole::Rows], block[LoopRole::Columns]) / stages);
  return std::min(units, inputVectorsPerStage * sharing / efficiency);
}

std::array<double, 2> UnitSpeed::passesOverInputs(const Volumes &share) const {
  const double rows = share[LoopRole::Rows];
  const double columns = share[LoopRole::Columns];
  if (arrayTiles(rows, columns) <= arrayTiles(columns, rows))
    return {std::ceil(columns / stages), std::ceil(rows / lanes)};
  return {std::ceil(columns / lanes), std::ceil(rows / stages)};
}

double UnitSpeed::usualPasses(const Volumes &block, size_t input) const {
  const double other = block[input == 0 ? LoopRole::Columns : LoopRole::Rows];
  // It is sent once per tile of the other operand, but units side by side share a multicast.
  return isSystolic ? std::sqrt(std::ceil(other / lanes)) : 1;
}

double memoryCycles(const Machine &machine, double bytes, double contiguousBytes) {
  const auto burst = static_cast<double>(machine.burstBytes);
  const double waste = std::ceil(contiguousBytes / burst) * burst / contiguousBytes;
  return bytes * waste / machine.memoryBytesPerCycle;
}

void TaskGraph::findDepths(std::vector<int64_t> &depths) {
  // A reader trails its writer by one token's share.
  // Sources start as late as they can, or a short side branch would pile up its blocks.
  readPhases.assign(tasks.size(), 0);
  for (size_t index = channels.size(); index-- > 0;) {
    const Channel &channel = channels[index];
    readPhases[channel.producer] =
        std::min(readPhases[channel.producer], readPhases[channel.consumer] - 1 / channel.tokens);
  }
  for (size_t index = 0; index < channels.size(); ++index) {
    const Channel &channel = channels[index];
    const double ready = readPhases[channel.producer] + 1 / channel.tokens;
    const bool isFirst = index == 0 || channels[index - 1].consumer != channel.consumer;
    readPhases[channel.consumer] = isFirst ? ready : std::max(readPhases[channel.consumer], ready);
  }
  // A load has nothing to wait for, so it too starts as late as its earliest reader allows.
  writePhases.assign(tasks.size(), HUGE_VAL);
  for (const Channel &channel : channels)
    writePhases[channel.producer] =
        std::min(writePhases[channel.producer], readPhases[channel.consumer] - 1 / channel.tokens);
  for (const Channel &channel : channels)
    writePhases[channel.consumer] = readPhases[channel.consumer];
  depths.clear();
  for (const Channel &channel : channels) {
    const double trailing =
        (readPhases[channel.consumer] - writePhases[channel.producer]) * channel.tokens;
    depths.push_back(
        static_cast<int64_t>(std::min(channel.tokens, std::ceil(trailing - 1e-3) + 1)));
  }
}

bool TaskGraph::canFinish(std::span<const int64_t> depths) const {
  // Each stage goes as far through its run as tokens and credits let it, until none moves.
  constexpr double slack = 1e-9;
  constexpr int roundsThatShowProgress = 10'000;
  std::vector<double> done(tasks.size());
  for (int round = 0; round < roundsThatShowProgress; ++round) {
    std::vector<double> allowed(tasks.size(), 1);
    for (size_t index = 0; index < channels.size(); ++index) {
      const auto [producer, consumer, tokens] = channels[index];
      const double written = std::floor((done[producer] + slack) * tokens);
      const double released = std::floor((done[consumer] + slack) * tokens);
      allowed[consumer] = std::min(allowed[consumer], written / tokens);
      allowed[producer] =
          std::min(allowed[producer], (released + static_cast<double>(depths[index])) / tokens);
    }
    if (allowed == done)
      return std::ranges::all_of(done, [](double part) { return part == 1; });
    done = std::move(allowed);
  }
  return true;
}

void TaskGraph::sharePcus(int64_t pcus) {
  double totalWork = 0;
  auto spare = static_cast<double>(pcus);
  for (const Task &task : tasks) {
    totalWork += task.work;
    spare -= task.isPinned ? task.pcus : task.work > 0 ? 1 : 0;
  }
  pcuWeights.assign(tasks.size(), 1);
  for (const Channel &channel : channels)
    pcuWeights[channel.producer] = 1 / channel.tokens;
  double totalWeight = 0;
  for (size_t index = 0; index < tasks.size(); ++index) {
    const double work = tasks[index].work;
    pcuWeights[index] = work > 0 && !tasks[index].isPinned
                            ? std::sqrt(work * (work / totalWork + pcuWeights[index]))
                            : 0;
    totalWeight += pcuWeights[index];
  }
  // Stages that cannot use their share hand the rest back; a few rounds settle it closely enough.
  for (int round = 0; round < 3; ++round) {
    const double perWeight = std::max(0.0, spare) / totalWeight;
    for (size_t index = 0; index < tasks.size(); ++index) {
      if (pcuWeights[index] == 0)
        continue;
      Task &task = tasks[index];
      task.pcus = std::floor(std::min(task.parallelism, 1 + perWeight * pcuWeights[index]));
      if (task.pcus + 1 > task.parallelism) {
        spare -= task.pcus - 1;
        totalWeight -= pcuWeights[index];
        pcuWeights[index] = 0;
      }
    }
  }
}

double TaskGraph::estimateCycles(const Machine &machine) {
  startCycles.assign(tasks.size(), 0);
  finishCycles.assign(tasks.size(), 0);
  double memoryBusy = 0;
  double linksBusy = 0;
  double wholeLoadsDone = 0;
  double end = 0;
  for (size_t index = 0, next = 0; index < tasks.size(); ++index) {
    Task &task = tasks[index];
    const bool isExchange = task.linkCycles > 0;
    const bool isTransfer = task.work == 0 && !isExchange;
    const double latency =
        machine.signalCycles + (isTransfer ? machine.memoryLatencyCycles : 0) +
        (isExchange ? machine.arch.chipLink.latencyNs * machine.arch.clockGhz : 0);
    task.cycles = task.fixedCycles.value_or(isTransfer ? task.memoryCycles
                                                       : task.linkCycles + task.work / task.pcus);
    double duration = task.cycles + task.firings * latency / slotsAhead;
    double start = isTransfer ? wholeLoadsDone : 0;
    double finish = 0;
    for (; next < channels.size() && channels[next].consumer == index; ++next) {
      const auto [producer, consumer, tokens] = channels[next];
      start = std::max(start, startCycles[producer] +
                                  (finishCycles[producer] - startCycles[producer]) / tokens);
      finish = std::max(finish, finishCycles[producer] + task.cycles / tokens);
      // A writer gets only so far ahead before this stage starts; the rest comes at its pace.
      duration = std::max(duration, tasks[producer].cycles * (1 - slotsAhead / tokens));
    }
    memoryBusy += task.memoryCycles;
    linksBusy += task.linkCycles;
    if (isTransfer && task.firings == 1 && start == wholeLoadsDone)
      wholeLoadsDone += task.memoryCycles;
    startCycles[index] = start;
    finishCycles[index] = std::max({finish, start + duration, isTransfer ? memoryBusy : 0,
                                    isExchange ? linksBusy : 0}) +
                          latency;
    end = std::max(end, finishCycles[index]);
  }
  return end;
}

} // namespace sn
