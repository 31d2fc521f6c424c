#include "runtime/Session/Reporter.h"

#include "runtime/Base/Real.h"
#include "runtime/Program/Widening.h"
#include "runtime/Session/Replicas.h"
#include "runtime/Session/SectionEnergy.h"
#include "runtime/Session/SectionFigures.h"

#include <cmath>

namespace sn {
namespace {

/// Of the program's contractions, and at least that of BF16.
double fastestRateOf(const Program &program) {
  double rate = 1;
  for (const Section &section : program.sections)
    for (const Kernel &kernel : section.kernels)
      if (kernel.kind == KernelKind::Contract)
        rate = std::max(rate, rateOf(kernel, program.arch.pcu));
  return rate;
}

class Reporter {
public:
  explicit Reporter(LoadedProgram &loaded) : loaded(loaded), program(loaded.program()) {}

  void addTimes(const Graph &graph, std::span<const size_t> numbers, StepTimes times) {
    report.cycles = times.cycles;
    report.transfers = std::move(times.transfers);
    report.pipelineStages = std::move(times.pipelineStages);
    for (size_t index = 0; index < numbers.size(); ++index)
      addLaunch(graph.launches[numbers[index]], times.launches[index]);
  }

  /// Each launch gets an equal part of `count`, for the start of its first execution.
  void addFirings(int64_t count) {
    for (size_t index = 0; index < launches.size(); ++index) {
      const int64_t share =
          (count - std::ssize(report.firings)) / static_cast<int64_t>(launches.size() - index);
      if (share <= 0 || launches[index]->iterations.empty())
        continue;
      const auto start = static_cast<double>(report.launches[index].executionStartCycle());
      for (const FiringReport &firing :
           loaded.firings(loaded.executionsOf(*launches[index]).front(), share))
        report.firings.push_back({static_cast<int64_t>(index), firing.stage, firing.firing,
                                  start + firing.startCycle, start + firing.endCycle});
    }
  }

  Report finish(const Graph &graph) {
    for (const auto &[section, index] : reportIndex)
      completeSection(report.sections[index], loaded.netlist(section), calls[index]);
    addTiles();
    addUpEnergy();
    for (const DeviceTensor &input : graph.inputs)
      report.inputBytes += byteSize(input);
    for (const auto *tensors : {&graph.outputs, &graph.checks, &graph.sideOutputs})
      for (const DeviceTensor &output : *tensors)
        report.outputBytes += byteSize(output);
    const Fabric &fabric = loaded.fabric();
    const auto chips = static_cast<double>(program.allChips());
    report.program = program.name;
    report.graph = graph.name;
    report.arch = program.arch;
    report.chips = program.allChips();
    report.tilesPerChip = program.tiles;
    report.extents = loaded.extents();
    report.seconds = static_cast<double>(report.cycles) / program.arch.cyclesPerSecond();
    report.transferSeconds = static_cast<double>(report.inputBytes + report.outputBytes) /
                             (program.arch.pcie.gigabytesPerSecond * 1e9);
    report.peakFlopsPerSecond = chips * fabric.peakFlopsPerSecond();
    report.peakNarrowFlopsPerSecond = report.peakFlopsPerSecond * fastestRateOf(program);
    report.peakOffChipBytesPerSecond =
        chips * (fabric.peakBytesPerCycle(Memory::Ddr) + fabric.peakBytesPerCycle(Memory::Hbm)) *
        program.arch.cyclesPerSecond();
    return std::move(report);
  }

private:
  void addLaunch(const Launch &launch, LaunchReport times) {
    const auto [entry, isNew] = reportIndex.try_emplace(launch.section, report.sections.size());
    if (isNew) {
      report.sections.push_back(describeSection(loaded.netlist(launch.section), loaded.fabric()));
      calls.emplace_back();
    }
    for (const Execution &execution : loaded.executionsOf(launch)) {
      const SectionTiming &timing = loaded.timing(execution, {});
      std::vector<AlikeCalls> &known = calls[entry->second];
      auto alike = std::ranges::find(known, &timing, &AlikeCalls::timing);
      if (alike == known.end())
        alike = known.insert(alike, {&timing, execution.memories});
      ++alike->count;
    }
    SectionReport &section = report.sections[entry->second];
    section.calls += times.iterations;
    ++section.launches;
    section.dispatchCycles += times.dispatchCycles;
    addPhases(section, times);
    reportedCount(static_cast<double>(section.cycles())); // Throws before the sums can overflow.
    times.section = static_cast<int64_t>(entry->second);
    report.launches.push_back(times);
    launches.push_back(&launch);
  }

  static void addPhases(auto &sum, const LaunchReport &launch) {
    sum.programLoadCycles += launch.programLoadCycles;
    sum.argumentLoadCycles += launch.argumentLoadCycles;
    sum.executionCycles += launch.executionCycles;
  }

  void completeSection(SectionReport &section, const Netlist &netlist,
                       std::span<const AlikeCalls> its) {
    addFigures(section, netlist, loaded.fabric(), program.chips, its);
    addEnergy(section, netlist, its);
    report.flops += section.flops;
    report.offChipBytes += section.ddr.bytes() + section.hbm.bytes();
  }

  /// Of the tiles in use on so many chips.
  double staticJoules(int64_t chips, int64_t cycles) const {
    return prices.staticWatts() * real(chips * program.tiles) / real(program.arch.tiles) *
           real(cycles) / program.arch.cyclesPerSecond();
  }

  void addEnergy(SectionReport &section, const Netlist &netlist,
                 std::span<const AlikeCalls> its) const {
    for (const AlikeCalls &alike : its) {
      const double times = real(program.chips) * real(alike.count);
      for (size_t stage = 0; const Energy &energy : energyOfStages(
                                 netlist, *alike.timing, alike.memories, program.arch, prices)) {
        section.stages[stage++].joules += times * totalOf(energy);
        addTo(section.energy, energy, times);
      }
    }
    section.energy[Consumer::Static] = staticJoules(program.chips, section.cycles());
  }

  void addUpEnergy() {
    for (size_t consumer = 0; consumer < consumerNames.size(); ++consumer)
      report.energy[static_cast<Consumer>(consumer)] = 0;
    for (const SectionReport &section : report.sections)
      addTo(report.energy, section.energy);
    for (const TransferReport &transfer : report.transfers)
      addTo(report.energy, transfer.energy);
    // Chips that wait draw it too.
    report.energy[Consumer::Static] = staticJoules(program.allChips(), report.cycles);
  }

  void addTiles() {
    std::map<std::pair<int64_t, int64_t>, TileReport> byPipelineStage;
    for (const LaunchReport &launch : report.launches)
      for (const int64_t tile : report.sections[static_cast<size_t>(launch.section)].tiles)
        addPhases(byPipelineStage[{launch.pipelineStage, tile}], launch);
    for (int64_t chip = 0; chip < program.allChips(); ++chip)
      for (int64_t tile = 0; tile < program.tiles; ++tile) {
        TileReport &added =
            report.tiles.emplace_back(byPipelineStage[{chip / program.chips, tile}]);
        added.chip = chip;
        added.tile = tile;
        added.idleCycles = report.cycles - added.programLoadCycles - added.argumentLoadCycles -
                           added.executionCycles;
      }
  }

  LoadedProgram &loaded;
  const Program &program;
  Prices prices{program.arch};
  Report report;
  /// From the program's sections to the report's.
  std::map<int64_t, size_t> reportIndex;
  /// Per section, and per launch, of the report.
  std::vector<std::vector<AlikeCalls>> calls;
  std::vector<const Launch *> launches;
};

ReductionReport describeReduction(const Program &program, const Replication &replication,
                                  const StepTimes &times) {
  const NodeLayout layout(program, replication.replicas);
  ReductionReport reduction{.replicas = replication.replicas,
                            .nodes = layout.groups * layout.nodesPerReplica,
                            .onRdu = replication.reduceOnRdu,
                            .startCycle = times.reductionStartCycle.value_or(times.cycles),
                            .phases = times.reductionPhases};
  for (const Resident &resident : program.residents)
    if (isWeightGradient(resident))
      reduction.bytes += byteSize(resident.tensor);
  return reduction;
}

} // namespace

SystemStep systemStepOf(LoadedProgram &loaded, const Graph &graph, const StepOptions &step) {
  Replicas replicas;
  if (step.replication) {
    checkReplication(loaded.program(), *step.replication);
    replicas = {step.replication->replicas, step.replication->reduceOnRdu};
  }
  return {loaded, graph, step.sectionTypes, replicas};
}

Report reportStep(LoadedProgram &loaded, const Graph &graph, const StepOptions &step,
                  int64_t maxFirings, StepProgress &progress) {
  const auto timer = [&](const Execution &execution, size_t launch) -> const SectionTiming & {
    progress.reach(graph, launch, execution.firstIteration);
    return loaded.timing(execution, progress.poll());
  };
  const SystemStep system = systemStepOf(loaded, graph, step);
  StepTimes times = system.simulate(timer);
  std::optional<ReductionReport> reduction;
  if (step.replication && (reduces(step) || times.reductionStartCycle)) {
    reduction = describeReduction(loaded.program(), *step.replication, times);
    const StepTimes alone = SystemStep(loaded, graph, step.sectionTypes, {}).simulate(timer);
    reduction->exposedCycles = std::max<int64_t>(times.cycles - alone.cycles, 0);
  }
  Reporter reporter(loaded);
  reporter.addTimes(graph, system.launches(), std::move(times));
  reporter.addFirings(maxFirings);
  Report report = reporter.finish(graph);
  report.reduction = std::move(reduction);
  return report;
}

} // namespace sn
