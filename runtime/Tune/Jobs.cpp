#include "runtime/Tune/Jobs.h"

#include "runtime/Base/Computer.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace sn {

int64_t affordableJobs() {
  rusage children{};
  getrusage(RUSAGE_CHILDREN, &children);
  const int64_t memoryKib = memoryLimitBytes() / 1024;
  return std::clamp<int64_t>(memoryKib / 2 / std::max<int64_t>(children.ru_maxrss, 1), 1,
                             availableCores());
}

void runJobs(std::span<const TrialJob> jobs, int64_t limit) {
  std::vector<const TrialJob *> waiting;
  for (const TrialJob &job : jobs)
    job.runsAlone ? job.work() : waiting.push_back(&job);

  std::atomic<size_t> next = 0;
  const auto serve = [&] {
    try {
      for (size_t index = next++; index < waiting.size(); index = next++)
        waiting[index]->work();
    } catch (...) {
      next = waiting.size();
      throw;
    }
  };
  std::vector<std::future<void>> workers(std::min<size_t>(limit, waiting.size()));
  std::ranges::generate(workers, [&] { return std::async(std::launch::async, serve); });
  for (std::future<void> &worker : workers)
    worker.get();
}

} // namespace sn
