#pragma once

#include "runtime/Program/Training.h"
#include "runtime/Session/Session.h"
#include "runtime/Sim/Poll.h"

#include <algorithm>
#include <chrono>

namespace sn {

inline bool includes(const StepOptions &step, SectionType type) {
  return step.sectionTypes.empty() || std::ranges::count(step.sectionTypes, type) > 0;
}

/// Other sums over microbatches have the role of a gradient too.
inline bool isWeightGradient(const Resident &resident) {
  return resident.role == Resident::Role::Gradient &&
         resident.tensor.name.starts_with(gradientFolder);
}

/// Passes the progress through a graph's launches to the user's callback, a few times a second.
class StepProgress {
public:
  explicit StepProgress(std::function<bool(double)> report) : callback(std::move(report)) {
    if (callback)
      poller = [this] { notify(); };
  }
  StepProgress(const StepProgress &) = delete;
  StepProgress &operator=(const StepProgress &) = delete;

  /// These and the poll may throw `Cancelled`.
  void reach(const Graph &graph, size_t launch, size_t iteration) {
    const auto part = [](double done, size_t all) { return done / static_cast<double>(all); };
    done = part(static_cast<double>(launch) +
                    part(static_cast<double>(iteration), graph.launches[launch].iterations.size()),
                graph.launches.size());
    if (callback)
      notify();
  }
  const Poll &poll() const { return poller; }

private:
  void notify() {
    const auto now = std::chrono::steady_clock::now();
    if (now < nextCall)
      return;
    if (!callback(done))
      throw Cancelled();
    nextCall = now + std::chrono::milliseconds(50);
  }

  std::function<bool(double)> callback;
  Poll poller;
  double done = 0;
  std::chrono::steady_clock::time_point nextCall;
};

} // namespace sn
