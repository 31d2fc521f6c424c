// Any stretch of a Hilbert curve is a compact area. So the floor is planned in one dimension, where
// filling every seat is easy: each cluster of stages and buffers takes a stretch, and spreads the
// units of each member evenly over it. Equal fractions of a block and a slot become neighbours.
// Where stages take turns on the PCUs, each turn has the whole curve.

#include "lib/PlaceRoute/FloorPlan.h"

#include "dialects/Flow/Turns.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace sn {
namespace {

/// Stages share a cluster if this many links' worth passes between them. Each further stage spreads
/// the others more thinly, so more than a few need more traffic.
constexpr double leastLoadToMerge = 1;
constexpr double leastLoadToCrowd = 2.5;
constexpr int fewStages = 3;
constexpr int maxStagesPerCluster = 10;
/// Room that a cluster gets, if there is any to spare, per link's worth of its traffic.
constexpr double spareUnitsPerLink = 2;

struct Step {
  int rows = 0;
  int columns = 0;

  Step operator+(Step other) const { return {rows + other.rows, columns + other.columns}; }
  Step operator-() const { return {-rows, -columns}; }
  Step operator-(Step other) const { return *this + -other; }
  int length() const { return std::abs(rows + columns); }
  Step unit() const { return {rows / length(), columns / length()}; }
  /// Even where possible, since an odd side forces a diagonal move.
  Step half() const {
    const Step result{rows / 2, columns / 2};
    return result.length() % 2 == 1 && length() > 2 ? result + unit() : result;
  }
};

/// Červený's generalisation of the Hilbert curve to any rectangle. The walk starts in `corner` and
/// ends at the far end of the side `along`.
void walkRectangle(Step corner, Step along, Step across, std::vector<Site> &curve) {
  if (along.length() == 1 || across.length() == 1) {
    const Step line = across.length() == 1 ? along : across;
    for (int count = 0; count < line.length(); ++count, corner = corner + line.unit())
      curve.push_back({corner.rows, corner.columns});
    return;
  }
  if (2 * along.length() > 3 * across.length()) {
    walkRectangle(corner, along.half(), across, curve);
    walkRectangle(corner + along.half(), along - along.half(), across, curve);
    return;
  }
  const Step up = across.half();
  const Step over{along.rows / 2, along.columns / 2};
  walkRectangle(corner, up, over, curve);
  walkRectangle(corner + up, along, across - up, curve);
  walkRectangle(corner + along - along.unit() + up - across.unit(), -up, over - along, curve);
}

std::vector<Site> hilbertCurve(const Fabric &fabric) {
  const Step down{fabric.rows(), 0};
  const Step right{0, fabric.columns()};
  const bool tall = fabric.rows() >= fabric.columns();
  std::vector<Site> curve;
  walkRectangle({}, tall ? down : right, tall ? right : down, curve);
  return curve;
}

/// Stages on PCUs and buffers that share one area.
struct Cluster {
  std::vector<size_t> stages;
  std::vector<size_t> buffers;
  double load = 0;
  /// Its part of the curve, in fractions of the whole.
  double start = 0;
  double stretch = 0;
};

/// A buffer joins the stage that it has most traffic with, and draws in others whose traffic is
/// more than a link carries. Clusters come in the order of the data's flow.
std::vector<Cluster> findClusters(const Pipeline &pipeline, std::span<const size_t> busyTurns,
                                  std::span<const Connection> connections) {
  const size_t stageCount = pipeline.stages.size();
  // A cluster is named after its first stage. A buffer that no PCU uses takes its writer's name.
  std::vector<size_t> clusterOf(stageCount);
  std::iota(clusterOf.begin(), clusterOf.end(), 0);
  std::vector<size_t> ownerOf(pipeline.buffers.size());
  std::vector<const Connection *> heaviestFirst;
  for (const Connection &connection : connections) {
    if (connection.writes)
      ownerOf[connection.buffer] = connection.stage;
    if (runsOnPcu(pipeline.stages[connection.stage].kernel.kind))
      heaviestFirst.push_back(&connection);
  }
  std::ranges::stable_sort(heaviestFirst, std::greater(), &Connection::load);
  std::vector<bool> owned(pipeline.buffers.size());
  for (const Connection *connection : heaviestFirst) {
    if (!owned[connection->buffer])
      ownerOf[connection->buffer] = connection->stage;
    owned[connection->buffer] = true;
    const size_t own = clusterOf[connection->stage];
    const size_t other = clusterOf[ownerOf[connection->buffer]];
    if (own == other || busyTurns[own] != busyTurns[other] || connection->load <= leastLoadToMerge)
      continue;
    if (std::ranges::count(clusterOf, own) + std::ranges::count(clusterOf, other) <=
        (connection->load > leastLoadToCrowd ? maxStagesPerCluster : fewStages))
      std::ranges::replace(clusterOf, std::max(own, other), std::min(own, other));
  }

  std::vector<Cluster> clusters(stageCount);
  for (size_t stage = 0; stage < stageCount; ++stage)
    if (runsOnPcu(pipeline.stages[stage].kernel.kind))
      clusters[clusterOf[stage]].stages.push_back(stage);
  for (size_t buffer = 0; buffer < ownerOf.size(); ++buffer)
    clusters[clusterOf[ownerOf[buffer]]].buffers.push_back(buffer);
  for (const Connection &connection : connections)
    clusters[clusterOf[ownerOf[connection.buffer]]].load += connection.load;
  return clusters;
}

/// Lays the clusters of one turn end to end.
void measureStretches(std::span<Cluster> clusters, const Placement &placement,
                      const Fabric &fabric) {
  const double pairs = fabric.rows() * fabric.columns() / 2.0;
  // A unit of a scarce kind needs a longer stretch.
  const double perPcu = pairs / static_cast<double>(fabric.count(UnitKind::Pcu));
  const double perPmu = pairs / static_cast<double>(fabric.count(UnitKind::Pmu));
  double needed = 0;
  double wished = 0;
  for (Cluster &cluster : clusters) {
    size_t pcus = 0;
    size_t pmus = 0;
    for (const size_t stage : cluster.stages)
      pcus += placement.stages[stage].size();
    for (const size_t buffer : cluster.buffers)
      pmus += placement.buffers[buffer].size();
    needed += cluster.stretch =
        std::max(perPcu * static_cast<double>(pcus), perPmu * static_cast<double>(pmus));
    wished += spareUnitsPerLink * cluster.load;
  }
  const double granted = wished > 0 ? std::clamp((pairs - needed) / wished, 0.0, 1.0) : 0;
  for (double start = 0; Cluster &cluster : clusters) {
    cluster.start = start;
    start += cluster.stretch =
        (cluster.stretch + granted * spareUnitsPerLink * cluster.load) / std::max(pairs, needed);
  }
}

/// A unit, and the fraction of the curve at which it would like to be.
struct Wish {
  double position = 0;
  Seat *seat = nullptr;
  int64_t turn = 0;
};

void spread(std::vector<Seat> &group, int64_t turn, double start, double stretch,
            std::vector<Wish> &wishes) {
  const double pitch = stretch / static_cast<double>(group.size());
  for (size_t unit = 0; unit < group.size(); ++unit)
    wishes.push_back({start + pitch * (static_cast<double>(unit) + 0.5), &group[unit], turn});
}

std::vector<Site> sitesAlong(std::span<const Site> curve, const Fabric &fabric, UnitKind kind) {
  std::vector<Site> sites;
  std::ranges::copy_if(curve, std::back_inserter(sites),
                       [&](Site site) { return fabric.kindAt({site, 0}) == kind; });
  return sites;
}

/// Seats the turn's units in the order of their wishes, as near to them as can be in the least
/// squares, by pooling adjacent violators. Each wish is left with the position that it got.
void grantWishes(std::span<Wish> wishes, int64_t turn, std::span<const Site> sites) {
  std::vector<Wish *> sorted;
  for (Wish &wish : wishes)
    if (wish.turn == turn)
      sorted.push_back(&wish);
  std::ranges::stable_sort(sorted, {}, &Wish::position);
  /// Units on consecutive seats. `gaps` adds up the free seats that each would like before it.
  struct Pool {
    double gaps = 0;
    size_t units = 1;

    double mean() const { return gaps / static_cast<double>(units); }
  };
  const auto seats = static_cast<double>(sites.size());
  std::vector<Pool> pools;
  for (size_t index = 0; index < sorted.size(); ++index) {
    Pool pool{sorted[index]->position * seats - static_cast<double>(index)};
    for (; !pools.empty() && pools.back().mean() > pool.mean(); pools.pop_back())
      pool = {pool.gaps + pools.back().gaps, pool.units + pools.back().units};
    pools.push_back(pool);
  }
  for (size_t index = 0; const Pool &pool : pools) {
    const auto gap = static_cast<size_t>(
        std::clamp(pool.mean(), 0.0, static_cast<double>(sites.size() - sorted.size())));
    for (const size_t end = index + pool.units; index < end; ++index) {
      *sorted[index]->seat = {sites[gap + index], 0};
      sorted[index]->position = (static_cast<double>(gap + index) + 0.5) / seats;
    }
  }
}

/// Those that are a stage's own choose first, and every turn has all the rest.
void seatPcus(std::span<Wish> wishes, std::vector<Site> sites) {
  grantWishes(wishes, 0, sites);
  std::set<Site> taken;
  std::set<int64_t> turns;
  for (const Wish &wish : wishes)
    if (wish.turn == 0)
      taken.insert(wish.seat->site);
    else
      turns.insert(wish.turn);
  std::erase_if(sites, [&](Site site) { return taken.contains(site); });
  for (const int64_t turn : turns)
    grantWishes(wishes, turn, sites);
}

/// Each takes the free seat nearest to the PMUs of its share; the busiest choose first.
void seatAddressGenerators(const Pipeline &pipeline, std::span<const Connection> connections,
                           const Fabric &fabric, Placement &placement) {
  std::vector<const Connection *> transfers;
  for (const Connection &connection : connections) {
    const Kernel &kernel = pipeline.stages[connection.stage].kernel;
    if (!runsOnPcu(kernel.kind) && connection.stagePort == 0 &&
        (usesMemory(kernel.kind) || connection.writes))
      transfers.push_back(&connection);
  }
  std::ranges::stable_sort(transfers, std::greater(), &Connection::loadPerUnit);
  std::vector<Seat> free = fabric.seats(UnitKind::AddressGenerator);
  for (const Connection *transfer : transfers) {
    for (size_t unit = 0; Range pmus : transfer->pmusOfUnit) {
      const Site goal = placement.buffers[transfer->buffer][(pmus.begin + pmus.end) / 2].site;
      const auto nearest = std::ranges::min_element(
          free, {}, [&](Seat seat) { return hopsBetween(seat.site, goal); });
      placement.stages[transfer->stage][unit++] = *nearest;
      free.erase(nearest);
    }
  }
}

} // namespace

Placement planFloor(const Pipeline &pipeline, std::span<const Connection> connections,
                    const Fabric &fabric) {
  Placement placement;
  for (const SectionStage &stage : pipeline.stages)
    placement.stages.emplace_back(stage.units());
  for (const PipelineBuffer &buffer : pipeline.buffers)
    placement.buffers.emplace_back(buffer.pmus);

  const std::vector<size_t> busyTurns = busyTurnsOf(pipeline);
  std::vector<Cluster> clusters = findClusters(pipeline, busyTurns, connections);
  for (size_t first = 0, count = 0; first < busyTurns.size(); first += count) {
    count = static_cast<size_t>(std::ranges::count(busyTurns, busyTurns[first]));
    measureStretches(std::span(clusters).subspan(first, count), placement, fabric);
  }
  const std::vector<Site> curve = hilbertCurve(fabric);
  std::vector<Wish> pcus;
  std::vector<size_t> firstPcus;
  for (const Cluster &cluster : clusters) {
    firstPcus.push_back(pcus.size());
    for (size_t stage : cluster.stages)
      spread(placement.stages[stage], pipeline.stages[stage].turn, cluster.start, cluster.stretch,
             pcus);
  }
  firstPcus.push_back(pcus.size());
  seatPcus(pcus, sitesAlong(curve, fabric, UnitKind::Pcu));

  // PCUs on a full chip are pushed along the curve, and their buffers must follow.
  std::vector<Wish> pmus;
  for (size_t index = 0; index < clusters.size(); ++index) {
    const auto own =
        std::span(pcus).subspan(firstPcus[index], firstPcus[index + 1] - firstPcus[index]);
    double from = clusters[index].start;
    double stretch = clusters[index].stretch;
    if (own.size() > 1) {
      const auto [first, last] = std::ranges::minmax(own, {}, &Wish::position);
      const double margin =
          (last.position - first.position) / static_cast<double>(2 * own.size() - 2);
      from = first.position - margin;
      stretch = last.position + margin - from;
    } else if (own.size() == 1) {
      from = own[0].position - stretch / 2;
    }
    for (const size_t buffer : clusters[index].buffers)
      spread(placement.buffers[buffer], 0, from, stretch, pmus);
  }
  grantWishes(pmus, 0, sitesAlong(curve, fabric, UnitKind::Pmu));
  seatAddressGenerators(pipeline, connections, fabric, placement);
  return placement;
}

} // namespace sn
