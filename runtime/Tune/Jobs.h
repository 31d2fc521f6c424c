// Trials that run side by side.

#pragma once

#include <cstdint>
#include <functional>
#include <span>

namespace sn {

/// One for each core, but only as many as fit in half the memory, each as large as the largest
/// child process so far.
int64_t affordableJobs();

struct TrialJob {
  std::function<void()> work;
  /// An app may write files of its own, so only one runs at a time.
  bool runsAlone = false;
};

/// First those that run alone, in order; then the others, up to `limit` at once. If one throws, no
/// more are started, and its exception is passed on.
void runJobs(std::span<const TrialJob> jobs, int64_t limit);

} // namespace sn
