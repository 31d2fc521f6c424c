#include "tools/sn-compile/MappingFlags.h"

#include "runtime/Base/Text.h"

#include <algorithm>
#include <sstream>

namespace sn {
namespace {

const std::string scalingFlag = "--resources-scaling-factors";
/// In the order of `Effort`.
const std::vector<std::string> effortNames = {"fast", "normal", "best"};

std::vector<double> parseShares(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  std::vector<double> shares;
  for (std::string word; words >> word;)
    shares.push_back(parseReal(word).value_or(0));
  if (shares.size() != 3 || std::ranges::min(shares) <= 0)
    throw UsageError(
        fmt::format("{} takes three positive numbers, not {}", scalingFlag, quote(text)));
  if (std::ranges::max(shares) > 1)
    warn(scalingFlag + ": a factor above 1 counts as 1, since the chip has no more units");
  for (double &share : shares)
    share = std::min(share, 1.0);
  return shares;
}

} // namespace

void MappingFlags::declare(CommandLine &line, MappingOptions &options) {
  line.choice("--effort", effortNames, effort, "How many mappings are tried on the simulator");
  line.option("--mac-human-decision", "FILE.json", options.decisions,
              "Pin cuts, tiles, units and buffer depths");
  line.option("--emit-decisions", "FILE.json", options.emitDecisions,
              "Write the compiler's own in that form");
  line.option("--microbatch-size,--mb", "N", options.microbatch,
              "Also -mb: stream the batch N samples at a time", 1);
  line.choice("--mapping", {"section", "spatial"}, mapping,
              "spatial keeps the whole graph on chip at once");
  line.option("--num-spatial-batches", "N", options.spatialBatches,
              "With spatial mapping, the inputs hold N batches that share a launch", 1);
  line.option(scalingFlag, "P M A", scalingFactors,
              "The shares of PCUs, PMUs and address generators to use");
  line.option("--max-stages", "N", options.maxStages, "The most loop nests in a section", 1, 1024);
}

void MappingFlags::interpret(MappingOptions &options) const {
  options.effort = *enumNamed<Effort>(effort, effortNames);
  options.spatial = mapping == "spatial";
  if (options.spatialBatches != 1 && !options.spatial)
    throw UsageError("--num-spatial-batches needs --mapping spatial");
  if (!scalingFactors.empty())
    options.resourceShares = parseShares(scalingFactors);
}

std::vector<std::string> respellVendorFlags(std::vector<std::string> words) {
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "-o0" || *word == "-o1" || *word == "-o3" || *word == "-mb" ||
        word->starts_with("-mb=") || *word == "-ws" || word->starts_with("-ws="))
      word->insert(0, "-");
    if (*word != scalingFlag && !word->starts_with(scalingFlag + "="))
      continue;
    const auto value = *word == scalingFlag ? word + 1 : word;
    while (words.end() - value > 1 && parseReal(value[1])) {
      *value += " " + value[1];
      words.erase(value + 1);
    }
  }
  return words;
}

} // namespace sn
