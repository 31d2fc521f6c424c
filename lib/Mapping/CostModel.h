// The compiler's estimate of time. The simulator shares none of it.

#pragma once

#include "runtime/Arch/Fabric.h"
#include "runtime/Program/Kernel.h"

#include <array>

namespace sn {

/// About the vectors a cycle that a connection carries if every unit exchanges data with every PMU.
inline constexpr double vectorsAllToAll = 8;

/// The part of a chip that a section may plan with.
struct Machine {
  /// `memory` is the one that the model's tensors are expected to live in.
  Machine(const Fabric &fabric, Memory memory);

  /// Leaves these shares of the units, but always enough for one loop nest.
  void restrictTo(double pcuShare, double pmuShare, double addressGeneratorShare);

  Arch arch;
  int64_t pcus;
  int64_t pmus;
  int64_t addressGenerators;
  int64_t burstBytes;
  double memoryBytesPerCycle;
  double memoryLatencyCycles;
  /// Of a token or a credit between two stages at a typical distance.
  double signalCycles;
  double launchCycles;
};

/// What a loop means to the units. A map has only `Rows`, and a reduction adds `Summed`.
enum class LoopRole : uint8_t { Batch, Rows, Columns, Summed };

std::vector<LoopRole> loopRolesOf(const Kernel &kernel);

/// The iterations of a block, or of one unit's share of it, by role.
struct Volumes {
  std::array<double, 4> byRole{1, 1, 1, 1};

  double &operator[](LoopRole role) { return byRole[static_cast<size_t>(role)]; }
  double operator[](LoopRole role) const { return byRole[static_cast<size_t>(role)]; }
  double total() const { return byRole[0] * byRole[1] * byRole[2] * byRole[3]; }
};

/// How fast one unit runs a kernel.
class UnitSpeed {
public:
  UnitSpeed(const Kernel &kernel, const Arch &arch);

  double cycles(const Volumes &share) const;
  /// How many units a block can keep busy.
  double parallelism(const Volumes &block) const;
  /// For a contraction: how often each input's share streams through the systolic array.
  std::array<double, 2> passesOverInputs(const Volumes &share) const;

  /// About how often an input's block is sent, before it is known how units divide it.
  double usualPasses(const Volumes &block, size_t input) const;

private:
  double arrayTiles(double alongLanes, double alongStages) const;

  bool isSystolic;
  double lanes;
  double stages;
  double efficiency;
  /// Per step of the array, or per vector.
  double cyclesPerStep;
};

/// The cycles for which a transfer occupies off-chip memory.
double memoryCycles(const Machine &machine, double bytes, double contiguousBytes);

/// The cycles for which an exchange occupies the links to other chips.
inline double linkCycles(const Machine &machine, const Kernel &exchange, double iterations) {
  return iterations * linkBytesPerIteration(exchange) / chipLinkBytesPerCycle(machine.arch);
}

/// A section as stages and channels, stripped to what its time depends on.
class TaskGraph {
public:
  struct Task {
    /// On one PCU; 0 for a transfer.
    double work = 0;
    double parallelism = 1;
    double firings = 1;
    double memoryCycles = 0;
    double linkCycles = 0;
    double pcus = 1;
    /// Its PCUs are given, and not to be shared out.
    bool isPinned = false;
    /// Set by `estimateCycles`, unless `fixedCycles` is.
    double cycles = 0;
    std::optional<double> fixedCycles;
  };

  /// A buffer, as one of its readers sees it.
  struct Channel {
    size_t producer = 0;
    size_t consumer = 0;
    double tokens = 1;
  };

  /// In topological order.
  std::vector<Task> tasks;
  /// In order of their consumers.
  std::vector<Channel> channels;

  /// Per channel, the least depth with which no stage waits for credit once all run at one pace.
  /// Such a schedule exists, so these depths also rule out deadlock.
  void findDepths(std::vector<int64_t> &depths);
  /// Whether every stage gets through with these depths, one per channel.
  bool canFinish(std::span<const int64_t> depths) const;
  /// Divides the PCUs. Stages that overlap get them in proportion to their work, and stages that
  /// run one after another in proportion to its square root.
  void sharePcus(int64_t pcus);
  double estimateCycles(const Machine &machine);

private:
  // Per task, and each for one function. They are kept between calls, of which a search makes
  // thousands. A phase is a time in units of a stage's whole run.
  std::vector<double> readPhases;
  std::vector<double> writePhases;
  std::vector<double> pcuWeights;
  std::vector<double> startCycles;
  std::vector<double> finishCycles;
};

} // namespace sn
