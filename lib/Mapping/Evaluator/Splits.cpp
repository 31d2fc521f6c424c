#include "lib/Mapping/Evaluator/Splits.h"

#include "runtime/Base/Real.h"
#include "runtime/Program/Widening.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace sn {
namespace {

/// A split must be this much faster than every smaller one.
constexpr double leastGain = 0.008;
/// A stage gets all the PCUs pinned on it, unless they make it this many times slower than fewer.
constexpr double toleranceOfPin = 1.1;
/// Smaller shares of a map spend more on part-filled vectors than they gain.
constexpr int64_t leastVectorsPerUnit = 4;
/// What a stage loses on links that are just full, and with a PMU's port for each of its PCUs.
/// Among splits that compute equally fast, these choose the one that leaves most to the others.
constexpr double costOfCrowding = 0.04;
constexpr double costOfPorts = 0.01;
/// Of a PMU's port, what part-filled vectors may take.
constexpr double mostWastedShare = 0.4;

constexpr size_t batchGroup = static_cast<size_t>(LoopRole::Batch);
constexpr size_t rowsGroup = static_cast<size_t>(LoopRole::Rows);
constexpr size_t sumGroup = static_cast<size_t>(LoopRole::Summed);

/// Without SSE4.1, `std::ceil` is a call, and the search's most frequent one.
double roundedUp(double value) {
  const double whole = real(static_cast<int64_t>(std::min(value, 0x1p62)));
  return whole < value ? std::max(whole + 1, value) : whole;
}

struct ArrayUse {
  double tiles = 0;
  /// Per operand.
  std::array<double, 2> vectors{};
};

/// The array keeps a tile of outputs, so each operand comes again for every tile of the other.
/// `own` is a share's rows and columns, and `weights` the vectors of one of each.
ArrayUse useArray(const Arch::Pcu &pcu, const std::array<double, 2> &own,
                  const std::array<double, 2> &weights) {
  const auto with = [&](size_t onLanes) {
    std::array<double, 2> tiles;
    tiles[onLanes] = roundedUp(own[onLanes] / real(2 * pcu.lanes));
    tiles[1 - onLanes] = roundedUp(own[1 - onLanes] / real(pcu.stages));
    return ArrayUse{tiles[0] * tiles[1],
                    {own[0] * weights[0] * tiles[1], own[1] * weights[1] * tiles[0]}};
  };
  return std::ranges::min(with(0), with(1), {}, [](const ArrayUse &use) {
    return std::pair(use.tiles, std::max(use.vectors[0], use.vectors[1]));
  });
}

/// Of the splits on each number of units, the two that look best before their traffic is traced.
class Shortlist {
public:
  Shortlist(int64_t after, int64_t last)
      : first(after + 1), entries(static_cast<size_t>(last - after)) {}

  bool wants(int64_t units, double guess) const {
    return guess < entries[static_cast<size_t>(units - first)][1].guess;
  }
  void add(const Split &split, double guess) {
    auto &[best, second] = entries[static_cast<size_t>(split.units - first)];
    if (split.divisions != best.split.divisions)
      second = {guess, split};
    if (second.guess < best.guess)
      std::swap(best, second);
  }
  /// By rising units.
  void list(std::vector<Split> &splits) const {
    for (const auto &pair : entries)
      for (const auto &[guess, split] : pair)
        if (guess < HUGE_VAL)
          splits.push_back(split);
  }

private:
  struct Entry {
    double guess = HUGE_VAL;
    Split split;
  };

  int64_t first;
  std::vector<std::array<Entry, 2>> entries;
};

double cyclesPerStepOf(const Kernel &kernel, const Arch::Pcu &pcu) {
  const int64_t passes = kernel.kind == KernelKind::Contract
                             ? 1
                             : std::max<int64_t>(ceilDiv(kernel.operationCount(), pcu.stages), 1);
  return real(passes) / rateOf(kernel, pcu) / pcu.efficiency;
}

/// A division, and the tiles of the array that its share takes along one side.
using Tiled = std::pair<const Division *, int64_t>;

/// Those that take fewer tiles of `side` than all before them.
std::vector<Tiled> inTiles(const std::vector<Division> &divisions, int64_t side, int64_t units) {
  std::vector<Tiled> front;
  for (const Division &division : divisions) {
    if (division.parts > units)
      break;
    if (const int64_t tiles = ceilDiv(division.volume, side);
        front.empty() || tiles < front.back().second)
      front.emplace_back(&division, tiles);
  }
  return front;
}

/// The finest divisions into at most 1, 2, 3, 4, 6, 8, 12... parts. Each part of a sum sends its
/// own results, so sums are divided seldom and need no finer choice.
std::vector<const Division *> sparsely(const std::vector<Division> &divisions, int64_t units) {
  std::vector<const Division *> kept;
  for (uint64_t most = 1; kept.empty() || kept.back() != &divisions.back();
       most += std::max<uint64_t>(std::bit_floor(most) / 2, 1)) {
    const Division &finest =
        std::ranges::upper_bound(divisions, static_cast<int64_t>(most), {}, &Division::parts)[-1];
    if (finest.parts > units)
      break;
    if (kept.empty() || kept.back() != &finest)
      kept.push_back(&finest);
  }
  return kept;
}

} // namespace

double leastWorkOf(const Kernel &kernel, const Arch &arch) {
  if (!runsOnPcu(kernel.kind))
    return 0;
  const int64_t perStep =
      arch.pcu.lanes * (kernel.kind == KernelKind::Contract ? 2 * arch.pcu.stages : 1);
  double work = cyclesPerStepOf(kernel, arch.pcu) / real(perStep);
  for (const Loop &loop : kernel.loops)
    work *= real(loop.size);
  return work;
}

SplitCurve::SplitCurve(const TiledNest &tiled, SplitCache &cache)
    : machine(cache.machine()), isSystolic(tiled.nest.kernel.kind == KernelKind::Contract),
      cyclesPerStep(cyclesPerStepOf(tiled.nest.kernel, machine.arch.pcu)),
      copies(tiled.nest.hints.units.copies), inputCount(tiled.nest.kernel.inputs.size()),
      traffic(tiled.orders.size()) {
  const Kernel &kernel = tiled.nest.kernel;
  const std::vector<LoopRole> roles = loopRolesOf(kernel);
  std::array<uint32_t, 4> loopsOfGroup{};
  for (size_t loop = 0; loop < roles.size(); ++loop) {
    loops.push_back({kernel.loops[loop].size, tiled.blocks[loop]});
    if (tiled.blocks[loop] > 1)
      loopsOfGroup[isSystolic ? static_cast<size_t>(roles[loop]) : rowsGroup] |= 1U << loop;
  }
  size_t heaviest = 0;
  double mostVectors = 0;
  for (const auto *accesses : {&kernel.inputs, &kernel.outputs})
    for (const Access &access : *accesses) {
      Port port{tiled.orders[ports.size()], 0,
                packedWidth(access.type) / real(machine.arch.network.vectorBytes)};
      double blockVectors = port.vectorsPerElement;
      for (size_t loop = 0; loop < loops.size(); ++loop)
        if (access.usesLoop(loop)) {
          port.usedLoops |= 1U << loop;
          blockVectors *= real(loops[loop].block);
        }
      if (blockVectors > mostVectors) {
        mostVectors = blockVectors;
        heaviest = ports.size();
      }
      ports.push_back(port);
    }
  for (size_t input = 0; isSystolic && input < inputCount; ++input)
    ports[input].factor = factorOfInput(factorsOf(kernel), input);
  const std::array<size_t, 4> portOfRole{inputCount, 0, 1, 0};
  for (size_t group = 0; group < groups.size(); ++group)
    addGroup(group, loopsOfGroup[group], ports[isSystolic ? portOfRole[group] : heaviest].order,
             cache);
  extend(1);
  if (const int64_t pinned = tiled.nest.hints.units.pcus; pinned > 1 && pinned <= machine.pcus) {
    extend(pinned - 1);
    const size_t rival = splits.size() - 1;
    const double cycles =
        std::exchange(splits[rival].cycles, toleranceOfPin * splits[rival].cycles);
    extend(pinned);
    splits[rival].cycles = cycles;
  }
}

void SplitCurve::addGroup(size_t group, uint32_t left, AddressOrder order, SplitCache &cache) {
  Shape box;
  const auto take = [&](size_t loop) {
    if ((left >> loop & 1) == 0)
      return;
    left &= ~(1U << loop);
    groups[group].loops.push_back(loop);
    box.push_back(loops[loop].block);
  };
  for (size_t position = 0; position < order.size(); ++position)
    take(order[position]);
  for (size_t loop = 0; loop < loops.size(); ++loop)
    take(loop);
  groups[group].divisions = &cache.divisionsOf(box);
}

std::span<const Split> SplitCurve::upTo(int64_t units) {
  if (std::min(units, machine.pcus) > covered)
    extend(std::min(units + units / 4, machine.pcus));
  return {splits.begin(), std::ranges::upper_bound(splits, units, {}, &Split::units)};
}

void SplitCurve::listMaps(int64_t units, std::vector<Split> &listed) const {
  const int64_t lanes = machine.arch.pcu.lanes;
  // A port may feed fewer lanes than there are.
  const int64_t leastShare =
      leastVectorsPerUnit * std::min(lanes, ceilDiv(machine.arch.network.vectorBytes, 4));
  for (const Division &division : *groups[rowsGroup].divisions) {
    if (division.parts > units || (division.parts > 1 && division.volume < leastShare))
      break;
    if (division.parts <= covered)
      continue;
    Split &split = listed.emplace_back(
        Split{division.parts, real(ceilDiv(division.volume, lanes)) * cyclesPerStep});
    for (size_t group = 0; group < groups.size(); ++group)
      split.divisions[group] = group == rowsGroup ? &division : groups[group].divisions->data();
  }
}

void SplitCurve::listContractions(int64_t units, std::vector<Split> &listed) const {
  const Arch::Pcu &pcu = machine.arch.pcu;
  const std::vector<const Division *> sums = sparsely(*groups[sumGroup].divisions, units);
  const std::vector<Tiled> batches = inTiles(*groups[batchGroup].divisions, 1, units);
  const int64_t leastCopies = std::min(copies, groups[batchGroup].divisions->back().parts);
  std::vector<double> crossingTimes;
  for (int64_t parts = covered + 1; parts <= units; ++parts)
    crossingTimes.push_back(1 / machine.crossingRate(real(parts)));
  Shortlist shortlist(covered, units);
  for (const size_t onLanes : {size_t{0}, size_t{1}}) {
    // Lanes that the port cannot feed add nothing.
    const auto fedLanes =
        static_cast<int64_t>(std::ceil(cyclesPerStep / ports[onLanes].vectorsPerElement));
    const int64_t lanes = std::min(2 * pcu.lanes, fedLanes);
    const std::vector<Tiled> wides = inTiles(*groups[rowsGroup + onLanes].divisions, lanes, units);
    const std::vector<Tiled> narrows =
        inTiles(*groups[rowsGroup + 1 - onLanes].divisions, pcu.stages, units);
    for (const Division *sum : sums)
      for (const auto [batch, batchTiles] : batches)
        for (const auto [wide, wideTiles] : wides) {
          const int64_t outer = sum->parts * batch->parts * wide->parts;
          if (outer > units)
            break;
          const double depth = real(std::max(sum->volume, pcu.stages));
          const double cycles = depth * real(batchTiles) * real(wideTiles) * cyclesPerStep;
          // In vectors a cycle and batch.
          const double wideLoad = real(sum->parts * wide->parts);
          const double narrowLoad = real(sum->parts * pcu.stages) / real(lanes);
          const double outputLoad = wideLoad * real(lanes * pcu.stages) *
                                    ports[inputCount].vectorsPerElement / (depth * cyclesPerStep);
          const auto first =
              std::ranges::upper_bound(narrows, covered, {}, [&](const Tiled &narrow) {
                return outer * narrow.first->parts;
              });
          for (const auto [narrow, narrowTiles] : std::span(first, narrows.end())) {
            const int64_t parts = outer * narrow->parts;
            if (parts > units)
              break;
            const double across = real(narrow->parts);
            // One operand can stay local, and the rest may have to cross.
            const double crowding =
                (std::min(wideLoad, narrowLoad * across) + outputLoad * across) *
                crossingTimes[static_cast<size_t>(parts - covered - 1)];
            const double guess = cycles * real(narrowTiles) * (1 + 2 * costOfCrowding * crowding);
            if (shortlist.wants(parts, guess) &&
                (batch->parts >= leastCopies || parts < leastCopies))
              shortlist.add(
                  {parts,
                   cycles * real(narrowTiles),
                   {batch, onLanes == 0 ? wide : narrow, onLanes == 0 ? narrow : wide, sum}},
                  guess);
          }
        }
  }
  shortlist.list(listed);
}

void SplitCurve::extend(int64_t units) {
  std::vector<Split> listed;
  isSystolic ? listContractions(units, listed) : listMaps(units, listed);
  double firings = 1;
  for (const Loop &loop : loops)
    firings *= real(loop.trips());

  for (const Split &split : listed) {
    // It takes the place of a slower split on as many units.
    const bool hasRival = !splits.empty() && splits.back().units == split.units;
    const double toBeat =
        splits.empty() ? HUGE_VAL : splits.back().cycles * (hasRival ? 1 : 1 - leastGain);
    if (split.cycles * firings >= toBeat)
      continue;
    const double cycles = cyclesOfSplit(split);
    if (cycles >= toBeat)
      continue;
    splits.resize(splits.size() - (hasRival ? 1 : 0));
    vectors.resize(splits.size() * ports.size());
    splits.push_back({split.units, cycles, split.divisions, idleShare});
    for (const Traffic &port : traffic)
      vectors.push_back(port.shares * port.vectorsPerUnit * firings);
  }
  covered = units;
}

SplitCurve::PerLoop SplitCurve::partsOf(const Split &split) const {
  PerLoop parts;
  std::fill_n(parts.begin(), loops.size(), 1);
  for (size_t group = 0; group < groups.size(); ++group)
    for (size_t position = 0; const size_t loop : groups[group].loops)
      parts[loop] = split.divisions[group]->perLoop[position++];
  return parts;
}

Shape SplitCurve::partsOf(size_t index) const {
  const PerLoop parts = partsOf(splits[index]);
  return {parts.begin(), parts.begin() + std::ssize(loops)};
}

double SplitCurve::cyclesOfUnit(const Split &split, const PerLoop &parts) {
  for (size_t port = 0; port < ports.size(); ++port)
    traffic[port] = {1, ports[port].vectorsPerElement};
  for (size_t loop = 0; loop < loops.size(); ++loop) {
    if (loops[loop].block == 1)
      continue;
    const double share = roundedUp(real(loops[loop].block) / real(parts[loop]));
    for (size_t port = 0; port < ports.size(); ++port) {
      const bool isUsed = (ports[port].usedLoops >> loop & 1) != 0;
      traffic[port].vectorsPerUnit *= isUsed ? share : 1;
      traffic[port].shares *= isUsed || port >= inputCount ? real(parts[loop]) : 1;
    }
  }
  const Arch::Pcu &pcu = machine.arch.pcu;
  const auto volumeOf = [&](size_t group) { return real(split.divisions[group]->volume); };
  double steps = roundedUp(volumeOf(rowsGroup) / real(pcu.lanes));
  if (isSystolic) {
    const std::array<double, 2> largest{volumeOf(rowsGroup), volumeOf(rowsGroup + 1)};
    const double perOwnElement = volumeOf(batchGroup) * volumeOf(sumGroup);
    const std::array<double, 2> weights{perOwnElement * ports[0].vectorsPerElement,
                                        perOwnElement * ports[1].vectorsPerElement};
    ArrayUse use = useArray(pcu, largest, weights);
    steps = volumeOf(batchGroup) * use.tiles * std::max(volumeOf(sumGroup), real(pcu.stages));
    // A unit with a smaller share may turn its array round, and then needs more of the other
    // operand.
    for (const size_t side : {size_t{0}, size_t{1}}) {
      std::array<double, 2> smallest = largest;
      smallest[side] = 1;
      std::array<double, 2> inLastBlock = smallest;
      for (const size_t loop : groups[rowsGroup + side].loops) {
        const int64_t share = loops[loop].block / parts[loop];
        smallest[side] *= real(share);
        inLastBlock[side] *= real(std::min(share, (loops[loop].size - 1) % loops[loop].block + 1));
      }
      if (smallest != largest)
        use.vectors[1 - side] =
            std::max(use.vectors[1 - side], useArray(pcu, smallest, weights).vectors[1 - side]);
      if (inLastBlock != smallest)
        for (size_t input = 0; const double vectors : useArray(pcu, inLastBlock, weights).vectors) {
          use.vectors[input] = std::max(use.vectors[input], vectors);
          ++input;
        }
    }
    // Zeros and scales come as often as their codes.
    for (size_t input = inputCount; input-- > 0;) {
      const size_t factor = ports[input].factor;
      traffic[input].vectorsPerUnit =
          use.vectors[factor] * (traffic[input].vectorsPerUnit / traffic[factor].vectorsPerUnit);
    }
  }
  double cycles = steps * cyclesPerStep;
  for (Traffic &port : traffic) {
    port.vectorsPerUnit = roundedUp(port.vectorsPerUnit);
    cycles = std::max(cycles, port.vectorsPerUnit);
  }
  idleShare = 1 - steps * cyclesPerStep / cycles;
  return cycles;
}

/// The placer lines the units up with the port that gains most by it. Each port then falls into as
/// many areas as its addresses follow that line, and within an area its streams go everywhere.
double SplitCurve::crossingCycles(const PerLoop &parts, double units) {
  const auto follow = [&](AddressOrder order, const AddressOrder *line, AddressOrder &followed) {
    double areas = 1;
    for (size_t position = 0; position < order.size(); ++position) {
      const size_t loop = order[position];
      if (parts[loop] == 1 ||
          (line != nullptr && (position >= line->size() || (*line)[position] != loop)))
        break;
      followed.append(loop);
      areas *= real(parts[loop]);
      if (parts[loop] < loops[loop].block)
        break;
    }
    return areas;
  };
  AddressOrder line;
  double mostGain = 0;
  for (size_t port = 0; port < ports.size(); ++port) {
    AddressOrder own;
    const double areas = follow(ports[port].order, nullptr, own);
    traffic[port].streamsPerPmu = traffic[port].shares / areas;
    const double gain = traffic[port].shares * traffic[port].vectorsPerUnit * (1 - 1 / areas);
    if (gain > mostGain) {
      mostGain = gain;
      line = own;
    }
  }
  double cycles = 0;
  for (size_t port = 0; port < ports.size(); ++port) {
    AddressOrder common;
    const double areas = follow(ports[port].order, &line, common);
    cycles += (traffic[port].shares / areas - 1) * traffic[port].vectorsPerUnit /
              machine.crossingRate(units / areas);
  }
  return cycles;
}

double SplitCurve::cyclesOfSplit(const Split &split) {
  const PerLoop parts = partsOf(split);
  const double own = cyclesOfUnit(split, parts);
  const double crossing = crossingCycles(parts, real(split.units));
  const double slower = std::max(own, crossing);
  double cycles = slower + costOfCrowding * std::min(own, crossing) * crossing / slower;
  // A stream between a unit and a PMU carries whole vectors, so its last is half empty.
  for (size_t index = 0; index < ports.size(); ++index) {
    Traffic &port = traffic[index];
    if (port.shares * port.vectorsPerUnit <= slower)
      continue;
    const double wasted =
        (port.streamsPerPmu - 1) / real(index < inputCount ? 2 * machine.arch.pmu.readPorts : 2);
    cycles = std::max(cycles, wasted / mostWastedShare);
    port.vectorsPerUnit *= cycles / (cycles - wasted);
  }
  for (const Traffic &port : traffic)
    cycles += costOfPorts * (port.shares - 1) * port.vectorsPerUnit / real(split.units);
  return cycles * fullFirings(split, parts);
}

/// A short block takes as long as a full one, unless it spares the busiest unit whole tiles.
double SplitCurve::fullFirings(const Split &split, const PerLoop &parts) const {
  double firings = 1;
  for (size_t loop = 0; loop < loops.size(); ++loop) {
    const auto [size, block] = std::pair(loops[loop].size, loops[loop].block);
    if (block == size)
      continue;
    double last = std::min(1.0, real(size % block) / real(ceilDiv(block, parts[loop])));
    for (const size_t group : {rowsGroup, rowsGroup + 1})
      if (isSystolic && last > 0 && std::ranges::count(groups[group].loops, loop) != 0) {
        const auto inTilesOf = [&](int64_t side) {
          const double tiles = real(split.divisions[group]->volume) / real(side);
          return roundedUp(last * tiles) / roundedUp(tiles);
        };
        last = std::max(inTilesOf(2 * machine.arch.pcu.lanes), inTilesOf(machine.arch.pcu.stages));
      }
    firings *= real(size / block) + last;
  }
  return firings;
}

size_t SplitCache::Hash::operator()(const Shape &key) const {
  uint64_t hash = 0;
  for (const int64_t word : key)
    hash = (std::rotl(hash, 23) ^ static_cast<uint64_t>(word)) * 0x9e3779b97f4a7c15;
  return hash;
}

SplitCurve &SplitCache::curveOf(const TiledNest &tiled) {
  key.assign(tiled.blocks.begin(), tiled.blocks.end());
  for (const AddressOrder order : tiled.orders)
    key.push_back(order.key());
  key.push_back(tiled.nest.identity);
  return curves.try_emplace(key, tiled, *this).first->second;
}

const std::vector<Division> &SplitCache::divisionsOf(const Shape &box) {
  const auto [entry, isNew] = divisions.try_emplace(box);
  if (isNew)
    entry->second = findDivisions(box, chip.pcus);
  return entry->second;
}

} // namespace sn
