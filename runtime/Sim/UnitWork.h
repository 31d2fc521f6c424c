// What one firing asks of one PCU or address generator.

#pragma once

#include "runtime/Sim/Netlist.h"

namespace sn {

struct UnitWork {
  double computeCycles = 0;
  /// Of a contraction, were every multiplier in use.
  double peakCycles = 0;
  double flops = 0;
  /// Per port of the stage; 0 for the off-chip one.
  std::vector<double> portBytes;
  /// Of one pass over the off-chip elements, and the same in whole bursts.
  double offChipBytes = 0;
  double burstBytes = 0;
  /// Received from other chips.
  double linkBytes = 0;

  UnitWork &operator+=(const UnitWork &other);
};

/// `box` holds the local indices that the unit counts through in this firing. For an address
/// generator, `guardOffsets` has the value of each off-chip guard at the start of the block, or
/// nothing for one that holds throughout.
UnitWork workOf(const Stage &stage, const Kernel &kernel, std::vector<Range> box,
                std::span<const std::optional<int64_t>> guardOffsets, const Arch &arch,
                int64_t burstBytes);

/// How often a vector goes round the SIMD pipeline.
int64_t pipelinePasses(const Kernel &kernel, const Arch &arch);

/// The values of `offset` plus `coefficients` times the indices of `box`, which is not empty.
Range valuesInBox(int64_t offset, std::span<const int64_t> coefficients,
                  std::span<const Range> box);

} // namespace sn
