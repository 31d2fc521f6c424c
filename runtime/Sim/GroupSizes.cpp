#include "runtime/Sim/GroupSizes.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Json.h"
#include "runtime/Base/Random.h"
#include "runtime/Base/Text.h"
#include "runtime/Base/Version.h"

#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

namespace sn {
namespace {

constexpr int64_t formatVersion = 1;
constexpr std::string_view zipfPrefix = "zipf:";
constexpr double steepestExponent = 16;
constexpr int64_t mostRecordedRows = int64_t{1} << 31;
/// With more rows, each draw places several.
constexpr int64_t mostDraws = int64_t{1} << 22;

int64_t sumOf(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
}

GroupSizes draw(int64_t rows, std::vector<double> chances) {
  Random random(0);
  std::partial_sum(chances.begin(), chances.end(), chances.begin());
  GroupSizes sizes(chances.size());
  const int64_t atOnce = ceilDiv(rows, mostDraws);
  for (; rows > 0; rows -= atOnce) {
    const auto group =
        std::upper_bound(chances.begin(), chances.end() - 1, random.uniform() * chances.back());
    sizes[static_cast<size_t>(group - chances.begin())] += std::min(rows, atOnce);
  }
  return sizes;
}

std::vector<GroupSizes> readSizes(const std::string &file) {
  const JsonDocument document = JsonDocument::read(file);
  checkFormatVersion(document.root()["format_version"], formatVersion);
  const JsonView layers = document.root()["rows_per_expert"];
  std::vector<GroupSizes> all;
  for (const JsonView layer : layers.elements()) {
    GroupSizes &sizes = all.emplace_back();
    for (const JsonView size : layer.elements())
      sizes.push_back(size.integer(0, mostRecordedRows));
    if (sumOf(sizes) == 0)
      layer.fail("no expert has a row");
  }
  if (all.empty())
    layers.fail("expected the rows of at least one layer's experts");
  return all;
}

std::vector<std::vector<int64_t>> tilesOfParts(const Grouping &grouping, const GroupSizes &sizes) {
  std::vector<std::vector<int64_t>> parts(static_cast<size_t>(grouping.parts));
  for (size_t group = 0; group < sizes.size(); ++group) {
    std::vector<int64_t> &tiles = parts[group / (sizes.size() / parts.size())];
    for (int64_t left = sizes[group]; left > 0 && std::ssize(tiles) < grouping.tiles();
         left -= grouping.tileRows)
      tiles.push_back(std::min(left, grouping.tileRows));
  }
  return parts;
}

} // namespace

GroupLoad::GroupLoad(const std::string &text) {
  if (text.starts_with(zipfPrefix)) {
    exponent = parseReal(text.substr(zipfPrefix.size())).value_or(-1);
    if (!(exponent >= 0 && exponent <= steepestExponent))
      fail("--expert-load zipf:S takes an exponent from 0 to {}, not {}", steepestExponent,
           quote(text));
  } else if (text != "uniform") {
    if (std::error_code error; !std::filesystem::exists(text, error))
      fail("--expert-load takes uniform, zipf:S or a file, and there is no file {}", quote(text));
    file = text;
    recorded = readSizes(file);
  }
}

GroupSizes GroupLoad::sizesOf(const Grouping &grouping, size_t number) const {
  std::vector<double> chances(static_cast<size_t>(grouping.groups));
  if (recorded.empty()) {
    for (double rank = 0; double &chance : chances)
      chance = std::pow(++rank, -exponent);
    // Popular experts are not neighbours, which would put them on one chip.
    Random(1).shuffle(chances);
    return draw(grouping.rows, std::move(chances));
  }
  const GroupSizes &sizes = recorded[number % recorded.size()];
  if (sizes.size() != chances.size())
    fail("{}: rows_per_expert[{}] has {} experts, but the program's layer has {}; record the load "
         "with this model",
         file, number % recorded.size(), sizes.size(), chances.size());
  return sumOf(sizes) == grouping.rows ? sizes : draw(grouping.rows, {sizes.begin(), sizes.end()});
}

std::string GroupLoad::format(std::span<const GroupSizes> step) {
  return fmt::format("{{\"format_version\": {}, \"rows_per_expert\": [\n  {}\n]}}\n", formatVersion,
                     fmt::join(step, ",\n  "));
}

std::vector<int64_t> rowsOfTiles(const Grouping &grouping, const GroupSizes &sizes) {
  return std::ranges::max(tilesOfParts(grouping, sizes), {}, sumOf);
}

Extents extentsOf(const Grouping &grouping, const GroupSizes &sizes) {
  int64_t tiles = 1;
  for (const std::vector<int64_t> &part : tilesOfParts(grouping, sizes))
    tiles = std::max(tiles, std::ssize(part));
  return {{std::string(tilesExtent), tiles},
          {std::string(rowsExtent),
           std::clamp<int64_t>(std::ranges::max(sizes), 1, grouping.tileRows)}};
}

} // namespace sn
