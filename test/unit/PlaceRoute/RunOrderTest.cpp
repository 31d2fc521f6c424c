#include "sn/PlaceRoute/RunOrder.h"

#include <gtest/gtest.h>

namespace sn {
namespace {

/// The forward tasks of all stages, and then their backward tasks. With `barrier`, the first
/// backward run needs every forward one.
std::vector<TaskRun> trainingOf(int64_t stages, int64_t microbatches, bool barrier = false) {
  std::vector<TaskRun> runs;
  for (int64_t task = 0; task < 2 * stages; ++task)
    for (int64_t part = 0; part < microbatches; ++part) {
      const bool isForward = task < stages;
      TaskRun run{isForward ? task : 2 * stages - 1 - task,
                  isForward ? SectionType::Forward : SectionType::Backward, isForward ? 10 : 20,
                  part};
      if (task > 0)
        run.after.push_back(runs.size() - static_cast<size_t>(microbatches));
      if (part > 0 || (barrier && task == stages))
        run.after.push_back(runs.size() - 1);
      runs.push_back(run);
    }
  return runs;
}

std::vector<std::string> queuesOf(const std::vector<TaskRun> &runs, int64_t stages) {
  std::vector<std::string> queues(static_cast<size_t>(stages));
  for (const size_t run : orderRuns(runs, stages))
    queues[static_cast<size_t>(runs[run].pipelineStage)] += nameOf(runs[run].type).front();
  return queues;
}

TEST(RunOrder, IsOneForwardOneBackward) {
  EXPECT_EQ(queuesOf(trainingOf(3, 5), 3),
            (std::vector<std::string>{"fffbfbfbbb", "ffbfbfbfbb", "fbfbfbfbfb"}));
}

TEST(RunOrder, RunsAheadWhereNothingElseCanRun) {
  EXPECT_EQ(queuesOf(trainingOf(2, 4, /*barrier=*/true), 2),
            (std::vector<std::string>{"ffffbbbb", "ffffbbbb"}));
}

} // namespace
} // namespace sn
