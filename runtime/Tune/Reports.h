#pragma once

#include "runtime/Profile/Insights.h"
#include "runtime/Tune/Workload.h"

namespace sn {

/// Writes the files of `docs/reference/tuning-reports.md`, from what `workload` has simulated.
void writeReports(const Workload &workload, const Insights &insights);
/// Only `summary.json`, which changes once there is advice.
void writeInsights(const RunFolder &run, const Insights &insights);

} // namespace sn
