#include "runtime/Profile/Diagnosis.h"

#include "runtime/Base/Text.h"
#include "runtime/Profile/Analysis.h"
#include "runtime/Profile/Labels.h"
#include "runtime/Profile/Names.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace sn {
namespace {

/// A stage is the one slow stage if it is busy this many times as long as any other on PCUs.
constexpr int64_t slowStageFactor = 2;
/// A stage that is busy for this share of its section cannot gain from deeper buffers.
constexpr double saturatedPercent = 80;

Diagnosis diagnoseCompute(const SectionReport &section, const StageReport &busiest) {
  std::optional<int64_t> nextCycles;
  for (const StageReport &stage : section.stages)
    if (&stage != &busiest && runsOnPcu(stage.kind))
      nextCycles = std::max(nextCycles.value_or(0), stage.busyCycles);
  if (nextCycles && busiest.busyCycles >= slowStageFactor * *nextCycles)
    return {Bottleneck::SlowStage,
            fmt::format("waits for one slow stage: {} takes {} cycles on {}, and the next only {}",
                        describe(section, busiest), busiest.busyCycles,
                        countOf(busiest.units, "unit"), *nextCycles)};
  return {Bottleneck::Compute,
          fmt::format("is bound by compute: {} is busy for {:.0f}% of its execution",
                      describe(section, busiest),
                      percent(busiest.busyCycles, section.executionCycles))};
}

Diagnosis diagnoseNetwork(const SectionReport &section, const StageReport &busiest) {
  // A link that is much less busy than the stage is not what holds the stage up.
  if (section.links.empty() || percent(section.links.front().utilization * section.executionCycles,
                                       busiest.busyCycles) < saturatedPercent)
    return {Bottleneck::Network, fmt::format("is bound by the ports of the {} of {}",
                                             busiest.limit == Limit::PmuPort ? "PMUs" : "units",
                                             describe(section, busiest))};
  const LinkReport &link = section.links.front();
  return {Bottleneck::Network,
          fmt::format("is bound by the network: the link {} of {} carries {} and is {:.0f}% full",
                      compassName(link.direction), formatSite(link.from),
                      countOf(link.streams, "stream"), 100 * link.utilization)};
}

Diagnosis diagnoseBound(const SectionUse &use, const StageReport &busiest) {
  const SectionReport &section = *use.section;
  switch (use.bound) {
  case Bound::Launch:
    return {Bottleneck::Launch, fmt::format("spends {:.0f}% of its time on being launched",
                                            percent(section.launchCycles(), section.cycles()))};
  case Bound::Memory:
    return {Bottleneck::Memory,
            fmt::format("is bound by off-chip memory: it moves {}, and its busiest stage is {}",
                        formatBytes(use.offChipBytes), describe(section, busiest))};
  case Bound::ChipLink:
    return {Bottleneck::ChipLink, "is bound by the links between the chips"};
  case Bound::Network:
    return diagnoseNetwork(section, busiest);
  case Bound::Compute:
    break;
  }
  return diagnoseCompute(section, busiest);
}

/// With one slot, a writer and its reader take turns. Finds the pair that loses most by that.
std::optional<Diagnosis> findShallowBuffer(const SectionReport &section,
                                           const StageReport &busiest) {
  if (percent(busiest.busyCycles, section.executionCycles) >= saturatedPercent)
    return std::nullopt;
  std::optional<Diagnosis> found;
  int64_t longestCycles = busiest.busyCycles;
  for (const BufferReport &buffer : section.buffers) {
    const StageReport &writer = section.stages[buffer.writer];
    if (buffer.depth > 1 || writer.outputStallCycles == 0)
      continue;
    for (int64_t index : buffer.readers) {
      const StageReport &reader = section.stages[index];
      const int64_t turnCycles = writer.busyCycles + reader.busyCycles;
      if (index == buffer.writer || turnCycles <= longestCycles)
        continue;
      longestCycles = turnCycles;
      found = {Bottleneck::ShallowBuffer,
               fmt::format("has a buffer of one slot, so {} and {} take turns",
                           describe(section, writer), reader.name),
               std::nullopt, buffer.writer};
    }
  }
  return found;
}

/// The function that takes the most time itself, and the app's function that led to it.
std::string describeHottestFunction(std::span<const PythonFrame> frames) {
  if (frames.empty())
    return "";
  const PythonFrame &hottest = *std::ranges::max_element(frames, {}, &PythonFrame::ownShare);
  const PythonFrame *own = &hottest;
  while (!own->isAppCode && own->caller)
    own = &frames[*own->caller];
  return fmt::format(", where {}{} ({}) takes {:.0f}%", hottest.function,
                     own == &hottest ? "" : " under " + own->function, own->source,
                     100 * hottest.ownShare);
}

Diagnosis diagnoseHost(const Measurement &measurement) {
  const bool inPython =
      measurement.python && measurement.pythonSeconds() > measurement.report.transferSeconds;
  return {Bottleneck::Host,
          fmt::format("The host takes {:.0f}% of a step, most of it {}",
                      percent(measurement.hostSeconds(), measurement.totalSeconds()),
                      inPython ? "in Python" + describeHottestFunction(measurement.python->frames) +
                                     "; use a larger batch, or do less between steps"
                               : "in transfers; use fewer or narrower inputs and outputs")};
}

std::vector<Diagnosis> diagnoseStep(const Measurement &measurement) {
  const Report &report = measurement.report;
  std::vector<Diagnosis> found;
  if (measurement.hostSeconds() > report.seconds)
    found.push_back(diagnoseHost(measurement));
  int64_t launchCycles = 0;
  for (const SectionReport &section : report.sections)
    launchCycles += section.launchCycles();
  if (launchCycles > report.cycles - launchCycles)
    found.push_back({Bottleneck::Launch,
                     fmt::format("Launches take {:.0f}% of the RDU's time; use a larger batch, or "
                                 "fewer sections",
                                 percent(launchCycles, report.cycles))});
  return found;
}

} // namespace

std::string_view nameOf(Bottleneck kind) {
  constexpr std::array names{"host",    "launch",         "memory",  "slow_stage",
                             "compute", "shallow_buffer", "network", "chip_link"};
  return names[static_cast<size_t>(kind)];
}

std::vector<Diagnosis> diagnose(const Measurement &measurement) {
  std::vector<Diagnosis> found = diagnoseStep(measurement);
  for (const SectionUse &use : analyzeSections(measurement.report)) {
    const SectionReport &section = *use.section;
    if (section.stages.empty())
      continue;
    auto add = [&](Diagnosis diagnosis) {
      diagnosis.section = measurement.idOf(section);
      diagnosis.text = fmt::format("{}, {:.0f}% of the RDU's time, {}", section.name,
                                   use.percentOfStep, diagnosis.text);
      found.push_back(std::move(diagnosis));
    };
    const StageReport &busiest = *busiestStages(section).front();
    Diagnosis bound = diagnoseBound(use, busiest);
    if (use.bound != Bound::Launch) {
      bound.stage = &busiest - section.stages.data();
      if (std::optional<Diagnosis> shallow = findShallowBuffer(section, busiest))
        add(std::move(*shallow));
    }
    add(std::move(bound));
  }
  return found;
}

std::vector<std::span<const Diagnosis>> groupBySection(const Report &report,
                                                       std::span<const Diagnosis> diagnoses) {
  std::vector<std::span<const Diagnosis>> groups(report.sections.size());
  for (const Diagnosis &diagnosis : diagnoses)
    if (diagnosis.section) {
      std::span<const Diagnosis> &group = groups[*diagnosis.section];
      group = {group.empty() ? &diagnosis : group.data(), group.size() + 1};
    }
  return groups;
}

Json toJson(std::span<const Diagnosis> diagnoses) {
  auto orNull = [](std::optional<int64_t> id) { return id ? Json(*id) : Json(); };
  Json list = Json::array();
  for (const Diagnosis &each : diagnoses)
    list.push_back({{"kind", nameOf(each.kind)},
                    {"section_id", orNull(each.section)},
                    {"stage_id", orNull(each.stage)},
                    {"text", each.text}});
  return list;
}

} // namespace sn
