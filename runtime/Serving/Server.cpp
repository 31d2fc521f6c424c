#include "runtime/Serving/Server.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Real.h"
#include "runtime/Base/Text.h"
#include "runtime/Cost/Prices.h"

#include <algorithm>

namespace sn::serving {
namespace {

/// Of a memory. The rest is left for the tensors that pass between sections.
constexpr double usableShare = 0.95;

/// All chips copy their parts at once, as they do when they fetch weights ahead.
Spent loadingOf(const Arch &arch, int64_t chips, double bytes) {
  const Fabric fabric(arch, arch.tiles);
  const Prices prices(arch);
  const double rate =
      std::min(fabric.bytesPerCycle(Memory::Ddr), fabric.bytesPerCycle(Memory::Hbm));
  const double seconds = bytes / rate / arch.cyclesPerSecond() + arch.ddr.latencyNs * 1e-9;
  const double moving = bytes * (prices.ofByte(Consumer::Ddr) + prices.ofByte(Consumer::Hbm));
  return {seconds, real(chips) * (moving + seconds * prices.staticWatts())};
}

} // namespace

Server::Server(Arch chip, std::vector<Model> allModels, std::vector<Programs> programs,
               std::vector<Request> requests, Options options)
    : arch(std::move(chip)), models(std::move(allModels)), allRequests(std::move(requests)),
      options(options) {
  double largest = 0;
  double all = 0;
  for (const Model &model : models) {
    largest = std::max(largest, model.weightBytes);
    all += model.weightBytes * real(model.copies);
  }
  const double hbm = usableShare * real(arch.hbm.capacityBytes());
  const double ddr = usableShare * real(arch.ddr.capacityBytes());
  if (all > std::max(hbm, ddr))
    fail("the weights take {} on each of {}, and a chip has room for {}; use more chips, or a "
         "narrower --weight-type",
         formatBytes(all), countOf(options.chips, "chip"), formatBytes(std::max(hbm, ddr)));
  inHbm = largest < hbm;
  capacity.caches = options.cacheBytes.value_or(INFINITY);
  capacity.whole = std::min(inHbm ? hbm : ddr - (all - largest), all + capacity.caches);

  times.reserve(models.size());
  for (size_t index = 0; index < models.size(); ++index) {
    const Model &model = models[index];
    const size_t first = served.size();
    served.resize(first + static_cast<size_t>(model.copies),
                  {&model, times.data() + index,
                   inHbm ? loadingOf(arch, options.chips, model.weightBytes) : Spent()});
    std::vector<Request> own;
    for (const Request &each : allRequests)
      if (each.model >= first && each.model < served.size() && refusalOf(each, {}).empty())
        own.push_back({.inputTokens = each.inputTokens, .outputTokens = each.outputTokens});
    times.emplace_back(std::move(programs[index]), model, capacity.cachesBeside(model.weightBytes),
                       own, options.isExact);
  }
}

double Server::idleWatts() const { return real(options.chips) * Prices(arch).staticWatts(); }

std::string_view Server::refusalOf(const Request &request, const Policy &policy) const {
  const Model &model = *served.at(request.model).model;
  int64_t tokens = request.inputTokens + request.outputTokens;
  if (tokens > model.positions)
    return "it is longer than the model's positions";
  if (const std::vector<int64_t> &lengths = policy.compiledLengths; !lengths.empty()) {
    if (tokens > lengths.back())
      return "it is longer than all compiled lengths";
    tokens = *std::ranges::lower_bound(lengths, tokens);
  }
  if (cacheBytesOf(model, policy, tokens) > capacity.cachesBeside(model.weightBytes))
    return "its cache alone is larger than the room beside the weights";
  return {};
}

Replay Server::replay(const Policy &policy, std::span<const Request> requests) {
  Replay replay{.outcomes = std::vector<Outcome>(requests.size()),
                .replicas = std::vector<ReplicaLog>(static_cast<size_t>(policy.replicas))};
  std::vector<Scheduler> replicas;
  replicas.reserve(replay.replicas.size());
  for (int64_t number = 0; number < policy.replicas; ++number)
    replicas.emplace_back(served, capacity, policy, requests, replay, number);
  // Replicas meet only where a request is given to the one that has fewest.
  for (size_t index = 0; index < requests.size(); ++index) {
    replay.outcomes[index].refusal = refusalOf(requests[index], policy);
    if (!replay.outcomes[index].refusal.empty())
      continue;
    for (Scheduler &replica : replicas)
      replica.runUntil(requests[index].arrival);
    const auto load = [&](const Scheduler &each) { return each.loadAt(requests[index].arrival); };
    std::ranges::min_element(replicas, {}, load)->add(index);
  }
  for (Scheduler &replica : replicas)
    replica.runUntil(INFINITY);
  return replay;
}

} // namespace sn::serving
