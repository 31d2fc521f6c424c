// Megatron's pairing (Shoeybi et al., 2019) falls out of it, as the one division that spreads over
// two products for the price of a single all-reduce. So do its sequence-parallel norms, a divided
// batch, and an optimizer that works on a part of each weight.

#include "lib/Partition/Solver/DivisionSearch.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

#include <queue>

namespace sn::partition {
namespace {

constexpr int mostSweeps = 4;
/// Of the price, for which another sweep is worth its time.
constexpr double leastGain = 1e-3;
/// In a sweep, a node is offered one division so often at most, which keeps the search linear.
constexpr int mostOffers = 4;
/// Enough for the norms and sums around a layer.
constexpr size_t mostWholeNeighbours = 64;

/// Offers wait here until nothing better can reach their node. Finer ones go first. A product waits
/// for the other nodes, so that an attention whose queries and keys both arrive divided takes the
/// queries.
class Frontier {
public:
  explicit Frontier(const Problem &problem) : problem(problem) {}

  void push(Offer offer, bool spreads) {
    const Node &node = problem.nodes[offer.node];
    const int64_t factor = node.kind == Node::Kind::Product ? offer.division.back().index : -1;
    queue.emplace(-partsOf(offer.division), factor, offers.size());
    offers.emplace_back(std::move(offer), spreads);
  }
  bool empty() const { return queue.empty(); }
  std::pair<Offer, bool> pop() {
    const size_t number = std::get<2>(queue.top());
    queue.pop();
    return std::move(offers[number]);
  }

private:
  using Key = std::tuple<int64_t, int64_t, size_t>;

  const Problem &problem;
  std::priority_queue<Key, std::vector<Key>, std::greater<>> queue;
  std::vector<std::pair<Offer, bool>> offers;
};

/// Two offers that collide only count against each other's limit.
uint64_t keyOf(const Offer &offer) {
  uint64_t key = offer.node;
  for (const Cut &cut : offer.division)
    for (const int64_t field : {cut.index, cut.chunk, cut.parts, cut.stride})
      key = (key ^ static_cast<uint64_t>(field)) * 0x9E3779B97F4A7C15U + (key >> 29U);
  return key >> 1U;
}

} // namespace

bool DivisionSearch::mustDivide(const Node &node) const {
  return node.weightFactors != 0 && (dividesWeights || node.isPinned);
}

bool DivisionSearch::permits(const Node &node, const Division &division) const {
  const auto dividesWeight = [&](const Cut &cut) {
    return (node.weightFactors & only(cut.index)) != 0;
  };
  return !division.empty() && node.permits(division, cluster.chips) &&
         (!mustDivide(node) || llvm::all_of(division, dividesWeight));
}

Proposal DivisionSearch::spread(const Proposal &seeds,
                                llvm::function_ref<bool(const Offer &)> accepts) const {
  Proposal proposal;
  llvm::DenseSet<size_t> settled;
  llvm::DenseSet<size_t> crossed;
  Frontier frontier(problem);
  const auto offerTo = [&](End end, const Layout &layout, bool spreads) {
    const Node &node = problem.nodes[end.node];
    if (settled.contains(end.node))
      return;
    if (Offer offer{end.node, node.follow(layout, end.port)};
        permits(node, offer.division) && accepts(offer))
      frontier.push(std::move(offer), spreads);
  };
  for (const Offer &seed : seeds)
    if (permits(problem.nodes[seed.node], seed.division) && accepts(seed))
      frontier.push(seed, true);
  while (!frontier.empty()) {
    const auto [offer, spreads] = frontier.pop();
    if (!settled.insert(offer.node).second)
      continue;
    proposal.push_back(offer);
    for (const auto [number, port] : problem.links[offer.node]) {
      const Edge &edge = problem.edges[number];
      const Layout layout = problem.nodes[offer.node].layoutOf(offer.division, port);
      if (!spreads || layout.empty() || !crossed.insert(number).second)
        continue;
      if (isPartial(layout)) {
        // Each chip narrows its part of a sum before that is gathered.
        for (const End reader : edge.readers)
          if (problem.nodes[reader.node].narrows)
            offerTo(reader, cluster.stopoverOf(edge, layout, {}), false);
        continue;
      }
      if (edge.writer)
        offerTo(*edge.writer, layout, true);
      for (const End reader : edge.readers)
        offerTo(reader, layout, true);
    }
  }
  return proposal;
}

void DivisionSearch::addWholeNeighbours(Proposal &proposal, const Choice &choice) const {
  llvm::DenseSet<size_t> offered;
  for (const Offer &offer : proposal)
    offered.insert(offer.node);
  const size_t most = proposal.size() + mostWholeNeighbours;
  const auto offerTo = [&](End end) {
    const Node &node = problem.nodes[end.node];
    if (proposal.size() < most && !choice[end.node].empty() && node.kind != Node::Kind::Product &&
        !mustDivide(node) && offered.insert(end.node).second)
      proposal.push_back({end.node, {}});
  };
  for (size_t next = 0; next < proposal.size() && proposal.size() < most; ++next)
    for (const auto [number, port] : problem.links[proposal[next].node]) {
      const Layout layout =
          problem.nodes[proposal[next].node].layoutOf(proposal[next].division, port);
      if (!layout.empty() && !isPartial(layout))
        continue;
      const Edge &edge = problem.edges[number];
      if (edge.writer)
        offerTo(*edge.writer);
      if (edge.writer == End{proposal[next].node, port})
        std::ranges::for_each(edge.readers, offerTo);
    }
}

void DivisionSearch::impose(const Proposal &seeds, Choice &choice) const {
  for (Offer &offer : spread(seeds, [&](const Offer &each) { return choice[each.node].empty(); }))
    choice[offer.node] = std::move(offer.division);
}

void DivisionSearch::imposeDuties(Choice &choice) const {
  for (const Node::Kind kind : {Node::Kind::Product, Node::Kind::Lookup, Node::Kind::Parameter})
    for (auto [number, node] : llvm::enumerate(problem.nodes))
      if (node.kind == kind && mustDivide(node) && choice[number].empty()) {
        std::vector<Division> divisions = node.finestDivisions(cluster.chips);
        llvm::erase_if(divisions, [&](const Division &each) { return !permits(node, each); });
        const auto rank = [&](const Division &each) {
          const Cost cost = cluster.costOf(node, each);
          return std::pair(cost.memory + cost.residentBytes, each.size());
        };
        impose({{number, std::ranges::min(divisions, {}, rank)}}, choice);
      }
}

Proposal DivisionSearch::listSeeds() const {
  std::vector<std::pair<double, size_t>> heaviest;
  for (auto [number, node] : llvm::enumerate(problem.nodes))
    if (node.kind != Node::Kind::Free) {
      const Cost cost = cluster.costOf(node, {}) * (1 / node.count);
      heaviest.emplace_back(-(cost.products + cost.pointwise + cost.memory), number);
    }
  llvm::sort(heaviest);
  Proposal seeds;
  for (const auto [work, number] : heaviest)
    for (Division &division : problem.nodes[number].finestDivisions(cluster.chips))
      seeds.push_back({number, std::move(division)});
  return seeds;
}

double DivisionSearch::sweep(const Proposal &seeds, const Prices &prices, Choice &choice) const {
  double gain = 0;
  llvm::DenseMap<uint64_t, int> timesOffered;
  for (const Offer &seed : seeds) {
    if (timesOffered.contains(keyOf(seed)))
      continue;
    Proposal proposal = spread(
        {seed}, [&](const Offer &offer) { return timesOffered.lookup(keyOf(offer)) < mostOffers; });
    for (const Offer &offer : proposal)
      ++timesOffered[keyOf(offer)];
    const auto hasDuty = [&](const Offer &offer) { return mustDivide(problem.nodes[offer.node]); };
    if (dividesWeights && llvm::none_of(proposal, hasDuty))
      continue;
    addWholeNeighbours(proposal, choice);
    gain += expand(problem, cluster, prices, proposal, choice);
  }
  return gain + offerWhole(prices, choice);
}

double DivisionSearch::offerWhole(const Prices &prices, Choice &choice) const {
  Proposal whole;
  for (auto [number, node] : llvm::enumerate(problem.nodes))
    if (!mustDivide(node))
      whole.push_back({number, {}});
  return expand(problem, cluster, prices, whole, choice);
}

void DivisionSearch::improve(const Prices &prices, Choice &choice) const {
  // What was imposed has spread too far, and would draw its neighbours after it.
  offerWhole(prices, choice);
  const Proposal seeds = listSeeds();
  const std::vector<Cost> totals = cluster.totalsOf(problem, choice);
  double price = 0;
  for (auto [function, total] : llvm::enumerate(totals))
    price += prices.of(total, std::min(function, problem.functions - 1));
  for (int count = 0; count < mostSweeps; ++count) {
    const double gain = sweep(seeds, prices, choice);
    price -= gain;
    if (gain <= leastGain * price)
      return;
  }
}

} // namespace sn::partition
