#include "runtime/System/SystemStep.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Real.h"
#include "runtime/Program/Transfers.h"

#include <cmath>
#include <utility>

namespace sn {
namespace {

void addTo(std::vector<PhaseReport> &phases, std::string_view name, int64_t cycles) {
  if (const auto same = std::ranges::find(phases, name, &PhaseReport::name); same != phases.end())
    same->cycles += cycles;
  else
    phases.push_back({std::string(name), cycles});
}

} // namespace

int64_t reportedCount(double count) {
  if (!(count < real(maxReportedCount)))
    fail("the step takes more than 2^60 cycles, which is the limit of a report");
  return std::llround(count);
}

/// Turns the step into jobs, and their timeline into its times.
class SystemStep::Simulation {
public:
  Simulation(const SystemStep &step, const Timer &timer, const Speedups &speedups)
      : step(step), program(step.loaded.program()), timer(timer), speedups(speedups),
        channels(program, step.replicas, speedups),
        lastJobs(static_cast<size_t>(program.pipelineStages)) {
    for (const auto &[number, waits] : step.waits.transfers)
      for (const Iteration &awaited : waits.iterations)
        iterationEnds[awaited];
  }

  StepTimes run() && {
    auto transfer = step.transferNumbers.begin();
    const auto addTransfersBefore = [&](size_t position) {
      for (; transfer != step.transferNumbers.end() &&
             std::cmp_less_equal(step.graph.transfers[*transfer].position, position);
           ++transfer)
        addTransfer(*transfer);
    };
    for (const size_t number : step.launchNumbers) {
      addTransfersBefore(number);
      addLaunch(number);
    }
    addTransfersBefore(step.graph.launches.size());
    timeline = runJobs(jobs, channels.count(), std::bind_front(&Simulation::describe, this));
    times.pipelineStages.resize(lastJobs.size());
    reportLaunches();
    reportTransfers();
    reportPipelineStages();
    return std::move(times);
  }

private:
  /// Jobs of one transfer's phase: its bytes, and then its latency.
  struct PhaseJobs {
    const Transfer *transfer = nullptr;
    std::string_view name;
    double bytes = 0;
    size_t first = 0;
    Energy energy;
  };

  size_t add(Job job) {
    jobs.push_back(std::move(job));
    return jobs.size() - 1;
  }

  size_t enqueue(std::optional<size_t> &queue, Job job) {
    if (queue)
      job.after.push_back(*queue);
    return queue.emplace(add(std::move(job)));
  }

  void addLaunch(size_t number) {
    const Launch &launch = step.graph.launches[number];
    const Arch::Launch &overheads = program.arch.launch;
    const auto cyclesOf = [&](double us) {
      return reportedCount(us * 1e3 * program.arch.clockGhz / speedups.of(Resource::Launch));
    };
    LaunchReport report{.section = launch.section,
                        .iterations = std::ssize(launch.iterations),
                        .dispatchCycles = cyclesOf(overheads.dispatchUs),
                        .programLoadCycles = cyclesOf(overheads.programLoadUs),
                        .argumentLoadCycles = cyclesOf(overheads.argumentLoadUs),
                        .pipelineStage = launch.pipelineStage};
    const size_t first = enqueue(lastJobs[static_cast<size_t>(launch.pipelineStage)],
                                 {real(report.executionStartCycle())});
    double executionCycles = 0;
    for (const Execution &execution : step.loaded.executionsOf(launch)) {
      const SectionTiming &timing = timer(execution, number);
      executionCycles += real(timing.cycles);
      addExecution(number, execution, timing);
    }
    report.executionCycles = reportedCount(executionCycles);
    times.launches.push_back(report);
    launchJobs.emplace_back(first, jobs.size() - 1);
  }

  /// Its iterations are one job, but where a transfer comes between them.
  void addExecution(size_t number, const Execution &execution, const SectionTiming &timing) {
    const int64_t stage = step.graph.launches[number].pipelineStage;
    const std::vector<ChannelUse> claims =
        channels.claimsOf(step.loaded.netlist(execution.section), execution, timing, stage);
    const size_t last = execution.firstIteration + execution.iterations.size();
    for (size_t first = execution.firstIteration, end = 0; first < last; first = end) {
      end = last;
      if (const auto waiting = step.waits.iterations.upper_bound({number, first});
          waiting != step.waits.iterations.end() && waiting->first.first == number)
        end = std::min(end, waiting->first.second);
      const auto awaited = iterationEnds.lower_bound({number, first});
      const bool isAwaited =
          awaited != iterationEnds.end() && awaited->first < Iteration(number, end);
      end = isAwaited ? awaited->first.second + 1 : end;

      const double share =
          static_cast<double>(end - first) / real(std::ssize(execution.iterations));
      Job job{share * real(timing.cycles), claims};
      for (ChannelUse &claim : job.claims)
        claim.cycles *= share;
      if (const auto waits = step.waits.iterations.find({number, first});
          waits != step.waits.iterations.end())
        for (const size_t transfer : waits->second)
          job.after.push_back(transferEnds.at(transfer));
      const size_t added = enqueue(lastJobs[static_cast<size_t>(stage)], std::move(job));
      if (isAwaited)
        awaited->second = added;
    }
  }

  void addTransfer(size_t number) {
    const Transfer &transfer = step.graph.transfers[number];
    const Waits::OfTransfer &waits = step.waits.transfers.at(number);
    std::vector<size_t> after;
    after.reserve(waits.iterations.size() + waits.transfers.size());
    for (const Iteration &iteration : waits.iterations)
      after.push_back(iterationEnds.at(iteration));
    for (const size_t earlier : waits.transfers)
      after.push_back(transferEnds.at(earlier));
    for (const TransferPhase &phase : channels.phasesOf(transfer)) {
      // The same phases of transfers between the same stages take their turns.
      const size_t first = enqueue(queues[{phase.name, transfer.regions.front().pipelineStage,
                                           transfer.regions.back().pipelineStage}],
                                   {0, phase.claims, after});
      after = {add({phase.latencyCycles, {}, {first}})};
      phases.push_back(
          {&transfer, phase.name, phase.bytes, first, channels.energyOf(phase, prices)});
    }
    transferEnds[number] = after.front();
  }

  const PhaseJobs *phaseOf(size_t job) const {
    const auto next = std::ranges::upper_bound(phases, job, {}, &PhaseJobs::first);
    return next != phases.begin() && job <= next[-1].first + 1 ? &next[-1] : nullptr;
  }

  std::string describe(size_t job) const {
    if (const PhaseJobs *phase = phaseOf(job))
      return fmt::format("a {} of pipeline stage {}", phase->name,
                         phase->transfer->regions.front().pipelineStage);
    const LaunchReport &launch = times.launches[static_cast<size_t>(
        std::ranges::lower_bound(launchJobs, job, {}, &std::pair<size_t, size_t>::second) -
        launchJobs.begin())];
    return fmt::format("section '{}' on pipeline stage {}",
                       program.sections[static_cast<size_t>(launch.section)].name,
                       launch.pipelineStage);
  }

  /// For which a job of a launch waits for weights after the job before it has ended.
  double prefetchWaitOf(size_t job) const {
    double ready = timeline.jobs[job - 1].end;
    double fetched = 0;
    for (const size_t earlier : jobs[job].after) {
      const PhaseJobs *phase = phaseOf(earlier);
      double &latest = phase != nullptr && isPrefetch(*phase->transfer) ? fetched : ready;
      latest = std::max(latest, timeline.jobs[earlier].end);
    }
    return std::max(fetched - ready, 0.0);
  }

  /// A launch is loaded while it waits, but is shown as late as it could have been.
  void reportLaunches() {
    std::vector<int64_t> ends(lastJobs.size());
    for (size_t index = 0; LaunchReport &launch : times.launches) {
      const auto [first, last] = launchJobs[index++];
      int64_t &end = ends[static_cast<size_t>(launch.pipelineStage)];
      const int64_t busy = launch.endCycle();
      launch.startCycle =
          std::max(end, reportedCount(timeline.jobs[std::min(first + 1, last)].start) -
                            launch.executionStartCycle());
      launch.delayCycles =
          std::max<int64_t>(reportedCount(timeline.jobs[last].end) - launch.endCycle(), 0);
      end = launch.endCycle();
      times.cycles = std::max(times.cycles, end);
      PipelineStageReport &stage = times.pipelineStages[static_cast<size_t>(launch.pipelineStage)];
      stage.busyCycles += busy;
      for (size_t job = first + 1; job <= last; ++job)
        stage.prefetchCycles += reportedCount(prefetchWaitOf(job));
    }
  }

  void reportTransfers() {
    std::optional<int64_t> reducingStage;
    for (const auto &[transfer, name, bytes, first, energy] : phases) {
      const TransferReport &report = times.transfers.emplace_back(
          TransferReport{std::string(name), transfer->regions.front().pipelineStage,
                         std::round(bytes), reportedCount(timeline.jobs[first].start),
                         reportedCount(timeline.jobs[first + 1].end), energy});
      times.cycles = std::max(times.cycles, report.endCycle);
      if (!isAmongReplicas(*transfer))
        continue;
      times.reductionStartCycle =
          std::min(times.reductionStartCycle.value_or(report.startCycle), report.startCycle);
      if (reducingStage.value_or(report.pipelineStage) != report.pipelineStage)
        continue;
      reducingStage = report.pipelineStage;
      addTo(times.reductionPhases, name, report.endCycle - report.startCycle);
    }
  }

  void reportPipelineStages() {
    const bool isAlone = program.pipelineStages == 1 && !times.reductionStartCycle;
    for (int64_t index = 0; PipelineStageReport &stage : times.pipelineStages) {
      const int64_t waiting = times.cycles - stage.busyCycles;
      stage.prefetchCycles = isAlone ? waiting : std::min(stage.prefetchCycles, waiting);
      stage.otherChipsCycles = waiting - stage.prefetchCycles;
      stage.channels = channels.report(index++, timeline);
    }
  }

  const SystemStep &step;
  const Program &program;
  const Timer &timer;
  const Speedups &speedups;
  Channels channels;

  std::vector<Job> jobs;
  /// The ends of the queues: each pipeline stage's launches, and each way's transfers.
  std::vector<std::optional<size_t>> lastJobs;
  std::map<std::tuple<std::string_view, int64_t, int64_t>, std::optional<size_t>> queues;
  /// The jobs with which these end.
  std::map<Iteration, size_t> iterationEnds;
  std::map<size_t, size_t> transferEnds;
  /// The first and the last job of each launch.
  std::vector<std::pair<size_t, size_t>> launchJobs;
  std::vector<PhaseJobs> phases;
  Prices prices{program.arch};

  Timeline timeline;
  StepTimes times;
};

SystemStep::SystemStep(LoadedProgram &loaded, const Graph &graph,
                       std::span<const SectionType> types, Replicas replicas)
    : loaded(loaded), graph(graph), replicas(replicas) {
  const auto includes = [&](SectionType type) {
    return types.empty() || std::ranges::count(types, type) > 0;
  };
  for (size_t number = 0; number < graph.launches.size(); ++number)
    if (includes(loaded.netlist(graph.launches[number].section).section->type))
      launchNumbers.push_back(number);
  for (size_t number = 0; number < graph.transfers.size(); ++number)
    if (const Transfer &transfer = graph.transfers[number];
        includes(transfer.type) && (replicas.count > 1 || !isAmongReplicas(transfer)))
      transferNumbers.push_back(number);
  waits = findWaits(loaded, graph, launchNumbers, transferNumbers);
}

StepTimes SystemStep::simulate(const Timer &timer, const Speedups &speedups) const {
  return Simulation(*this, timer, speedups).run();
}

} // namespace sn
