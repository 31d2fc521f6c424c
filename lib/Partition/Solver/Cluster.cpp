#include "lib/Partition/Solver/Cluster.h"

#include "runtime/Arch/Rates.h"
#include "runtime/Base/DType.h"
#include "runtime/Base/Real.h"

#include "llvm/ADT/STLExtras.h"

#include <set>

namespace sn::partition {
namespace {

/// For a stage to fill and its tokens to travel. Assumed.
constexpr double stageCycles = 300;
/// Of operations, which fuse into about half as many stages.
constexpr double operationsPerLaunch = 256;
/// The share of the less busy resources' time that the busiest does not hide. Assumed.
constexpr double exposedShare = 0.3;
constexpr double prohibitive = 1000;

/// Of the port's distinct elements, the part that one chip has.
double shareOf(const Port &port, const Layout &layout) {
  double share = 1;
  for (const Cut &cut : layout)
    if (!cut.isSum() && (port.repeated & only(cut.index)) == 0)
      share *= real(cut.chunk) / real(port.sizes[cut.index]);
  return share;
}

/// An inner dimension leaves the outer ones free to be streamed, so that sending overlaps work.
std::optional<Cut> scatteringOf(const Shape &sizes, const Layout &from, int64_t chips) {
  std::optional<int64_t> longest;
  for (int64_t dim = std::ssize(sizes) - 1; dim >= 0; --dim) {
    if (cutOf(from, dim) != nullptr || sizes[dim] < 2)
      continue;
    if (sizes[dim] % chips == 0)
      return Cut::dealing(dim, sizes[dim], chips);
    if (!longest || sizes[dim] > sizes[*longest])
      longest = dim;
  }
  return longest ? std::optional(Cut::dealing(*longest, sizes[*longest], chips)) : std::nullopt;
}

double inTurn(const Cost &cost) { return cost.pointwise + cost.memory + cost.links + cost.serial; }

} // namespace

Cost &Cost::operator+=(const Cost &other) {
  products += other.products;
  pointwise += other.pointwise;
  memory += other.memory;
  links += other.links;
  exposedLinks += other.exposedLinks;
  serial += other.serial;
  residentBytes += other.residentBytes;
  keptBytes += other.keptBytes;
  operations += other.operations;
  return *this;
}

Cost Cost::operator*(double times) const {
  return {products * times,      pointwise * times,    memory * times,
          links * times,         exposedLinks * times, serial * times,
          residentBytes * times, keptBytes * times,    operations * times};
}

Cluster::Cluster(const Fabric &fabric, int64_t chips, int64_t pipelineStages, bool narrowsSums)
    : chips(chips), narrowsSums(narrowsSums), pcu(fabric.arch().pcu),
      pcus(real(fabric.count(UnitKind::Pcu)) * pcu.efficiency),
      gathering(exchangeCost(fabric.arch(), chips, /*scatters=*/false)),
      scattering(exchangeCost(fabric.arch(), chips, /*scatters=*/true)) {
  const Arch &arch = fabric.arch();
  const int64_t hbmBytes = fabric.capacityBytes(Memory::Hbm);
  const int64_t ddrBytes = fabric.capacityBytes(Memory::Ddr);
  const Memory fast = hbmBytes > 0 ? Memory::Hbm : Memory::Ddr;
  fastBytes = real(pipelineStages) * real(fabric.capacityBytes(fast));
  allBytes = real(pipelineStages) * real(hbmBytes + ddrBytes);
  memoryCyclesPerByte = 1 / fabric.bytesPerCycle(fast);
  ddrCyclesPerByte = 1 / fabric.bytesPerCycle(ddrBytes > 0 ? Memory::Ddr : fast);
  onChipBytes = real(fabric.count(UnitKind::Pmu)) * real(arch.pmu.capacityBytes());
  launchCycles = arch.launchCycles();
  stageLaunchCycles = arch.launch.loops ? 0 : launchCycles / operationsPerLaunch;
}

double Cluster::productCycles(const Node &node, const Division &division) const {
  const IndexSet left = node.ports[0].factors();
  const IndexSet right = node.ports[1].factors();
  double batch = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  for (auto [index, factor] : llvm::enumerate(node.factors)) {
    const Cut *cut = cutOf(division, static_cast<int64_t>(index));
    const int64_t size = cut != nullptr ? cut->chunk : factor.size;
    if (factor.reduced)
      depth *= size;
    else if ((left & right & only(index)) != 0)
      batch *= real(size);
    else
      ((left & only(index)) != 0 ? rows : columns) *= size;
  }
  const auto tiles = [&](int64_t wide, int64_t deep) {
    return real(ceilDiv(wide, 2 * pcu.lanes)) * real(ceilDiv(deep, pcu.stages));
  };
  return batch * std::min(tiles(rows, columns), tiles(columns, rows)) *
         real(std::max(depth, pcu.stages)) / pcus / productRate(pcu, node.types[0], node.types[1]);
}

Cost Cluster::costOf(const Node &node, const Division &division) const {
  Cost cost;
  if (node.kind == Node::Kind::Free)
    return cost;
  double elements = 0;
  for (auto [number, port] : llvm::enumerate(node.ports)) {
    const Layout layout = node.layoutOf(division, number);
    cost.memory += port.movedBytes * shareOf(port, layout) * memoryCyclesPerByte;
    cost.keptBytes += port.keptBytes * shareOf(port, layout);
    elements = std::max(elements, elementsOnChip(port.sizes, layout));
  }
  if (node.kind == Node::Kind::Parameter)
    return Cost{.residentBytes = elements * node.amount} * node.count;
  const bool skips = llvm::none_of(
      division, [&](const Cut &cut) { return (node.maskedFactors & only(cut.index)) != 0; });
  const double share = skips ? node.visibleShare : 1;
  if (node.kind == Node::Kind::Product)
    cost.products = share * productCycles(node, division);
  if (node.kind == Node::Kind::Pointwise)
    cost.pointwise = share * elements * node.amount / real(pcu.lanes * pcu.stages) / pcus;
  cost.serial = stageLaunchCycles;
  cost.operations = 1;
  return cost * node.count;
}

Cost Cluster::exchangeOf(const Edge &edge, const Layout &from, const Layout &scattered) const {
  double elements = elementsOnChip(edge.sizes, from);
  for (const Cut &cut : scattered)
    elements *= real(cut.chunk) / real(edge.sizes[cut.index]);
  const bool isNarrowed = narrowsSums && edge.sumsFloats && isPartial(from);
  const double bytes = elements * (isNarrowed ? packedWidth(DType::BF16) : edge.elementBytes);
  const LinkCost &link = scattered.empty() ? gathering : scattering;
  Cost cost{.links = bytes * real(chips - 1) * link.cyclesPerByte(),
            .serial = link.latencyCycles + stageCycles + 4 * stageLaunchCycles};
  if (isPartial(from))
    cost.pointwise = elements * real(partsOf(from)) / real(pcu.lanes) / pcus;
  // A weight is read many times over, so a large one is stored before its product can begin.
  const bool isStored = edge.isWeight && bytes * real(chips) > onChipBytes / 4;
  if (isStored)
    cost.memory = bytes * real(chips) * memoryCyclesPerByte;
  // No later work is left to hide an output's journey.
  if (isStored || edge.isOutput)
    cost.exposedLinks = cost.links;
  return cost;
}

Cost Cluster::selectionOf(const Edge &edge, const Layout &from, const Layout &to) const {
  Cost cost;
  bool isAddressed = edge.liesInMemory;
  for (const Cut &cut : to) {
    if (llvm::is_contained(from, cut) || (edge.repeated & only(cut.index)) != 0)
      continue;
    cost.serial += stageCycles + stageLaunchCycles;
    if (!std::exchange(isAddressed, false) || cut.parts * cut.chunk != edge.sizes[cut.index])
      cost.pointwise += elementsOnChip(edge.sizes, from) / real(pcu.lanes) / pcus;
  }
  // A weight that is read in parts is to be held in parts, so it is priced as if all were read.
  if (edge.isWeight && edge.repeated == 0)
    cost.memory = (elementsOnChip(edge.sizes, from) - elementsOnChip(edge.sizes, to)) *
                  edge.elementBytes * memoryCyclesPerByte;
  return cost;
}

Layout Cluster::stopoverOf(const Edge &edge, const Layout &from, const Layout &to) const {
  Layout direct = scatteredCuts(from, to);
  const std::optional<Cut> cut = scatteringOf(edge.sizes, from, chips);
  if (partsOf(direct) == chips || !cut)
    return direct;
  const Layout scattered{*cut};
  const double twoSteps = inTurn(exchangeOf(edge, from, scattered)) +
                          inTurn(exchangeOf(edge, scattered, scatteredCuts(scattered, to)));
  return twoSteps < inTurn(exchangeOf(edge, from, direct)) ? scattered : direct;
}

Cost Cluster::conversionOf(const Edge &edge, const Layout &from, const Layout &to) const {
  Cost cost;
  if (from == to)
    return cost;
  Layout held = from;
  if (isPartial(from)) {
    held = stopoverOf(edge, from, to);
    cost += exchangeOf(edge, from, held);
  }
  if (!refines(held, to)) {
    const Layout scattered = scatteredCuts(held, to);
    cost += exchangeOf(edge, held, scattered);
    held = scattered;
  }
  cost += selectionOf(edge, held, to);
  if (edge.hasExtent)
    cost.serial += prohibitive * (inTurn(cost) + launchCycles);
  return cost * edge.count;
}

std::vector<Cost> Cluster::totalsOf(const Problem &problem, const Choice &choice) const {
  std::vector<Cost> totals(problem.functions + 1);
  for (auto [node, division] : llvm::zip_equal(problem.nodes, choice))
    (node.kind == Node::Kind::Parameter ? totals.back() : totals[node.function]) +=
        costOf(node, division);
  for (const Edge &edge : problem.edges) {
    const Layout given = edge.writer ? problem.layoutAt(*edge.writer, choice) : Layout();
    std::set<Layout> wanted;
    for (const End reader : edge.readers)
      if (const auto [layout, isNew] = wanted.insert(problem.layoutAt(reader, choice)); isNew)
        totals[edge.function] += conversionOf(edge, given, *layout);
  }
  return totals;
}

std::vector<Duration> Cluster::durationsOf(const std::vector<Cost> &totals) const {
  const double residentBytes = totals.back().residentBytes;
  if (residentBytes > allBytes) {
    const double cycles = prohibitive * prohibitive * residentBytes * ddrCyclesPerByte;
    return std::vector(totals.size() - 1, Duration{cycles, cycles});
  }
  std::vector<Duration> durations;
  for (const Cost &cost : llvm::drop_end(totals)) {
    const double spilledShare = 1 - fastBytes / std::max(fastBytes, residentBytes + cost.keptBytes);
    const double memory =
        cost.memory * (1 + spilledShare * (ddrCyclesPerByte / memoryCyclesPerByte - 1));
    const double compute = cost.products + cost.pointwise;
    const double links = cost.links - cost.exposedLinks;
    const double busiest = std::max({compute, memory, links});
    // However well its layers loop, a large model has a section outside them.
    const double launches = (cost.operations > operationsPerLaunch ? 2 : 1) * launchCycles;
    durations.push_back({launches + cost.serial + cost.exposedLinks + busiest +
                             exposedShare * (compute + memory + links - busiest),
                         launches + std::max({busiest, cost.links, cost.serial})});
  }
  return durations;
}

} // namespace sn::partition
