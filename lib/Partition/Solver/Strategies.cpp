#include "lib/Partition/Solver/Strategies.h"

#include "lib/Partition/Solver/DivisionSearch.h"
#include "runtime/Base/Real.h"
#include "sn/Partition/Options.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <numeric>
#include <set>

namespace sn::partition {
namespace {

/// A search adds costs up, so it runs once as if nothing hid the links, and once as if most of
/// their time were hidden.
constexpr double hiddenLinkPrice = 0.35;
/// Where the weights are divided, a norm is not worth an exchange of its own.
constexpr double followerPrice = 0.02;
/// Of reading a byte. Between choices that are about as fast, it picks the one that holds less.
constexpr double holdingPrice = 0.03;
constexpr size_t mostCandidatesPerCount = 2;
/// Candidates whose times are closer than this share are taken to be the same.
constexpr double leastDifference = 0.02;
/// For dividing only the weights or only the batch. A small gain from mixing them is often lost in
/// the mapping.
constexpr double plainPreference = 1.02;
/// A candidate that is expected to take this many times as long as the best is of no interest.
constexpr double mostSlowdown = 3;

Duration geometricMean(const std::vector<Duration> &durations) {
  Duration mean{1, 1};
  const double power = 1 / real(std::ssize(durations));
  for (const auto [expected, least] : durations)
    mean = {mean.expected * std::pow(expected, power), mean.least * std::pow(least, power)};
  return mean;
}

/// Per function, if the chips shared all work evenly and sent nothing.
std::vector<Duration> idealDurationsOf(const Problem &problem, const Cluster &cluster) {
  std::vector<Cost> totals = cluster.totalsOf(problem, Choice(problem.nodes.size()));
  for (Cost &total : totals)
    total = Cost{total.products, total.pointwise, total.memory} * (1 / real(cluster.chips));
  return cluster.durationsOf(totals);
}

double sumOf(const std::vector<double> &values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

Prices pricesFor(const Problem &problem, const Cluster &cluster) {
  const std::vector<Duration> ideal = idealDurationsOf(problem, cluster);
  const double longest = std::ranges::max(ideal, {}, &Duration::expected).expected;
  Prices prices;
  for (const Duration &duration : ideal)
    prices.functions.push_back((1 + longest) / (1 + duration.expected));
  prices.heldByte = holdingPrice * cluster.memoryCyclesPerByte * sumOf(prices.functions);
  return prices;
}

/// The candidates for one number of chips.
class Survey {
public:
  Survey(const Problem &problem, const Cluster &cluster)
      : problem(problem), cluster(cluster), search(problem, cluster, /*dividesWeights=*/false) {}

  std::vector<Candidate> run(std::span<const Batch> batches) {
    Choice whole(problem.nodes.size());
    if (cluster.chips == 1)
      return {{1, whole, durationOf(whole)}};
    const Choice byWeights = divideWeights(problem, cluster);
    search.imposeDuties(whole);
    descendFrom(whole);
    descendFrom(byWeights);
    makeRoom();
    add(byWeights, plainPreference);
    if (!batches.empty())
      add(divideBatch(problem, cluster, batches), plainPreference);
    std::ranges::stable_sort(found, {}, &Rated::rating);
    std::vector<Candidate> distinct;
    for (auto &[candidate, rating] : found)
      if (distinct.empty() ||
          (distinct.size() < mostCandidatesPerCount &&
           std::abs(candidate.duration.expected / distinct.back().duration.expected - 1) >
               leastDifference))
        distinct.push_back(std::move(candidate));
    return distinct;
  }

private:
  struct Rated {
    Candidate candidate;
    double rating = 0;
  };

  Duration durationOf(const Choice &choice) const {
    return geometricMean(cluster.durationsOf(cluster.totalsOf(problem, choice)));
  }

  void add(const Choice &choice, double preference = 1) {
    const Duration duration = durationOf(choice);
    found.push_back({{cluster.chips, choice, duration}, duration.expected / preference});
  }

  void descendFrom(Choice choice) {
    Prices prices = pricesFor(problem, cluster);
    for (const double links : {1.0, hiddenLinkPrice}) {
      prices.links = links;
      search.improve(prices, choice);
      add(choice);
    }
  }

  bool fits(const Choice &choice) const {
    const std::vector<Cost> totals = cluster.totalsOf(problem, choice);
    return totals.back().residentBytes + std::ranges::max(totals, {}, &Cost::keptBytes).keptBytes <=
           cluster.fastBytes;
  }

  /// Memory gets dearer until a choice fits, up to where each byte would come from DDR.
  void makeRoom() {
    Choice choice = found.front().candidate.choice;
    Prices prices = pricesFor(problem, cluster);
    for (const double share : {1.0 / 16, 1.0 / 4, 1.0}) {
      if (fits(choice))
        return;
      prices.heldByte = share * cluster.ddrCyclesPerByte * sumOf(prices.functions);
      search.improve(prices, choice);
      add(choice);
    }
  }

  const Problem &problem;
  const Cluster &cluster;
  DivisionSearch search;
  std::vector<Rated> found;
};

/// The halves of `chips`, and the powers of two below it.
std::set<int64_t, std::greater<>> countsUpTo(int64_t chips) {
  std::set<int64_t, std::greater<>> counts{chips};
  for (int64_t power = 1; power < chips; power *= 2) {
    counts.insert(power);
    counts.insert(chips % power == 0 ? chips / power : chips);
  }
  return counts;
}

} // namespace

Choice divideWeights(const Problem &problem, const Cluster &cluster) {
  const DivisionSearch search(problem, cluster, /*dividesWeights=*/true);
  Choice choice(problem.nodes.size());
  search.imposeDuties(choice);
  Prices prices = pricesFor(problem, cluster);
  prices.pointwise = followerPrice;
  search.improve(prices, choice);
  return choice;
}

Choice divideBatch(const Problem &problem, const Cluster &cluster, std::span<const Batch> batches) {
  Proposal seeds;
  for (const auto [number, port] : batches) {
    const Node &node = problem.nodes[number];
    if (!node.factors.empty())
      seeds.push_back(
          {number, node.follow({Cut::dealing(0, node.ports[port].sizes[0], cluster.chips)}, port)});
  }
  const DivisionSearch search(problem, cluster, /*dividesWeights=*/false);
  Choice choice(problem.nodes.size());
  search.impose(seeds, choice);
  search.imposeDuties(choice);
  return choice;
}

std::vector<Candidate> findCandidates(const Problem &problem, std::span<const Batch> batches,
                                      int64_t chips, bool mayIdle,
                                      llvm::function_ref<Cluster(int64_t chips)> clusterOf) {
  std::vector<Candidate> candidates;
  double bound = HUGE_VAL;
  for (const int64_t count : countsUpTo(chips)) {
    const Cluster cluster = clusterOf(count);
    if ((count < chips && !mayIdle) ||
        geometricMean(idealDurationsOf(problem, cluster)).expected > bound)
      break;
    for (Candidate &candidate : Survey(problem, cluster).run(batches)) {
      // Chips that all do the same are one chip.
      if (mayIdle && count > 1 && std::ranges::all_of(candidate.choice, &Division::empty))
        continue;
      bound = std::min(bound, mostSlowdown * candidate.duration.expected);
      candidates.push_back(std::move(candidate));
    }
  }
  llvm::erase_if(candidates, [&](const Candidate &each) { return each.duration.expected > bound; });
  std::ranges::stable_sort(candidates, {}, [&](const Candidate &each) {
    return each.duration.expected * (each.chips < chips ? 1 + leastGainOfIdling : 1);
  });
  return candidates;
}

} // namespace sn::partition
