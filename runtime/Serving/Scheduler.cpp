#include "runtime/Serving/Scheduler.h"

#include "runtime/Base/Real.h"
#include "runtime/Base/Shape.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace sn::serving {
namespace {

constexpr size_t mostSteps = 200'000;
constexpr size_t mostMoments = 4096;

} // namespace

double cacheBytesOf(const Model &model, const Policy &policy, int64_t tokens) {
  return std::ceil(
      valueAt(model.cacheBytes, roundUp(tokens + policy.draftTokens, policy.pageTokens)));
}

Scheduler::Scheduler(std::span<const Served> served, Capacity capacity, const Policy &policy,
                     std::span<const Request> requests, Replay &replay, int64_t number)
    : served(served), policy(policy), requests(requests), replay(replay), number(number),
      log(replay.replicas[static_cast<size_t>(number)]), memory(capacity),
      random(policy.seed + static_cast<uint64_t>(number)) {
  // As many as fit are there at the start, and the first is in use.
  for (size_t each = served.size(); each-- > 0;)
    memory.useModel(each, served[each].model->weightBytes);
}

void Scheduler::add(size_t request) {
  const double arrival = requests[request].arrival;
  now = std::max(now, arrival);
  log.requestSeconds += now - arrival;
  queues[requests[request].model].push_back({.request = request});
  ++waiting;
}

void Scheduler::runUntil(double time) {
  while (now < time && load() > 0) {
    if (running.empty() && !hasTurnLeft())
      chooseModel();
    if (!policy.compiledLengths.empty()) {
      runStaticBatch();
      continue;
    }
    readPrompts();
    decode();
  }
}

int64_t Scheduler::contextOf(const Sequence &sequence) const {
  return requestOf(sequence).inputTokens + std::max<int64_t>(sequence.answered - 1, 0);
}

bool Scheduler::isReading() const {
  return !running.empty() && running.back().cached < contextOf(running.back());
}

double Scheduler::blockBytes() const {
  return std::floor(valueAt(current().model->cacheBytes, policy.prefixTokens));
}

/// That of the request which has waited longest.
void Scheduler::chooseModel() {
  const auto oldest = [](const auto &entry) { return entry.second.front().request; };
  model = std::ranges::min_element(queues, {}, oldest)->first;
  turnStart = now;
  if (memory.useModel(model, current().model->weightBytes) && current().loading.seconds > 0) {
    ++log.switches;
    log.switchSeconds += current().loading.seconds;
    spend(Step::Kind::Switch, current().loading, static_cast<int64_t>(model));
  }
}

bool Scheduler::hasTurnLeft() const {
  const auto queue = queues.find(model);
  return queue != queues.end() && requestOf(queue->second.front()).arrival <= turnStart;
}

/// While another model waits, later requests do not lengthen this one's turn.
bool Scheduler::mayAdmit() const {
  return std::ssize(running) < policy.maxBatchSize &&
         (hasTurnLeft() || (queues.size() == 1 && queues.contains(model)));
}

void Scheduler::begin() {
  std::deque<Sequence> &queue = queues[model];
  Outcome &outcome = replay.outcomes[running.emplace_back(queue.front()).request];
  if (outcome.start < 0)
    outcome = {.replica = number, .start = now, .reusedTokens = running.back().cached};
  queue.pop_front();
  --waiting;
  if (queue.empty())
    queues.erase(model);
}

bool Scheduler::admit() {
  if (!mayAdmit())
    return false;
  Sequence &sequence = queues[model].front();
  const Request &request = requestOf(sequence);
  // The last token is always read, since the logits are not kept.
  while (policy.prefixTokens > 0 && sequence.sharedBlocks < request.prefix.size() &&
         sequence.cached + policy.prefixTokens < request.inputTokens &&
         memory.has({model, request.prefix[sequence.sharedBlocks]})) {
    memory.share({model, request.prefix[sequence.sharedBlocks++]}, blockBytes());
    sequence.cached += policy.prefixTokens;
  }
  if (!reserve(sequence, contextOf(sequence) + 1)) {
    release(sequence);
    return false;
  }
  begin();
  return true;
}

bool Scheduler::reserve(Sequence &sequence, int64_t tokens) {
  const double shared = sequence.sharedBlocks > 0 ? real(sequence.sharedBlocks) * blockBytes() : 0;
  const double more = cacheBytesOf(*current().model, policy, tokens) - shared - sequence.ownBytes;
  if (more > 0 && !memory.take(more))
    return false;
  sequence.ownBytes += std::max(more, 0.0);
  return true;
}

/// Offers the blocks of its prefix that lie within so many tokens to other sequences.
void Scheduler::shareBlocks(Sequence &sequence, int64_t tokens) {
  const Request &request = requestOf(sequence);
  while (policy.prefixTokens > 0 && sequence.sharedBlocks < request.prefix.size() &&
         std::cmp_less(sequence.sharedBlocks, tokens / policy.prefixTokens)) {
    sequence.ownBytes -= blockBytes();
    memory.give(blockBytes());
    memory.share({model, request.prefix[sequence.sharedBlocks++]}, blockBytes());
  }
}

/// The last blocks first, which are then the first to go.
void Scheduler::release(Sequence &sequence) {
  while (sequence.sharedBlocks > 0)
    memory.release({model, requestOf(sequence).prefix[--sequence.sharedBlocks]});
  memory.give(std::exchange(sequence.ownBytes, 0));
  sequence.cached = 0;
}

/// It will read its prompt and its answer so far again.
void Scheduler::evictNewest() {
  release(running.back());
  ++replay.outcomes[running.back().request].evictions;
  queues[model].push_front(running.back());
  running.pop_back();
  ++waiting;
}

void Scheduler::readPrompts() {
  for (int64_t budget = policy.chunkTokens; budget > 0 && (isReading() || admit());) {
    Sequence &sequence = running.back();
    const int64_t left = contextOf(sequence) - sequence.cached;
    // Cutting it to fit the rest of the budget would load the weights once more.
    if (left > budget && budget < policy.chunkTokens)
      return;
    const int64_t tokens = std::min(left, budget);
    spend(Step::Kind::Prefill, current().times->chunk(sequence.cached, tokens), tokens);
    budget -= tokens;
    sequence.cached += tokens;
    shareBlocks(sequence, std::min(sequence.cached, requestOf(sequence).inputTokens));
    if (tokens == left && sequence.answered == 0) {
      answer(sequence, 1);
      retire();
    }
  }
}

void Scheduler::decode() {
  const auto decoding = [&] { return running.size() - (isReading() ? 1 : 0); };
  lengths.clear();
  while (lengths.size() < decoding())
    if (Sequence &sequence = running[lengths.size()]; reserve(sequence, sequence.cached + 1))
      lengths.push_back(sequence.cached);
    else
      evictNewest();
  if (lengths.empty())
    return;
  spend(Step::Kind::Decode, current().times->decode(lengths, policy.maxBatchSize),
        std::ssize(lengths));
  for (Sequence &sequence : std::span(running).first(lengths.size())) {
    answer(sequence, drawTokens());
    sequence.cached = contextOf(sequence);
  }
  retire();
}

/// The batch has a power of two of places, and all are computed, whether they are in use or not.
void Scheduler::runStaticBatch() {
  const auto placesFor = [&](size_t count) {
    return std::min(static_cast<int64_t>(std::bit_ceil(count)), policy.maxBatchSize);
  };
  int64_t length = 0;
  double bytes = 0;
  while (mayAdmit()) {
    const Request &next = requestOf(queues[model].front());
    const int64_t longer = *std::ranges::lower_bound(
        policy.compiledLengths, std::max(length, next.inputTokens + next.outputTokens));
    const double needed =
        real(placesFor(running.size() + 1)) * cacheBytesOf(*current().model, policy, longer);
    if (!memory.take(needed - bytes))
      break;
    length = longer;
    bytes = needed;
    begin();
  }
  const int64_t places = placesFor(running.size());
  StepTimes &times = *current().times;
  spend(Step::Kind::Prefill, times.wholePrompt(length) * real(places), places * length);
  for (Sequence &sequence : running)
    answer(sequence, 1);
  for (retire(); !running.empty(); retire()) {
    spend(Step::Kind::Decode, times.wholeCaches(places, length), std::ssize(running));
    for (Sequence &sequence : running)
      answer(sequence, drawTokens());
  }
  memory.give(bytes);
}

int64_t Scheduler::drawTokens() {
  int64_t tokens = 1;
  while (tokens <= policy.draftTokens && random.uniform() < policy.acceptance)
    ++tokens;
  return tokens;
}

void Scheduler::answer(Sequence &sequence, int64_t tokens) {
  const auto gap = static_cast<float>(now - std::exchange(sequence.lastToken, now));
  if (sequence.answered == 0)
    replay.outcomes[sequence.request].firstToken = now;
  else if (!replay.gaps.empty() && replay.gaps.back().first == gap)
    ++replay.gaps.back().second;
  else
    replay.gaps.emplace_back(gap, 1);
  sequence.answered = std::min(sequence.answered + tokens, requestOf(sequence).outputTokens);
}

void Scheduler::retire() {
  const auto isDone = [&](const Sequence &each) {
    return each.answered == requestOf(each).outputTokens;
  };
  for (Sequence &sequence : running)
    if (isDone(sequence)) {
      release(sequence);
      replay.outcomes[sequence.request].end = now;
    }
  std::erase_if(running, isDone);
}

void Scheduler::spend(Step::Kind kind, Spent spent, int64_t size) {
  if (policy.recordsSteps && log.steps.size() < mostSteps / replay.replicas.size())
    log.steps.push_back({kind, now, now + spent.seconds, size});
  if (steps++ % stepsPerMoment == 0)
    log.moments.push_back({now, waiting, std::ssize(running), memory.cacheBytes()});
  if (log.moments.size() == mostMoments) {
    for (size_t index = 0; index < mostMoments / 2; ++index)
      log.moments[index] = log.moments[2 * index];
    log.moments.resize(mostMoments / 2);
    stepsPerMoment *= 2;
  }
  now += spent.seconds;
  log.busySeconds += spent.seconds;
  log.joules += spent.joules;
  log.requestSeconds += spent.seconds * real(load());
  log.mostUsedBytes = std::max(log.mostUsedBytes, memory.usedBytes());
  if (kind == Step::Kind::Decode) {
    ++log.decodeSteps;
    log.decodedSequences += size;
  }
}

} // namespace sn::serving
