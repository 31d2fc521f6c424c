// The tables of a tuning run, with the vendor's columns first.

#pragma once

#include "runtime/Profile/Measurement.h"
#include "runtime/Profile/Sheet.h"

namespace sn {

/// Host against device.
Sheet hostSheet(const Measurement &measurement);
/// The others of the whole step: `section`, `launch`, `source`, `pcie`, `tensor`, `python`,
/// `gap`, `what_if`, `chip` and `transfer`.
std::vector<Sheet> stepSheets(const Measurement &measurement);

/// One section's rows of `stage`, `bandwidth`, `paths`, `stalls`, `ddr`, `links` and `stack`.
std::vector<Sheet> sectionSheets(const Measurement &measurement, const SectionReport &section);
/// The same sheets without any row.
std::vector<Sheet> emptySectionSheets();

/// Each stage's row, with those of its stalls under it.
Sheet nestStalls(const Sheet &stages, const Sheet &stalls);

} // namespace sn
