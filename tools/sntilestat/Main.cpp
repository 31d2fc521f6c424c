#include "runtime/Base/CommandLine.h"
#include "runtime/Profile/ReportFile.h"
#include "runtime/Profile/Statistics.h"
#include "tools/ResultFiles.h"

using namespace sn;

namespace {

struct Options {
  std::string report;
  std::string section;
  bool skipIdle = false;
  std::string json;
  std::string csv;
};

void analyze(const Options &options) {
  if (options.report.empty())
    throw UsageError("a report is needed; write one with 'sn-run PEF --report run.json'");
  requireDistinctFiles({{"REPORT", options.report}},
                       {{"--json", options.json}, {"--csv", options.csv}});

  Report report = parseReport(JsonDocument::read(options.report).root());
  std::vector<TileUse> tiles = analyzeTiles(report);
  if (options.skipIdle)
    std::erase_if(tiles, [](const TileUse &tile) { return !tile.active(); });
  std::string text = options.section.empty()
                         ? formatSummary(report) + '\n' + formatTileTable(report, tiles) + '\n' +
                               formatSectionTable(report)
                         : formatSectionDetails(report, options.section);

  ResultFile json(options.json);
  ResultFile csv(options.csv);
  json.commit([&] { return formatStatisticsJson(report, tiles); });
  csv.commit([&] { return formatTilesCsv(tiles); });
  fmt::print("{}", text);
}

} // namespace

int main(int argc, char **argv) {
  Options options;
  CommandLine line("sntilestat", "Shows where the predicted time of a run went.",
                   {"sntilestat run.json", "sntilestat run.json --section NAME",
                    "sntilestat run.json --skip-idle --json tiles.json --csv tiles.csv"});
  line.option("REPORT", "FILE.json", options.report, "What 'sn-run --report' wrote");
  line.option("--section", "NAME", options.section,
              "Show this section's stages, buffers, links and operators instead");
  line.flag("--skip-idle", options.skipIdle, "Leave out the tiles that did nothing");
  line.option("--json", "FILE", options.json, "Also write the tiles and sections as JSON");
  line.option("--csv", "FILE", options.csv, "Also write the tiles as CSV");
  return line.run(argc, argv, [&] { analyze(options); });
}
