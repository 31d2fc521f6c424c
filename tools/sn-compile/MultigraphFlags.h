// The flags for graphs that share state. `docs/language-models.md` explains them.

#pragma once

#include "runtime/Base/CommandLine.h"
#include "sn/Driver/Options.h"

namespace sn {

class MultigraphFlags {
public:
  void declare(CommandLine &line, CompileOptions &options);
  /// Without a MODEL, the first `--graph` takes its place.
  void interpret(CompileOptions &options) const;

private:
  std::vector<std::string> graphs;
  std::vector<std::string> regions;
};

} // namespace sn
