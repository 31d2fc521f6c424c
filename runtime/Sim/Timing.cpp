#include "runtime/Sim/Timing.h"

#include "runtime/Sim/Errors.h"
#include "runtime/Sim/SkipAhead.h"
#include "runtime/Sim/Streams.h"

#include <cmath>

namespace sn {
namespace {

constexpr int64_t eventsPerPoll = 1 << 14;
constexpr size_t maxWaitsListed = 12;
/// Cycles and bytes stay below this, so that a report can count them in integers.
constexpr double largestCount = 0x1p62;

TimingState initialState(const TimingProblem &problem) {
  const Netlist &netlist = problem.netlist;
  TimingState state(netlist.stages.size());
  state.stages.reserve(netlist.stages.size());
  for (size_t index = 0; index < netlist.stages.size(); ++index) {
    const Stage &stage = netlist.stages[index];
    StageCosts costs(netlist, index, problem.fabric, problem.extents,
                     usesMemory(stage.kernel->kind) ? problem.memories[stage.argument]
                                                    : Memory::Ddr,
                     problem.speedups);
    LoopCursor cursor(costs.loops());
    state.stages.push_back({std::move(costs), std::move(cursor)});
    if (stage.fault.empty())
      state.agenda.set(index, 0);
  }
  const auto connect = [&](PortId from, PortId to, size_t buffer, bool credits) {
    StageState &giver = state.stages[from.stage];
    const int64_t hops = netlist.port(from).hops + netlist.port(to).hops;
    const double latency = giver.costs.latencyCycles() +
                           static_cast<double>(hops * problem.fabric.arch().network.hopCycles);
    giver.gives.push_back({netlist.port(from).level(), state.channels.size()});
    state.stages[to.stage].takes.push_back({netlist.port(to).level(), state.channels.size()});
    const int64_t depth = std::clamp<int64_t>(netlist.buffers[buffer].depth, 0, int64_t{1} << 56) *
                          static_cast<int64_t>(problem.speedups.of(Resource::BufferDepth));
    state.channels.push_back({from.stage, to.stage, buffer, credits, latency, credits ? depth : 0});
  };
  for (const bool credits : {false, true})
    for (size_t buffer = 0; buffer < netlist.buffers.size(); ++buffer)
      if (const std::optional<PortId> writer = netlist.buffers[buffer].writer)
        for (const PortId reader : netlist.buffers[buffer].readers)
          connect(credits ? reader : *writer, credits ? *writer : reader, buffer, credits);
  return state;
}

std::vector<FiringCost> typicalCosts(const TimingState &state) {
  std::vector<FiringCost> costs;
  costs.reserve(state.stages.size());
  for (const StageState &stage : state.stages)
    costs.push_back(stage.costs.typicalCost());
  return costs;
}

class EventLoop {
public:
  explicit EventLoop(const TimingProblem &problem)
      : problem(problem), state(initialState(problem)),
        contention(typicalCosts(state), LinkNumbering(problem.fabric).count()) {}

  SectionTiming run(bool skip, const Poll &poll) {
    SkipAhead skipAhead(state);
    int64_t simulated = 0;
    for (int64_t events = 1; state.agenda.nextTime() != never; ++events) {
      const size_t stage = state.agenda.nextStage();
      if (handleNextEvent()) {
        ++simulated;
        if (skip)
          skipAhead.observe(stage);
      }
      if (events % eventsPerPoll == 0 && poll)
        poll();
    }
    if (!std::ranges::all_of(state.stages, [](const StageState &s) { return s.cursor.done(); }))
      throw Deadlock(describeDeadlock());
    if (!(endCycle < largestCount))
      fail("section '{}' takes too many cycles to count", problem.netlist.section->name);
    // Rounding in the sums must not add a cycle.
    SectionTiming timing{.cycles = static_cast<int64_t>(std::ceil(endCycle - 1e-6)),
                         .simulatedFirings = simulated};
    for (size_t stage = 0; stage < state.stages.size(); ++stage)
      timing.stages.push_back(summarize(stage, timing.linkBytes));
    return timing;
  }

  std::vector<FiringReport> trace(int64_t count) {
    std::vector<FiringReport> firings;
    while (std::ssize(firings) < count && state.agenda.nextTime() != never) {
      const size_t index = state.agenda.nextStage();
      if (const StageState &stage = state.stages[index]; stage.firing())
        firings.push_back({0, static_cast<int64_t>(index), stage.cursor.position(),
                           stage.startCycle, state.agenda.nextTime()});
      handleNextEvent();
    }
    return firings;
  }

private:
  /// Returns whether the event's stage began a firing.
  bool handleNextEvent() {
    const size_t index = state.agenda.nextStage();
    state.now = state.agenda.nextTime();
    state.catchUp(index);
    StageState &stage = state.stages[index];
    if (stage.firing())
      endFiring(stage);
    const bool fires = !stage.cursor.done() && isReady(index);
    if (fires) {
      beginFiring(index);
    } else {
      contention.set(index, nullptr);
      if (stage.cursor.done()) {
        stage.activity = Activity::Done;
        state.agenda.set(index, never);
        endCycle = std::max(endCycle, state.now + stage.costs.latencyCycles());
      }
    }
    for (const size_t contender : contention.update())
      if (contention.pace(contender).speed != state.stages[contender].speed)
        adoptPace(contender);
    return fires;
  }

  void endFiring(StageState &stage) {
    for (const auto [level, index] : stage.gives) {
      if (!stage.cursor.closes(level))
        continue;
      Channel &channel = state.channels[index];
      channel.receiveUpTo(state.now);
      channel.inFlight.push_back(state.now + channel.latencyCycles);
      if (state.stages[channel.taker].awaited == index &&
          state.agenda.timeOf(channel.taker) == never)
        state.agenda.set(channel.taker, channel.inFlight.back());
    }
    stage.cursor.advance();
  }

  /// If the stage lacks a token or a credit, makes it wait for that.
  bool isReady(size_t index) {
    StageState &stage = state.stages[index];
    for (const auto [level, number] : stage.takes) {
      if (!stage.cursor.opens(level))
        continue;
      Channel &channel = state.channels[number];
      channel.receiveUpTo(state.now);
      if (channel.arrived > 0)
        continue;
      stage.activity = channel.carriesCredits ? Activity::AwaitCredit : Activity::AwaitToken;
      stage.awaited = number;
      state.agenda.set(index, channel.inFlight.empty() ? never : channel.inFlight.front());
      return false;
    }
    return true;
  }

  void beginFiring(size_t index) {
    StageState &stage = state.stages[index];
    for (const auto [level, channel] : stage.takes)
      if (stage.cursor.opens(level))
        --state.channels[channel].arrived;
    stage.firingClass = stage.costs.classOf(stage.cursor.trips());
    const FiringCost &cost = stage.costs.cost(stage.firingClass);
    if (stage.firingClass == stage.classes.size()) {
      stage.classes.push_back({contention.usageOf(cost), state.tallies.size()});
      state.tallies.push_back(0);
    }
    const StageState::FiringClass &firingClass = stage.classes[stage.firingClass];
    ++state.tallies[firingClass.tally];
    stage.awaited.reset();
    stage.startCycle = state.now;
    stage.remainingCycles = cost.cycles;
    contention.set(index, &firingClass.usage);
    adoptPace(index);
  }

  void adoptPace(size_t index) {
    state.catchUp(index);
    StageState &stage = state.stages[index];
    const auto [speed, cause] = contention.pace(index);
    stage.speed = speed;
    stage.activity =
        static_cast<Activity>(speed < 1 ? cause : stage.costs.cost(stage.firingClass).limit);
    state.scheduleEnd(index);
  }

  StageTiming summarize(size_t index, std::map<size_t, double> &linkBytes) {
    const StageState &stage = state.stages[index];
    StageTiming timing{.firings = stage.cursor.firings(),
                       .inputStallCycles = state.cyclesSpent(index, Activity::AwaitToken),
                       .outputStallCycles = state.cyclesSpent(index, Activity::AwaitCredit),
                       .bufferBytes =
                           std::vector<double>(problem.netlist.stages[index].ports.size())};
    for (size_t limit = 0; limit < timing.busyCycles.size(); ++limit)
      timing.busyCycles[limit] = state.cyclesSpent(index, static_cast<Activity>(limit));
    const size_t links = LinkNumbering(problem.fabric).count();
    const auto linkRate = static_cast<double>(problem.fabric.arch().network.linkBytesPerCycle());
    const bool countsLinks = problem.speedups == Speedups();
    for (size_t firingClass = 0; firingClass < stage.classes.size(); ++firingClass) {
      const FiringCost &cost = stage.costs.cost(firingClass);
      const double count = state.tallies[stage.classes[firingClass].tally];
      timing.compute.ofSlowestUnit += count * cost.compute.ofSlowestUnit;
      timing.compute.ofAllUnits += count * cost.compute.ofAllUnits;
      timing.compute.atPeak += count * cost.compute.atPeak;
      timing.memoryCycles += count * cost.memoryCycles;
      timing.flops += count * cost.flops;
      timing.readBytes += count * cost.readBytes;
      timing.writtenBytes += count * cost.writtenBytes;
      for (size_t port = 0; port < cost.bufferBytes.size(); ++port)
        timing.bufferBytes[port] += count * cost.bufferBytes[port];
      for (const Demand &demand : cost.demands)
        if (demand.resource < links && countsLinks)
          linkBytes[demand.resource] += count * demand.cycles * linkRate;
    }
    return timing;
  }

  std::string describeDeadlock() const {
    const Netlist &netlist = problem.netlist;
    std::vector<std::string> lines;
    for (size_t index = 0; index < netlist.stages.size(); ++index)
      if (!netlist.stages[index].fault.empty())
        lines.push_back(fmt::format("{} cannot fire: {}", netlist.describeStage(index),
                                    netlist.stages[index].fault));
    for (size_t index = 0; index < state.stages.size(); ++index) {
      const StageState &stage = state.stages[index];
      if (!stage.awaited)
        continue;
      const Channel &channel = state.channels[*stage.awaited];
      lines.push_back(fmt::format(
          "{}, after {} of {} firings, waits for {} to {} a slot of buffer {}",
          netlist.describeStage(index), stage.cursor.position(), stage.cursor.firings(),
          netlist.describeStage(channel.giver), channel.carriesCredits ? "release" : "fill",
          netlist.buffers[channel.buffer].controlGroup));
    }
    std::string message =
        fmt::format("deadlock in section '{}' at cycle {:.0f}:", netlist.section->name, state.now);
    for (const std::string &line : std::span(lines).first(std::min(lines.size(), maxWaitsListed)))
      message += "\n  " + line;
    if (lines.size() > maxWaitsListed)
      message += fmt::format("\n  and {} more stages wait", lines.size() - maxWaitsListed);
    return message;
  }

  const TimingProblem &problem;
  TimingState state;
  Contention contention;
  double endCycle = 0;
};

} // namespace

SectionTiming simulateTime(const TimingProblem &problem, bool skipAhead, const Poll &poll) {
  return EventLoop(problem).run(skipAhead, poll);
}

std::vector<FiringReport> traceFirings(const TimingProblem &problem, int64_t count) {
  return EventLoop(problem).trace(count);
}

} // namespace sn
