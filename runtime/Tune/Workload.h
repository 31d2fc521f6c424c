// The commands that compile, simulate and run the configured model or app.

#pragma once

#include "runtime/Profile/Measurement.h"
#include "runtime/Tune/Installation.h"
#include "runtime/Tune/RunFolder.h"
#include "runtime/Tune/TrialInputs.h"

namespace sn {

/// Each action throws the complaint of a command that fails.
struct Workload {
  const TuningConfig &config;
  const Installation &installation;
  RunFolder &run;

  /// Leaves what `snconfig` says of the node and the host among the reports.
  void describeNode() const;
  /// Writes the run's PEF, and copies the compiler's findings and pictures to the reports.
  void compile() const;
  /// Simulates the run's PEF, and leaves its report and trace among the reports.
  Measurement simulate() const;
  /// Compiles with more flags and simulates the timing alone. It keeps no file.
  /// `appInputs`, if given, gets what an app read meanwhile.
  Measurement tryFlags(const Words &flags, TrialInputs *appInputs = nullptr) const;
  /// What the commands of that trial name.
  TrialInputs inputsOfTrial(const Words &flags) const;

  /// The app's Python over a few steps of `measure-performance`, or of `run` if it cannot measure.
  /// Nothing if it runs no step.
  std::optional<HostProfile> sampleApp() const;
  /// The same over the whole of its `run`.
  std::optional<HostProfile> runApp() const;
};

} // namespace sn
