#pragma once

#include "runtime/Base/CommandLine.h"
#include "sn/Driver/Options.h"

namespace sn {

/// The flags that choose how operators are fused.
class FusionFlags {
public:
  void declare(CommandLine &line, RuleOptions &rules);
  /// After parsing. Throws if the flags contradict each other.
  void interpret(CompileOptions &options) const;

private:
  bool perOperator = false;
  bool byRules = false;
  bool wholeGraph = false;
  bool tileConvolutions = false;
  std::string configsFile;
};

} // namespace sn
