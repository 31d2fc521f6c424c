#pragma once

#include "runtime/Base/Json.h"
#include "runtime/Tune/Process.h"

namespace sn {

/// All that a trial's result depends on, apart from this program and the environment.
struct TrialInputs {
  /// The files that an app read.
  Words files;
  /// Any word of these may name a file, and `--arch` names a chip.
  std::vector<Words> commands;

  /// Of an object with those two keys, as `openrdu._recording` writes it.
  static TrialInputs parse(const JsonView &json);

  /// Changes with any of the files, and with what a chip's description comes to.
  std::string fingerprint() const;
  bool anyWrittenSince(std::filesystem::file_time_type time) const;
};

} // namespace sn
