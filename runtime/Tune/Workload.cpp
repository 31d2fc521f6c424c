#include "runtime/Tune/Workload.h"

#include "runtime/Base/Error.h"
#include "runtime/Tune/Flags.h"

namespace sn {
namespace {

/// Enough for a median that the first, cold step does not move.
constexpr int64_t sampledSteps = 20;

Path summaryOf(Path pef) { return pef.replace_extension(".compile.json"); }

/// With `inputList`, an app also lists what it reads in that file.
Words compileCommand(const Workload &workload, const Path &inputList = {}) {
  const TuningConfig &config = workload.config;
  if (config.isModel())
    return {workload.installation.tool("sn-compile"), config.app};
  return Words{workload.installation.python()} +
         (inputList.empty() ? Words{} : Words{"-m", "openrdu._recording", inputList}) +
         Words{config.app, "compile"};
}

/// The files that the user asked for are of the baseline.
Words trialWords(const TuningConfig &config) {
  return splitOffOptions(config.compileWords(), {"emit-rules", "emit-decisions"}).others;
}

void compileTo(const Workload &workload, const Path &pef, const Words &command) {
  workload.run.execute(command + Words{"--output-folder", pef.parent_path().parent_path(),
                                       "--pef-name=" + pef.stem().string()});
  if (!exists(pef))
    fail("the app wrote no {}; it must give its arguments to samba.session.compile", pef.string());
}

/// For `sn-run`: no values, and those of the run arguments that change the timing.
Words timingFlags(const TuningConfig &config) {
  // An app's `--graph` or `--extent` would be its own.
  if (!config.isModel())
    return Words{"--timing-only"} + splitOffOptions(config.runArguments, {"arch-set"}).chosen;
  return Words{"--timing-only"} +
         splitOffOptions(config.runArguments, {"arch-set", "extent", "graph", "world-size", "ws"})
             .chosen +
         (hasFlag(config.runArguments, {"reduce-on-rdu"}) ? Words{"--reduce-on-rdu"} : Words{});
}

Words valueFlags(const TuningConfig &config) {
  const bool choosesInputs = hasFlag(config.runArguments, {"inputs", "timing-only"});
  return config.runArguments +
         (choosesInputs ? Words{} : Words{"--random-inputs", "--skip-checks"});
}

Words appCommand(const Workload &workload, const std::string &command) {
  const TuningConfig &config = workload.config;
  return Words{config.runApp, command} + config.runArguments + config.modelArguments +
         Words{"--pef=" + workload.run.pef().string()};
}

/// A `stepLimit` of 0 is none.
std::optional<HostProfile> profileApp(const Workload &workload, const std::string &command,
                                      int64_t stepLimit, bool timingOnly) {
  const Path result = workload.run.reports() / "pyinstrument" / (command + ".json");
  workload.run.execute(Words{workload.installation.python(), "-m", "sambaflow._host_profile",
                             result, std::to_string(stepLimit), timingOnly ? "timing" : "values"} +
                       appCommand(workload, command));
  return HostProfile::read(result);
}

} // namespace

void Workload::describeNode() const {
  const Path folder = run.reports() / "snconfig";
  const std::string tool = installation.tool("snconfig");
  create_directories(folder);
  run.execute({tool, "show", "Node", "all", "-j", folder});
  writeFile(folder / "show_host.log", run.execute({tool, "show", "Host", "all"}));
}

void Workload::compile() const {
  compileTo(*this, run.pef(),
            compileCommand(*this) + config.compileWords() + Words{"--plot", "--mac-resources"});
  writeFile(run.reports() / "compile.json", readTextFile(summaryOf(run.pef())));
  for (const Path &file : std::filesystem::directory_iterator(run.pef().parent_path()))
    if (file.extension() == ".svg")
      writeFile(run.reports() / "plots" / file.filename(), readTextFile(file));
    else if (file.filename() == "mac_resources.json")
      writeFile(run.reports() / file.filename(), readTextFile(file));
}

Measurement Workload::simulate() const {
  const Path report = run.reports() / "report.json";
  // An app's values are the business of its own commands.
  const bool withValues = config.isModel() && !config.timingOnly;
  run.execute(Words{installation.tool("sn-run"), run.pef()} +
              (withValues ? valueFlags(config) : timingFlags(config)) +
              Words{"--what-if", "--report", report, "--trace", run.trace()});
  Measurement measurement = Measurement::read(report, summaryOf(run.pef()));
  // The simulator's own time would be mistaken for the host's share of a step.
  measurement.report.hostSeconds.clear();
  measurement.addResources(run.reports() / "mac_resources.json");
  return measurement;
}

Measurement Workload::tryFlags(const Words &flags, TrialInputs *appInputs) const {
  const Path folder = run.builds() / "trial";
  const Path pef = folder / "trial.pef";
  const Path report = folder / "report.json";
  remove_all(folder);
  const Path inputList = appInputs ? folder / "inputs.json" : Path();
  compileTo(*this, pef, compileCommand(*this, inputList) + trialWords(config) + flags);
  if (appInputs && exists(inputList))
    *appInputs = TrialInputs::parse(JsonDocument::read(inputList).root());
  run.execute(Words{installation.tool("sn-run"), pef, "--report", report} + timingFlags(config));
  Measurement measurement = Measurement::read(report, summaryOf(pef));
  remove_all(folder);
  return measurement;
}

TrialInputs Workload::inputsOfTrial(const Words &flags) const {
  return {.commands = {compileCommand(*this) + trialWords(config) + flags,
                       Words{installation.tool("sn-run")} + timingFlags(config)}};
}

std::optional<HostProfile> Workload::sampleApp() const {
  std::optional<HostProfile> profile;
  // That command looks at no value.
  const std::string error = run.attempt("measure-performance", [&] {
    profile = profileApp(*this, "measure-performance", sampledSteps, /*timingOnly=*/true);
  });
  if (profile)
    return profile;
  fmt::print(stderr, "note: sampling the app's run, since its measure-performance {}\n",
             error.empty() ? "ran no step" : "failed: " + error);
  return profileApp(*this, "run", sampledSteps, config.timingOnly);
}

std::optional<HostProfile> Workload::runApp() const {
  const Words command = Words{installation.python()} + appCommand(*this, "run");
  const Path script = run.reports() / "run_benchmarks/raw_data/run_with_benchmark.sh";
  writeFile(script,
            fmt::format("#!/bin/sh\nexec {}\n", formatCommand(command, config.environment)));
  permissions(script, std::filesystem::perms::owner_exec, std::filesystem::perm_options::add);
  return profileApp(*this, "run", 0, config.timingOnly);
}

} // namespace sn
