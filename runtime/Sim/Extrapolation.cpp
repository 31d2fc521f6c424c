#include "runtime/Sim/Extrapolation.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Real.h"

#include <cmath>
#include <numeric>
#include <ranges>

namespace sn {
namespace {

/// The first iteration fills the pipeline and nothing holds up the last, so neither shows the pace.
constexpr int64_t fewestSimulated = 4;
/// Short iterations are simulated until they add up to this many firings, which cost little.
constexpr double cheapFirings = 4096;
constexpr int mostDoublings = 2;
constexpr int64_t longestPeriod = 256;
constexpr double evenPaceTolerance = 0.01;

/// The iterations that show the pace: twice as many as a stage can be ahead of another.
int64_t countTellingIterations(const TimingProblem &problem) {
  const Netlist &netlist = problem.netlist;
  const auto tripsOf = [&](size_t stage, size_t level) {
    double trips = 1;
    for (const Loop &loop :
         cutLoops(*netlist.stages[stage].kernel, problem.extents) | std::views::take(level))
      trips *= real(loop.trips());
    return std::max(trips, 1.0);
  };
  double lead = 1;
  for (const Handover &handover : problem.overlap.handovers)
    lead = std::max(lead, real(handover.distance));
  for (const Buffer &buffer : netlist.buffers)
    if (buffer.writer)
      lead =
          std::max(lead, real(buffer.depth) * problem.speedups.of(Resource::BufferDepth) /
                             tripsOf(buffer.writer->stage, netlist.port(*buffer.writer).level()));
  double firings = 1;
  for (size_t stage = 0; stage < netlist.stages.size(); ++stage)
    firings += tripsOf(stage, maxLoops);
  const double count = std::max(2 * std::ceil(lead), cheapFirings / firings);
  return std::max(fewestSimulated,
                  static_cast<int64_t>(std::min(count, real(problem.overlap.iterations))));
}

/// How the later half of some iterations end. They may come in bursts, as when several find a free
/// slot at once and the next wait for those slots.
class Rhythm {
public:
  explicit Rhythm(std::span<const double> all) : ends(all.subspan(all.size() / 2 - 1)) {
    for (int64_t length = 1; length <= std::min(last() / 2, longestPeriod); ++length) {
      const auto [least, most] = std::ranges::minmax(
          std::views::iota(length, last() + 1) |
          std::views::transform([&](int64_t end) { return span(end, length); }));
      // Rounding must not make a multiple of the period look better.
      if (most - least < spread - 1e-3) {
        spread = most - least;
        period = length;
      }
    }
  }

  bool isEven() const { return spread <= evenPaceTolerance * span(last(), last()); }

  /// Of `count` further iterations. It leaves out the last one's end, which nothing held up.
  double cyclesOf(int64_t count) const {
    const int64_t measured = (last() - 1) / period * period;
    const int64_t rest = count % period;
    return real(count - rest) * span(last() - 1, measured) / real(measured) +
           span(last() - period + rest, rest);
  }

private:
  int64_t last() const { return std::ssize(ends) - 1; }
  /// The time of the `length` iterations up to `end`.
  double span(int64_t end, int64_t length) const {
    return ends[static_cast<size_t>(end)] - ends[static_cast<size_t>(end - length)];
  }

  std::span<const double> ends;
  int64_t period = 1;
  /// By how much the times of a period differ.
  double spread = HUGE_VAL;
};

/// How long the iterations occupy the busiest PCU or memory, which bounds the pace. Early
/// iterations may end faster than that, while they use up work that was done ahead.
double occupiedCycles(const TimingProblem &problem, const SectionTiming &timing) {
  std::array<double, 2> memories{};
  for (size_t index = 0; const Stage &stage : problem.netlist.stages)
    if (const double cycles = timing.stages[index++].memoryCycles; cycles > 0)
      memories[static_cast<size_t>(problem.memories[stage.argument])] += cycles;
  return std::max(
      {timing.busiestPcuCycles / problem.speedups.of(Resource::Compute), memories[0], memories[1]});
}

void scale(StageTiming &stage, double factor, double cyclesBefore, double cyclesAfter) {
  const double busy = std::accumulate(stage.busyCycles.begin(), stage.busyCycles.end(), 0.0);
  const double busyAfter = std::min(factor * busy, cyclesAfter);
  for (double &cycles : stage.busyCycles)
    cycles *= busyAfter / busy;
  for (double *cycles : {&stage.inputStallCycles, &stage.outputStallCycles})
    *cycles *= (cyclesAfter - busyAfter) / std::max(cyclesBefore - busy, 1.0);
  for (double *total :
       {&stage.compute.ofSlowestUnit, &stage.compute.ofAllUnits, &stage.compute.atPeak,
        &stage.memoryCycles, &stage.flops, &stage.readBytes, &stage.writtenBytes})
    *total *= factor;
  for (double &bytes : stage.bufferBytes)
    bytes *= factor;
}

} // namespace

SectionTiming extrapolateIterations(const TimingProblem &problem,
                                    const std::function<SectionTiming(int64_t)> &simulate) {
  const int64_t all = problem.overlap.iterations;
  const int64_t telling = countTellingIterations(problem);
  for (int doublings = 0;; ++doublings) {
    const int64_t count = telling << doublings;
    if (2 * all <= 3 * count)
      return simulate(all);
    SectionTiming timing = simulate(count);
    const Rhythm rhythm(timing.iterationEnds);
    if (doublings < mostDoublings && !rhythm.isEven())
      continue;
    const double factor = real(all) / real(count);
    const double cycles =
        real(timing.cycles) +
        std::max(rhythm.cyclesOf(all - count), (factor - 1) * occupiedCycles(problem, timing));
    for (StageTiming &stage : timing.stages) {
      scale(stage, factor, real(timing.cycles), cycles);
      stage.firings = stage.firings / count * all;
    }
    for (auto &[link, bytes] : timing.linkBytes)
      bytes *= factor;
    timing.busiestPcuCycles *= factor;
    timing.cycles = wholeCycles(cycles, problem.netlist);
    return timing;
  }
}

} // namespace sn
