#pragma once

#include "lib/Mapping/Nests/NestGraph.h"

namespace sn {

/// Splits loops and dimensions until all nests that touch a tensor see it in the same digits, as
/// far as their sizes divide. A writer's 768 columns become 12 by 64 if a reader sees heads, and
/// the two can then be tiled alike. No address changes.
void refineLoops(NestGraph &graph);

} // namespace sn
