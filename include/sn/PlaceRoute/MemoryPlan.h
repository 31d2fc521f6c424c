// Where each tensor lies in off-chip memory.

#pragma once

#include "runtime/Base/Error.h"
#include "runtime/Program/Program.h"

namespace sn {

inline constexpr int64_t tensorAlignmentBytes = 64;

struct Allocation {
  int64_t bytes = 0;
  /// The launches during which it holds a value; unset if it always does.
  std::optional<Range> lifetime;
  /// Its share of the traffic of each graph, summed. So what a short step reads, such as decoding,
  /// counts for more than what a long one does.
  double trafficShare = 0;
  /// It would be divided among chips by `--tensor-parallel weight`.
  bool isWeight = false;
  bool staysInDdr = false;
  /// Read and written in one step.
  double trafficBytes = 0;
};

struct MemoryProblem {
  std::vector<Allocation> allocations;
  int64_t hbmBytes = 0;
  int64_t ddrBytes = 0;
  /// Those that the weights are already divided among.
  int64_t chips = 1;
  /// Some weights have more than 16 bits, so a lower precision would help.
  bool hasWideWeights = false;
};

struct OutOfMemory : Error {
  OutOfMemory(const std::string &message, int64_t missingBytes)
      : Error(message), missingBytes(missingBytes) {}

  int64_t missingBytes;
};

/// A region per allocation. Permanent ones come first, in their order, and the others share the
/// rest by lifetime. What HBM cannot hold spills to DDR, least `trafficShare` per byte and time
/// first. If that is not enough it throws `OutOfMemory`, saying by how much and what would help.
std::vector<Region> planMemory(const MemoryProblem &problem);

/// Says where regions are too small, misaligned, out of bounds or in use twice at once.
std::vector<std::string> findViolations(const MemoryProblem &problem,
                                        std::span<const Region> regions);

} // namespace sn
