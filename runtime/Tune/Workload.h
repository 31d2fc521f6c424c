// The commands that compile, simulate and run the configured model or app.

#pragma once

#include "runtime/Tune/Measurement.h"
#include "runtime/Tune/RunFolder.h"

namespace sn {

/// Each action throws the complaint of a command that fails.
struct Workload {
  const TuningConfig &config;
  const Installation &installation;
  RunFolder &run;

  /// Writes the run's PEF, and copies the compiler's summary and pictures to the reports.
  void compile() const;
  /// Simulates the run's PEF, and leaves its report and trace among the reports.
  Measurement simulate() const;
  /// Compiles with more flags and simulates the timing alone. It keeps no file.
  Measurement tryFlags(const Words &flags) const;

  /// The app's Python time for each step, over a few steps of `measure-performance`, or of `run`
  /// if it cannot measure. Nothing if it runs no step.
  std::optional<double> sampleApp() const;
  /// The same over the whole of its `run`.
  std::optional<double> runApp() const;
};

} // namespace sn
