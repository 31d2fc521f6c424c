#include "runtime/Profile/ReportSum.h"

#include "runtime/Profile/Analysis.h"

#include <fmt/core.h>

#include <algorithm>

namespace sn {
namespace {

void addTo(Traffic &sum, const Traffic &term) {
  sum.readBytes += term.readBytes;
  sum.writtenBytes += term.writtenBytes;
}

/// Steps do not overlap, so their bounds add up too.
void addTo(Explanation &sum, const Explanation &term) {
  if (term.boundSeconds)
    sum.boundSeconds = sum.boundSeconds.value_or(0) + *term.boundSeconds;
  for (const auto &[cause, seconds] : term.gap)
    sum.gap[cause] += seconds;
  for (const auto &[resource, seconds] : term.whatIf)
    sum.whatIf[resource] += seconds;
}

void addTo(StageReport &sum, const StageReport &term) {
  sum.firings += term.firings;
  sum.flops += term.flops;
  sum.joules += term.joules;
  sum.offChipBytes += term.offChipBytes;
  sum.busyCycles += term.busyCycles;
  sum.inputStallCycles += term.inputStallCycles;
  sum.outputStallCycles += term.outputStallCycles;
}

void addTo(BufferReport &sum, const BufferReport &term) {
  addTo(sum.traffic, term.traffic);
  for (size_t index = 0; index < sum.connections.size(); ++index)
    sum.connections[index].bytes += term.connections[index].bytes;
}

void addPhases(auto &sum, const auto &term) {
  sum.programLoadCycles += term.programLoadCycles;
  sum.argumentLoadCycles += term.argumentLoadCycles;
  sum.executionCycles += term.executionCycles;
}

void addTo(TileReport &sum, const TileReport &term) {
  sum.idleCycles += term.idleCycles;
  addPhases(sum, term);
}

void addEach(auto &sums, const auto &terms) {
  for (size_t index = 0; index < sums.size(); ++index)
    addTo(sums[index], terms[index]);
}

/// The links stay those that were busiest in the section's first step.
void addLinks(SectionReport &sum, const SectionReport &term) {
  const double share = ratio(term.executionCycles, sum.executionCycles + term.executionCycles);
  for (LinkReport &link : sum.links) {
    link.utilization *= 1 - share;
    const auto same = std::ranges::find_if(term.links, [&](const LinkReport &other) {
      return other.from == link.from && other.direction == link.direction;
    });
    if (same == term.links.end())
      continue;
    link.bytes += same->bytes;
    link.utilization += share * same->utilization;
  }
}

void addTo(SectionReport &sum, const SectionReport &term) {
  addLinks(sum, term);
  sum.calls += term.calls;
  sum.launches += term.launches;
  sum.dispatchCycles += term.dispatchCycles;
  addPhases(sum, term);
  sum.flops += term.flops;
  addTo(sum.ddr, term.ddr);
  addTo(sum.hbm, term.hbm);
  sn::addTo(sum.energy, term.energy);
  addTo(sum.why, term.why);
  addEach(sum.stages, term.stages);
  addEach(sum.buffers, term.buffers);
}

/// `share` is the term's part of the time.
void addTo(PipelineStageReport &sum, const PipelineStageReport &term, double share) {
  sum.busyCycles += term.busyCycles;
  sum.otherChipsCycles += term.otherChipsCycles;
  sum.prefetchCycles += term.prefetchCycles;
  for (ChannelReport &channel : sum.channels)
    channel.utilization *= 1 - share;
  for (const ChannelReport &channel : term.channels) {
    auto same = std::ranges::find(sum.channels, channel.name, &ChannelReport::name);
    if (same == sum.channels.end())
      same = sum.channels.insert(same, {channel.name});
    same->utilization += share * channel.utilization;
  }
}

/// All reductions count as one, which starts with the first.
void addReduction(Report &sum, const ReductionReport &term) {
  if (!sum.reduction) {
    sum.reduction = term;
    sum.reduction->startCycle += sum.cycles;
    return;
  }
  sum.reduction->bytes += term.bytes;
  sum.reduction->exposedCycles += term.exposedCycles;
  std::vector<PhaseReport> &phases = sum.reduction->phases;
  for (const PhaseReport &phase : term.phases) {
    const auto same = std::ranges::find(phases, phase.name, &PhaseReport::name);
    if (same == phases.end())
      phases.push_back(phase);
    else
      same->cycles += phase.cycles;
  }
}

} // namespace

bool ReportSum::accepts(const Report &step) const {
  return sum.hostSeconds.empty() ||
         (step.chips == sum.chips && step.tilesPerChip == sum.tilesPerChip &&
          step.pipelineStages.size() == sum.pipelineStages.size() && step.arch == sum.arch);
}

int64_t ReportSum::addSection(const Report &step, int64_t program, const SectionReport &section) {
  const auto [entry, isNew] =
      sectionIndex.try_emplace({program, section.name}, std::ssize(sum.sections));
  if (!isNew) {
    addTo(sum.sections[entry->second], section);
    return entry->second;
  }
  std::string &label = labels[program];
  if (label.empty()) {
    const int64_t count = ++programsByName[step.program];
    label = count == 1 ? step.program : fmt::format("{}#{}", step.program, count);
  }
  sum.sections.emplace_back(section).name = fmt::format("{}/{}", label, section.name);
  return entry->second;
}

void ReportSum::add(const Report &step, int64_t program, double hostSeconds) {
  if (sum.hostSeconds.empty())
    sum = {.program = "profile",
           .arch = step.arch,
           .chips = step.chips,
           .tilesPerChip = step.tilesPerChip,
           .peakFlopsPerSecond = step.peakFlopsPerSecond,
           .peakOffChipBytesPerSecond = step.peakOffChipBytesPerSecond,
           .tiles = step.tiles};
  else
    addEach(sum.tiles, step.tiles);
  // The other peaks are the chips', but this one depends on the types that a program multiplies in.
  sum.peakNarrowFlopsPerSecond =
      std::max(sum.peakNarrowFlopsPerSecond, step.peakNarrowFlopsPerSecond);

  std::vector<int64_t> positions;
  positions.reserve(step.sections.size());
  for (const SectionReport &section : step.sections)
    positions.push_back(addSection(step, program, section));
  for (LaunchReport launch : step.launches) {
    launch.section = positions[launch.section];
    launch.startCycle += sum.cycles;
    if (sum.launches.size() < mostLaunchesListed)
      sum.launches.push_back(launch);
  }
  for (TransferReport transfer : step.transfers) {
    transfer.startCycle += sum.cycles;
    transfer.endCycle += sum.cycles;
    if (sum.transfers.size() < mostLaunchesListed)
      sum.transfers.push_back(std::move(transfer));
  }
  sum.pipelineStages.resize(step.pipelineStages.size());
  for (size_t index = 0; PipelineStageReport &stage : sum.pipelineStages)
    addTo(stage, step.pipelineStages[index++], ratio(step.cycles, sum.cycles + step.cycles));
  if (step.reduction)
    addReduction(sum, *step.reduction);

  sum.cycles += step.cycles;
  sum.seconds += step.seconds;
  sum.transferSeconds += step.transferSeconds;
  sum.inputBytes += step.inputBytes;
  sum.outputBytes += step.outputBytes;
  sum.flops += step.flops;
  sum.offChipBytes += step.offChipBytes;
  addTo(sum.energy, step.energy);
  addTo(sum.why, step.why);
  sum.hostSeconds.push_back(hostSeconds);
}

} // namespace sn
