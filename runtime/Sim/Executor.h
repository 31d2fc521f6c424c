// Computes a section's values.

#pragma once

#include "runtime/Kernels/HostKernel.h"
#include "runtime/Sim/Schedule.h"

namespace sn {

/// A section's kernels, each prepared when it is first needed. They do not depend on extents.
class KernelCache {
public:
  explicit KernelCache(const Section &section)
      : section(&section), kernels(section.kernels.size()) {}

  HostKernel &get(size_t kernel);

private:
  const Section *section;
  std::vector<std::unique_ptr<HostKernel>> kernels;
};

/// One chip's memory, for one execution.
struct ChipMemory {
  std::vector<std::byte *> arguments;
  std::byte *scratchpad = nullptr;
};

class Executor {
public:
  /// The section must be free of deadlock. `netlist` and `kernels` must outlive the executor.
  Executor(const Netlist &netlist, KernelCache &kernels, const Extents &extents,
           const std::vector<bool> &aliased, const Poll &poll = {});

  int64_t scratchpadBytes() const { return schedule.scratchpadBytes; }
  int64_t callCount() const { return std::ssize(schedule.calls); }

  /// One execution on all chips, in step. It allocates nothing. Throws `Error` for an index
  /// that is out of range.
  void run(std::span<const ChipMemory> chips, Workers &workers, const Poll &poll = {});

private:
  /// A unit, or all the units of a uniform stage.
  struct Part {
    HostKernel *kernel = nullptr;
    std::vector<Range> share;
    /// Another unit has begun the reduction that this one works on.
    bool continuesReduction = false;
    std::vector<BlockAffine> counters;
    HostCall call;
  };

  struct Runner {
    StagePlan plan;
    LoopCursor cursor;
    std::vector<Part> parts;
    /// Per port.
    std::vector<std::vector<BlockAffine>> guards;
    /// Per port that uses a buffer, where in a scratchpad its current slot is.
    std::vector<int64_t> slots;
  };

  Runner makeRunner(const Stage &stage, StagePlan plan, KernelCache &kernels) const;
  void addPart(Runner &runner, const StageUnit &unit, std::vector<Range> share,
               KernelCache &kernels) const;
  static std::byte *baseOf(const Runner &runner, size_t port, const ChipMemory &chip);
  /// Points the call at the current block. False if the part has no share of it.
  static bool aim(const Runner &runner, Part &part);
  static void compute(const Runner &runner, Part &part, std::span<const ChipMemory> chips,
                      Workers &workers);
  static void exchange(const Runner &runner, Part &part, std::span<const ChipMemory> chips,
                       Workers &workers);
  void dropUnownedAddresses(size_t stage, const ChipMemory &chip);

  const Netlist *netlist;
  Schedule schedule;
  std::vector<Runner> runners;
};

} // namespace sn
