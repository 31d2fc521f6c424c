#pragma once

#include "lib/Mapping/CostModel.h"
#include "sn/Mapping/Pipeline.h"

namespace sn {

/// Gives each stage its PCUs or address generators, and each buffer the further PMUs that its
/// traffic needs, and records the expected times. Throws `Error` if the chip has too few units even
/// for one a stage and for the buffers' capacity.
void allocateUnits(Pipeline &pipeline, const Machine &machine);

} // namespace sn
