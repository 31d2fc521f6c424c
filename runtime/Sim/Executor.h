// Computes a section's values.

#pragma once

#include "runtime/Kernels/HostKernel.h"
#include "runtime/Sim/Alias.h"
#include "runtime/Sim/LoopCursor.h"
#include "runtime/Sim/Netlist.h"
#include "runtime/Sim/Poll.h"

namespace sn {

/// One chip's memory, for one execution.
struct ChipMemory {
  std::vector<std::byte *> arguments;
  /// Per argument; null unless it lies in a weight that may be kept packed.
  std::vector<PackedWeight *> keepers;
  std::byte *scratchpad = nullptr;
};

class Executor {
public:
  virtual ~Executor() = default;

  virtual int64_t scratchpadBytes() const = 0;
  /// The kernel calls on one chip. `run` polls after each call that the caller's thread makes.
  virtual int64_t callCount() const = 0;

  /// One execution on all chips, in step. Only the first execution allocates. Throws `Error` for an
  /// index that is out of range.
  virtual void run(std::span<const ChipMemory> chips, Workers &workers, const Poll &poll) = 0;
};

/// Runs the section in blocks that suit this computer if that provably gives the chip's values, and
/// otherwise slot by slot. It must be free of deadlock, and `netlist` must outlive the executor.
std::unique_ptr<Executor> makeExecutor(const Netlist &netlist, const Extents &extents,
                                       const Aliases &aliases, const Poll &poll = {});

} // namespace sn
