#pragma once

#include "dialects/Flow/Pipeline.h"
#include "lib/Mapping/CostModel.h"
#include "lib/Mapping/NestGraph.h"

namespace sn {

/// Gives each stage its PCUs or address generators, and each buffer the further PMUs that its
/// traffic needs, and records the expected times. Throws `Error` if the chip has too few units even
/// for one a stage and for the buffers' capacity. `hints` has an entry per stage.
void allocateUnits(Pipeline &pipeline, std::span<const UnitHints> hints, const Machine &machine);

} // namespace sn
