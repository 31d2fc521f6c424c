#pragma once

#include "lib/Mapping/CostModel.h"

namespace sn {

/// A block divided among units.
struct BlockSplit {
  /// Parts per loop.
  std::vector<int64_t> parts;
  /// Per firing: the slowest unit's time, or that of the stage's streams if it is longer.
  double cycles = 0;
  /// Per firing and input or output, with a multicast counted once.
  std::vector<double> inputBytes;
  std::vector<double> outputBytes;
};

/// The fastest division of the kernel's block among at most `units` units. Its batch loops are
/// divided into at least `copies` parts, where they and the units suffice.
BlockSplit splitBlock(const Kernel &kernel, const Arch &arch, int64_t units, int64_t copies = 1);

} // namespace sn
