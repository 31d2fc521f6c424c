#include "runtime/Tune/Workload.h"

#include "runtime/Base/Error.h"

#include <algorithm>

namespace sn {
namespace {

/// Enough for a median that the first, cold step does not move.
constexpr int64_t sampledSteps = 20;

std::string_view flagOf(std::string_view word) { return word.substr(0, word.find('=')); }

Path summaryOf(Path pef) { return pef.replace_extension(".compile.json"); }

void compileTo(const Workload &workload, const Path &pef, const Words &flags) {
  const TuningConfig &config = workload.config;
  const Words start = config.isModel()
                          ? Words{workload.installation.tool("sn-compile"), config.app}
                          : Words{workload.installation.python(), config.app, "compile"};
  workload.run.execute(start + config.compileArguments + config.modelArguments + flags +
                       Words{"--output-folder", pef.parent_path().parent_path(),
                             "--pef-name=" + pef.stem().string()});
  if (!exists(pef))
    fail("the app wrote no {}; it must give its arguments to samba.session.compile", pef.string());
}

/// For `sn-run`: no values, and those of a model's run arguments that change the timing.
Words timingFlags(const TuningConfig &config) {
  Words flags{"--timing-only"};
  bool valueFollows = false;
  for (const std::string &word : config.isModel() ? config.runArguments : Words{}) {
    const std::string_view flag = flagOf(word);
    const bool matters = flag == "--arch-set" || flag == "--extent" || flag == "--graph";
    if (matters || valueFollows)
      flags.push_back(word);
    valueFollows = matters && flag == word;
  }
  return flags;
}

Words valueFlags(const TuningConfig &config) {
  const bool choosesInputs = std::ranges::any_of(config.runArguments, [](const std::string &word) {
    return flagOf(word) == "--inputs" || word == "--timing-only";
  });
  return config.runArguments + (choosesInputs ? Words{} : Words{"--random-inputs"});
}

/// A `stepLimit` of 0 is none.
std::optional<double> profileApp(const Workload &workload, const std::string &command,
                                 int64_t stepLimit) {
  const TuningConfig &config = workload.config;
  const Path result = workload.run.reports() / "snprof" / (command + ".json");
  workload.run.execute(Words{workload.installation.python(), "-m", "sambaflow._host_profile",
                             result, std::to_string(stepLimit), config.runApp, command} +
                       config.runArguments + config.modelArguments +
                       Words{"--pef=" + workload.run.pef().string()} +
                       (config.timingOnly ? Words{"--timing-only"} : Words{}));
  const JsonDocument profile = JsonDocument::read(result);
  if (const std::optional<JsonView> seconds = profile.root().find("python_seconds"))
    return seconds->number();
  return std::nullopt;
}

} // namespace

void Workload::compile() const {
  compileTo(*this, run.pef(), {"--plot"});
  writeFile(run.reports() / "compile.json", readTextFile(summaryOf(run.pef())));
  for (const Path &file : std::filesystem::directory_iterator(run.pef().parent_path()))
    if (file.extension() == ".svg")
      writeFile(run.reports() / "plots" / file.filename(), readTextFile(file));
}

Measurement Workload::simulate() const {
  const Path report = run.reports() / "report.json";
  // An app's values are the business of its own commands.
  const bool withValues = config.isModel() && !config.timingOnly;
  run.execute(
      Words{installation.tool("sn-run"), run.pef()} +
      (withValues ? valueFlags(config) : timingFlags(config)) +
      Words{"--report", report, "--trace", run.reports() / "rdu_chrome_tracing_report.json"});
  return Measurement::read(report, summaryOf(run.pef()));
}

Measurement Workload::tryFlags(const Words &flags) const {
  const Path folder = run.builds() / "trial";
  const Path pef = folder / "trial.pef";
  const Path report = folder / "report.json";
  remove_all(folder);
  compileTo(*this, pef, flags);
  run.execute(Words{installation.tool("sn-run"), pef, "--report", report} + timingFlags(config));
  Measurement measurement = Measurement::read(report, summaryOf(pef));
  remove_all(folder);
  return measurement;
}

std::optional<double> Workload::sampleApp() const {
  try {
    if (const auto seconds = profileApp(*this, "measure-performance", sampledSteps))
      return seconds;
  } catch (const Error &error) {
    fmt::print(stderr, "note: the app's measure-performance failed, so its run is sampled: {}\n",
               error.what());
  }
  return profileApp(*this, "run", sampledSteps);
}

std::optional<double> Workload::runApp() const { return profileApp(*this, "run", 0); }

} // namespace sn
