// Computes a section's values.

#pragma once

#include "runtime/Kernels/HostKernel.h"
#include "runtime/Sim/ValuePlan.h"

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

class Executor {
public:
  /// The section must be free of deadlock. `netlist` and `kernels` must outlive the executor.
  Executor(const Netlist &netlist, KernelCache &kernels, const Extents &extents,
           const std::vector<bool> &aliased, const Poll &poll = {});

  int64_t scratchpadBytes() const { return schedule.scratchpadBytes; }
  int64_t callCount() const { return std::ssize(schedule.calls); }

  /// One execution, which allocates nothing. Throws `Error` for an index that is out of range.
  void run(std::span<std::byte *const> arguments, std::byte *scratchpad, Workers &workers,
           const Poll &poll = {});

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
    std::vector<std::byte *> bases;
  };

  Runner makeRunner(const Stage &stage, StagePlan plan, KernelCache &kernels) const;
  void addPart(Runner &runner, const StageUnit &unit, std::vector<Range> share,
               KernelCache &kernels) const;
  static void runPart(const Runner &runner, Part &part, Workers &workers);
  void dropUnownedAddresses(size_t stage);

  const Netlist *netlist;
  Schedule schedule;
  std::vector<Runner> runners;
};

} // namespace sn
