#include "runtime/Profile/EnergyUse.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Analysis.h"
#include "runtime/Profile/Table.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace sn {
namespace {

double staticPartOf(const Energy &energy) {
  const auto found = energy.find(Consumer::Static);
  return found == energy.end() ? 0 : found->second;
}

double dynamicPartOf(const Energy &energy) { return totalOf(energy) - staticPartOf(energy); }

std::string formatTable(const std::string &heading, std::vector<SourceEnergy> rows, double total) {
  std::ranges::stable_sort(rows, std::greater(), &SourceEnergy::joules);
  Table table({">ENERGY", ">%energy", heading});
  for (const auto &[name, joules] : rows)
    table.addRow({formatJoules(joules), fmt::format("{:.1f}", percent(joules, total)), name});
  return '\n' + table.render();
}

} // namespace

std::vector<SourceEnergy> energyBySource(const Report &report) {
  if (report.energy.empty())
    return {};
  std::map<std::string, double> joules{{"(static)", staticPartOf(report.energy)}};
  for (const TransferReport &transfer : report.transfers)
    joules["(transfers)"] += totalOf(transfer.energy);
  for (const SectionReport &section : report.sections)
    for (const StageReport &stage : section.stages) {
      const std::vector<std::string> sources = linesChargedFor(section, stage);
      for (const std::string &source : sources)
        joules[source] += ratio(stage.joules, sources.size());
    }
  std::vector<SourceEnergy> lines;
  lines.reserve(joules.size());
  for (const auto &[source, part] : joules)
    lines.push_back({source, part});
  std::ranges::stable_sort(lines, std::greater(), &SourceEnergy::joules);
  return lines;
}

std::map<int64_t, double> powerOverTime(const Report &report, int64_t pipelineStage) {
  if (report.energy.empty())
    return {};
  const double perChip = ratio(report.pipelineStages.size(), report.chips);
  const double idle = ratio(staticPartOf(report.energy), report.seconds * report.chips);
  std::map<int64_t, double> changes{{0, idle}};
  const auto draw = [&](double joules, int64_t start, int64_t end) {
    const double watts = perChip * ratio(joules * report.arch.cyclesPerSecond(), end - start);
    changes[start] += watts;
    changes[end] -= watts;
  };
  for (const LaunchReport &launch : report.launches)
    if (const SectionReport &section = report.sections[launch.section];
        launch.pipelineStage == pipelineStage)
      draw(dynamicPartOf(section.energy) * ratio(launch.executionCycles, section.executionCycles),
           launch.executionStartCycle(), launch.endCycle());
  for (const TransferReport &transfer : report.transfers)
    if (transfer.pipelineStage == pipelineStage)
      draw(totalOf(transfer.energy), transfer.startCycle, transfer.endCycle);
  for (double watts = 0; auto &[cycle, change] : changes)
    change = watts += change;
  return changes;
}

std::string summarizeEnergy(const Report &report) {
  const double joules = totalOf(report.energy);
  return fmt::format("{} per step, {:.0f}% of it static; {:.0f} W a chip", formatJoules(joules),
                     percent(staticPartOf(report.energy), joules),
                     ratio(joules, report.seconds * report.chips));
}

std::string formatEnergyTables(const Report &report) {
  if (report.energy.empty())
    fail("the report is from before OpenRDU estimated energy; run its PEF again");
  std::vector<SourceEnergy> parts;
  for (const auto &[consumer, joules] : report.energy)
    parts.push_back({std::string(nameOf(consumer)), joules});
  std::vector<SourceEnergy> sections;
  sections.reserve(report.sections.size());
  for (const SectionReport &section : report.sections)
    sections.push_back({section.name, totalOf(section.energy)});
  const double total = totalOf(report.energy);
  return formatTable("PART", parts, total) + formatTable("SECTION", sections, total) +
         formatTable("SOURCE", energyBySource(report), total);
}

} // namespace sn
