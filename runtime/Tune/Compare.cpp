#include "runtime/Tune/Compare.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Analysis.h"
#include "runtime/Profile/Table.h"
#include "runtime/Tune/Measurement.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace sn {
namespace {

/// Seconds by name, before and after. A name that a run lacks has 0 there.
using Times = std::map<std::string, std::array<double, 2>>;

Measurement readRun(const Path &folder) {
  const Path report = folder / "reports/report.json";
  if (!exists(report))
    fail("there is no {}; name a run in 'sambatune_gen' that simulated its model", report.string());
  return Measurement::read(report, folder / "reports/compile.json");
}

/// Numbers shift when the cuts do, so a section goes by its operators.
std::string labelOf(const SectionReport &section) {
  if (section.operators.empty())
    return section.name;
  std::string label =
      fmt::format("{}: {}", nameOf(section.type), describe(section.operators.front()));
  if (section.operators.size() > 1)
    label += fmt::format(" to {} ({} operators)", describe(section.operators.back()),
                         section.operators.size());
  return label;
}

/// Shares out the execution by how long each stage is busy, so that the lines add up to the step.
void addLines(const Measurement &run, const SectionReport &section, size_t side, Times &lines) {
  lines["(launches)"][side] += run.secondsOf(section.launchCycles());
  double busyCycles = 0;
  for (const StageReport &stage : section.stages)
    busyCycles += stage.busyCycles;
  for (const StageReport &stage : section.stages) {
    std::vector<std::string> sources = sourcesOf(section, stage);
    if (sources.empty())
      sources.emplace_back("(no line)");
    for (const std::string &source : sources)
      lines[source][side] += run.secondsOf(section.executionCycles) *
                             percent(stage.busyCycles, busyCycles) / 100 / sources.size();
  }
}

/// The largest change comes first.
std::string formatChanges(const std::string &heading, const Times &times) {
  std::vector<std::pair<std::string, std::array<double, 2>>> rows(times.begin(), times.end());
  std::ranges::stable_sort(rows, std::greater{},
                           [](const auto &row) { return std::abs(row.second[1] - row.second[0]); });
  auto formatTime = [](double seconds) { return seconds > 0 ? formatSeconds(seconds) : "-"; };
  Table table({">BEFORE", ">AFTER", ">CHANGE", heading});
  for (const auto &[name, seconds] : rows) {
    const double change = seconds[1] - seconds[0];
    table.addRow({formatTime(seconds[0]), formatTime(seconds[1]),
                  change == 0 ? "0" : (change < 0 ? "-" : "+") + formatSeconds(std::abs(change)),
                  name});
  }
  return table.render();
}

} // namespace

std::string compareRuns(const Path &before, const Path &after) {
  const std::array runs{readRun(before), readRun(after)};
  std::string text;
  Times sections;
  Times lines;
  for (size_t side = 0; side < runs.size(); ++side) {
    const Report &report = runs[side].report;
    text += fmt::format("{}: {} per step (predicted) on {} of {}, {}, {} off chip\n",
                        side == 0 ? "Before" : "After", formatSeconds(report.seconds),
                        countOf(report.chips, "chip"), printable(report.arch.name),
                        countOf(std::ssize(report.sections), "section"),
                        formatBytes(report.offChipBytes));
    for (const SectionReport &section : report.sections) {
      sections[labelOf(section)][side] += runs[side].secondsOf(section.cycles());
      addLines(runs[side], section, side, lines);
    }
  }
  return fmt::format("{}\n{}\n{}", text, formatChanges("SECTION", sections),
                     formatChanges("SOURCE", lines));
}

} // namespace sn
