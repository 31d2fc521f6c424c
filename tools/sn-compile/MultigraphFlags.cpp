#include "tools/sn-compile/MultigraphFlags.h"

#include "runtime/Base/Text.h"

#include <algorithm>
#include <set>

namespace sn {
namespace {

/// Sections and graphs share one table of symbols.
bool isGraphName(std::string_view name) {
  return !name.empty() && !name.starts_with("section_") &&
         std::ranges::all_of(name, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.';
         });
}

} // namespace

void MultigraphFlags::declare(CommandLine &line, CompileOptions &options) {
  line.group("Several graphs, and state");
  line.option("--graph", "NAME=FILE.pt2", graphs,
              "Add a graph, which shares the weights and buffers of equal name; repeatable");
  line.option("--region", "GRAPH:TENSOR=REGION", regions,
              "Keep an input or output on the device, in the buffer REGION; without 'GRAPH:', "
              "that of every graph; repeatable");
  line.option("--extent", "NAME=BUFFERS:DIM", options.mapping.extents,
              "Let a run shorten this dimension of the buffers that match, whose rest the model "
              "must mask; repeatable");
}

void MultigraphFlags::interpret(CompileOptions &options) const {
  std::set<std::string> names;
  if (!options.model.empty())
    names.insert(options.graphName);
  for (const std::string &text : graphs) {
    const auto [name, file] = parseAssignment(text, "--graph");
    if (!isGraphName(name))
      throw UsageError(fmt::format("--graph: a name has letters, digits, '_', '-' and '.', and "
                                   "does not begin with 'section_'; {} will not do",
                                   quote(name)));
    if (!names.insert(name).second)
      throw UsageError(fmt::format("--graph: two graphs are named {}", quote(name)));
    if (options.model.empty())
      std::tie(options.graphName, options.model) = std::tie(name, file);
    else
      options.otherGraphs.push_back({name, file});
  }
  for (const std::string &text : regions) {
    const auto [place, region] = parseAssignment(text, "--region");
    if (region.empty())
      throw UsageError(fmt::format("--region {} needs a region's name", quote(text)));
    const size_t colon = place.find(':');
    options.regions.push_back(
        colon == std::string::npos
            ? RegionBinding{"", place, region}
            : RegionBinding{place.substr(0, colon), place.substr(colon + 1), region});
  }
}

} // namespace sn
