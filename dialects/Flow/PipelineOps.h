#pragma once

#include "dialects/Flow/FlowOps.h"
#include "dialects/Flow/Pipeline.h"

namespace sn::flow {

/// Stage `i` of the result is the section's `i`-th operation. A stage without a `split` has one
/// unit. Reports an error if the section is not tiled.
mlir::FailureOr<Pipeline> readPipeline(SectionOp section);

} // namespace sn::flow
