// The flags of `sn-compile` that divide a model among chips.

#pragma once

#include "runtime/Arch/Limits.h"
#include "runtime/Base/CommandLine.h"
#include "sn/Driver/Options.h"

namespace sn {

class ParallelFlags {
public:
  void declare(CommandLine &line, CompileOptions &options) {

    line.group("Several chips");
    line.option("--n-chips,--num-chips", "N", options.target.chips,
                "Chips to use, up to 16; one by default", 1, mostChipsPerProgram);
    line.choice("--tensor-parallel", {"weight", "batch", "none"}, mode,
                "What the chips divide; the weights by default");
    line.option("--shard", "MODULE=DIM|none", options.parallel.pins,
                "Divide a module's weights along DIM, or not at all; takes *; repeatable");
  }

  /// After parsing.
  void interpret(CompileOptions &options) const {
    if (mode == "none" && options.target.chips > 1)
      throw UsageError("several chips need --tensor-parallel weight or batch");
    if (!options.parallel.pins.empty() && options.target.chips < 2)
      throw UsageError("--shard needs --n-chips of 2 or more");
    options.parallel.byBatch = mode == "batch";
  }

private:
  std::string mode;
};

} // namespace sn
