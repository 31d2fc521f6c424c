// Cures for the diagnosed bottlenecks, each compiled and simulated before it is offered.

#pragma once

#include "runtime/Tune/Diagnosis.h"
#include "runtime/Tune/Workload.h"

namespace sn {

struct Advice {
  std::string why;
  /// For the end of the compile command.
  Words flags;
  /// The words of the configuration that the compiler refuses beside `flags`, and that must go.
  Words replaces;
  bool changesNumerics = false;
  bool needsMoreChips = false;
  double secondsAfter = 0;
};

/// Those that gain at least 1% of the RDU's time, best first.
std::vector<Advice> findAdvice(const Workload &workload, const Measurement &baseline,
                               std::span<const Diagnosis> diagnoses);

} // namespace sn
