#include "runtime/Base/Json.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Statistics.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace sn {
namespace {

constexpr int statisticsFormatVersion = 1;

/// The simulator neither checkpoints nor drains a tile, but scripts expect the vendor's columns.
std::array<std::pair<const char *, double>, 6> statesOf(const TileUse &tile) {
  return {{{"idle", tile.idle},
           {"exec", tile.execution},
           {"pload", tile.programLoad},
           {"aload", tile.argumentLoad},
           {"chkpt", 0},
           {"quiesce", 0}}};
}

Json toJson(const TileUse &tile) {
  Json row = {{"tile", tile.name}};
  for (auto [state, share] : statesOf(tile))
    row[state] = share;
  return row;
}

Json toJson(const SectionUse &use) {
  return {{"name", use.section->name},
          {"seconds", use.seconds},
          {"cycles", use.section->cycles()},
          {"percent", use.percentOfStep},
          {"calls", use.section->calls},
          {"pcus", use.section->pcus},
          {"pcu_percent", use.pcuPercent},
          {"pmus", use.section->pmus},
          {"pmu_percent", use.pmuPercent},
          {"flops", use.section->flops},
          {"offchip_bytes", use.offChipBytes},
          {"bound_by", nameOf(use.bound)},
          {"sources", use.sources}};
}

} // namespace

std::string formatStatisticsJson(const Report &report, std::span<const TileUse> tiles) {
  Json json = {{"version", statisticsFormatVersion},
               {"program", report.program},
               {"arch", report.arch.name},
               {"times", "predicted"},
               {"seconds", report.seconds},
               {"cycles", report.cycles},
               {"tiles", Json::array()},
               {"sections", Json::array()}};
  for (const TileUse &tile : tiles)
    json["tiles"].push_back(toJson(tile));
  for (const SectionUse &use : analyzeSections(report))
    json["sections"].push_back(toJson(use));
  return dumpJson(json) + '\n';
}

std::string formatTilesCsv(std::span<const TileUse> tiles) {
  std::string text = "tile";
  for (auto [state, share] : statesOf({}))
    text += fmt::format(",{}", state);
  for (const TileUse &tile : tiles) {
    text += '\n' + escapeCsv(tile.name);
    for (auto [state, share] : statesOf(tile))
      text += fmt::format(",{}", share);
  }
  return text + '\n';
}

} // namespace sn
