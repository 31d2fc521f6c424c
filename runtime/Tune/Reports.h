#pragma once

#include "runtime/Tune/Measurement.h"

namespace sn {

/// Writes the CSV files and the workbook that `docs/tuning.md` lists.
void writeReports(const Measurement &measurement, const Path &folder);

} // namespace sn
