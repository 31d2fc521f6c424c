#include "runtime/System/Waits.h"

#include "runtime/Program/Transfers.h"

#include <algorithm>
#include <utility>

namespace sn {
namespace {

/// Those that a new access to some bytes may have to wait for.
struct Users {
  std::optional<Iteration> lastIteration;
  std::optional<Iteration> writingIteration;
  std::optional<size_t> writingTransfer;
  std::vector<size_t> readingTransfers;
};

/// Runs of bytes with equal users.
class UserMap {
public:
  void visit(const Region &region, const auto &visitor) {
    if (region.bytes == 0)
      return;
    std::map<int64_t, Users> &runs = spaces[region.space()];
    const auto end = splitAt(runs, region.end());
    for (auto run = splitAt(runs, region.address); run != end; ++run)
      visitor(run->second);
  }

private:
  static std::map<int64_t, Users>::iterator splitAt(std::map<int64_t, Users> &runs,
                                                    int64_t address) {
    const auto next = runs.upper_bound(address);
    return runs.try_emplace(next, address,
                            next == runs.begin() ? Users() : std::prev(next)->second);
  }

  /// A run is keyed by its start, and ends where the next begins.
  std::map<Region::Space, std::map<int64_t, Users>> spaces;
};

template <typename Value>
void addOnce(std::vector<Value> &list, const std::optional<Value> &value) {
  if (value && std::ranges::count(list, *value) == 0)
    list.push_back(*value);
}

void addConflicts(std::vector<size_t> &transfers, const Users &users, bool writes) {
  addOnce(transfers, users.writingTransfer);
  if (writes)
    for (const size_t reader : users.readingTransfers)
      addOnce(transfers, std::optional(reader));
}

class WaitFinder {
public:
  void addTransfer(size_t number, const Transfer &transfer) {
    Waits::OfTransfer &found = waits.transfers[number];
    for (const Region &region : transfer.regions) {
      const bool writes = isWrittenBy(transfer, region);
      memory.visit(region, [&](Users &users) {
        addOnce(found.iterations, writes ? users.lastIteration : users.writingIteration);
        addConflicts(found.transfers, users, writes);
        if (writes)
          users = {.writingTransfer = number};
        else
          users.readingTransfers.push_back(number);
      });
    }
    std::erase(found.transfers, number);
  }

  void addIteration(Iteration iteration, std::span<const Region> arguments,
                    std::span<const ArgumentUse> uses) {
    std::vector<size_t> awaited;
    for (size_t index = 0; index < arguments.size(); ++index)
      memory.visit(arguments[index].first(uses[index].bytes), [&](Users &users) {
        const bool writes = uses[index].writers > 0;
        addConflicts(awaited, users, writes);
        if (writes)
          users = {.writingIteration = iteration};
        users.lastIteration = iteration;
      });
    if (!awaited.empty())
      waits.iterations.emplace(iteration, std::move(awaited));
  }

  Waits waits;

private:
  UserMap memory;
};

} // namespace

Waits findWaits(const LoadedProgram &loaded, const Graph &graph, std::span<const size_t> launches,
                std::span<const size_t> transfers) {
  if (transfers.empty())
    return {};
  WaitFinder finder;
  auto next = transfers.begin();
  const auto addTransfersBefore = [&](size_t position) {
    for (;
         next != transfers.end() && std::cmp_less_equal(graph.transfers[*next].position, position);
         ++next)
      finder.addTransfer(*next, graph.transfers[*next]);
  };
  for (const size_t number : launches) {
    addTransfersBefore(number);
    const Launch &launch = graph.launches[number];
    for (size_t iteration = 0; iteration < launch.iterations.size(); ++iteration)
      finder.addIteration({number, iteration}, launch.iterations[iteration],
                          loaded.netlist(launch.section).arguments);
  }
  addTransfersBefore(graph.launches.size());
  return std::move(finder.waits);
}

} // namespace sn
