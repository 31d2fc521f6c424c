// The flags of `sn-compile` that divide a model among chips, or copy it to several.

#pragma once

#include "runtime/Base/CommandLine.h"
#include "sn/Driver/Options.h"

namespace sn {

class ParallelFlags {
public:
  void declare(CommandLine &line, CompileOptions &options);
  /// After parsing, and once `options.training` is known.
  void interpret(CompileOptions &options) const;

private:
  /// How the chips of one pipeline stage divide its work.
  void interpretPartition(CompileOptions &options) const;
  void interpretReplicas(CompileOptions &options) const;

  std::string mode;
  std::string collectiveType;
  bool dataParallel = false;
  int64_t worldSize = 1;
};

} // namespace sn
