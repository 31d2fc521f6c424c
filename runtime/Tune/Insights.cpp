#include "runtime/Tune/Insights.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Statistics.h"
#include "runtime/Profile/Table.h"

#include <nlohmann/json.hpp>

namespace sn {
namespace {

constexpr size_t listedStages = 3;
constexpr size_t printedDiagnoses = 5;

Words overviewOf(const Measurement &measurement) {
  const double total = measurement.totalSeconds();
  return {
      fmt::format("The host takes {:.1f}% of a step", percent(measurement.hostSeconds(), total)),
      fmt::format("The RDU takes {:.1f}% of a step (predicted)",
                  percent(measurement.report.seconds, total)),
      measurement.hostSeconds() > measurement.report.seconds ? "Host bound" : "RDU bound"};
}

Words hostProcessesOf(const Measurement &measurement) {
  const double transferSeconds = measurement.report.transferSeconds;
  Words lines{fmt::format("XFER: {:.1f}% of the host's time; see the tensor report",
                          percent(transferSeconds, measurement.hostSeconds()))};
  if (const std::optional<double> seconds = measurement.pythonSeconds)
    lines.insert(*seconds > transferSeconds ? lines.begin() : lines.end(),
                 fmt::format("SAMBA: {:.1f}% of the host's time; the app's Python on this computer",
                             percent(*seconds, measurement.hostSeconds())));
  return lines;
}

Json describeSections(const Measurement &measurement, std::span<const Diagnosis> diagnoses) {
  std::vector<Words> analyses(measurement.report.sections.size());
  for (const Diagnosis &diagnosis : diagnoses)
    if (diagnosis.section)
      analyses[*diagnosis.section].push_back(diagnosis.text);
  Json list = Json::array();
  for (const SectionUse &use : analyzeSections(measurement.report)) {
    const SectionReport &section = *use.section;
    Words stages;
    for (const StageReport *stage : busiestStages(section))
      if (stages.size() < listedStages)
        stages.push_back(fmt::format(
            "Stage {} is busy for {:.1f}% of the section: {}", stage - section.stages.data(),
            percent(stage->busyCycles, section.executionCycles), describe(section, *stage)));
    const int64_t id = measurement.idOf(section);
    const std::string heading = fmt::format(
        "Chip 0, section {} takes {:.1f}% of the RDU's time, with {:.1f} GB/s of DDR", id,
        use.percentOfStep, use.seconds > 0 ? section.ddr.bytes() / 1e9 / use.seconds : 0);
    list.emplace_back()[heading] = {{"Analysis", analyses[id]},
                                    {"Top 3 time-consuming stages", stages}};
  }
  return list;
}

Json toJson(std::optional<int64_t> id) { return id ? Json(*id) : Json(); }

} // namespace

void Insights::write(const Path &path) const {
  Json json = {{"Overview", overviewOf(measurement)},
               {"Host", Json::array()},
               {"RDU", describeSections(measurement, diagnoses)},
               {"Diagnoses", Json::array()},
               {"Advice", Json::array()},
               {"Replacements", Json::array()}};
  json["Host"].emplace_back()["Top 3 time-consuming processes"] = hostProcessesOf(measurement);
  for (const Diagnosis &each : diagnoses)
    json["Diagnoses"].push_back({{"kind", nameOf(each.kind)},
                                 {"section_id", toJson(each.section)},
                                 {"stage_id", toJson(each.stage)},
                                 {"text", each.text}});
  for (const Advice &each : advice)
    json[each.replaces.empty() ? "Advice" : "Replacements"].push_back(
        {{"why", each.why},
         {"flags", each.flags},
         {"replaces", each.replaces},
         {"seconds_before", measurement.report.seconds},
         {"seconds_after", each.secondsAfter},
         {"changes_numerics", each.changesNumerics},
         {"needs_more_chips", each.needsMoreChips}});
  writeJsonFile(path, json);
}

std::string Insights::format() const {
  std::string text = formatSummary(measurement.report) + "\nDiagnoses\n";
  for (size_t index = 0; index < std::min(diagnoses.size(), printedDiagnoses); ++index)
    text += fmt::format("  {}\n", printable(diagnoses[index].text));
  if (!advice.empty())
    text += "\nAdvice, each tried on its own; times are predicted\n";
  for (const Advice &each : advice)
    text += fmt::format(
        "  {} ({:.2f}x) with {}{}\n    {}{}{}\n", formatSeconds(each.secondsAfter),
        measurement.report.seconds / each.secondsAfter, printable(formatCommand(each.flags)),
        each.replaces.empty() ? "" : " in place of " + printable(formatCommand(each.replaces)),
        printable(each.why), each.changesNumerics ? "; changes the numerics" : "",
        each.needsMoreChips ? "; needs more chips" : "");
  return text + '\n';
}

} // namespace sn
