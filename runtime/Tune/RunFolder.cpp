#include "runtime/Tune/RunFolder.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Json.h"
#include "runtime/Base/Progress.h"
#include "runtime/Base/Text.h"
#include "runtime/Tune/Flags.h"

#include <nlohmann/json.hpp>

#include <fstream>

namespace sn {
namespace {

constexpr int runFormatVersion = 1;

std::string formatTime(const char *format, const std::tm *time) {
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, time)};
}

double secondsSince(double start) { return monotonicSeconds() - start; }

/// Only one process can create a folder, so two that start together get different ones.
Path claimFolder(const Path &parent, const std::string &name) {
  std::error_code error;
  create_directories(parent, error);
  for (int64_t serial = 1; !error || (serial > 1 && error == std::errc::file_exists); ++serial) {
    Path folder = parent / (serial == 1 ? name : fmt::format("{}_{}", name, serial));
    if (create_directory(folder, error))
      return folder;
  }
  fail("cannot make a folder in {}: {}; choose another --artifact-root", parent.string(),
       error.message());
}

/// By their sizes a reader tells a run that was copied in part, or cut short later.
Json sizesOfReports(const Path &folder) {
  Json sizes = Json::object();
  std::error_code ignored;
  for (const char *part : {"reports", "reports/analysis", "reports/snprof"})
    for (const auto &entry : std::filesystem::directory_iterator(folder / part, ignored))
      if (entry.is_regular_file())
        sizes[Path(part) / entry.path().filename()] = entry.file_size();
  return sizes;
}

} // namespace

RunFolder::RunFolder(const Path &root, const TuningConfig &config, Words modes)
    : config(config), modes(std::move(modes)), artifactRoot(absolute(root)) {
  folder = claimFolder(artifactRoot / "sambatune_gen",
                       config.file.stem().string() +
                           formatTime("_%-m_%-d_%-H_%-M", std::localtime(&startTime)));
  const Path arch = valueOfFlag(config.compileWords(), {"arch"}).value_or("sn30");
  buildFolder =
      claimFolder(artifactRoot / "apps",
                  fmt::format("{}__{}_{}", arch.stem().string(),
                              formatTime("%-m_%-d_%-H_%-M_%-S", std::localtime(&startTime)),
                              config.app.stem().string()));
  writeFile(folder / "test_lists/config.yaml", config.text);
  writeLogs("running");
  writeManifest("running");
}

std::string RunFolder::execute(const Words &command, Environment variables) {
  const std::string line = formatCommand(command, config.environment);
  std::unique_lock lock(mutex);
  std::ofstream log(folder / "logs/run.log", std::ios::app);
  log << "$ " << line << '\n' << std::flush;
  current.command = line;
  lock.unlock();
  variables.insert(config.environment.begin(), config.environment.end());
  const Outcome outcome = runProcess(command, variables);
  lock.lock();
  if (current.command != line)
    log << "The output of: " << line << '\n';
  log << outcome.output << '\n' << std::flush;
  current.command = line;
  current.output = outcome.output;
  if (!outcome.error.empty())
    throw Error(outcome.error);
  return outcome.output;
}

std::string RunFolder::attempt(const std::string &name, const std::function<void()> &work) {
  const double attemptStart = monotonicSeconds();
  std::string problem;
  try {
    work();
  } catch (const Error &error) {
    problem = error.what();
  }
  const std::scoped_lock lock(mutex);
  current.attempts.push_back(fmt::format("{} : {} ({:.2f} s)",
                                         problem.empty() ? "SUCCESS" : "NO RESULT", printable(name),
                                         secondsSince(attemptStart)));
  return problem;
}

bool RunFolder::step(const std::string &name, const std::function<void()> &work) {
  const double stepStart = monotonicSeconds();
  current = {name};
  try {
    work();
    current.output.clear();
  } catch (const std::runtime_error &error) {
    current.error = error.what();
  }
  current.seconds = secondsSince(stepStart);
  steps.push_back(current);
  writeLogs("running");
  writeManifest("running");

  const bool succeeded = current.error.empty();
  Progress::erase();
  fmt::print(stderr, "{} - {}: {}\n", timestamp("%d-%b %H:%M:%S"),
             succeeded ? "Info - SUCCESS" : "Error - FAILURE", name);
  if (!succeeded)
    fmt::print(stderr, "  {}\n  See {}\n", current.error,
               (folder / "logs/status_debug.log").string());
  return succeeded;
}

bool RunFolder::finish() {
  const bool succeeded =
      std::ranges::all_of(steps, [](const Step &step) { return step.error.empty(); });
  const char *status = succeeded ? "success" : "failure";
  writeLogs(status);
  writeManifest(status);
  fmt::print("The run took {:.1f} s on this computer, and is in {}\n", secondsSince(start),
             folder.string());
  fmt::print("To see it: {}\n", formatCommand({"sambatune_ui", "--directory", folder.parent_path(),
                                               "--port", "8576"}));
  return succeeded;
}

void RunFolder::writeManifest(std::string_view status) const {
  Json list = Json::array();
  for (const Step &step : steps)
    list.push_back({{"name", step.name},
                    {"ok", step.error.empty()},
                    {"seconds", step.seconds},
                    {"command", step.command},
                    {"error", step.error}});
  writeJsonFile(folder / "run.json",
                {{"format", "openrdu-tuning-run"},
                 {"version", runFormatVersion},
                 {"name", name()},
                 {"status", status},
                 {"started", formatTime("%FT%TZ", std::gmtime(&startTime))},
                 {"elapsed_seconds", secondsSince(start)},
                 {"config", absolute(config.file).string()},
                 {"app", config.app.string()},
                 {"modes", modes},
                 {"timing_only", config.timingOnly},
                 {"model_args", config.modelArguments},
                 {"compile_args", config.compileArguments},
                 {"run_args", config.runArguments},
                 {"env", config.environment},
                 {"pef", pef().string()},
                 {"steps", list},
                 {"file_sizes", status == "running" ? Json::object() : sizesOfReports(folder)}});
}

void RunFolder::writeLogs(std::string_view status) const {
  std::string summary(status);
  std::ranges::transform(summary, summary.begin(), [](char each) { return std::toupper(each); });
  summary += " : Overall Run Status\n";
  std::string details;
  std::string failures;
  for (const Step &step : steps) {
    std::string entry =
        fmt::format("{} : {} ({:.2f} s)\n", step.error.empty() ? "SUCCESS" : "FAILURE", step.name,
                    step.seconds);
    summary += "    " + entry;
    for (const std::string &attempt : step.attempts)
      summary += fmt::format("        {}\n", attempt);
    if (!step.command.empty())
      entry += fmt::format("    To repeat: {}\n", step.command);
    if (!step.error.empty()) {
      entry += fmt::format("    {}\n{}\n", step.error, step.output);
      failures += entry;
    }
    details += entry;
  }
  writeFile(folder / "logs/status_summary.log", summary);
  writeFile(folder / "logs/status_debug.log", details);
  writeFile(folder / "logs/failures_debug.log", failures);
  writeFile(folder / "logs/elapsed_time.log", fmt::format("{:.2f} s\n", secondsSince(start)));
}

} // namespace sn
