#pragma once

#include "runtime/Tune/Workload.h"

namespace sn {

/// Tries every combination of the swept parameters, writes `sweep.csv`, and returns a table for a
/// terminal. It takes over the finished points of an interrupted sweep of the same configuration.
/// A point that fails is a row with its error; it throws only if all do.
std::string runSweep(const Workload &workload);

} // namespace sn
