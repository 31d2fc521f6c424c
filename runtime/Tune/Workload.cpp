#include "runtime/Tune/Workload.h"

#include "runtime/Base/Error.h"
#include "runtime/Program/Pef.h"
#include "runtime/Tune/Flags.h"
#include "runtime/Tune/Jobs.h"

#include <algorithm>
#include <atomic>

namespace sn {
namespace {

/// Enough for a median that the first, cold step does not move.
constexpr int64_t sampledSteps = 20;

Path summaryOf(Path pef) { return pef.replace_extension(".compile.json"); }

ScratchFolder makeScratchFolder(const RunFolder &run, std::string_view purpose) {
  static std::atomic<int64_t> serial = 0;
  const Path folder = run.builds() / fmt::format("{}_{}", purpose, ++serial) / purpose;
  create_directories(folder);
  return {new Path(folder), [](const Path *path) {
            std::error_code ignored;
            remove_all(path->parent_path(), ignored);
            delete path;
          }};
}

/// With a `folder`, an app that may be swept also lists there what it reads.
Words compileCommand(const Workload &workload, const Path &folder = {}) {
  const TuningConfig &config = workload.config;
  if (config.isModel())
    return {workload.installation.tool("sn-compile"), config.app};
  return Words{workload.installation.python()} +
         (folder.empty() || config.sweep.empty()
              ? Words{}
              : Words{"-m", "openrdu._recording", SavedTrace::inputListIn(folder)}) +
         Words{config.app, "compile"};
}

/// The files that the user asked for are of the baseline.
Words trialWords(const TuningConfig &config) {
  return splitOffOptions(config.compileWords(), {"emit-rules", "emit-decisions"}).others;
}

void compileTo(const Workload &workload, const Path &pef, const Words &command,
               const Environment &variables = {}) {
  workload.run.execute(command + Words{"--output-folder", pef.parent_path().parent_path(),
                                       "--pef-name=" + pef.stem().string()},
                       variables);
  if (!exists(pef))
    fail("the app wrote no {}; it must give its arguments to samba.session.compile", pef.string());
}

/// An app's trace is kept even if it then does not compile, since other flags may cure that.
void compileAndKeepTrace(Workload &workload, const Path &pef, const Words &words) {
  if (workload.config.isModel()) {
    compileTo(workload, pef, compileCommand(workload) + words);
    return;
  }
  workload.trace.reset();
  workload.traceFolder = makeScratchFolder(workload.run, "trace");
  const Path &folder = *workload.traceFolder;
  const auto start = std::filesystem::file_time_type::clock::now();
  try {
    compileTo(workload, pef, compileCommand(workload, folder) + words, SavedTrace::request(folder));
  } catch (const Error &) {
    workload.trace = SavedTrace::read(folder, start);
    throw;
  }
  workload.trace = SavedTrace::read(folder, start);
}

/// For `sn-run`: no values, and those of the run arguments that change the timing.
Words timingFlags(const TuningConfig &config) {
  // An app's `--graph` or `--extent` would be its own.
  if (!config.isModel())
    return Words{"--timing-only"} + splitOffOptions(config.runArguments, {"arch-set"}).chosen;
  return Words{"--timing-only"} +
         splitOffOptions(config.runArguments,
                         {"arch-set", "expert-load", "extent", "graph", "world-size", "ws"})
             .chosen +
         (hasFlag(config.runArguments, {"reduce-on-rdu"}) ? Words{"--reduce-on-rdu"} : Words{});
}

Words valueFlags(const TuningConfig &config) {
  const bool choosesInputs = hasFlag(config.runArguments, {"inputs", "timing-only"});
  return config.runArguments +
         (choosesInputs ? Words{} : Words{"--random-inputs", "--skip-checks"});
}

/// Whether the time of the graph that runs depends on which experts its rows choose.
bool groupsRowsByExpert(const Workload &workload) {
  const Pef pef = Pef::open(workload.run.pef());
  const Program &program = pef.program();
  const std::optional<std::string> name = valueOfFlag(workload.config.runArguments, {"graph"});
  const auto graph =
      name ? std::ranges::find(program.graphs, *name, &Graph::name) : program.graphs.begin();
  return graph != program.graphs.end() &&
         std::ranges::any_of(graph->launches, [&](const Launch &launch) {
           return !std::ranges::all_of(program.sections[launch.section].kernels, &Grouping::empty,
                                       &Kernel::sets);
         });
}

/// Trials compute no values, so a run that does compute them saves its experts' load for them.
void runModel(const Workload &workload, const Words &resultFlags) {
  RunFolder &run = workload.run;
  const Words flags = valueFlags(workload.config);
  const bool keepsLoad = !hasFlag(flags, {"timing-only"}) && groupsRowsByExpert(workload);
  const std::optional<std::string> ownFile = valueOfFlag(flags, {"save-expert-load"});
  run.execute(Words{workload.installation.tool("sn-run"), run.pef()} + flags + resultFlags +
              (keepsLoad && !ownFile ? Words{"--save-expert-load", run.expertLoad()} : Words{}));
  if (keepsLoad && ownFile)
    writeFile(run.expertLoad(), readTextFile(*ownFile));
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

void Workload::compile() {
  compileAndKeepTrace(*this, run.pef(), config.compileWords() + Words{"--plot", "--mac-resources"});
  writeFile(run.reports() / "compile.json", readTextFile(summaryOf(run.pef())));
  for (const Path &file : std::filesystem::directory_iterator(run.pef().parent_path()))
    if (file.extension() == ".svg")
      writeFile(run.reports() / "plots" / file.filename(), readTextFile(file));
    else if (file.filename() == "mac_resources.json")
      writeFile(run.reports() / file.filename(), readTextFile(file));
}

Measurement Workload::simulate() const {
  const Path report = run.reports() / "report.json";
  const Words resultFlags{"--what-if", "--report", report, "--trace", run.trace()};
  // An app's values are the business of its own commands.
  if (config.isModel() && !config.timingOnly)
    runModel(*this, resultFlags);
  else
    run.execute(Words{installation.tool("sn-run"), run.pef()} + timingFlags(config) + resultFlags);
  Measurement measurement = Measurement::read(report, summaryOf(run.pef()));
  // The simulator's own time would be mistaken for the host's share of a step.
  measurement.report.hostSeconds.clear();
  measurement.addResources(run.reports() / "mac_resources.json");
  return measurement;
}

TensorFile Workload::computeOutputs(const Path &pef) const {
  const ScratchFolder folder = makeScratchFolder(run, "outputs");
  const Path outputs = *folder / "outputs.safetensors";
  // An app's flags are its own.
  const Words chosen = splitOffOptions(config.isModel() ? config.runArguments : Words{},
                                       {"inputs", "seed", "graph", "extent", "load-state"})
                           .chosen;
  run.execute(Words{installation.tool("sn-run"), pef, "--outputs", outputs, "--skip-checks"} +
              chosen + (hasOwnInputs() ? Words{} : Words{"--random-inputs"}));
  // The mapping outlives the file's name.
  return readTensorFile(outputs);
}

bool Workload::hasOwnInputs() const {
  return config.isModel() && hasFlag(config.runArguments, {"inputs"});
}

Words Workload::effectiveWords() const { return trace ? trace->words() : config.compileWords(); }

void Workload::traceWith(const Words &flags) {
  const ScratchFolder folder = makeScratchFolder(run, "trial");
  compileAndKeepTrace(*this, *folder / "trial.pef", trialWords(config) + flags);
}

bool Workload::needsApp(const Words &flags) const {
  return !config.isModel() && !(trace && trace->takes(flags));
}

int64_t Workload::jobLimit() const { return jobs > 0 ? jobs : affordableJobs(); }

Trial Workload::tryFlags(const Words &flags) const {
  Trial trial{.folder = makeScratchFolder(run, "trial"),
              .start = std::filesystem::file_time_type::clock::now()};
  const Path &folder = *trial.folder;
  if (trace && trace->takes(flags)) {
    trial.appInputs = trace->inputs();
    trial.start = trace->start();
    compileTo(*this, trial.pef(), Words{installation.tool("sn-compile")} + trace->words() + flags);
  } else {
    compileTo(*this, trial.pef(), compileCommand(*this, folder) + trialWords(config) + flags);
    if (const Path list = SavedTrace::inputListIn(folder); exists(list))
      trial.appInputs = TrialInputs::parse(JsonDocument::read(list).root());
  }
  const Path report = folder / "report.json";
  run.execute(Words{installation.tool("sn-run"), trial.pef(), "--report", report} +
              timingFlags(config) +
              (exists(run.expertLoad()) ? Words{"--expert-load", run.expertLoad()} : Words{}));
  trial.measurement = Measurement::read(report, summaryOf(trial.pef()));
  return trial;
}

TrialInputs Workload::inputsOfTrial(const Words &flags) const {
  TrialInputs inputs{.commands = {compileCommand(*this) + trialWords(config) + flags,
                                  Words{installation.tool("sn-run")} + timingFlags(config)}};
  // Each run has its own file of the experts' load, so this names what that load follows from.
  if (exists(run.expertLoad()))
    inputs.commands.push_back(valueFlags(config));
  return inputs;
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
