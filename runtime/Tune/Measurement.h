// What is known of a program once it has been compiled and simulated.

#pragma once

#include "runtime/Base/Json.h"
#include "runtime/Profile/Report.h"

namespace sn {

struct Measurement {
  Report report;
  /// The compiler's `NAME.compile.json`.
  JsonDocument summary;
  /// This computer's time in an app's Python for each step. A model has none.
  std::optional<double> pythonSeconds;

  static Measurement read(const Path &report, const Path &summary);

  /// The summary's entry for the graph that ran.
  JsonView graph() const;
  /// The first dimension of the first input.
  int64_t samples() const;

  double secondsOf(int64_t cycles) const { return cycles / report.arch.cyclesPerSecond(); }
  double hostSeconds() const { return pythonSeconds.value_or(0) + report.transferSeconds; }
  double totalSeconds() const { return hostSeconds() + report.seconds; }
  int64_t idOf(const SectionReport &section) const { return &section - report.sections.data(); }
};

/// `linear in encoder.dense`.
std::string describe(const Operator &each);
/// Of the stage's operators.
std::vector<std::string> nodeNames(const SectionReport &section, const StageReport &stage);

} // namespace sn
