#include "runtime/Session/Explainer.h"

#include "runtime/Profile/Analysis.h"
#include "runtime/Profile/Causes.h"
#include "runtime/Program/Transfers.h"
#include "runtime/Session/Reporter.h"

#include <limits>

namespace sn {
namespace {

/// By `Memory`.
using MemoryCycles = std::array<double, 2>;

double longest(const MemoryCycles &cycles) { return std::ranges::max(cycles); }

/// Otherwise more of the resource would change nothing, and need not be simulated.
bool everWaitsFor(Resource resource, const SectionTiming &timing, const Execution &execution) {
  for (const Memory memory : {Memory::Ddr, Memory::Hbm})
    if (resource == resourceOf(memory) && std::ranges::count(execution.memories, memory) == 0)
      return false;
  return std::ranges::any_of(timing.stages, [&](const StageTiming &stage) {
    if (resource == Resource::BufferDepth)
      return stage.outputStallCycles > 0;
    const std::optional<Limit> limit = limitOf(resource);
    return limit && stage.busyCycles[static_cast<size_t>(*limit)] > 0;
  });
}

/// The bytes that any mapping must move on one chip: each weight, input and output once, as far as
/// the step touches it.
class NeededBytes {
public:
  NeededBytes(const Program &program, const Graph &graph) {
    const auto add = [](Tensors &tensors, const Region &region) {
      if (region.bytes > 0)
        tensors[{region.space(), region.end()}] = {region.address,
                                                   static_cast<double>(region.bytes)};
    };
    for (const Resident &resident : program.residents) {
      // A gradient is on its way to the optimizer, like any other temporary.
      if (resident.role == Resident::Role::Gradient)
        continue;
      add(toRead, resident.filledRegion());
      add(toWrite, resident.filledRegion());
      for (const Region &copy : resident.copies)
        add(toRead, copy.first(resident.filledRegion().bytes));
    }
    for (const DeviceTensor &input : graph.inputs)
      add(toRead, input.region.first(byteSize(input)));
    for (const DeviceTensor &output : graph.outputs)
      add(toWrite, output.region.first(byteSize(output)));
  }

  /// The part of a stage's traffic that no earlier one has seen to.
  double take(const Region &region, const Traffic &traffic) {
    return take(toRead, region, traffic.readBytes) + take(toWrite, region, traffic.writtenBytes);
  }

private:
  struct Tensor {
    int64_t address = 0;
    double bytesLeft = 0;
  };
  /// By end address.
  using Tensors = std::map<std::pair<Region::Space, int64_t>, Tensor>;

  static double take(Tensors &tensors, const Region &region, double bytes) {
    double taken = 0;
    for (auto next = tensors.upper_bound({region.space(), region.address});
         next != tensors.end() && next->first.first == region.space() &&
         next->second.address < region.end();
         ++next) {
      const double part = std::min(next->second.bytesLeft, bytes - taken);
      next->second.bytesLeft -= part;
      taken += part;
    }
    return taken;
  }

  Tensors toRead;
  Tensors toWrite;
};

/// The cycles for which one execution needs the chip's PCUs and memories.
struct Occupancy {
  /// Were their work spread evenly over all the PCUs.
  double allStages = 0;
  double contractions = 0;
  double contractionsAtPeak = 0;
  MemoryCycles traffic{};
  MemoryCycles neededTraffic{};
};

class GapFinder {
public:
  GapFinder(LoadedProgram &loaded, const Graph &graph, size_t sectionCount, const Poll &poll)
      : loaded(loaded), poll(poll), needed(loaded.program(), graph),
        pcus(static_cast<double>(loaded.fabric().count(UnitKind::Pcu))), sections(sectionCount) {}

  /// Takes the causes away one after another, and books what each removal gains.
  void add(const Execution &execution, size_t reported) {
    SectionCycles &section = sections[reported];
    const SectionTiming *timing = &loaded.timing(execution, poll);
    const double busiestPcu = timing->busiestPcuCycles;
    const Occupancy occupied = occupancyOf(execution, *timing);
    auto cycles = static_cast<double>(timing->cycles);
    const auto without = [&](Cause cause, double shorter) {
      // One stage's gain can delay another, which is nobody's loss.
      section.gap[cause] += cycles - std::min(cycles, shorter);
      cycles = std::min(cycles, shorter);
    };

    Speedups speedups;
    for (const Resource resource :
         {Resource::ChipLink, Resource::Link, Resource::PmuPort, Resource::UnitPort}) {
      speedups = speedups.with(resource, std::numeric_limits<double>::infinity());
      if (everWaitsFor(resource, *timing, execution) ||
          (resource == Resource::ChipLink && exchanges(execution)))
        timing = &loaded.timing(execution, poll, speedups);
      without(*causeOf(*limitOf(resource)), static_cast<double>(timing->cycles));
    }

    const double traffic = longest(occupied.traffic);
    const double neededTraffic = longest(occupied.neededTraffic);
    const double evenly = std::max(occupied.allStages, traffic);
    without(Cause::FillAndDrain, std::max(busiestPcu, evenly));
    without(Cause::UnevenStages, evenly);
    without(Cause::ExtraTraffic, std::max(occupied.allStages, neededTraffic));
    without(Cause::VectorWork, std::max(occupied.contractions, neededTraffic));
    without(Cause::Padding, std::max(occupied.contractionsAtPeak, neededTraffic));
    section.bound += cycles;
    section.memoryLead += traffic - busiestPcu;
    stepContractions += occupied.contractionsAtPeak;
    for (size_t memory = 0; memory < stepTraffic.size(); ++memory)
      stepTraffic[memory] += occupied.neededTraffic[memory];
  }

  /// Weights that are fetched ahead must be read all the same.
  void addCopy(const Region &from) {
    fetchCycles += needed.take(from, {.readBytes = static_cast<double>(from.bytes)}) /
                   loaded.fabric().bytesPerCycle(from.memory);
  }

  /// The step's figures are means over its pipeline stages.
  void finish(Report &report) {
    const double hertz = report.arch.cyclesPerSecond();
    const double stepHertz = hertz * static_cast<double>(report.pipelineStages.size());
    for (size_t cause = 0; cause < causeCount; ++cause)
      report.why.gap[static_cast<Cause>(cause)] = 0;
    const std::map<Cause, double> none = report.why.gap;
    double sectionBounds = 0;
    for (size_t index = 0; index < sections.size(); ++index) {
      SectionReport &section = report.sections[index];
      SectionCycles &cycles = sections[index];
      cycles.gap[Cause::Launches] = static_cast<double>(section.launchCycles());
      section.why.gap = none;
      for (const auto &[cause, lost] : cycles.gap) {
        section.why.gap[cause] = lost / hertz;
        report.why.gap[cause] += lost / stepHertz;
      }
      section.why.boundSeconds = cycles.bound / hertz;
      section.limit = findLimit(cycles, section.executionCycles);
      sectionBounds += cycles.bound;
    }
    // The PCUs idle in a section that memory bounds, and the other way round.
    const double bound = std::min(std::max(stepContractions, longest(stepTraffic)), sectionBounds);
    report.why.gap[Cause::UnevenStages] += (sectionBounds - bound) / stepHertz;
    for (const PipelineStageReport &stage : report.pipelineStages) {
      report.why.gap[Cause::OtherChips] += static_cast<double>(stage.otherChipsCycles) / stepHertz;
      report.why.gap[Cause::ExtraTraffic] += static_cast<double>(stage.prefetchCycles) / stepHertz;
    }
    report.why.boundSeconds = bound / stepHertz;
    if (fetchCycles > bound)
      raiseBound(report, std::min(fetchCycles / stepHertz, report.seconds));
  }

private:
  struct SectionCycles {
    double bound = 0;
    std::map<Cause, double> gap;
    /// How much longer the memory is occupied than the busiest PCU.
    double memoryLead = 0;
  };

  /// Every loss is hidden in part, behind the fetching of weights.
  static void raiseBound(Report &report, double bound) {
    const double left = ratio(report.seconds - bound, report.seconds - *report.why.boundSeconds);
    for (auto &[cause, seconds] : report.why.gap)
      seconds *= left;
    report.why.boundSeconds = bound;
  }

  /// A way of moving data, if one costs a tenth of the execution, or else the busier of the rest.
  static Limit findLimit(SectionCycles &section, int64_t executionCycles) {
    Limit found = section.memoryLead > 0 ? Limit::Memory : Limit::Compute;
    double most = static_cast<double>(executionCycles) / 10;
    for (const Limit limit : {Limit::ChipLink, Limit::Link, Limit::PmuPort, Limit::UnitPort})
      if (const double lost = section.gap[*causeOf(limit)]; lost > most) {
        found = limit;
        most = lost;
      }
    return found;
  }

  bool exchanges(const Execution &execution) const {
    return std::ranges::any_of(loaded.netlist(execution.section).stages, [](const Stage &stage) {
      return stage.kernel->kind == KernelKind::Exchange;
    });
  }

  Occupancy occupancyOf(const Execution &execution, const SectionTiming &timing) {
    Occupancy occupied;
    for (size_t index = 0; const Stage &stage : loaded.netlist(execution.section).stages) {
      const StageTiming &times = timing.stages[index++];
      occupied.allStages += times.compute.ofAllUnits / pcus;
      if (stage.kernel->kind == KernelKind::Contract)
        occupied.contractions += times.compute.ofAllUnits / pcus;
      occupied.contractionsAtPeak += times.compute.atPeak / pcus;
      if (!usesMemory(stage.kernel->kind))
        continue;
      const Memory memory = execution.memories[stage.argument];
      occupied.traffic[static_cast<size_t>(memory)] += times.memoryCycles;
      const auto count = static_cast<double>(execution.iterations.size());
      const Traffic each{times.readBytes / count, times.writtenBytes / count};
      for (const std::vector<Region> &arguments : execution.iterations)
        occupied.neededTraffic[static_cast<size_t>(memory)] += ratio(
            needed.take(arguments[stage.argument], each), loaded.fabric().bytesPerCycle(memory));
    }
    return occupied;
  }

  LoadedProgram &loaded;
  const Poll &poll;
  NeededBytes needed;
  double pcus;
  /// As those of the report.
  std::vector<SectionCycles> sections;
  double stepContractions = 0;
  MemoryCycles stepTraffic{};
  double fetchCycles = 0;
};

/// A chip's ports and links are made to just keep its PCUs busy, so more compute brings more of
/// them.
std::vector<Resource> partsOf(Resource resource) {
  if (resource == Resource::Compute)
    return {resource, Resource::UnitPort, Resource::PmuPort, Resource::Link};
  return {resource};
}

/// All but those that the program does not use at all.
std::vector<Resource> resourcesOf(const Report &report) {
  std::vector<Resource> resources;
  for (size_t index = 0; index < resourceCount; ++index)
    resources.push_back(static_cast<Resource>(index));
  if (report.chips == 1 && !report.reduction)
    std::erase(resources, Resource::ChipLink);
  if (report.arch.hbm.capacityBytes() == 0)
    std::erase(resources, Resource::Hbm);
  return resources;
}

} // namespace

void addGap(Report &report, LoadedProgram &loaded, const Graph &graph, const StepOptions &step,
            StepProgress &progress) {
  GapFinder finder(loaded, graph, report.sections.size(), progress.poll());
  const SystemStep system = systemStepOf(loaded, graph, step);
  for (size_t index = 0; const size_t number : system.launches()) {
    const auto section = static_cast<size_t>(report.launches[index++].section);
    for (const Execution &execution : loaded.executionsOf(graph.launches[number])) {
      progress.reach(graph, number, execution.firstIteration);
      finder.add(execution, section);
    }
  }
  for (const size_t number : system.transfers())
    if (const Transfer &transfer = graph.transfers[number]; transfer.kind == Transfer::Kind::Copy &&
                                                            isPrefetch(transfer) &&
                                                            transfer.regions[0].bytes > 0)
      finder.addCopy(transfer.regions[0]);
  finder.finish(report);
}

void addWhatIf(Report &report, LoadedProgram &loaded, const Graph &graph, const StepOptions &step,
               StepProgress &progress) {
  const SystemStep system = systemStepOf(loaded, graph, step);
  const double hertz = report.arch.cyclesPerSecond();
  for (const Resource resource : resourcesOf(report)) {
    const std::vector<Resource> parts = partsOf(resource);
    Speedups speedups;
    for (const Resource part : parts)
      speedups = speedups.with(part, 2);
    const auto timer = [&](const Execution &each, size_t launch) -> const SectionTiming & {
      progress.reach(graph, launch, each.firstIteration);
      const SectionTiming &timing = loaded.timing(each, progress.poll());
      const auto matters = [&](Resource part) { return everWaitsFor(part, timing, each); };
      return std::ranges::any_of(parts, matters) ? loaded.timing(each, progress.poll(), speedups)
                                                 : timing;
    };
    const StepTimes times = system.simulate(timer, speedups);
    std::vector<int64_t> cycles(report.sections.size());
    for (size_t index = 0; const LaunchReport &launch : times.launches)
      cycles[static_cast<size_t>(report.launches[index++].section)] +=
          launch.endCycle() - launch.delayCycles - launch.startCycle;
    for (size_t index = 0; SectionReport &section : report.sections)
      section.why.whatIf[resource] = static_cast<double>(cycles[index++]) / hertz;
    report.why.whatIf[resource] = static_cast<double>(times.cycles) / hertz;
  }
}

} // namespace sn
