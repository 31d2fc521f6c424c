#include "runtime/Tune/Tuner.h"

#include "runtime/Base/Error.h"
#include "runtime/Tune/Insights.h"
#include "runtime/Tune/Reports.h"
#include "runtime/Tune/Sweep.h"

#include <algorithm>

namespace sn {
namespace {

std::optional<double> profileHost(const Workload &workload, const Words &modes) {
  const int64_t runModes = std::ranges::count(modes, "run");
  std::optional<double> sampled;
  std::optional<double> whole;
  if (runModes < std::ssize(modes))
    workload.run.step("Profile the host", [&] { sampled = workload.sampleApp(); });
  if (runModes > 0)
    workload.run.step("Run the app", [&] { whole = workload.runApp(); });
  return whole ? whole : sampled;
}

/// Returns the findings, for a terminal.
std::string profile(const Workload &workload, const TuningOptions &options) {
  RunFolder &run = workload.run;
  std::optional<Measurement> measurement;
  if (!run.step("Simulate", [&] { measurement = workload.simulate(); }))
    return "";
  if (!workload.config.isModel())
    measurement->pythonSeconds = profileHost(workload, options.modes);

  Insights insights{*measurement, diagnose(*measurement)};
  const Path summary = run.reports() / "analysis/summary.json";
  run.step("Write the reports", [&] {
    insights.write(summary);
    writeReports(*measurement, run.reports());
  });
  if (options.triesAdvice)
    run.step("Try advice", [&] {
      insights.advice = findAdvice(workload, *measurement, insights.diagnoses);
      insights.write(summary);
    });
  return insights.format();
}

} // namespace

bool tune(const TuningConfig &config, const Installation &installation,
          const TuningOptions &options) {
  RunFolder run(options.artifactRoot, config, options.modes);
  const Workload workload{config, installation, run};
  const bool compiled = run.step("Compile", [&] { workload.compile(); });
  std::string findings;
  if (!options.modes.empty()) {
    if (compiled)
      findings = profile(workload, options);
    if (!config.sweep.empty())
      run.step("Sweep", [&] { findings += runSweep(workload); });
  }
  fmt::print("{}", findings);
  return run.finish();
}

} // namespace sn
