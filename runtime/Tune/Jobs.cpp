#include "runtime/Tune/Jobs.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace sn {

int64_t affordableJobs() {
  cpu_set_t cores;
  const int64_t coreCount = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  rusage children{};
  getrusage(RUSAGE_CHILDREN, &children);
  const int64_t memoryKib = sysconf(_SC_PHYS_PAGES) * (sysconf(_SC_PAGESIZE) / 1024);
  return std::clamp<int64_t>(memoryKib / 2 / std::max<int64_t>(children.ru_maxrss, 1), 1,
                             coreCount);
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
