#include "runtime/Base/CommandLine.h"

#include "runtime/Base/Progress.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"
#include "runtime/Base/Version.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <csignal>
#include <cstdio>
#include <iostream>
#include <map>

namespace sn {
namespace {

enum ExitStatus : uint8_t { Success = 0, Failure = 1, WrongUsage = 2 };

std::string toolName = "openrdu";
volatile std::sig_atomic_t readerLeft = 0;

void say(std::string_view severity, std::string_view message) {
  Progress::erase();
  std::cerr << fmt::format("{}: {}: {}\n", toolName, severity, message);
}

ExitStatus reportFailure(std::string_view message) {
  say("error", message);
  return Failure;
}

ExitStatus reportUsage(std::string_view message) {
  say("error", message);
  std::cerr << fmt::format("Run '{} --help' for the options and examples.\n", toolName);
  return WrongUsage;
}

/// Turns the signals that files can raise into errors.
void handleSignals() {
  std::signal(SIGPIPE, [](int) { readerLeft = 1; });
  std::signal(SIGXFSZ, SIG_IGN);
}

std::string describeExtras(const CLI::App &app) {
  std::vector<std::string> known;
  for (const CLI::Option *option : app.get_options())
    for (const std::string &name : option->get_lnames())
      known.push_back("--" + name);
  const std::vector<std::string> extras = app.remaining(true);
  for (const std::string &extra : extras) {
    const std::string name = extra.substr(0, extra.find('='));
    if (name.starts_with('-') && name != "--")
      return fmt::format("unknown option {}{}", quote(name), didYouMean(name, known));
  }
  return fmt::format("unexpected argument {}", quote(extras.back()));
}

/// CLI11 takes any next word for a value, so that `--csv --json` would write a file `--json`.
void refuseOptionAsValue(const CLI::App &app, CLI::Option *option) {
  option->each([&app, option](const std::string &value) {
    if (value.starts_with("--") && app.get_option_no_throw(value) != nullptr)
      throw UsageError(
          fmt::format("{} needs a value, but is followed by {}", option->get_name(), value));
  });
}

/// A later value overrides an earlier one, of its option or of its key in `KEY=VALUE`.
void warnOfUnusedValues(const CLI::Option &option) {
  const bool takesOne = option.get_multi_option_policy() == CLI::MultiOptionPolicy::TakeLast;
  if (option.get_items_expected_max() == 0 ||
      (!takesOne && option.get_type_name().find('=') == std::string::npos))
    return;
  auto keyOf = [&](const std::string &value) {
    return takesOne ? "" : value.substr(0, value.find('='));
  };
  std::map<std::string, std::string> last;
  for (const std::string &value : option.results())
    last[keyOf(value)] = value;
  for (const std::string &value : option.results())
    if (const std::string &used = last[keyOf(value)]; value != used)
      warn(fmt::format("{} {} is not used, since {} follows it", option.get_name(), quote(value),
                       quote(used)));
}

/// An unset variable in a script would otherwise pass for a flag that was left out.
void refuseEmptyFileName(const CLI::Option &option) {
  if (option.get_type_name().starts_with("FILE") && std::ranges::count(option.results(), "") > 0)
    throw UsageError(fmt::format("{} takes a file, but its name is empty", option.get_name()));
}

/// A reader that has seen enough, as `head` has, is no failure.
ExitStatus finishOutput() {
  const bool failed = !std::cout.flush() || std::fflush(stdout) != 0 || std::ferror(stdout) != 0;
  return failed && readerLeft == 0 ? reportFailure("cannot write to standard output") : Success;
}

/// Lists an option as `--name VALUE`, without CLI11's notes on types and counts.
class HelpFormatter : public CLI::Formatter {
public:
  std::string make_option_opts(const CLI::Option *option) const override {
    return option->get_positional() || option->get_items_expected_max() == 0
               ? ""
               : " " + option->get_type_name();
  }
};

/// For programs that pass options on. A line has the names, the value's name, whether all values of
/// a repeated option count, and the help, between tabs. The value's name is empty for a switch.
void listOptions(const CLI::App &app) {
  for (const CLI::Option *option : app.get_options())
    if (option->nonpositional() && !option->get_group().empty())
      fmt::print("{}\t{}\t{}\t{}\n", option->get_name(false, true), option->get_type_name(),
                 option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll,
                 option->get_description());
}

} // namespace

void warn(std::string_view message) { say("warning", message); }

CommandLine::CommandLine(const std::string &tool, const std::string &summary,
                         const std::vector<std::string> &examples)
    : parser(std::make_unique<CLI::App>(summary, tool)) {
  toolName = tool;
  parser->formatter(std::make_shared<HelpFormatter>());
  parser->get_formatter()->column_width(34);
  parser->footer("Examples:\n  " + join(examples, "\n  "));
  parser->set_help_flag("-h,--help", "Print this help");
  parser->set_version_flag("--version", fmt::format("{} (OpenRDU) {}", tool, version()))
      ->description("Print the version");
  parser->add_flag("--list-options")->group("");
}

CommandLine::~CommandLine() = default;

void CommandLine::group(std::string heading) { currentHeading = std::move(heading); }

CLI::Option *CommandLine::place(CLI::Option *option, const std::string &valueName) {
  // As with compilers, a later option overrides an earlier one, so that scripts can append.
  if (!option->get_positional())
    refuseOptionAsValue(*parser, option->take_last());
  return option->type_name(valueName)->group(currentHeading);
}

void CommandLine::flag(const std::string &names, bool &target, const std::string &help) {
  place(parser->add_flag(names, target, help), "");
}

void CommandLine::option(const std::string &names, const std::string &valueName,
                         std::string &target, const std::string &help) {
  place(parser->add_option(names, target, help), valueName);
}

void CommandLine::option(const std::string &names, const std::string &valueName,
                         std::vector<std::string> &target, const std::string &help) {
  CLI::Option *option = place(parser->add_option(names, target, help), valueName)->take_all();
  option->allow_extra_args(option->get_positional());
}

void CommandLine::option(const std::string &names, const std::string &valueName, int64_t &target,
                         const std::string &help, int64_t lowest, int64_t highest) {
  // CLI11's own conversion reads 010 as octal and lets large numbers saturate.
  auto convert = [=, &target](const std::string &text) {
    const std::optional<int64_t> value = parseInteger(text);
    if (!value || *value < lowest || *value > highest)
      throw UsageError(fmt::format("{} expects a whole number {}, but got {}", names,
                                   highest == INT64_MAX
                                       ? fmt::format("of at least {}", lowest)
                                       : fmt::format("from {} to {}", lowest, highest),
                                   quote(text)));
    target = *value;
  };
  place(parser->add_option_function<std::string>(names, convert, help), valueName);
}

void CommandLine::choice(const std::string &names, const std::vector<std::string> &choices,
                         std::string &target, const std::string &help) {
  auto convert = [=, &target](const std::string &text) {
    if (std::ranges::find(choices, text) == choices.end())
      throw UsageError(fmt::format("{} expects one of {}, but got {}{}", names, join(choices),
                                   quote(text), didYouMean(text, choices)));
    target = text;
  };
  place(parser->add_option_function<std::string>(names, convert, help), join(choices, "|"));
}

bool CommandLine::given(const std::string &name) const { return parser->count(name) > 0; }

int CommandLine::run(int argc, const char *const *argv, const std::function<void()> &job) {
  handleSignals();
  try {
    parser->parse(argc, argv);
    for (const CLI::Option *option : parser->get_options()) {
      refuseEmptyFileName(*option);
      warnOfUnusedValues(*option);
    }
    given("--list-options") ? listOptions(*parser) : job();
  } catch (const CLI::Success &request) {
    parser->exit(request);
  } catch (const CLI::ExtrasError &) {
    return reportUsage(describeExtras(*parser));
  } catch (const CLI::ParseError &error) {
    return reportUsage(error.what());
  } catch (const UsageError &error) {
    return reportUsage(error.what());
  } catch (const Error &error) {
    return reportFailure(error.what());
  } catch (const ReportedFailure &) {
    return Failure;
  } catch (const std::bad_alloc &) {
    return reportFailure("this computer ran out of memory");
  } catch (const std::system_error &error) {
    return readerLeft != 0 ? Failure : reportFailure(error.what());
  } catch (const std::exception &error) {
    return reportFailure(fmt::format("{}; this is a bug in OpenRDU", error.what()));
  }
  return finishOutput();
}

} // namespace sn
