#include "sn/Emit/Plot.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace sn {

void removePlots(const Path &folder) {
  std::error_code ignored;
  for (const auto &entry : std::filesystem::directory_iterator(folder, ignored))
    if (const std::string name = entry.path().filename().string();
        (name.starts_with("sections.") || name.starts_with("floorplan.")) && name.ends_with(".svg"))
      std::filesystem::remove(entry.path(), ignored);
}

std::vector<Path> writePlots(const Program &program, const Path &folder) {
  std::vector<Path> paths;
  const auto write = [&](std::string_view kind, std::string name, const std::string &svg) {
    // A name comes from the user's IR, and must neither leave the folder nor take another's file.
    name.resize(std::min<size_t>(name.size(), 100));
    std::ranges::replace_if(
        name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    Path path = folder / fmt::format("{}.{}.svg", kind, name);
    if (std::ranges::find(paths, path) != paths.end())
      path = folder / fmt::format("{}.{}.{}.svg", kind, name, paths.size());
    writeFile(path, svg);
    paths.push_back(std::move(path));
  };
  for (const Graph &graph : program.graphs)
    write("sections", graph.name, plotSectionGraph(program, graph));
  const Fabric fabric = program.fabric();
  for (const Section &section : program.sections)
    write("floorplan", section.name, plotFloorPlan(fabric, section));
  return paths;
}

} // namespace sn
