// Child processes. No shell ever sees their words.

#pragma once

#include "runtime/Base/Files.h"

#include <map>
#include <vector>

namespace sn {

using Words = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

inline Words operator+(Words words, const Words &more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

struct Outcome {
  /// The end of what it wrote to standard output and standard error.
  std::string output;
  /// One line. Empty if it exited with 0.
  std::string error;
};

/// Waits for the command, which gets this process's environment with `overrides`, and no input.
Outcome runProcess(const Words &command, const Environment &overrides);

/// A line that repeats the command in a shell.
std::string formatCommand(const Words &command, const Environment &overrides = {});

} // namespace sn
