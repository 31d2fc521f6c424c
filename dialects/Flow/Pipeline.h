// A section after tiling and unit allocation: what placement and routing start from.

#pragma once

#include "runtime/Program/Kernel.h"

namespace sn {

/// Slots on chip, written by one stage. Its PMUs divide each slot into equal ranges of
/// `ceilDiv(slotElements, pmus)` addresses, of which none is empty.
struct PipelineBuffer {
  DType type = DType::F32;
  int64_t slotElements = 1;
  int64_t depth = 1;
  int64_t pmus = 1;
};

struct SectionStage {
  Kernel kernel;
  /// Per input and output: a buffer or, for the off-chip one, an argument of the section.
  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
  /// Into how many parts each loop's block is divided; there is a unit per combination. Part `i` of
  /// `n` counts from `i * block / n` to `(i + 1) * block / n`.
  std::vector<int64_t> split;
  /// The cost model's time for all its firings.
  int64_t expectedCycles = 1;
  /// The cost model's traffic for all its firings, per input and output: what leaves the sources,
  /// with a multicast counted once.
  std::vector<int64_t> inputBytes;
  std::vector<int64_t> outputBytes;
  /// 0 if its units are its own. The stages of turns 1, 2 and so on take turns on the same PCUs.
  int64_t turn = 0;

  int64_t units() const { return elementCount(split); }
  /// The section's argument on its off-chip side, or 0 if it has none.
  int64_t argument() const {
    if (kernel.readsOffChip(0))
      return inputs[0];
    return kernel.writesOffChip() ? outputs[0] : 0;
  }
};

/// Stages are in topological order. The arguments are the section's operands, then its results.
struct Pipeline {
  std::vector<SectionStage> stages;
  std::vector<PipelineBuffer> buffers;
  /// The cost model's time for one call, without the launch.
  int64_t expectedCycles = 1;
  /// As in `Section`.
  bool overlapsIterations = false;
};

} // namespace sn
