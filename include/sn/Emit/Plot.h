// SVG pictures of a legal program.

#pragma once

#include "runtime/Base/Files.h"
#include "runtime/Program/Program.h"

namespace sn {

/// The calls of one step, top to bottom, with an arc wherever one reads what another wrote. A run
/// of calls that repeats is drawn once.
std::string plotSectionGraph(const Program &program, const Graph &graph);

/// The tiles, with each unit and route in the colour of its stage.
std::string plotFloorPlan(const Fabric &fabric, const Section &section);

/// Writes `sections.GRAPH.svg` for each graph and `floorplan.SECTION.svg` for each section into
/// `folder`, and returns their paths.
std::vector<Path> writePlots(const Program &program, const Path &folder);
/// Removes all that `writePlots` may have written there.
void removePlots(const Path &folder);

} // namespace sn
