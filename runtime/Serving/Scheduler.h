// One replica: it admits requests, reads their prompts in chunks and decodes them in batches. See
// Yu et al. (OSDI 2022), Kwon et al. (SOSP 2023) and Agrawal et al. (OSDI 2024).

#pragma once

#include "runtime/Base/Random.h"
#include "runtime/Serving/Replay.h"
#include "runtime/Serving/ReplicaMemory.h"
#include "runtime/Serving/StepTimes.h"

#include <deque>

namespace sn::serving {

/// One copy of a model.
struct Served {
  const Model *model = nullptr;
  StepTimes *times = nullptr;
  /// Of copying its weights into the fast memory.
  Spent loading;
};

/// With its draft's tokens, in whole pages.
double cacheBytesOf(const Model &model, const Policy &policy, int64_t tokens);

class Scheduler {
public:
  /// The arguments outlive it. It writes into `replay`, as the replica of this number.
  Scheduler(std::span<const Served> served, Capacity capacity, const Policy &policy,
            std::span<const Request> requests, Replay &replay, int64_t number);

  /// Takes all steps that begin before this time.
  void runUntil(double time);
  /// At its arrival. It fits the replica when it is alone.
  void add(size_t request);
  /// Its requests, and then how long its last step goes on past this time.
  std::pair<int64_t, double> loadAt(double time) const {
    return {load(), std::max(now - time, 0.0)};
  }

private:
  struct Sequence {
    size_t request = 0;
    int64_t answered = 0;
    int64_t cached = 0;
    /// Its cache, but for the first so many blocks of its prefix.
    double ownBytes = 0;
    size_t sharedBlocks = 0;
    double lastToken = 0;
  };

  int64_t load() const { return waiting + std::ssize(running); }
  const Served &current() const { return served[model]; }
  const Request &requestOf(const Sequence &sequence) const { return requests[sequence.request]; }
  /// What the cache must hold before the next decode step: all but the last token of the answer.
  int64_t contextOf(const Sequence &sequence) const;
  bool isReading() const;
  double blockBytes() const;

  void chooseModel();
  /// Whether a request still waits that had arrived when this model's turn began.
  bool hasTurnLeft() const;
  bool mayAdmit() const;
  void begin();
  bool admit();
  bool reserve(Sequence &sequence, int64_t tokens);
  void shareBlocks(Sequence &sequence, int64_t tokens);
  void release(Sequence &sequence);
  void evictNewest();

  void readPrompts();
  void decode();
  void runStaticBatch();
  int64_t drawTokens();
  void answer(Sequence &sequence, int64_t tokens);
  void retire();
  void spend(Step::Kind kind, Spent spent, int64_t size);

  std::span<const Served> served;
  const Policy &policy;
  std::span<const Request> requests;
  Replay &replay;
  int64_t number;
  ReplicaLog &log;
  ReplicaMemory memory;
  Random random;
  double now = 0;
  size_t model = 0;
  double turnStart = 0;
  /// By model; none is empty.
  std::map<size_t, std::deque<Sequence>> queues;
  int64_t waiting = 0;
  /// In the order of their admission. Only the last may still be reading its prompt.
  std::vector<Sequence> running;
  std::vector<int64_t> lengths;
  int64_t steps = 0;
  int64_t stepsPerMoment = 1;
};

} // namespace sn::serving
