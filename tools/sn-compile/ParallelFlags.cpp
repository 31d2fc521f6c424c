#include "tools/sn-compile/ParallelFlags.h"

#include "runtime/Arch/Limits.h"

#include <algorithm>

namespace sn {

void ParallelFlags::declare(CommandLine &line, CompileOptions &options) {
  line.group("Several chips");
  line.option("--n-chips,--num-chips", "N", options.target.chips,
              fmt::format("Chips to use, up to {}; by default one, or one per pipeline stage",
                          mostChipsPerProgram),
              1, mostChipsPerProgram);
  line.choice("--tensor-parallel", {"auto", "weight", "batch", "none"}, mode,
              "What the chips divide; by default whatever is fastest, for each operator");
  line.choice("--collective-type", {"fp32", "bf16"}, collectiveType,
              "In which partial sums travel between chips; fp32 by default");
  line.option("--shard", "MODULE=DIM|none", options.parallel.pins,
              "Divide a module's weights along DIM, or not at all; takes *; repeatable");
  line.option("--expert-parallel", "E", options.parallel.expertGroups,
              "Spread the experts over E groups of chips", 1, mostChipsPerProgram);
  line.option("--pipeline-parallel", "P", options.target.pipelineStages,
              "Cut the layers into P stages, each on an equal part of the chips", 1,
              mostChipsPerProgram);
  line.option("--microbatches", "M", options.parallel.microbatches,
              "Pass the batch through in M parts; a pipeline chooses them by default", 1,
              mostMicrobatches);
  line.flag("--data-parallel", dataParallel, "Let replicas average their gradients");
  line.option("--world-size,--ws", "N", worldSize,
              "Also -ws: the fewest replicas that a launch may have", 1, mostReplicas);
  line.flag("--shard-optimizer", options.parallel.shardsOptimizer,
            "Divide the optimizer's state and work among exactly -ws replicas");
}

void ParallelFlags::interpret(CompileOptions &options) const {
  interpretPartition(options);
  interpretReplicas(options);
}

void ParallelFlags::interpretPartition(CompileOptions &options) const {
  const int64_t stages = std::max<int64_t>(options.target.pipelineStages, 1);
  if (options.target.chips % stages != 0)
    throw UsageError(fmt::format("--n-chips counts the chips of all pipeline stages, so it must "
                                 "be a multiple of {}, not {}",
                                 stages, options.target.chips));
  const int64_t chipsPerStage = std::max<int64_t>(options.target.chips / stages, 1);
  if (mode == "none" && chipsPerStage > 1)
    throw UsageError("several chips need --tensor-parallel auto, weight or batch");
  if (options.target.chips == 0 && !collectiveType.empty())
    warn("--collective-type has no effect without --n-chips");
  if (options.target.chips == 0 && !mode.empty() && mode != "none")
    warn("--tensor-parallel has no effect without --n-chips");
  if (mode == "weight" || mode == "batch")
    options.parallel.mode = mode == "weight" ? TensorParallel::Weight : TensorParallel::Batch;
  options.parallel.narrowsSums = collectiveType == "bf16";
  requireOptionsToSuit(options, chipsPerStage, stages);
}

void ParallelFlags::interpretReplicas(CompileOptions &options) const {
  if (options.parallel.shardsOptimizer &&
      (!options.training || options.training->optimizers.empty()))
    throw UsageError("--shard-optimizer needs an --optimizer");
  if (options.parallel.shardsOptimizer && worldSize < 2)
    throw UsageError("--shard-optimizer needs --data-parallel and -ws of 2 or more");
  if (worldSize > 1 && !dataParallel)
    throw UsageError("-ws needs --data-parallel");
  if (dataParallel && options.training) {
    options.training->keepGradients = true;
    options.minReplicas = worldSize;
  } else if (dataParallel) {
    warn("--data-parallel has no effect on a forward pass, which has no gradients to average");
  }
}

} // namespace sn
