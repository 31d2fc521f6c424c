#include "lib/Mapping/Search/Explanations.h"

#include "dialects/Flow/Turns.h"
#include "runtime/Base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace sn {

std::string explainTiles(const TiledSection &tiled) {
  std::string text;
  for (const Loop &axis : tiled.axes)
    text += fmt::format("{} {} by {}", text.empty() ? "tiles" : ", then", axis.size, axis.block);
  if (text.empty())
    text = "is not tiled, since its tensors fit and smaller blocks would gain little";
  int64_t bufferBytes = 0;
  for (const PipelineBuffer &buffer : tiled.pipeline.buffers)
    bufferBytes += packedBytes(buffer.type, buffer.slotElements) * buffer.depth;
  int64_t resident = 0;
  int64_t streamed = 0;
  for (const SectionStage &stage : tiled.pipeline.stages)
    if (stage.kernel.kind == KernelKind::Load)
      ++(stage.kernel.firings() == 1 ? resident : streamed);
  return fmt::format("{}; {} {} resident and {} streamed, in {} of buffers", text, resident,
                     resident == 1 ? "operand is" : "operands are", streamed,
                     formatBytes(bufferBytes));
}

size_t slowestStageOf(const Pipeline &pipeline) {
  return static_cast<size_t>(
      std::ranges::max_element(pipeline.stages, {}, &SectionStage::expectedCycles) -
      pipeline.stages.begin());
}

std::string explainUnits(const Contest &contest) {
  const Pipeline &pipeline = contest.winner().pipeline;
  const size_t turns = turnCountOf(pipeline);
  int64_t pmus = 0;
  for (const PipelineBuffer &buffer : pipeline.buffers)
    pmus += buffer.pmus;
  const SectionStage &slowest = pipeline.stages[slowestStageOf(pipeline)];
  std::string text = fmt::format(
      "gets {} PCUs{} and {} PMUs, and is expected to take {} cycles; its slowest stage, a {} on "
      "{}, takes {}",
      pcusOf(pipeline), turns > 1 ? fmt::format(", which its stages use in {} turns,", turns) : "",
      pmus, pipeline.expectedCycles, nameOf(slowest.kernel.kind), countOf(slowest.units(), "unit"),
      slowest.expectedCycles);
  if (pipeline.overlapsIterations)
    text += "; its calls overlap";
  if (!std::isinf(contest.simulatedCycles()))
    text += fmt::format("; simulated, it takes {:.0f} cycles, the least of {} tried",
                        contest.simulatedCycles(), contest.trials());
  return text;
}

} // namespace sn
