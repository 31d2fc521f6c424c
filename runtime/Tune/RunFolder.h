// The folder of one tuning run, and the logs of its steps.

#pragma once

#include "runtime/Tune/Config.h"

#include <chrono>
#include <functional>

namespace sn {

class RunFolder {
public:
  /// Makes a folder under `root` that no other run has. `config` must outlive it.
  RunFolder(const Path &root, const TuningConfig &config, Words modes);

  const Path &root() const { return artifactRoot; }
  std::string name() const { return folder.filename(); }
  Path reports() const { return folder / "reports"; }
  /// Where the compiler's results go.
  Path builds() const { return artifactRoot / "apps" / name(); }
  Path pef() const { return builds() / "compile" / name() / (name() + ".pef"); }

  /// Runs and logs a command. Throws its complaint if it fails.
  void execute(const Words &command);
  /// Does `work` and records how it went: it fails by throwing. Returns whether it succeeded.
  bool step(const std::string &name, const std::function<void()> &work);
  /// Returns whether every step succeeded.
  bool finish();

private:
  using Clock = std::chrono::steady_clock;

  struct Step {
    std::string name;
    double seconds = 0;
    /// The last that it ran, and that one's output.
    std::string command;
    std::string output;
    std::string error;
  };

  void writeManifest(std::string_view status) const;
  void writeLogs(std::string_view status) const;

  const TuningConfig &config;
  Words modes;
  Path artifactRoot;
  Path folder;
  std::time_t startTime = std::time(nullptr);
  Clock::time_point start = Clock::now();
  std::vector<Step> steps;
  Step current;
};

} // namespace sn
