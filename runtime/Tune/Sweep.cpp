#include "runtime/Tune/Sweep.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Progress.h"
#include "runtime/Base/Text.h"
#include "runtime/Base/Version.h"
#include "runtime/Profile/Sheet.h"
#include "runtime/Profile/Table.h"
#include "runtime/Tune/Flags.h"
#include "runtime/Tune/Jobs.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

namespace sn {
namespace {

struct Point {
  Words values;
  Words flags;
  /// Those of `flags` that the app must see, and those that can follow its saved trace.
  Words appFlags;
  Words compilerFlags;
  /// The configuration's own switches that this point turns off.
  Words omitted;
  double seconds = 0;
  double samplesPerSecond = 0;
  std::string error;
  /// Where its result waits until the sweep is complete.
  Path file;
};

std::string describe(const Point &point) {
  return (point.flags.empty() ? "no more flags" : formatCommand(point.flags)) +
         (point.omitted.empty() ? "" : ", without " + formatCommand(point.omitted));
}

/// The words with which the configuration gives the flag `name`.
Words wordsGiving(std::string_view name, const TuningConfig &config) {
  name.remove_prefix(std::min(name.find_first_not_of('-'), name.size()));
  Words words = config.compileWords();
  std::erase_if(words, [&](const std::string &word) { return !hasFlag({word}, {name}); });
  return words;
}

std::vector<Point> listPoints(const Workload &workload) {
  std::vector<Point> points(1);
  for (const SweepParameter &parameter : workload.config.sweep) {
    const Words given = wordsGiving(parameter.name, workload.config);
    std::vector<Point> longer;
    for (const Point &shorter : points)
      for (const SweepParameter::Value &value : parameter.values) {
        Point &point = longer.emplace_back(shorter);
        point.values.push_back(value.text);
        point.flags = point.flags + value.flags;
        Words &part = workload.needsApp(value.flags) ? point.appFlags : point.compilerFlags;
        part = part + value.flags;
        point.omitted = point.omitted + (value.flags.empty() ? given : Words{});
      }
    points = std::move(longer);
  }
  return points;
}

/// The name changes with the point's commands, and with any file or chip that they name.
Path progressFile(const Workload &workload, const Point &point) {
  const TrialInputs inputs = workload.inputsOfTrial(point.flags);
  std::string key = fmt::format("{} {} {} {}", version(), std::filesystem::current_path().string(),
                                describe(point), inputs.fingerprint());
  for (const Words &command : inputs.commands)
    key += formatCommand(command, workload.config.environment);
  return workload.run.root() / "sweep_progress" /
         fmt::format("{:016x}.json", std::hash<std::string>{}(key));
}

/// Takes over a saved result, if there is one that can be read and whose inputs are unchanged.
bool resume(const Workload &workload, Point &point) {
  const Path file = progressFile(workload, point);
  if (const Path outdated = std::exchange(point.file, file); outdated != file)
    remove(outdated);
  try {
    const JsonDocument saved = JsonDocument::read(file);
    if (TrialInputs::parse(saved.root()).fingerprint() != saved.root()["fingerprint"].string())
      return false;
    point.seconds = saved.root()["seconds"].number();
    point.samplesPerSecond = saved.root()["samples_per_second"].number();
    return true;
  } catch (const Error &) {
    return false;
  }
}

TuningConfig without(TuningConfig config, const Words &omitted) {
  for (const std::string &word : omitted) {
    std::erase(config.compileArguments, word);
    std::erase(config.modelArguments, word);
  }
  return config;
}

void measure(const Workload &workload, Point &point, const Words &flags) {
  point.error = workload.run.attempt(describe(point), [&] {
    const Trial trial = workload.tryFlags(flags);
    point.seconds = trial.measurement.report.seconds;
    point.samplesPerSecond = trial.measurement.samplesPerSecond();
    const TrialInputs &inputs = trial.appInputs;
    // The result may be of the file as it was before such an edit.
    if (!inputs.anyWrittenSince(trial.start))
      writeJsonFile(point.file, {{"seconds", point.seconds},
                                 {"samples_per_second", point.samplesPerSecond},
                                 {"fingerprint", inputs.fingerprint()},
                                 {"files", inputs.files},
                                 {"commands", inputs.commands}});
  });
}

/// By the whole compile command, and with no saved trace.
void measureAfresh(const Workload &workload, Point &point) {
  const TuningConfig config = without(workload.config, point.omitted);
  measure({config, workload.installation, workload.run}, point, point.flags);
}

/// The points differ only in the compiler's flags, so one trace serves them all.
void measureAlike(const Workload &baseline, std::span<Point *const> points, Progress &progress) {
  const Point &first = *points.front();
  const TuningConfig config = without(baseline.config, first.omitted);
  Workload workload{config, baseline.installation, baseline.run, baseline.jobs};
  if (first.appFlags.empty() && first.omitted.empty())
    workload.trace = baseline.trace;
  else if (baseline.trace && points.size() > 1)
    workload.run.attempt("the trace for " + describe(first),
                         [&] { workload.traceWith(first.appFlags); });
  std::vector<TrialJob> jobs;
  for (Point *point : points) {
    const bool needsApp = workload.needsApp(point->compilerFlags);
    jobs.push_back({[&, point, needsApp] {
                      needsApp ? measureAfresh(baseline, *point)
                               : measure(workload, *point, point->compilerFlags);
                      progress.advance();
                    },
                    needsApp});
  }
  runJobs(jobs, workload.jobLimit());
}

/// Each group has the points that agree in all but the compiler's flags.
std::vector<std::vector<Point *>> groupByTrace(std::span<Point *const> points) {
  std::vector<std::vector<Point *>> groups;
  std::map<std::pair<Words, Words>, size_t> numbers;
  for (Point *point : points) {
    const auto [entry, isNew] =
        numbers.try_emplace({point->appFlags, point->omitted}, groups.size());
    (isNew ? groups.emplace_back() : groups[entry->second]).push_back(point);
  }
  return groups;
}

Sheet toSheet(const Words &names, std::span<const Point> points, const Point &best) {
  Sheet sheet{"sweep", "Sweep",
              names + Words{"seconds", "samples_per_second", "error", "best", "flags", "without"}};
  for (const Point &point : points) {
    std::vector<Sheet::Cell> &row =
        sheet.rows.emplace_back(point.values.begin(), point.values.end());
    if (point.error.empty())
      row.insert(row.end(),
                 {point.seconds, point.samplesPerSecond, "", &point == &best ? "yes" : ""});
    else
      row.insert(row.end(), {"", "", point.error, ""});
    row.insert(row.end(), {formatCommand(point.flags), formatCommand(point.omitted)});
  }
  return sheet;
}

std::string formatPoints(const Words &names, std::span<const Point> points, const Point &best) {
  Table table(names + Words{">TIME", ">SAMPLES/S"});
  for (const Point &point : points)
    table.addRow(point.values + (point.error.empty()
                                     ? Words{formatSeconds(point.seconds),
                                             fmt::format("{:.0f}", point.samplesPerSecond)}
                                     : Words{"failed", "-"}));
  return fmt::format("Sweep; times are predicted\n{}Best point: {}\n\n", table.render(),
                     printable(describe(best)));
}

} // namespace

std::string runSweep(const Workload &workload) {
  std::vector<Point> points = listPoints(workload);
  Progress progress("sweeping", std::ssize(points));
  std::vector<Point *> open;
  for (Point &point : points)
    if (!resume(workload, point))
      open.push_back(&point);
  const int64_t resumed = std::ssize(points) - std::ssize(open);
  progress.advance(resumed);
  for (const std::vector<Point *> &group : groupByTrace(open))
    measureAlike(workload, group, progress);
  // An input may also have been edited while the sweep ran.
  for (Point &point : points)
    if (point.error.empty() && !resume(workload, point))
      measureAfresh(workload, point);
  Progress::erase();
  if (resumed > 0)
    fmt::print(stderr, "note: took {} from an interrupted sweep\n", countOf(resumed, "point"));

  Words names;
  for (const SweepParameter &parameter : workload.config.sweep)
    names.push_back(parameter.name);
  const Point &best = *std::ranges::max_element(points, {}, [](const Point &point) {
    return std::pair{point.error.empty(), point.samplesPerSecond};
  });
  writeCsv(workload.run.reports() / "sweep.csv", toSheet(names, points, best));
  for (const Point &point : points)
    remove(point.file);
  if (!best.error.empty())
    fail("every point failed, the first with: {}", best.error);
  return formatPoints(names, points, best);
}

} // namespace sn
