#include "runtime/Profile/Insights.h"

#include "runtime/Base/Escaping.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Causes.h"
#include "runtime/Profile/Labels.h"
#include "runtime/Profile/ReportFile.h"
#include "runtime/Profile/Statistics.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>

namespace sn {
namespace {

using Lines = std::vector<std::string>;

/// The vendor's lists are each a "top 3".
constexpr size_t listed = 3;
constexpr size_t printedDiagnoses = 5;

Lines overviewOf(const Measurement &measurement) {
  const double total = measurement.totalSeconds();
  return {fmt::format("The host takes {:.1f}% of the whole step",
                      percent(measurement.hostSeconds(), total)),
          fmt::format("The RDU takes {:.1f}% of the whole step (predicted)",
                      percent(measurement.report.seconds, total)),
          measurement.hostSeconds() > measurement.report.seconds ? "Host bound" : "RDU bound"};
}

Lines hostProcessesOf(const Measurement &measurement) {
  struct Process {
    const char *row;
    double seconds;
    const char *hint;
  };
  std::vector<Process> processes{
      {"XFER", measurement.report.transferSeconds, "see the tensor report"}};
  if (const std::optional<HostProfile> &python = measurement.python)
    processes.insert(
        processes.end(),
        {{"SAMBA", python->sambaSeconds, "see the Python profile from pyinstrument"},
         {"PYTHON TO C", python->bindingSeconds, "give fewer inputs, and contiguous ones"},
         {"CONV FUNC", python->conversionSeconds, "give inputs in the types that were compiled"}});
  std::ranges::stable_sort(processes, std::greater{}, &Process::seconds);
  Lines lines;
  for (const Process &process : processes)
    if (lines.size() < listed && process.seconds > 0)
      lines.push_back(fmt::format("{}: {:.1f}% of the host's time; {}", process.row,
                                  percent(process.seconds, measurement.hostSeconds()),
                                  process.hint));
  return lines;
}

Lines busiestStagesOf(const SectionReport &section) {
  Lines lines;
  for (const StageReport *stage : busiestStages(section))
    if (lines.size() < listed)
      lines.push_back(fmt::format("Stage {} is busy for {:.1f}% of the section's execution: {}",
                                  stage - section.stages.data(),
                                  percent(stage->busyCycles, section.executionCycles),
                                  describe(section, *stage)));
  return lines;
}

Json describeSections(const Measurement &measurement, std::span<const Diagnosis> diagnoses) {
  const auto bySection = groupBySection(measurement.report, diagnoses);
  Json list = Json::array();
  for (const SectionUse &use : analyzeSections(measurement.report)) {
    const int64_t id = measurement.idOf(*use.section);
    Lines analysis;
    for (const Diagnosis &diagnosis : bySection[id])
      analysis.push_back(diagnosis.text);
    const std::string heading =
        fmt::format("Chip 0, section {} takes {:.1f}% of the RDU's time, with {:.1f} GB/s of DDR",
                    id, use.percentOfStep, ratio(use.section->ddr.bytes() / 1e9, use.seconds));
    list.emplace_back()[heading] = {{"Analysis", analysis},
                                    {"Top 3 time-consuming stages", busiestStagesOf(*use.section)}};
  }
  return list;
}

std::string describeAccuracy(const Advice &advice) {
  if (!advice.changesNumerics)
    return "";
  const auto &[error, remark] = advice.accuracy;
  return error ? fmt::format("changes the numerics: a relative error of {:.1e} {}", *error, remark)
               : fmt::format("changes the numerics by an unknown amount: {}", remark);
}

} // namespace

std::string Insights::formatJson() const {
  Json json = {{"Overview", overviewOf(measurement)},
               {"Host", Json::array()},
               {"RDU", describeSections(measurement, diagnoses)},
               {"Diagnoses", toJson(diagnoses)},
               {"Advice", Json::array()}};
  json["Host"].emplace_back()["Top 3 time-consuming processes"] = hostProcessesOf(measurement);
  for (const Advice &each : advice.value_or(std::vector<Advice>()))
    json["Advice"].push_back(
        {{"why", each.why},
         {"flags", each.flags},
         {"seconds_before", measurement.report.seconds},
         {"seconds_after", each.secondsAfter},
         {"changes_numerics", each.changesNumerics},
         {"needs_more_chips", each.needsMoreChips},
         {"relative_error",
          each.accuracy.relativeError ? Json(*each.accuracy.relativeError) : Json()},
         {"accuracy", describeAccuracy(each)}});
  return dumpJson(json) + '\n';
}

std::string Insights::formatText() const {
  std::string text = formatSummary(measurement.report);
  text += fmt::format("  {:<21}{:.0f} samples/s on the RDU\n", "predicted throughput",
                      measurement.samplesPerSecond());
  text += formatGap(measurement.report.why, measurement.report.seconds) + "\nDiagnoses\n";
  for (size_t index = 0; index < std::min(diagnoses.size(), printedDiagnoses); ++index)
    text += fmt::format("  {}\n", printable(diagnoses[index].text));
  if (diagnoses.size() > printedDiagnoses)
    text += fmt::format("  ... and {} more, in analysis/summary.json\n",
                        diagnoses.size() - printedDiagnoses);
  if (!advice)
    return text + '\n';
  text += advice->empty() ? "\nNo flag that was tried makes it faster.\n"
                          : "\nAdvice, each line compiled and simulated; times are predicted\n";
  for (const Advice &each : *advice)
    text += fmt::format(
        "  {} ({:.2f}x) with {}\n    {}{}{}\n", formatSeconds(each.secondsAfter),
        measurement.report.seconds / each.secondsAfter, printable(quoteForShell(each.flags)),
        printable(each.why), each.needsMoreChips ? "; needs more chips" : "",
        each.changesNumerics ? "\n    It " + printable(describeAccuracy(each)) : "");
  return text + '\n';
}

std::string formatHeadline(const Measurement &measurement) {
  const Report &report = measurement.report;
  Json json = {
      {"format", "openrdu-performance"},
      {"version", headlineFormatVersion},
      {"times", "predicted, except python_seconds"},
      {"arch", report.arch.name},
      {"chips", report.chips},
      {"tiles_per_chip", report.tilesPerChip},
      {"sections", report.sections.size()},
      {"launches", report.launches.size()},
      {"cycles", report.cycles},
      {"seconds", report.seconds},
      {"expected_error", toJson(expectedErrorOf(report))},
      {"transfer_seconds", report.transferSeconds},
      {"python_seconds", measurement.pythonSeconds()},
      {"samples", measurement.samples()},
      {"samples_per_second", measurement.samplesPerSecond()},
      {"flops", countToJson(report.flops)},
      {"offchip_bytes", countToJson(report.offChipBytes)},
      {"peak_flops_per_second", report.peakFlopsPerSecond},
      {"peak_offchip_bytes_per_second", report.peakOffChipBytesPerSecond},
      {"compute_percent", percent(report.flops, report.peakNarrowFlopsPerSecond * report.seconds)},
      {"bandwidth_percent",
       percent(report.offChipBytes, report.peakOffChipBytesPerSecond * report.seconds)}};
  json.update(toJson(report.why));
  return dumpJson(json);
}

} // namespace sn
