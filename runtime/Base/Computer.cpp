#include "runtime/Base/Computer.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace sn {

int availableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

int64_t memoryLimitBytes() {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  int64_t ofContainer = 0;
  const bool isLimited = !!(std::ifstream("/sys/fs/cgroup/memory.max") >> ofContainer);
  return isLimited ? std::min(physical, ofContainer) : physical;
}

} // namespace sn
