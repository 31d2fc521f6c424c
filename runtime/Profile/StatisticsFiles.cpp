#include "runtime/Base/Escaping.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/EnergyUse.h"
#include "runtime/Profile/ReportFile.h"
#include "runtime/Profile/Statistics.h"

#include <nlohmann/json.hpp>

namespace sn {
namespace {

constexpr int statisticsFormatVersion = 1;

using sn::toJson;

Json toJson(const SectionUse &use) {
  Json json = {{"name", use.section->name},
               {"seconds", use.seconds},
               {"cycles", use.section->cycles()},
               {"percent", use.percentOfStep},
               {"calls", use.section->calls},
               {"pcus", use.section->pcus},
               {"pcu_percent", use.pcuPercent},
               {"pmus", use.section->pmus},
               {"pmu_percent", use.pmuPercent},
               {"flops", countToJson(use.section->flops)},
               {"offchip_bytes", countToJson(use.offChipBytes)},
               {"bound_by", nameOf(use.bound)},
               {"sources", use.sources}};
  json.update(toJson(use.section->why));
  json.update(toJson(use.section->energy));
  return json;
}

} // namespace

std::string formatStatisticsJson(const Report &report, std::span<const TileUse> tiles) {
  Json json = {{"version", statisticsFormatVersion},
               {"program", report.program},
               {"arch", report.arch.name},
               {"times", "predicted"},
               {"expected_error", toJson(expectedErrorOf(report))},
               {"seconds", report.seconds},
               {"cycles", report.cycles},
               {"tiles", Json::array()},
               {"sections", Json::array()}};
  json.update(toJson(report.why));
  json.update(toJson(report.energy));
  for (const auto &[source, joules] : energyBySource(report))
    json["joules_by_source"][source] = joules;
  for (const TileUse &tile : tiles)
    json["tiles"].push_back(toJson(tile));
  for (const SectionUse &use : analyzeSections(report))
    json["sections"].push_back(toJson(use));
  return dumpJson(json) + '\n';
}

std::string formatTilesCsv(std::span<const TileUse> tiles) {
  std::string text = formatCsvHeader(toJson(TileUse()));
  for (const TileUse &tile : tiles)
    text += formatCsvRow(toJson(tile));
  return text;
}

Json toJson(const TileUse &tile) {
  // The simulator neither checkpoints nor drains a tile, but scripts expect the vendor's columns.
  return {{"tile", tile.name},
          {"idle", tile.idle},
          {"exec", tile.execution},
          {"pload", tile.programLoad},
          {"aload", tile.argumentLoad},
          {"chkpt", 0.0},
          {"quiesce", 0.0}};
}

std::string formatCsvHeader(const Json &row) {
  Json keys;
  for (const auto &member : row.items())
    keys.push_back(member.key());
  return formatCsvRow(keys);
}

std::string formatCsvRow(const Json &row) {
  std::vector<std::string> fields;
  for (const Json &value : row)
    fields.push_back(value.is_string() ? escapeCsv(value.get_ref<const std::string &>())
                     : value.is_null() ? ""
                                       : dumpJson(value));
  return join(fields, ",") + '\n';
}

} // namespace sn
