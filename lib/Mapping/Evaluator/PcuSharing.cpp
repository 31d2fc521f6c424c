#include "lib/Mapping/Evaluator/PcuSharing.h"

#include "runtime/Base/Real.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace sn {
namespace {

using Task = TaskGraph::Task;
using Channel = TaskGraph::Channel;

constexpr int rounds = 6;
/// From this round on, a stage gets no more PCUs than its splits can use.
constexpr int roundOfSplits = 2;
/// The whole chip's PCUs must be worth this share of the time, or they are left idle.
constexpr double negligibleShare = 0.02;
/// One round takes at most this much of an early arrival's lead into account, and none loses all
/// its weight, so that it can come back.
constexpr double leastRatio = 0.3;
constexpr double leastWeight = 1e-5;
/// Where PCUs are to spare, stages are planned to need only this share of the time that they have.
constexpr double tightestDeadline = 0.7;
/// Each rounding first gives the stages this much of what filling and draining are worth.
constexpr std::array fillFactors{1.0, 0.5};
constexpr double leastGain = 0.001;

double squared(double value) { return value * value; }

} // namespace

int64_t PcuSharing::takePins(TaskGraph &graph, int64_t pcus) {
  shares.clear();
  double copies = 0;
  for (Claim &claim : claims) {
    if (claim.hints.pcus == 0) {
      shares.push_back({&claim, real(std::max<int64_t>(claim.hints.copies, 1)), HUGE_VAL});
      copies += shares.back().least;
      continue;
    }
    claim.split = claim.curve->upTo(claim.hints.pcus).size() - 1;
    graph.tasks[claim.task].cycles = (*claim.curve)[claim.split].cycles;
    pcus -= (*claim.curve)[claim.split].units;
  }
  // Copies are a wish, and rounding up to a split may double them.
  for (Share &share : shares)
    share.least = 2 * copies <= real(pcus) ? share.least : 1;
  return pcus;
}

/// In a chain, each stage starts with its part of all the work.
void PcuSharing::guessWeights(const TaskGraph &graph, double pcus) {
  taskWeights.assign(graph.tasks.size(), {});
  channelWeights.assign(graph.channels.size(), {});
  std::vector<double> &readers = scratch;
  readers.assign(graph.tasks.size(), 0);
  for (const Channel &channel : graph.channels)
    ++readers[channel.producer];
  for (const Claim &claim : claims)
    taskWeights[claim.task].ofOwnCycles = claim.curve->work();
  for (size_t index = 0; index < graph.tasks.size(); ++index) {
    const Task &task = graph.tasks[index];
    TaskWeights &weights = taskWeights[index];
    weights.ofService = task.tokens > 1 ? task.sharedCycles * pcus / 4 : 0;
    weights.ofOwnCycles += 1;
    // Until the weights are spread, this holds the work up to here.
    weights.atFinish = weights.ofOwnCycles + weights.ofService;
    for (size_t input = task.firstChannel; input < task.endChannel; ++input) {
      const size_t producer = graph.channels[input].producer;
      channelWeights[input].ofFinish = taskWeights[producer].atFinish / readers[producer];
      weights.atFinish += channelWeights[input].ofFinish;
    }
    for (size_t input = task.firstChannel; input < task.endChannel; ++input)
      channelWeights[input].ofStart = channelWeights[input].ofFinish + weights.atFinish / 16;
    weights.ofEnd = readers[index] == 0 ? weights.atFinish : 0;
  }
}

void PcuSharing::reweigh(const TaskGraph &graph, double cycles) {
  const auto lower = [](double &weight, double ratio) {
    weight = std::max(leastWeight, weight * squared(std::max(leastRatio, ratio)));
  };
  for (size_t index = 0; index < graph.tasks.size(); ++index) {
    const Task &task = graph.tasks[index];
    TaskWeights &weights = taskWeights[index];
    if (task.kind == TaskGraph::Kind::Load)
      continue;
    const double perSpan = 1 / std::max(1.0, task.finish - task.start);
    const double perStart = 1 / std::max(1.0, task.start);
    if (weights.ofEnd > 0)
      lower(weights.ofEnd, (task.finish + task.latency) / cycles);
    lower(weights.ofOwnCycles, task.cycles * perSpan);
    lower(weights.ofService, (task.served - task.start) * perSpan);
    for (size_t input = task.firstChannel; input < task.endChannel; ++input) {
      const Channel &channel = graph.channels[input];
      lower(channelWeights[input].ofFinish, (channel.lastUse - task.start) * perSpan);
      lower(channelWeights[input].ofStart, squared(channel.firstArrival * perStart));
    }
  }
}

void PcuSharing::spreadWeights(const TaskGraph &graph) {
  double atEnd = 0;
  for (const TaskWeights &weights : taskWeights)
    atEnd += weights.ofEnd;
  for (TaskWeights &weights : taskWeights) {
    weights.atFinish = weights.ofEnd /= atEnd;
    weights.atStart = weights.forFill = 0;
  }
  for (size_t index = graph.tasks.size(); index-- > 0;) {
    const Task &task = graph.tasks[index];
    if (task.kind == TaskGraph::Kind::Load)
      continue;
    TaskWeights &weights = taskWeights[index];
    double ofFinish = weights.ofOwnCycles + weights.ofService;
    double ofStart = 0;
    for (size_t input = task.firstChannel; input < task.endChannel; ++input) {
      ofFinish += channelWeights[input].ofFinish;
      ofStart += channelWeights[input].ofStart;
    }
    weights.ofOwnCycles /= ofFinish;
    weights.ofService /= ofFinish;
    weights.forPace = weights.atFinish * weights.ofOwnCycles;
    weights.atStart += weights.forPace + weights.atFinish * weights.ofService;
    for (size_t input = task.firstChannel; input < task.endChannel; ++input) {
      const Channel &channel = graph.channels[input];
      const double weight = weights.atFinish * (channelWeights[input].ofFinish /= ofFinish);
      weights.forFill += weight / channel.tokens;
      // A load that streams goes on only once its reader has started.
      const bool streams =
          graph.tasks[channel.producer].kind == TaskGraph::Kind::Load && channel.tokens > 1;
      (streams ? weights.atStart : taskWeights[channel.producer].atFinish) += weight;
    }
    for (size_t input = task.firstChannel; input < task.endChannel; ++input) {
      const Channel &channel = graph.channels[input];
      TaskWeights &producer = taskWeights[channel.producer];
      const double weight = weights.atStart * (channelWeights[input].ofStart /= ofStart);
      producer.forFill += weight * (1 / channel.tokens - channel.waitingShare);
      producer.atFinish += weight * channel.waitingShare;
      producer.atStart += weight * (1 - channel.waitingShare);
    }
  }
}

double PcuSharing::shareOut(TaskGraph &graph, double pcus, double largestScale) {
  std::vector<double> &roots = scratch;
  roots.clear();
  double free = 0;
  for (const Share &share : shares) {
    const TaskWeights &weights = taskWeights[share.claim->task];
    free += roots.emplace_back(
        std::sqrt((weights.forPace + weights.forFill) * share.claim->curve->work()));
  }
  // Shares at one of their limits leave the rest to the others; a few rounds settle that.
  double scale = largestScale;
  double left = pcus;
  for (int round = 0; round < 3 && free > 0; ++round) {
    scale = std::min(largestScale, std::max(left, 1.0) / free);
    left = pcus;
    free = 0;
    for (size_t index = 0; index < shares.size(); ++index) {
      Share &share = shares[index];
      const double wanted = scale * roots[index];
      share.pcus = std::max(share.least, std::min(wanted, share.most));
      left -= share.pcus == wanted ? 0 : share.pcus;
      free += share.pcus == wanted ? roots[index] : 0;
    }
  }
  for (const Share &share : shares)
    graph.tasks[share.claim->task].cycles = share.claim->curve->work() / share.pcus;
  return scale;
}

void PcuSharing::findSplits() {
  const auto reachOf = [](const Share &share) { return static_cast<int64_t>(2 * share.pcus) + 2; };
  // Stages may share a curve, whose splits move when it grows.
  for (const Share &share : shares)
    share.claim->curve->upTo(reachOf(share));
  for (Share &share : shares) {
    share.splits = share.claim->curve->upTo(reachOf(share));
    share.most = share.claim->curve->work() / share.splits.back().cycles;
  }
}

/// The split that its effect on filling and draining pays for.
size_t PcuSharing::worthItsPrice(const Share &share, double scale) const {
  const double worth = taskWeights[share.claim->task].forFill * squared(scale);
  const double pcus = std::sqrt(worth * share.claim->curve->work());
  const auto above = std::ranges::partition_point(share.splits, [&](const Split &split) {
    return real(split.units) < std::max(pcus, share.least);
  });
  if (above == share.splits.end())
    return share.splits.size() - 1;
  const auto index = static_cast<size_t>(above - share.splits.begin());
  if (index == 0 || real(above[-1].units) < share.least)
    return index;
  const double gain = worth * (above[-1].cycles - above->cycles);
  return gain > real(above->units - above[-1].units) ? index : index - 1;
}

template <typename Choose>
void PcuSharing::bisect(double generous, double frugal, int steps, int64_t pcus, Choose choose) {
  for (Share &share : shares)
    share.generous = SIZE_MAX;
  for (int step = 0; step <= steps; ++step) {
    const double middle = step == 0 ? generous : std::sqrt(generous * frugal);
    int64_t units = 0;
    for (Share &share : shares) {
      share.tried = share.generous == share.frugal ? share.frugal
                                                   : std::max(share.frugal, choose(share, middle));
      units += share.splits[share.tried].units;
    }
    const bool fits = units <= pcus;
    (fits ? frugal : generous) = middle;
    for (Share &share : shares)
      (fits ? share.frugal : share.generous) = share.tried;
    if (fits && step == 0)
      return;
  }
}

/// All stages follow one rule, so equal work with equal time for it gets equal units.
void PcuSharing::roundToSplits(const TaskGraph &graph, int64_t pcus, double scale,
                               double largestScale) {
  const auto inTime = [&](const Share &share, double stretch) {
    const Task &task = graph.tasks[share.claim->task];
    const double deadline = stretch * (task.latestFinish - task.start);
    const auto fast =
        std::ranges::partition_point(share.splits.first(share.splits.size() - 1),
                                     [&](const Split &split) { return split.cycles > deadline; });
    return std::max(static_cast<size_t>(fast - share.splits.begin()),
                    worthItsPrice(share, std::min(largestScale, scale / stretch)));
  };
  double generous = tightestDeadline;
  double frugal = 1.25;
  while (true) {
    int64_t units = 0;
    for (Share &share : shares)
      units += share.splits[share.frugal = inTime(share, frugal)].units;
    if (units <= pcus)
      break;
    if (frugal > 1e9)
      for (Share &share : shares)
        share.least = 1;
    generous = std::exchange(frugal, frugal * std::min(frugal, 4.0));
  }
  bisect(generous, frugal, 8, pcus, inTime);
  // What is left shortens the filling and draining.
  bisect(std::min(largestScale, 4 * scale), scale / frugal, 4, pcus,
         [&](const Share &share, double itsScale) { return worthItsPrice(share, itsScale); });
}

void PcuSharing::share(TaskGraph &graph, int64_t pcus, double launchCycles) {
  const double allPcus = real(pcus);
  pcus = takePins(graph, pcus);
  if (shares.empty())
    return;
  guessWeights(graph, allPcus);
  double cycles = 0;
  double scale = 0;
  double largestScale = HUGE_VAL;
  for (int round = 0; round < rounds; ++round) {
    if (round > 0)
      reweigh(graph, cycles);
    spreadWeights(graph);
    scale = shareOut(graph, real(pcus), largestScale);
    cycles = graph.time(TaskGraph::Buffers::Unbounded);
    largestScale = std::sqrt(allPcus / (negligibleShare * (cycles + launchCycles)));
    if (round == roundOfSplits)
      findSplits();
  }
  // Splits come in steps, so each rounding starts from the slack that the last one left.
  double leastCycles = HUGE_VAL;
  for (const double forFilling : fillFactors) {
    graph.findSlack();
    roundToSplits(graph, pcus, forFilling * scale, largestScale);
    for (const Share &share : shares)
      graph.tasks[share.claim->task].cycles = share.splits[share.frugal].cycles;
    cycles = graph.time(TaskGraph::Buffers::Unbounded);
    if (cycles >= (1 - leastGain) * leastCycles)
      continue;
    leastCycles = cycles;
    for (const Share &share : shares)
      share.claim->split = share.frugal;
  }
  for (const Share &share : shares)
    graph.tasks[share.claim->task].cycles = share.splits[share.claim->split].cycles;
}

} // namespace sn
