#include "runtime/Profile/Attribution.h"

#include "runtime/Base/Text.h"
#include "runtime/Profile/Analysis.h"
#include "runtime/Profile/Labels.h"
#include "runtime/Profile/Table.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

namespace sn {
namespace {

std::map<std::string, double> cyclesBySource(const SectionReport &section) {
  std::map<std::string, double> cycles{{"(launches)", section.launchCycles()}};
  double busyCycles = 0;
  for (const StageReport &stage : section.stages)
    busyCycles += stage.busyCycles;
  if (busyCycles == 0)
    cycles[noLine] = section.executionCycles;
  for (const StageReport &stage : section.stages) {
    const std::vector<std::string> sources = linesChargedFor(section, stage);
    for (const std::string &source : sources)
      cycles[source] +=
          section.executionCycles * ratio(stage.busyCycles, busyCycles) / sources.size();
  }
  return cycles;
}

/// Seconds by name, before and after. A name that a run lacks has 0 there.
using Times = std::map<std::string, std::array<double, 2>>;

/// The largest change comes first.
std::string formatTimes(const std::string &heading, const Times &times) {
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

std::vector<SourceTime> timeBySource(const Report &report) {
  std::map<std::string, SourceTime> totals;
  std::map<std::string, double> mostCycles;
  for (int64_t id = 0; id < std::ssize(report.sections); ++id)
    for (const auto &[source, cycles] : cyclesBySource(report.sections[id])) {
      SourceTime &total = totals.try_emplace(source, SourceTime{source, 0, id}).first->second;
      total.seconds += weightOfSections(report) * cycles / report.arch.cyclesPerSecond();
      if (double &most = mostCycles[source]; cycles > most) {
        most = cycles;
        total.section = id;
      }
    }
  std::vector<SourceTime> times;
  if (report.reduction)
    times.push_back(
        {"(reduction)", report.reduction->exposedCycles / report.arch.cyclesPerSecond()});
  if (const double cycles = waitingCycles(report); cycles > 0)
    times.push_back({"(waiting)", cycles / report.arch.cyclesPerSecond()});
  for (auto &entry : totals)
    times.push_back(std::move(entry.second));
  std::ranges::stable_sort(times, std::greater{}, &SourceTime::seconds);
  return times;
}

std::string formatChanges(const Report &before, const Report &after) {
  std::string text;
  Times sections;
  Times lines;
  for (const size_t side : {0, 1}) {
    const Report &report = side == 0 ? before : after;
    text += fmt::format("{}: {} per step (predicted) on {} of {}, {}, {} off chip\n",
                        side == 0 ? "Before" : "After", formatSeconds(report.seconds),
                        countOf(report.chips, "chip"), printable(report.arch.name),
                        countOf(std::ssize(report.sections), "section"),
                        formatBytes(report.offChipBytes));
    const std::vector<std::string> labels = labelSections(report);
    for (size_t id = 0; id < labels.size(); ++id)
      sections[labels[id]][side] = report.sections[id].cycles() / report.arch.cyclesPerSecond();
    for (const SourceTime &time : timeBySource(report))
      lines[time.source][side] = time.seconds;
  }
  return fmt::format("{}\n{}\n{}", text, formatTimes("SECTION", sections),
                     formatTimes("SOURCE", lines));
}

} // namespace sn
