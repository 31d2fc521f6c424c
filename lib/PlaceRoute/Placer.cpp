// Refines the floor plan by simulated annealing (Kirkpatrick, Gelatt and Vecchi, 1983). Units are
// joined by springs, and the cost is the sum of their lengths in hops times their weights.

#include "sn/PlaceRoute/Placer.h"

#include "dialects/Flow/Turns.h"
#include "lib/PlaceRoute/FloorPlan.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Random.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory_resource>

namespace sn {
namespace {

// Weights are integers, so that every machine makes the same moves.
/// Of a connection, however idle: it takes a flow on each link, and a hop takes time.
constexpr double connectionWeight = 1024;
/// Of one link's worth of traffic.
constexpr double loadWeight = 4096;
/// Between consecutive units of a stage or a buffer, which every stream of theirs has to span.
constexpr int64_t cohesionWeight = 192;
/// Low enough to leave the floor plan's blocks whole.
constexpr int64_t firstTemperature = 16;
constexpr int temperatureSteps = 4;
constexpr size_t movesPerUnitAndStep = 5;
/// How far from a partner a moved unit lands, in rows and in columns.
constexpr int reach = 2;

constexpr int nobody = -1;

class Annealer {
public:
  Annealer(const Pipeline &pipeline, const Fabric &fabric, Placement &placement, uint64_t seed)
      : columns(fabric.columns()), rows(fabric.rows()), random(seed),
        edgeSeats(fabric.seats(UnitKind::AddressGenerator)), kinds(meshSlots(), UnitKind::Pmu) {
    for (const Seat seat : fabric.seats(UnitKind::Pcu))
      kinds[slotOf(seat)] = UnitKind::Pcu;
    for (size_t stage = 0; stage < pipeline.stages.size(); ++stage)
      firstOfStage.push_back(addGroup(placement.stages[stage], pipeline.stages[stage].turn));
    for (std::vector<Seat> &buffer : placement.buffers)
      firstOfBuffer.push_back(addGroup(buffer, 0));
  }

  /// Ties each unit to a PMU that it touches, and each PMU to a unit, in the order of both.
  void addSprings(const Connection &connection, int64_t pmuCount) {
    const int64_t unitCount = std::ssize(connection.pmusOfUnit);
    const int64_t count = std::max(unitCount, pmuCount);
    const double load = std::min(connection.load, static_cast<double>(count));
    const auto weight = static_cast<int64_t>(
        std::ceil((connectionWeight + loadWeight * load) / static_cast<double>(count)));
    for (int64_t index = 0; index < count; ++index) {
      const int64_t unit = index * unitCount / count;
      const Range pmus = connection.pmusOfUnit[unit];
      const int64_t pmu = std::clamp(index * pmuCount / count, pmus.begin, pmus.end - 1);
      tie(firstOfStage[connection.stage] + static_cast<int>(unit),
          firstOfBuffer[connection.buffer] + static_cast<int>(pmu), weight);
    }
  }

  void run() {
    for (int step = temperatureSteps; step-- > 0;)
      for (size_t move = 0; move < movesPerUnitAndStep * units.size(); ++move)
        tryMove(static_cast<int>(move % units.size()), firstTemperature * step / temperatureSteps);
    for (size_t unit = 0; unit < units.size(); ++unit)
      *units[unit].result = seatAt(units[unit].slot);
  }

private:
  struct Spring {
    int other;
    int64_t weight;
  };
  struct Unit {
    /// Its index in the `occupants` of its turn.
    int slot;
    int64_t turn;
    Seat *result;
    std::pmr::vector<Spring> springs;
  };

  int meshSlots() const { return rows * columns; }

  Seat seatAt(int slot) const {
    return slot < meshSlots() ? Seat{{slot / columns, slot % columns}, 0}
                              : edgeSeats[slot - meshSlots()];
  }

  int slotOf(Seat seat) const {
    if (seat.index == 0)
      return seat.site.row * columns + seat.site.column;
    return meshSlots() +
           static_cast<int>(std::ranges::lower_bound(edgeSeats, seat) - edgeSeats.begin());
  }

  int addGroup(std::vector<Seat> &seats, int64_t turn) {
    occupants[turn].resize(static_cast<size_t>(meshSlots()) + edgeSeats.size(), nobody);
    const auto first = static_cast<int>(units.size());
    for (Seat &seat : seats) {
      const auto unit = static_cast<int>(units.size());
      units.push_back({slotOf(seat), turn, &seat, std::pmr::vector<Spring>(&springArena)});
      sites.push_back(seat.site);
      occupants[turn][units.back().slot] = unit;
      // Address generators are better apart, where their streams take different links.
      if (unit > first && seat.index == 0)
        tie(unit - 1, unit, cohesionWeight);
    }
    return first;
  }

  void tie(int first, int second, int64_t weight) {
    units[first].springs.push_back({second, weight});
    units[second].springs.push_back({first, weight});
  }

  int draw(size_t bound) { return static_cast<int>(random.below(static_cast<int64_t>(bound))); }

  /// A slot of the unit's kind beside one of its partners, or `nobody`.
  int proposeSlot(int unit) {
    const std::span<const Spring> springs = units[unit].springs;
    if (units[unit].slot >= meshSlots())
      return meshSlots() + draw(edgeSeats.size());
    if (springs.empty())
      return nobody;
    Site site = sites[springs[draw(springs.size())].other];
    site.row += draw(2 * reach + 1) - reach;
    site.column += draw(2 * reach) - reach;
    const auto suits = [&] {
      return site.row >= 0 && site.row < rows && site.column >= 0 && site.column < columns &&
             kinds[slotOf({site, 0})] == kinds[units[unit].slot];
    };
    site.column += suits() ? 0 : 1;
    return suits() ? slotOf({site, 0}) : nobody;
  }

  /// A spring to the unit that it swaps with keeps its length.
  int64_t costOfMoving(int unit, Site to, int swapped) const {
    int64_t change = 0;
    for (const auto [other, weight] : units[unit].springs)
      if (other != swapped)
        change += weight * (hopsBetween(to, sites[other]) - hopsBetween(sites[unit], sites[other]));
    return change;
  }

  /// A PCU is either one stage's own, or shared.
  bool isBarred(int slot, int64_t turn) const {
    return std::ranges::any_of(occupants, [&](const auto &ofTurn) {
      return (ofTurn.first == 0) != (turn == 0) && ofTurn.second[slot] != nobody;
    });
  }

  void tryMove(int unit, int64_t temperature) {
    const int slot = proposeSlot(unit);
    if (slot == nobody || slot == units[unit].slot || isBarred(slot, units[unit].turn))
      return;
    std::vector<int> &seated = occupants[units[unit].turn];
    const Site to = seatAt(slot).site;
    const int swapped = seated[slot];
    int64_t change = costOfMoving(unit, to, swapped);
    if (swapped != nobody)
      change += costOfMoving(swapped, sites[unit], unit);
    // The Metropolis rule in base 2: random bits end in `n` or more zeros with probability 2^-n.
    if (change > 0 && change > temperature * std::countr_zero(random.next()))
      return;
    seated[units[unit].slot] = swapped;
    if (swapped != nobody) {
      units[swapped].slot = units[unit].slot;
      sites[swapped] = sites[unit];
    }
    seated[slot] = unit;
    units[unit].slot = slot;
    sites[unit] = to;
  }

  int columns;
  int rows;
  Random random;
  std::vector<Seat> edgeSeats;
  /// Of the slots of the mesh.
  std::vector<UnitKind> kinds;
  /// Per turn, the unit on each site, then on each of `edgeSeats`.
  std::map<int64_t, std::vector<int>> occupants;
  /// Keeps the springs together in the cache, whatever the state of the heap.
  std::pmr::monotonic_buffer_resource springArena;
  std::vector<Unit> units;
  /// Per unit. The inner loop reads nothing else of a partner.
  std::vector<Site> sites;
  std::vector<int> firstOfStage;
  std::vector<int> firstOfBuffer;
};

} // namespace

void requireSeats(const Pipeline &pipeline, const Fabric &fabric) {
  const auto require = [&](UnitKind kind, int64_t needed, std::string_view name) {
    if (needed > fabric.count(kind))
      fail("needs {} {}, but the tiles in use have {}; use more tiles or cut the section", needed,
           name, fabric.count(kind));
  };
  int64_t pmus = 0;
  int64_t addressGenerators = 0;
  for (const PipelineBuffer &buffer : pipeline.buffers)
    pmus += buffer.pmus;
  for (const SectionStage &stage : pipeline.stages)
    addressGenerators += runsOnPcu(stage.kernel.kind) ? 0 : stage.units();
  require(UnitKind::Pcu, pcusOf(pipeline), "PCUs");
  require(UnitKind::Pmu, pmus, "PMUs");
  require(UnitKind::AddressGenerator, addressGenerators, "address generators");
}

Placement place(const Pipeline &pipeline, const Fabric &fabric, uint64_t seed) {
  requireSeats(pipeline, fabric);
  const auto [connections, lines] = findCircuit(pipeline, fabric.arch());
  Placement placement = planFloor(pipeline, connections, fabric);
  Annealer annealer(pipeline, fabric, placement, seed);
  for (const Connection &connection : connections)
    annealer.addSprings(connection, pipeline.buffers[connection.buffer].pmus);
  annealer.run();
  for (size_t stage = 0; stage < lines.size(); ++stage) {
    const std::vector<Seat> inLine = placement.stages[stage];
    for (size_t position = 0; position < inLine.size(); ++position)
      placement.stages[stage][lines[stage][position]] = inLine[position];
  }
  return placement;
}

} // namespace sn
