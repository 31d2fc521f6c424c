// The time of many overlapping iterations, from a simulation of the first few.

#pragma once

#include "runtime/Sim/Timing.h"

#include <functional>

namespace sn {

/// Calls `simulate` with a growing count of iterations, until those end at an even pace. Then adds
/// the remaining iterations at that pace.
SectionTiming extrapolateIterations(const TimingProblem &problem,
                                    const std::function<SectionTiming(int64_t)> &simulate);

} // namespace sn
