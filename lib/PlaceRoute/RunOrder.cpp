#include "sn/PlaceRoute/RunOrder.h"

#include <algorithm>
#include <set>

namespace sn {
namespace {

/// A list scheduler.
class Scheduler {
public:
  Scheduler(std::span<const TaskRun> runs, int64_t pipelineStages)
      : runs(runs), stages(static_cast<size_t>(pipelineStages)), followers(runs.size()),
        awaited(runs.size()), readyAt(runs.size()) {
    for (size_t run = 0; run < runs.size(); ++run) {
      awaited[run] = runs[run].after.size();
      for (const size_t earlier : runs[run].after)
        followers[earlier].push_back(run);
      if (awaited[run] == 0)
        ready.insert(run);
      if (const TaskRun &each = runs[run]; each.microbatch) {
        hasMicrobatches = true;
        if (each.type == SectionType::Backward)
          ++stageOf(run).backwardLeft[*each.microbatch];
      }
    }
  }

  std::vector<size_t> schedule() && {
    std::vector<size_t> order;
    while (!ready.empty()) {
      order.push_back(std::ranges::min(ready, {}, [&](size_t run) { return rankOf(run); }));
      take(order.back());
    }
    return order;
  }

private:
  struct Stage {
    int64_t freeAt = 0;
    /// The backward runs of each microbatch that has any left.
    std::map<int64_t, int64_t> backwardLeft;
  };

  Stage &stageOf(size_t run) { return stages[static_cast<size_t>(runs[run].pipelineStage)]; }
  int64_t startOf(size_t run) { return std::max(readyAt[run], stageOf(run).freeAt); }

  /// It would keep more microbatches' activations than its stage needs to stay busy.
  bool runsAhead(size_t run) {
    const TaskRun &each = runs[run];
    const std::map<int64_t, int64_t> &left = stageOf(run).backwardLeft;
    return each.microbatch && each.type == SectionType::Forward && !left.empty() &&
           *each.microbatch - left.begin()->first >= std::ssize(stages) - each.pipelineStage;
  }

  std::tuple<SectionType, bool, int64_t, bool, int64_t> rankOf(size_t run) {
    const TaskRun &each = runs[run];
    return {hasMicrobatches ? std::max(each.type, SectionType::Backward) : each.type,
            runsAhead(run), startOf(run), each.type == SectionType::Forward,
            each.microbatch.value_or(-1)};
  }

  void take(size_t run) {
    const TaskRun &each = runs[run];
    Stage &stage = stageOf(run);
    stage.freeAt = startOf(run) + each.cycles;
    if (each.microbatch && each.type == SectionType::Backward &&
        --stage.backwardLeft[*each.microbatch] == 0)
      stage.backwardLeft.erase(*each.microbatch);
    ready.erase(run);
    for (const size_t follower : followers[run]) {
      readyAt[follower] = std::max(readyAt[follower], stage.freeAt);
      if (--awaited[follower] == 0)
        ready.insert(follower);
    }
  }

  std::span<const TaskRun> runs;
  std::vector<Stage> stages;
  std::vector<std::vector<size_t>> followers;
  std::vector<size_t> awaited;
  std::vector<int64_t> readyAt;
  std::set<size_t> ready;
  bool hasMicrobatches = false;
};

} // namespace

std::vector<size_t> orderRuns(std::span<const TaskRun> runs, int64_t pipelineStages) {
  return Scheduler(runs, pipelineStages).schedule();
}

} // namespace sn
