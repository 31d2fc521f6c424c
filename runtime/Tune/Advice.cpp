#include "runtime/Tune/Advice.h"

#include "runtime/Base/Progress.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Sheet.h"
#include "runtime/Tune/Candidates.h"

#include <algorithm>
#include <set>

namespace sn {
namespace {

constexpr double leastGain = 0.01;

/// The best cure of each kind that the same chips can run, as one. `gains` are best first.
std::optional<Cure> combine(std::span<const Cure> gains) {
  Cure together{"combination"};
  Words kinds;
  std::set<std::string> taken;
  for (const auto &[kind, advice] : gains) {
    // A second decision file, or fusion level, would replace the first.
    const std::string &flag = advice.flags.front();
    const std::string setting = flag.starts_with("-o") ? "-o" : flag;
    if (advice.needsMoreChips || std::ranges::count(kinds, kind) > 0 ||
        !taken.insert(setting).second)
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
  explicit Trials(const Workload &workload) : workload(workload) {}

  /// Keeps the cure if it takes noticeably less than `secondsToBeat`.
  void run(Cure cure, double secondsToBeat) {
    Advice &advice = cure.advice;
    const std::string flags = quoteForShell(advice.flags);
    const std::string error = workload.run.attempt(
        flags, [&] { advice.secondsAfter = workload.tryFlags(advice.flags).report.seconds; });
    const bool gained = error.empty() && advice.secondsAfter < (1 - leastGain) * secondsToBeat;
    sheet.rows.push_back({cure.kind, flags, error.empty() ? Sheet::Cell(advice.secondsAfter) : "",
                          gained ? "yes" : "", error});
    if (!gained)
      return;
    gains.push_back(std::move(cure));
    std::ranges::stable_sort(gains, {}, [](const Cure &each) { return each.advice.secondsAfter; });
  }

  /// Best first.
  std::vector<Cure> gains;
  Sheet sheet{"trials", "Trials", {"kind", "flags", "seconds", "advised", "error"}};

private:
  const Workload &workload;
};

} // namespace

std::vector<Advice> findAdvice(const Workload &workload, const Measurement &baseline,
                               std::span<const Diagnosis> diagnoses) {
  const Path folder = workload.run.reports() / "analysis";
  const std::vector<Cure> cures =
      proposeCures(baseline, diagnoses, workload.config.compileWords(), folder);
  Trials trials(workload);
  Progress progress("trying advice", std::ssize(cures));
  for (const Cure &cure : cures) {
    trials.run(cure, baseline.report.seconds);
    progress.advance();
  }
  if (const std::optional<Cure> together = combine(trials.gains)) {
    const auto bestPart = std::ranges::find_if(
        trials.gains, [](const Cure &cure) { return !cure.advice.needsMoreChips; });
    trials.run(*together, bestPart->advice.secondsAfter);
  }
  writeCsv(folder / "trials.csv", trials.sheet);

  std::vector<Advice> advice(trials.gains.size());
  std::ranges::transform(trials.gains, advice.begin(), &Cure::advice);
  return advice;
}

} // namespace sn
