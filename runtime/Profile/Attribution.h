// Which source lines a step's time belongs to.

#pragma once

#include "runtime/Profile/Report.h"

namespace sn {

struct SourceTime {
  /// `file.py:line`, `(no line)`, `(launches)`, `(reduction)` or `(waiting)`.
  std::string source;
  double seconds = 0;
  /// The section in which most of it is spent.
  int64_t section = 0;
};

/// Slowest first. A section's execution is shared out by how long each stage is busy, so that the
/// lines add up to the step.
std::vector<SourceTime> timeBySource(const Report &report);

/// What changed between two runs, for a terminal: in all, by section and by source line.
std::string formatChanges(const Report &before, const Report &after);

} // namespace sn
