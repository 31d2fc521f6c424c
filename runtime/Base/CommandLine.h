// What the `main` of every tool shares. Link `SNCommandLine`.

#pragma once

#include "runtime/Base/Error.h"

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace CLI {
class App;
class Option;
} // namespace CLI

namespace sn {

/// The job failed and has already said why. The tool exits with 1 and adds nothing.
class ReportedFailure : public std::exception {};

/// Prints `tool: warning: message` on standard error.
void warn(std::string_view message);

/// A thin layer over CLI11, whose header takes long to compile. `names` is spelt as there:
/// `-n,--steps` is an option and `MODEL` a positional. A target's value is the default.
class CommandLine {
public:
  /// `examples` are whole command lines, which `--help` lists.
  CommandLine(const std::string &tool, const std::string &summary,
              const std::vector<std::string> &examples);
  ~CommandLine();

  /// `--help` lists the options that follow under this heading.
  void group(std::string heading);

  void flag(const std::string &names, bool &target, const std::string &help);
  /// `valueName` stands for the value in `--help`, as in `--report FILE.json`.
  void option(const std::string &names, const std::string &valueName, std::string &target,
              const std::string &help);
  /// Repeatable, with one value each time.
  void option(const std::string &names, const std::string &valueName,
              std::vector<std::string> &target, const std::string &help);
  void option(const std::string &names, const std::string &valueName, int64_t &target,
              const std::string &help, int64_t lowest = 0,
              int64_t highest = std::numeric_limits<int64_t>::max());
  void choice(const std::string &names, const std::vector<std::string> &choices,
              std::string &target, const std::string &help);

  /// Whether the user gave this option, such as `--seed`.
  bool given(const std::string &name) const;
  /// For what the above cannot say.
  CLI::App &app() { return *parser; }

  /// Parses the arguments, then calls `job`. Returns the exit status: 0, 1 if the job threw or
  /// standard output could not be written, or 2 for a wrong command line.
  int run(int argc, const char *const *argv, const std::function<void()> &job);

private:
  CLI::Option *place(CLI::Option *option, const std::string &valueName);

  std::unique_ptr<CLI::App> parser;
  std::string currentHeading = "Options";
};

} // namespace sn
