#pragma once

#include "runtime/Profile/Report.h"

namespace sn {

/// Version 1 had one limit, `network`, for links and the ports of units.
inline constexpr std::string_view version1Network = "network";

/// Completes a report of version 1, in which that limit was read as `Limit::Link`. It has no bound
/// and no gap, which only the simulator could tell.
void migrateVersion1(Report &report);

} // namespace sn
