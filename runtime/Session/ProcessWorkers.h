#pragma once

#include "runtime/Kernels/HostKernel.h"

#include <unistd.h>

#include <memory>

namespace sn {

/// The workers of this process. The child of a `fork` lacks its parent's threads, and would wait
/// for ever to end them, so it abandons those and starts its own.
class ProcessWorkers {
public:
  explicit ProcessWorkers(int threads)
      : threads(threads), workers(new Workers(threads), {getpid()}) {}

  Workers &get() {
    if (workers.get_deleter().owner != getpid())
      *this = ProcessWorkers(threads);
    return *workers;
  }

private:
  struct EndIfOwn {
    pid_t owner;
    void operator()(Workers *ending) const {
      if (owner == getpid())
        delete ending;
    }
  };

  int threads;
  std::unique_ptr<Workers, EndIfOwn> workers;
};

} // namespace sn
