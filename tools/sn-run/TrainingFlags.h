// The flags of `sn-run` for hyperparameters, saved state and memory errors.

#pragma once

#include <string>
#include <vector>

namespace sn {

class CommandLine;
class Session;

struct TrainingFlags {
  std::vector<std::string> hyperparameters;
  std::string loadState;
  std::string saveState;
  std::vector<std::string> injectedErrors;
  bool replaysDram = false;
  bool replaysScratchpad = false;

  void declare(CommandLine &line);
  /// Before the first of `steps` steps.
  void applyTo(Session &session, int64_t steps) const;
};

} // namespace sn
