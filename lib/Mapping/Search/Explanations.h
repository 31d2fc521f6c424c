// What `--explain` says of a mapped section. Each text follows the section's name.

#pragma once

#include "lib/Mapping/Search/Contest.h"

namespace sn {

std::string explainTiles(const TiledSection &tiled);
/// The text names the stage that `slowestStageOf` gives.
std::string explainUnits(const Contest &contest);
size_t slowestStageOf(const Pipeline &pipeline);

} // namespace sn
