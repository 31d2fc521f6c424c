// One report for many steps.

#pragma once

#include "runtime/Profile/Report.h"

namespace sn {

/// Steps that follow one another on the same chips, as if they were one long step.
class ReportSum {
public:
  /// The list of launches ends here. Every other figure covers all steps.
  static constexpr size_t mostLaunchesListed = 100'000;

  /// Whether the step ran on the chips of those so far.
  bool accepts(const Report &step) const;
  /// Steps with the same `program` number share their sections.
  void add(const Report &step, int64_t program, double hostSeconds);

  const Report &total() const { return sum; }

private:
  /// The position of the section in the sum, which now includes it.
  int64_t addSection(const Report &step, int64_t program, const SectionReport &section);

  Report sum;
  /// By program and name.
  std::map<std::pair<int64_t, std::string>, int64_t> sectionIndex;
  /// Each program's name, with a number if another has it too.
  std::map<int64_t, std::string> labels;
  std::map<std::string, int64_t> programsByName;
};

} // namespace sn
