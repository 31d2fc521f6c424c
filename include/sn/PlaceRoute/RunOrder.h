// The order in which the pipeline stages run their tasks.

#pragma once

#include "runtime/Program/Program.h"

namespace sn {

/// A task runs once, or once for each microbatch.
struct TaskRun {
  int64_t pipelineStage = 0;
  SectionType type = SectionType::Forward;
  /// As the mapper expects them.
  int64_t cycles = 0;
  /// Unset for a task that runs once.
  std::optional<int64_t> microbatch;
  /// Earlier runs, which must have ended.
  std::vector<size_t> after;
};

/// All runs, by when they would start. A stage prefers backward passes, and starts no more forward
/// passes ahead of them than it takes to fill the pipeline: "one forward, one backward" (Narayanan
/// et al., arXiv 2104.04473). Sections of a later type come after those of an earlier one, but that
/// the passes of several microbatches interleave.
std::vector<size_t> orderRuns(std::span<const TaskRun> runs, int64_t pipelineStages);

} // namespace sn
