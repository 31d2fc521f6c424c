#include "runtime/Tune/Sweep.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Progress.h"
#include "runtime/Base/Text.h"
#include "runtime/Base/Version.h"
#include "runtime/Profile/Sheet.h"
#include "runtime/Profile/Table.h"
#include "runtime/Tune/Flags.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

namespace sn {
namespace {

struct Point {
  Words values;
  Words flags;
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

std::vector<Point> listPoints(const TuningConfig &config) {
  std::vector<Point> points(1);
  for (const SweepParameter &parameter : config.sweep) {
    const Words given = wordsGiving(parameter.name, config);
    std::vector<Point> longer;
    for (const Point &point : points)
      for (const SweepParameter::Value &value : parameter.values)
        longer.push_back({point.values + Words{value.text}, point.flags + value.flags,
                          point.omitted + (value.flags.empty() ? given : Words{})});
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

void measure(const Workload &workload, Point &point) {
  TuningConfig config = workload.config;
  for (const std::string &word : point.omitted) {
    std::erase(config.compileArguments, word);
    std::erase(config.modelArguments, word);
  }
  const Workload trial{config, workload.installation, workload.run};
  point.error = workload.run.attempt(describe(point), [&] {
    const auto start = std::filesystem::file_time_type::clock::now();
    TrialInputs inputs;
    const Measurement measurement = trial.tryFlags(point.flags, &inputs);
    point.seconds = measurement.report.seconds;
    point.samplesPerSecond = measurement.samplesPerSecond();
    // The result may be of the file as it was before such an edit.
    if (!inputs.anyWrittenSince(start))
      writeJsonFile(point.file, {{"seconds", point.seconds},
                                 {"samples_per_second", point.samplesPerSecond},
                                 {"fingerprint", inputs.fingerprint()},
                                 {"files", inputs.files},
                                 {"commands", inputs.commands}});
  });
}

Sheet toSheet(const Words &names, std::span<const Point> points, const Point &best) {
  Sheet sheet{"sweep", "Sweep", names + Words{"seconds", "samples_per_second", "error", "best"}};
  for (const Point &point : points) {
    std::vector<Sheet::Cell> &row =
        sheet.rows.emplace_back(point.values.begin(), point.values.end());
    if (point.error.empty())
      row.insert(row.end(),
                 {point.seconds, point.samplesPerSecond, "", &point == &best ? "yes" : ""});
    else
      row.insert(row.end(), {"", "", point.error, ""});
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
  std::vector<Point> points = listPoints(workload.config);
  Progress progress("sweeping", std::ssize(points));
  int64_t resumed = 0;
  for (Point &point : points) {
    if (resume(workload, point))
      ++resumed;
    else
      measure(workload, point);
    progress.advance();
  }
  // An input may also have been edited while the sweep ran.
  for (Point &point : points)
    if (point.error.empty() && !resume(workload, point))
      measure(workload, point);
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
