#include "runtime/Node/Allocation.h"

#include "runtime/Base/Shape.h"

#include <algorithm>
#include <numeric>

namespace sn {
namespace {

/// From the most to the least desirable.
enum class Availability : uint8_t { Own, Free, Lendable, Taken };

struct Rdu {
  int64_t number = 0;
  std::vector<Availability> tiles;
  /// Another process of the asker's job is on it.
  bool inOwnJob = false;
  /// It is another job's, or the asker is in a job and an outsider is at work on it.
  bool isClosed = false;
};

std::vector<Rdu> survey(const NodeConfig &node, const AllocationProblem &problem) {
  std::vector<Rdu> rdus;
  for (int64_t number = 0; number < node.rdus; ++number)
    rdus.push_back({number, std::vector(node.chip.tiles, Availability::Free)});
  for (const HeldTile &held : problem.held)
    if (node.has(held.id))
      rdus[held.id.rdu].tiles[held.id.tile] = Availability::Own;

  const int64_t ownJob = problem.job ? problem.job->id : 0;
  for (const Claim &claim : problem.claims) {
    const bool lends =
        claim.status.job == 0 && claim.idleSeconds(problem.now) > node.lendAfterSeconds;
    for (const HeldTile &held : claim.tiles) {
      if (!node.has(held.id))
        continue;
      Rdu &rdu = rdus[held.id.rdu];
      Availability &tile = rdu.tiles[held.id.tile];
      tile = std::max(tile, lends ? Availability::Lendable : Availability::Taken);
      rdu.inOwnJob |= ownJob != 0 && claim.status.job == ownJob;
      rdu.isClosed |= claim.status.job != ownJob && !lends;
    }
  }
  return rdus;
}

/// The best tiles of one RDU.
struct Offer {
  /// Lower is better.
  std::array<int64_t, 5> rank;
  bool inOwnJob = false;
  std::vector<TileId> tiles;
};

std::optional<Offer> offerOf(const Rdu &rdu, int64_t count) {
  if (rdu.isClosed || std::ssize(rdu.tiles) < count)
    return std::nullopt;
  std::vector<int64_t> order(rdu.tiles.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t tile) { return rdu.tiles[tile]; });
  order.resize(count);
  const auto chosen = [&](Availability kind) {
    return std::ranges::count_if(order, [&](int64_t tile) { return rdu.tiles[tile] == kind; });
  };
  if (chosen(Availability::Taken) > 0)
    return std::nullopt;
  Offer offer{.rank = {rdu.inOwnJob ? 0 : 1, chosen(Availability::Lendable),
                       -chosen(Availability::Own),
                       std::ranges::count(rdu.tiles, Availability::Free), rdu.number},
              .inOwnJob = rdu.inOwnJob};
  for (const int64_t tile : order)
    offer.tiles.push_back({rdu.number, tile});
  return offer;
}

} // namespace

TileDemand demandOf(const Arch &arch, int64_t chips, int64_t tiles, const NodeConfig &node) {
  return {chips, ceilDiv(tiles * node.chip.tiles, arch.tiles)};
}

int64_t roomFor(TileDemand demand, const NodeConfig &node) {
  return (node.rdus / demand.rdus) * (node.chip.tiles / demand.tilesPerRdu);
}

std::optional<std::vector<TileId>> allocateTiles(const NodeConfig &node,
                                                 const AllocationProblem &problem) {
  const TileDemand demand = problem.demand;
  const std::vector<Rdu> rdus = survey(node, problem);
  std::vector<Offer> offers;
  for (const Rdu &rdu : rdus)
    if (std::optional<Offer> offer = offerOf(rdu, demand.tilesPerRdu))
      offers.push_back(std::move(*offer));

  if (problem.job) {
    const int64_t shared = std::ranges::count_if(offers, &Offer::inOwnJob);
    problem.job->require(std::ranges::count_if(rdus, &Rdu::inOwnJob) +
                         std::max<int64_t>(demand.rdus - shared, 0));
  }
  if (std::ssize(offers) < demand.rdus)
    return std::nullopt;
  std::ranges::sort(offers, {}, &Offer::rank);
  std::vector<TileId> tiles;
  for (const Offer &offer : std::span(offers).first(demand.rdus))
    tiles.insert(tiles.end(), offer.tiles.begin(), offer.tiles.end());
  std::ranges::sort(tiles);
  return tiles;
}

} // namespace sn
