#include "lib/Mapping/Evaluator/TaskGraph.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

namespace sn {
namespace {

/// Streams take at most this share of memory from the first loads of later stages, since they soon
/// wait for those stages.
constexpr double mostStreamingShare = 0.5;
/// Loads are fetched early only if memory is busy for this share of a section's time.
constexpr double scarceMemoryShare = 0.4;

/// Of a slot. Real stages keep their pace less evenly than tasks do, but with few tokens a further
/// slot only lets the writer's streams take memory from the reader's.
double depthMarginFor(double tokens) { return std::min(0.6, tokens / 64 - 0.2); }

} // namespace

/// Memory, or the links to other chips. It serves requests in turn, and a request that is ready
/// early enough also gets the time in which it waited for another.
class TaskGraph::SharedResource {
public:
  /// The idle time that a request could use before `time`.
  double idleBefore(double time) const { return idle + std::max(0.0, time - clock); }

  /// Returns when the request is done.
  double serve(double ready, double cycles) {
    if (ready > clock) {
      idle += ready - clock;
      clock = idleUntil = ready;
    }
    const double early = std::clamp(std::min(idle, idleUntil - ready), 0.0, cycles);
    idle -= early;
    clock += cycles - early;
    return early == cycles ? ready + cycles : clock;
  }

private:
  double clock = 0;
  double idle = 0;
  double idleUntil = 0;
};

void TaskGraph::setLeastDepths() {
  // A reader trails its writer by one token's share.
  // Sources start as late as they can, or a short side branch would pile up its blocks.
  readPhases.assign(tasks.size(), 0);
  for (const Channel &channel : std::views::reverse(channels))
    readPhases[channel.producer] =
        std::min(readPhases[channel.producer], readPhases[channel.consumer] - 1 / channel.tokens);
  for (size_t index = 0; index < channels.size(); ++index) {
    const Channel &channel = channels[index];
    const double ready = readPhases[channel.producer] + 1 / channel.tokens;
    const bool isFirst = index == 0 || channels[index - 1].consumer != channel.consumer;
    readPhases[channel.consumer] = isFirst ? ready : std::max(readPhases[channel.consumer], ready);
  }
  // A load has nothing to wait for, so it too starts as late as its earliest reader allows.
  writePhases.assign(tasks.size(), HUGE_VAL);
  for (const Channel &channel : channels)
    writePhases[channel.producer] =
        std::min(writePhases[channel.producer], readPhases[channel.consumer] - 1 / channel.tokens);
  for (const Channel &channel : channels)
    writePhases[channel.consumer] = readPhases[channel.consumer];
  for (Channel &channel : channels) {
    const double trailing =
        (readPhases[channel.consumer] - writePhases[channel.producer]) * channel.tokens;
    channel.depth = tasks[channel.producer].turn != tasks[channel.consumer].turn
                        ? channel.tokens
                        : std::min(channel.tokens, std::ceil(trailing - 1e-3) + 1);
  }
}

bool TaskGraph::canFinish() const {
  // Each stage goes as far through its run as tokens and credits let it, until none moves.
  constexpr double slack = 1e-9;
  constexpr int roundsThatShowProgress = 10'000;
  std::vector<double> done(tasks.size());
  std::vector<double> allowed;
  for (int round = 0; round < roundsThatShowProgress; ++round) {
    allowed.assign(tasks.size(), 1);
    for (const Channel &channel : channels) {
      const double written = std::floor((done[channel.producer] + slack) * channel.tokens);
      const double released = std::floor((done[channel.consumer] + slack) * channel.tokens);
      allowed[channel.consumer] = std::min(allowed[channel.consumer], written / channel.tokens);
      allowed[channel.producer] =
          std::min(allowed[channel.producer], (released + channel.depth) / channel.tokens);
    }
    if (allowed == done)
      return std::ranges::all_of(done, [](double part) { return part == 1; });
    std::swap(done, allowed);
  }
  return true;
}

void TaskGraph::connect(double roughCycles) {
  guessedCycles = roughCycles;
  memoryCycles = 0;
  for (size_t index = 0, next = 0; index < tasks.size(); ++index) {
    Task &task = tasks[index];
    memoryCycles += task.kind == Kind::Exchange ? 0 : task.sharedCycles;
    task.firstChannel = next;
    for (; next < channels.size() && channels[next].consumer == index; ++next) {
      Channel &channel = channels[next];
      Task &producer = tasks[channel.producer];
      if (producer.kind == Kind::Load)
        producer.tokens = channel.tokens;
      task.tokens = std::max(task.tokens, channel.tokens);
      // A token that is made of several of its producer's inputs waits for all but the first.
      if (channel.tokens == 1)
        channel.waitingShare = 1;
      else if (producer.tokens > channel.tokens)
        channel.waitingShare = (producer.tokens / channel.tokens - 1) / (producer.tokens - 1);
    }
    task.endChannel = next;
  }
  loadDepths.assign(tasks.size(), 0);
  unservedCycles.resize(tasks.size());
  cyclesFromStart.resize(tasks.size());
  leads.resize(tasks.size());
}

bool TaskGraph::isMemoryScarce() const { return memoryCycles > scarceMemoryShare * guessedCycles; }

size_t TaskGraph::takePart(const TaskGraph &whole, size_t begin, size_t end, double overlap,
                           bool isWarm) {
  const auto inputs = std::span(whole.channels)
                          .first(whole.tasks[end - 1].endChannel)
                          .subspan(whole.tasks[begin].firstChannel);
  const auto sources = static_cast<size_t>(std::ranges::count_if(
      inputs, [&](const Channel &channel) { return channel.producer < begin; }));
  tasks.assign(sources, {.kind = Kind::Load});
  for (const Task &task : std::span(whole.tasks).subspan(begin, end - begin)) {
    const bool isThere = isWarm && task.kind == Kind::Load && task.tokens == 1;
    tasks.push_back({.kind = task.kind,
                     .cycles = isThere ? 0 : task.cycles,
                     .sharedCycles = isThere ? 0 : task.sharedCycles,
                     .latency = isThere ? 0 : task.latency / overlap});
  }
  channels.clear();
  for (size_t source = 0; const Channel &channel : inputs)
    channels.push_back({channel.producer < begin ? source++ : channel.producer - begin + sources,
                        channel.consumer - begin + sources, channel.tokens * overlap,
                        channel.depth * (channel.depth < channel.tokens ? 1 : overlap)});
  connect(whole.guessedCycles);
  return sources;
}

/// A load has filled its buffer in the call before, unless it waits for that call's result. Time
/// counts from when the store of that result began.
void TaskGraph::timeWarmLoad(size_t index) {
  Task &load = tasks[index];
  load.prefetchable = 0;
  cyclesFromStart[index] = load.cycles;
  if (const auto carry = std::ranges::find(carries, index, &Carry::load); carry != carries.end()) {
    // The store's first token takes its own cycles, and the others are spread over the rest.
    const Task &store = tasks[carry->store];
    const double first = std::min(carry->span, store.cycles / store.tokens);
    const double further = std::max(0.0, store.tokens / carry->handovers - 1);
    load.start = first + (carry->span - first) * further / std::max(1.0, store.tokens - 1);
    load.finish = load.served =
        std::max(load.start + load.cycles, carry->span + load.cycles / carry->handovers);
    unservedCycles[index] = 0;
    return;
  }
  load.finish = load.served = -load.latency;
  load.start = load.finish - load.cycles;
  unservedCycles[index] = load.sharedCycles * (1 - std::min(1.0, loadDepths[index] / load.tokens));
}

/// All loads begin at once, and fill their buffers in turn.
void TaskGraph::timeLoad(size_t index, SharedResource &memory) {
  Task &load = tasks[index];
  const double ahead = std::min(1.0, loadDepths[index] / load.tokens);
  const double cycles = load.sharedCycles / (1 - streamingShare);
  // Its start is such that its first token leaves on time.
  load.start = std::max(0.0, buffersFilled + (cycles - load.cycles) / load.tokens);
  buffersFilled = std::min(buffersFilled + cycles * ahead,
                           std::max(buffersFilled + load.sharedCycles * ahead,
                                    memory.serve(0, load.sharedCycles * ahead)));
  load.finish = load.served = std::max(buffersFilled, load.cycles);
  load.prefetchable = 0;
  unservedCycles[index] = load.sharedCycles * (1 - ahead);
  cyclesFromStart[index] = load.cycles;
}

void TaskGraph::serveRestOfLoad(Task &load, double readerStart, SharedResource &memory,
                                Buffers buffers) {
  double rest = std::exchange(unservedCycles[static_cast<size_t>(&load - tasks.data())], 0);
  if (readerStart < buffersFilled + rest)
    streamingShare = std::min(mostStreamingShare, streamingShare + rest / guessedCycles);
  if (buffers == Buffers::Unbounded && isMemoryScarce()) {
    const double early = std::min(rest, memory.idleBefore(readerStart));
    load.prefetchable = early / load.sharedCycles;
    memory.serve(0, early);
    rest -= early;
  }
  load.served = memory.serve(readerStart, rest);
  load.finish =
      std::max({load.finish, load.served, readerStart + load.cycles * rest / load.sharedCycles});
}

double TaskGraph::finishIfStarved(size_t index) {
  const Task &task = tasks[index];
  const Task *stream = nullptr;
  double lead = 0;
  double othersDone = 0;
  for (size_t input = task.firstChannel; input < task.endChannel; ++input) {
    const Channel &channel = channels[input];
    const Task &producer = tasks[channel.producer];
    if (producer.kind == Kind::Load) {
      if (channel.depth < channel.tokens &&
          (!stream || producer.sharedCycles > stream->sharedCycles))
        stream = &producer;
    } else if (leads[channel.producer] >= 0) {
      lead = std::max(lead, leads[channel.producer] + (channel.depth - 1) / channel.tokens);
      othersDone = std::max(othersDone, producer.finish);
    }
  }
  leads[index] = stream == nullptr && othersDone == 0 ? -1 : lead;
  if (stream == nullptr || stream->sharedCycles >= task.cycles)
    return 0;
  const double left = std::min({1.0, lead, (stream->served - othersDone) / stream->sharedCycles});
  return stream->served + std::max(0.0, left) * (task.cycles - stream->sharedCycles);
}

double TaskGraph::time(Buffers buffers) { return timeTasks(buffers, /*isWarm=*/false); }

double TaskGraph::timeTasks(Buffers buffers, bool isWarm) {
  SharedResource memory;
  SharedResource links;
  const Task *sharer = nullptr;
  endCycle = buffersFilled = streamingShare = 0;
  for (const Channel &channel : channels)
    loadDepths[channel.producer] = channel.depth;
  for (size_t index = 0; index < tasks.size(); ++index) {
    Task &task = tasks[index];
    if (task.kind == Kind::Load) {
      if (isWarm)
        timeWarmLoad(index);
      else
        timeLoad(index, memory);
      continue;
    }
    const auto inputs =
        std::span(channels).subspan(task.firstChannel, task.endChannel - task.firstChannel);
    task.start = task.follows.value_or(index) < index ? tasks[*task.follows].freesPcus : 0;
    for (Channel &channel : inputs) {
      const Task &producer = tasks[channel.producer];
      channel.firstArrival =
          producer.start + producer.cycles / channel.tokens + producer.latency +
          channel.waitingShare * (producer.finish - producer.start - producer.cycles);
      task.start = std::max(task.start, channel.firstArrival);
    }
    double ownCycles = task.cycles;
    task.finish = 0;
    for (Channel &channel : inputs) {
      Task &producer = tasks[channel.producer];
      if (producer.kind == Kind::Load && unservedCycles[channel.producer] > 0)
        serveRestOfLoad(producer, task.start, memory, buffers);
      channel.lastUse = producer.finish + producer.latency + task.cycles / channel.tokens;
      task.finish = std::max(task.finish, channel.lastUse);
      if (buffers == Buffers::Unbounded || channel.depth >= channel.tokens)
        continue;
      // A writer gets only so far ahead, and a slot is free again only after its round trip.
      const double roundTrips =
          (producer.cycles + task.cycles + channel.tokens * (producer.latency + task.latency)) /
          channel.depth;
      ownCycles = std::max(ownCycles, std::max(cyclesFromStart[channel.producer], roundTrips) *
                                          (1 - channel.depth / channel.tokens));
    }
    cyclesFromStart[index] = ownCycles;
    if (buffers == Buffers::AsDeepAsGiven && isMemoryScarce())
      task.finish = std::max(task.finish, finishIfStarved(index));
    task.served =
        task.kind == Kind::Compute
            ? 0
            : (task.kind == Kind::Exchange ? links : memory).serve(task.start, task.sharedCycles);
    task.finish = std::max({task.finish, task.start + ownCycles, task.served});
    // Like a load, a gather gets its first block only once those before it have filled their
    // buffers.
    if (task.kind == Kind::OtherTransfer)
      task.start += std::max(0.0, task.served - task.start - task.cycles) *
                    std::min(1.0, loadDepths[index] / task.tokens);
    endCycle = std::max(endCycle, task.finish + task.latency);
    if (task.sharesPcus) {
      task.freesPcus = std::max(task.finish - task.idleCycles,
                                sharer && sharer->turn == task.turn ? sharer->freesPcus : 0);
      sharer = &task;
    }
  }
  return endCycle;
}

void TaskGraph::findSlack() {
  for (auto first = tasks.begin(); first != tasks.end();) {
    const std::span turn(first, std::ranges::upper_bound(tasks, first->turn, {}, &Task::turn));
    double end = 0;
    for (const Task &task : turn)
      end = std::max(end, task.kind == Kind::Load ? 0 : task.finish + task.latency);
    for (Task &task : turn)
      task.latestFinish = end - task.latency;
    first += std::ssize(turn);
  }
  latestStarts.assign(tasks.size(), HUGE_VAL);
  for (size_t index = tasks.size(); index-- > 0;) {
    const Task &task = tasks[index];
    const double latestStart = std::min(latestStarts[index], task.latestFinish - task.cycles);
    if (task.follows.value_or(index) < index)
      tasks[*task.follows].latestFinish = std::min(tasks[*task.follows].latestFinish, latestStart);
    for (size_t input = task.firstChannel; input < task.endChannel; ++input) {
      const Channel &channel = channels[input];
      Task &producer = tasks[channel.producer];
      const double slack = std::max(0.0, latestStart - channel.firstArrival);
      double delay = task.latestFinish - channel.lastUse;
      if (channel.waitingShare > 0)
        delay = std::min(delay, slack / channel.waitingShare);
      producer.latestFinish = std::min(producer.latestFinish, producer.finish + delay);
      latestStarts[channel.producer] =
          std::min(latestStarts[channel.producer], producer.start + slack);
    }
  }
}

void TaskGraph::findWantedDepths(std::vector<double> &depths) {
  findSlack();
  // Each task starts just in time for its readers and for its own end, and ends as late as it may.
  latestStarts.assign(tasks.size(), HUGE_VAL);
  for (size_t index = tasks.size(); index-- > 0;) {
    const Task &task = tasks[index];
    if (std::isinf(latestStarts[index]))
      latestStarts[index] = task.start;
    latestStarts[index] = std::min(latestStarts[index], task.latestFinish - task.cycles);
    for (size_t input = task.firstChannel; input < task.endChannel; ++input) {
      const Channel &channel = channels[input];
      double &start = latestStarts[channel.producer];
      start = std::min(start,
                       tasks[channel.producer].start + latestStarts[index] - channel.firstArrival);
    }
  }
  const auto periodOf = [&](size_t index, double tokens) {
    const Task &task = tasks[index];
    return std::max({task.latestFinish - latestStarts[index], task.cycles, 1.0}) / tokens;
  };
  depths.clear();
  for (const Channel &channel : channels) {
    const Task &writer = tasks[channel.producer];
    const Task &reader = tasks[channel.consumer];
    const double readerPeriod = periodOf(channel.consumer, channel.tokens);
    const double firstRelease = latestStarts[channel.consumer] + readerPeriod + reader.latency;
    const double atStart = (firstRelease - latestStarts[channel.producer]) /
                           periodOf(channel.producer, channel.tokens);
    const double atEnd =
        1 + (reader.latestFinish + reader.latency - writer.latestFinish) / readerPeriod;
    // A load may have to wait for a whole round of those that memory serves before it.
    const double queued =
        writer.kind == Kind::Load && isMemoryScarce() && channel.tokens > 4 ? 1 : 0;
    const double depth =
        std::ceil(queued + std::max(atStart, atEnd) + writer.prefetchable * channel.tokens +
                  depthMarginFor(channel.tokens));
    depths.push_back(std::clamp(depth, std::min(channel.depth, channel.tokens), channel.tokens));
  }
}

double TaskGraph::findPeriod(Buffers buffers) {
  for (Carry &carry : carries)
    carry.span = 0;
  timeTasks(buffers, /*isWarm=*/true);
  for (Carry &carry : carries)
    carry.span = tasks[carry.store].finish - tasks[carry.store].start;
  timeTasks(buffers, /*isWarm=*/true);
  double period = memoryCycles;
  for (const Carry &carry : carries) {
    const Task &store = tasks[carry.store];
    period = std::max(period, store.latency + std::max(store.start, store.finish - carry.span));
  }
  double exchanging = 0;
  for (const Task &task : tasks) {
    exchanging += task.kind == Kind::Exchange ? task.sharedCycles : 0;
    period = std::max({period, task.cycles, exchanging});
    if (task.follows)
      period = std::max(period, tasks[*task.follows].freesPcus - task.start);
  }
  if (buffers == Buffers::Unbounded)
    return period;
  // A slot is free again only after its round trip.
  for (const Channel &channel : channels) {
    const Task &writer = tasks[channel.producer];
    const Task &reader = tasks[channel.consumer];
    const double held = channel.tokens == 1 ? reader.finish - reader.start : reader.cycles;
    period = std::max(period,
                      (writer.cycles + held + channel.tokens * (writer.latency + reader.latency)) /
                          channel.depth);
  }
  return period;
}

void TaskGraph::findDepthsForLooping(std::vector<double> &depths) {
  // What memory does not fetch ahead, it fetches while the carried values wait.
  const double idleShare =
      std::clamp(2 * (time(Buffers::Unbounded) / std::max(memoryCycles, 1.0) - 1), 0.0, 1.0);
  findPeriod(Buffers::Unbounded);
  findWantedDepths(depths);
  for (size_t index = 0; index < channels.size(); ++index) {
    const Channel &channel = channels[index];
    double &depth = depths[index];
    if (tasks[channel.producer].kind == Kind::Load && isMemoryScarce() &&
        std::ranges::count(carries, channel.producer, &Carry::load) == 0)
      depth = std::min(channel.tokens, depth + std::floor(idleShare * channel.tokens));
    // A buffer that holds a whole call has a slot for the next one too.
    depth += depth == channel.tokens ? 1 : 0;
  }
}

} // namespace sn
