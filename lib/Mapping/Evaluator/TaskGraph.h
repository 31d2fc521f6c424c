// A section as stages and channels, stripped to what its time depends on.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace sn {

/// Each task is taken to advance evenly from its start to its finish, so that the section's time is
/// a longest path through those two events of every task.
class TaskGraph {
public:
  enum class Kind : uint8_t { Compute, Load, OtherTransfer, Exchange };

  struct Task {
    Kind kind = Kind::Compute;
    /// If it never waited.
    double cycles = 0;
    /// For which it occupies off-chip memory or, if it is an exchange, the links to other chips.
    double sharedCycles = 0;
    /// From the end of a firing until its tokens and credits have arrived.
    double latency = 0;
    /// From 0.
    size_t turn = 0;
    bool sharesPcus = false;
    /// Of `cycles`, what its PCUs have left for a later turn.
    double idleCycles = 0;
    /// The last task of the turn before that sits on its PCUs, or before them in their line. For
    /// the first turn, that is in the call before.
    std::optional<size_t> follows;

    // Set by `connect`.
    /// Its inputs are the channels from here up to those of the next task.
    size_t firstChannel = 0;
    size_t endChannel = 0;
    /// Those of its finest input or, for a load, of its buffer.
    double tokens = 1;

    // Set by `time`.
    double start = 0;
    double finish = 0;
    /// When it and the tasks before it in its turn are through with the shared PCUs.
    double freesPcus = 0;
    /// When memory or the links have served it.
    double served = 0;
    /// The share of a load that memory has the time to fetch before its reader starts.
    double prefetchable = 0;

    // Set by `findSlack`.
    double latestFinish = 0;
  };

  /// A buffer, as one of its readers sees it.
  struct Channel {
    size_t producer = 0;
    size_t consumer = 0;
    double tokens = 1;
    double depth = 1;

    /// Set by `connect`: the share of its producer's waiting that comes before its first token.
    double waitingShare = 0;

    // Set by `time`.
    double firstArrival = 0;
    /// When the consumer is through with the last token, at the earliest.
    double lastUse = 0;
  };

  /// A load of what a store wrote in the call before, which it gets in `handovers` parts.
  struct Carry {
    size_t store = 0;
    size_t load = 0;
    double handovers = 1;
    /// Set by `findPeriod`: from the store's start to its finish.
    double span = 0;
  };

  /// How much of what it reads a task may have before it starts.
  enum class Buffers : uint8_t {
    /// All that is computed. A load still stops when its buffer is full.
    Unbounded,
    AsDeepAsGiven,
  };

  /// In topological order, in which memory also serves them.
  std::vector<Task> tasks;
  /// In order of their consumers.
  std::vector<Channel> channels;
  std::vector<Carry> carries;

  /// Gives each channel the least depth with which no stage waits for credit once all run at one
  /// pace. Such a schedule exists, so these depths also rule out deadlock. What goes to a later
  /// turn waits there whole.
  void setLeastDepths();
  /// Whether every stage gets through with the channels' depths.
  bool canFinish() const;

  /// Readies the graph for the functions below. `roughCycles` is a guess at the section's time.
  void connect(double roughCycles);
  /// After `connect`: whether transfers have to wait for each other much of the time.
  bool isMemoryScarce() const;
  /// Becomes the tasks of `whole` from `begin` to `end`, connected, as if their tokens were
  /// `overlap` times as many. If it `isWarm`, what is loaded in one piece is there already. Returns
  /// how many sources it puts before them, in place of the tasks that are left out.
  size_t takePart(const TaskGraph &whole, size_t begin, size_t end, double overlap, bool isWarm);
  /// Returns the time of a call that starts with empty buffers.
  double time(Buffers buffers);
  /// After `time`: how late each task may finish without making the section longer.
  void findSlack();
  /// After `time`: per channel, the depth that the schedule needs.
  void findWantedDepths(std::vector<double> &depths);
  /// The time from call to call in a pipeline that stays full.
  double findPeriod(Buffers buffers);
  void findDepthsForLooping(std::vector<double> &depths);

private:
  class SharedResource;

  double timeTasks(Buffers buffers, bool isWarm);
  void timeWarmLoad(size_t index);
  void timeLoad(size_t index, SharedResource &memory);
  void serveRestOfLoad(Task &load, double readerStart, SharedResource &memory, Buffers buffers);

  /// When the task ends if earlier streams keep its own from memory for as long as they can.
  double finishIfStarved(size_t index);

  double guessedCycles = 1;
  double memoryCycles = 0;
  double endCycle = 0;
  /// During `time`: when the loads so far have filled their buffers, and the share of the memory
  /// that streams take meanwhile.
  double buffersFilled = 0;
  double streamingShare = 0;

  // Per task. They are kept between calls, of which a search makes thousands.
  std::vector<double> loadDepths;
  std::vector<double> unservedCycles;
  /// What a task and those before it still have to do once it starts.
  std::vector<double> cyclesFromStart;
  /// By what share of their run the streams that feed a task may be ahead of it; -1 without any.
  std::vector<double> leads;
  std::vector<double> latestStarts;
  /// A phase is a time in units of a stage's whole run.
  std::vector<double> readPhases;
  std::vector<double> writePhases;
};

} // namespace sn
