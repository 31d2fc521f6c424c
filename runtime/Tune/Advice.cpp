#include "runtime/Tune/Advice.h"

#include "runtime/Base/Escaping.h"
#include "runtime/Base/Progress.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Sheet.h"
#include "runtime/Tune/Accuracy.h"
#include "runtime/Tune/Candidates.h"
#include "runtime/Tune/Jobs.h"

#include <algorithm>
#include <set>

namespace sn {
namespace {

constexpr double leastGain = 0.01;

/// More chips and 4 or 8 bits are prices that only the user can choose to pay.
bool mayCombine(const Cure &cure) {
  return !cure.advice.needsMoreChips && cure.kind != narrowTypesKind;
}

/// The best cure of each kind, as one. `gains` are best first.
std::optional<Cure> combine(std::span<const Cure> gains) {
  Cure together{"combination"};
  Words kinds;
  std::set<std::string> taken;
  for (const Cure &cure : gains) {
    const auto &[kind, advice] = cure;
    // A second decision file, or fusion level, would replace the first.
    const std::string &flag = advice.flags.front();
    const std::string setting = flag.starts_with("-o") ? "-o" : flag;
    if (!mayCombine(cure) || std::ranges::count(kinds, kind) > 0 || !taken.insert(setting).second)
      continue;
    kinds.push_back(kind);
    together.advice.flags = together.advice.flags + advice.flags;
    together.advice.changesNumerics |= advice.changesNumerics;
  }
  if (kinds.size() < 2)
    return std::nullopt;
  together.advice.why = "The best changes of these kinds, together: " + join(kinds);
  return together;
}

class Trials {
public:
  explicit Trials(const Workload &workload) : workload(workload), meter(workload) {}

  /// Keeps each cure that takes noticeably less than `secondsToBeat`.
  void run(std::vector<Cure> cures, double secondsToBeat) {
    const double limit = (1 - leastGain) * secondsToBeat;
    Progress progress("trying advice", std::ssize(cures));
    std::vector<std::string> errors(cures.size());
    std::vector<TrialJob> jobs;
    jobs.reserve(cures.size());
    for (size_t index = 0; index < cures.size(); ++index)
      jobs.push_back({[&, index] {
                        errors[index] = attempt(cures[index].advice, limit);
                        progress.advance();
                      },
                      workload.needsApp(cures[index].advice.flags)});
    runJobs(jobs, workload.jobLimit());

    for (size_t index = 0; index < cures.size(); ++index)
      record(std::move(cures[index]), errors[index], limit);
    std::ranges::stable_sort(gains, {}, [](const Cure &each) { return each.advice.secondsAfter; });
  }

  /// Best first.
  std::vector<Cure> gains;
  Sheet sheet{
      "trials", "Trials", {"kind", "flags", "seconds", "advised", "error", "relative error"}};

private:
  /// Returns its error, or empty text.
  std::string attempt(Advice &advice, double limitSeconds) {
    return workload.run.attempt(quoteForShell(advice.flags), [&] {
      const Trial trial = workload.tryFlags(advice.flags);
      advice.secondsAfter = trial.measurement.report.seconds;
      if (advice.changesNumerics && advice.secondsAfter < limitSeconds)
        advice.accuracy = meter.measure(trial.pef());
    });
  }

  void record(Cure cure, const std::string &error, double limitSeconds) {
    const Advice &advice = cure.advice;
    const bool gained = error.empty() && advice.secondsAfter < limitSeconds;
    const std::optional<double> cost = advice.accuracy.relativeError;
    sheet.rows.push_back({cure.kind, quoteForShell(advice.flags),
                          error.empty() ? Sheet::Cell(advice.secondsAfter) : "",
                          gained ? "yes" : "", error, cost ? Sheet::Cell(*cost) : ""});
    if (gained)
      gains.push_back(std::move(cure));
  }

  const Workload &workload;
  AccuracyMeter meter;
};

} // namespace

std::vector<Advice> findAdvice(const Workload &workload, const Measurement &baseline,
                               std::span<const Diagnosis> diagnoses) {
  const Path folder = workload.run.reports() / "analysis";
  Trials trials(workload);
  trials.run(proposeCures(baseline, diagnoses, workload.effectiveWords(), folder),
             baseline.report.seconds);
  if (const std::optional<Cure> together = combine(trials.gains))
    trials.run({*together}, std::ranges::find_if(trials.gains, mayCombine)->advice.secondsAfter);
  writeCsv(folder / "trials.csv", trials.sheet);

  std::vector<Advice> advice(trials.gains.size());
  std::ranges::transform(trials.gains, advice.begin(), &Cure::advice);
  return advice;
}

} // namespace sn
