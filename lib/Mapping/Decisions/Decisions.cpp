#include "lib/Mapping/Decisions/Decisions.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Json.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"
#include "runtime/Base/Version.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <fnmatch.h>

namespace sn {
namespace {

constexpr int64_t mostUnits = 1'000'000;

const std::vector<std::string> roleNames = {"batch", "rows", "columns", "sum"};
const std::vector<std::string> decisionKeys = {"module", "op_type", "nest",        "section",
                                               "tile",   "pcus",    "buffer_depth"};

void checkKeys(JsonView object, const std::vector<std::string> &known) {
  for (const auto &[key, value] : object.members())
    if (std::ranges::find(known, key) == known.end())
      object.fail(fmt::format("unknown key {}{}", quote(key), didYouMean(key, known)));
}

void readTile(JsonView tile, Decision &decision) {
  if (tile.isArray()) {
    for (JsonView block : tile.elements())
      decision.blocks.push_back(block.integer(0, INT64_MAX));
    return;
  }
  checkKeys(tile, roleNames);
  for (size_t role = 0; role < roleNames.size(); ++role)
    if (const std::optional<JsonView> volume = tile.find(roleNames[role]))
      decision.volumes[role] = volume->integer(1, INT64_MAX);
}

Decision readDecision(JsonView entry) {
  checkKeys(entry, decisionKeys);
  Decision decision{.module = entry["module"].string()};
  if (const std::optional<JsonView> type = entry.find("op_type"))
    decision.opType = type->string();
  if (const std::optional<JsonView> nest = entry.find("nest"))
    decision.nest = nest->integer(0, INT64_MAX);
  if (const std::optional<JsonView> section = entry.find("section")) {
    if (section->string() != "begin" && section->string() != "continue")
      section->fail(
          fmt::format("expected 'begin' or 'continue', found {}", quote(section->string())));
    decision.beginsSection = section->string() == "begin";
  }
  if (const std::optional<JsonView> tile = entry.find("tile"))
    readTile(*tile, decision);
  if (const std::optional<JsonView> pcus = entry.find("pcus"))
    decision.pcus = pcus->integer(1, mostUnits);
  if (const std::optional<JsonView> depth = entry.find("buffer_depth"))
    decision.bufferDepth = depth->integer(1, mostUnits);
  return decision;
}

/// On one line, so that a file of thousands can be searched and edited.
std::string format(const Decision &decision) {
  std::string text =
      fmt::format(R"({{"module": {}, "op_type": {}, "nest": {})", dumpJson(decision.module),
                  dumpJson(decision.opType), decision.nest.value_or(0));
  if (decision.beginsSection)
    text += fmt::format(R"(, "section": "{}")", *decision.beginsSection ? "begin" : "continue");
  text += R"(, "tile": )" + formatShape(decision.blocks);
  if (decision.pcus != 0)
    text += fmt::format(R"(, "pcus": {})", decision.pcus);
  if (decision.bufferDepth != 0)
    text += fmt::format(R"(, "buffer_depth": {})", decision.bufferDepth);
  return text + "}";
}

} // namespace

bool Decision::coversModule(std::string_view path) const {
  const std::string name(path);
  if (name == module || fnmatch(module.c_str(), name.c_str(), 0) == 0)
    return true;
  return !nest && (module.empty() || fnmatch((module + ".*").c_str(), name.c_str(), 0) == 0);
}

std::vector<int64_t> Decision::blocksFor(const Kernel &kernel) const {
  Shape sizes;
  for (const Loop &loop : kernel.loops)
    sizes.push_back(loop.size);
  if (!blocks.empty()) {
    if (!std::ranges::equal(blocks, sizes, std::less_equal{}))
      fail("{}: the tile {} does not fit the loops {}; give one block per loop, at most its size",
           place, formatShape(blocks), formatShape(sizes));
    return blocks;
  }
  // A role's iterations are taken from its innermost loops, which are contiguous in memory.
  std::vector<int64_t> result(sizes.size());
  std::array<int64_t, 4> left = volumes;
  const std::vector<LoopRole> roles = loopRolesOf(kernel);
  for (size_t loop = sizes.size(); loop-- > 0;)
    if (int64_t &volume = left[static_cast<size_t>(roles[loop])]; volume != 0) {
      result[loop] = std::min(volume, sizes[loop]);
      volume /= result[loop];
    }
  std::array<int64_t, 4> iterations{1, 1, 1, 1};
  for (size_t loop = 0; loop < sizes.size(); ++loop)
    iterations[static_cast<size_t>(roles[loop])] *= sizes[loop];
  for (size_t role = 0; role < left.size(); ++role)
    if (left[role] > 1)
      fail("{}: a tile of {} '{}' is larger than the {} that the loops {} have", place,
           volumes[role], roleNames[role], iterations[role], formatShape(sizes));
  return result;
}

std::optional<std::vector<Decision>> readDecisions(const Path &path) {
  const JsonDocument document = JsonDocument::read(path);
  const JsonView root = document.root();
  if (!root.isObject() || (!root.find("decisions") && !root.find("format_version")))
    return std::nullopt;
  if (const std::optional<JsonView> version = root.find("format_version"))
    checkFormatVersion(*version, decisionsFormatVersion);
  checkKeys(root, {"format_version", "decisions"});
  std::vector<Decision> decisions;
  for (JsonView entry : root["decisions"].elements()) {
    decisions.push_back(readDecision(entry));
    decisions.back().place = fmt::format("{}: decisions[{}]", path.string(), decisions.size() - 1);
  }
  return decisions;
}

void writeDecisions(const Path &path, std::span<const Decision> decisions) {
  std::vector<std::string> lines;
  for (const Decision &decision : decisions)
    lines.push_back("    " + format(decision));
  writeFile(path, fmt::format("{{\n  \"format_version\": {},\n  \"decisions\": [\n{}\n  ]\n}}\n",
                              decisionsFormatVersion, join(lines, ",\n")));
}

} // namespace sn
