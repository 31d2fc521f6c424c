#include "sn/Driver/Options.h"

#include "runtime/Base/Error.h"

namespace sn {

void requireOptionsToSuit(const CompileOptions &options, int64_t chipsPerStage, int64_t stages) {
  const ParallelOptions &parallel = options.parallel;
  if (!parallel.pins.empty() && chipsPerStage == 1)
    throw UsageError("--shard needs --n-chips with 2 or more in each pipeline stage");
  if (const int64_t groups = parallel.expertGroups;
      groups > 1 && (chipsPerStage % groups != 0 || parallel.mode == TensorParallel::Batch))
    throw UsageError(fmt::format("--expert-parallel {0} needs --n-chips with a multiple of {0} in "
                                 "each pipeline stage, and no --tensor-parallel batch",
                                 groups));
  if ((options.mapping.microbatch != 0 || options.mapping.spatialBatches > 1) &&
      (stages > 1 || parallel.microbatches > 1 || parallel.shardsOptimizer))
    throw UsageError("--microbatch-size and --num-spatial-batches tile the sections of an "
                     "undivided step; leave them out with pipeline stages, --microbatches or "
                     "--shard-optimizer");
}

} // namespace sn
