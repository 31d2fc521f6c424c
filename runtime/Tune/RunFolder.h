// The folder of one tuning run, and the logs of its steps.

#pragma once

#include "runtime/Node/Host.h"
#include "runtime/Tune/Config.h"

#include <ctime>
#include <functional>
#include <mutex>

namespace sn {

class RunFolder {
public:
  /// Makes a folder under `root` that no other run has. `config` must outlive it.
  RunFolder(const Path &root, const TuningConfig &config, Words modes);

  const Path &root() const { return artifactRoot; }
  std::string name() const { return folder.filename(); }
  Path reports() const { return folder / "reports"; }
  Path trace() const { return reports() / "rdu_chrome_tracing_report.json"; }
  /// The rows that each expert got, if the run computed the values of a model with experts.
  Path expertLoad() const { return reports() / "expert_load.json"; }
  /// Where the compiler's results go.
  const Path &builds() const { return buildFolder; }
  std::string buildName() const { return buildFolder.filename(); }
  Path pef() const { return builds() / "compile" / buildName() / (buildName() + ".pef"); }

  /// Runs and logs a command, and returns its output. Throws its complaint if it fails. It gets
  /// `variables` besides the configuration's. Any thread may call this, and `attempt`.
  std::string execute(const Words &command, Environment variables = {});
  /// Does `work` and records how it went: it fails by throwing. Returns whether it succeeded.
  bool step(const std::string &name, const std::function<void()> &work);
  /// Does a part of the current step that may fail without harm. Returns its error, or empty text.
  std::string attempt(const std::string &name, const std::function<void()> &work);
  /// Returns whether every step succeeded.
  bool finish();

private:
  struct Step {
    std::string name;
    double seconds = 0;
    /// The last that it ran, and that one's output.
    std::string command;
    std::string output;
    std::string error;
    /// A line for each attempt.
    Words attempts;
  };

  void writeManifest(std::string_view status) const;
  void writeLogs(std::string_view status) const;

  const TuningConfig &config;
  Words modes;
  Path artifactRoot;
  Path folder;
  Path buildFolder;
  std::time_t startTime = std::time(nullptr);
  double start = monotonicSeconds();
  std::vector<Step> steps;
  Step current;
  /// Guards `current` and the log of commands.
  std::mutex mutex;
};

} // namespace sn
