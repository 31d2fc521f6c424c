// Replays requests on replicas of a group of chips. `docs/serving.md` has the rules.

#pragma once

#include "runtime/Arch/Arch.h"
#include "runtime/Serving/Scheduler.h"

namespace sn::serving {

/// It keeps the times of steps from one replay to the next.
class Server {
public:
  struct Options {
    /// Of one replica.
    int64_t chips = 1;
    /// The most that the caches may take on a chip, beside the largest model.
    std::optional<double> cacheBytes;
    bool isExact = false;
  };

  /// `requests` are in the order of their arrival. Throws `Error` if the weights fit no memory.
  Server(Arch arch, std::vector<Model> models, std::vector<Programs> programs,
         std::vector<Request> requests, Options options);
  Server(const Server &) = delete;
  Server &operator=(const Server &) = delete;

  Replay replay(const Policy &policy) { return replay(policy, allRequests); }
  /// For others that are no longer than its own.
  Replay replay(const Policy &policy, std::span<const Request> requests);

  std::span<const Request> requests() const { return allRequests; }
  std::span<StepTimes> stepTimes() { return times; }
  int64_t chips() const { return options.chips; }
  /// For weights and caches, on one chip.
  double capacityBytes() const { return capacity.whole; }
  bool isInHbm() const { return inHbm; }
  /// Of a replica that has nothing to do.
  double idleWatts() const;

private:
  std::string_view refusalOf(const Request &request, const Policy &policy) const;

  Arch arch;
  std::vector<Model> models;
  std::vector<Request> allRequests;
  Options options;
  bool inHbm = false;
  Capacity capacity;
  std::vector<StepTimes> times;
  std::vector<Served> served;
};

} // namespace sn::serving
