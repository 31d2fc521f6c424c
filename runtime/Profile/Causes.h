// The causes of a gap and the resources of a what-if, for people and for files.

#pragma once

#include "runtime/Profile/Report.h"

namespace sn {

/// More of a resource helps if twice as much saves this share of a section's time, in percent.
inline constexpr double helpfulPercent = 5;

inline constexpr std::string_view meaningOfBound = "Contractions at peak, or the least traffic";

/// The keys in files.
std::string_view nameOf(Cause cause);
std::string_view nameOf(Resource resource);

/// Such as `fill and drain`.
std::string titleOf(Cause cause);
std::string_view meaningOf(Cause cause);
/// What doubling the resource means, such as `links twice as wide`.
std::string_view describeDoubling(Resource resource);

/// What a firing that waits for the resource is booked to, if anything.
std::optional<Limit> limitOf(Resource resource);
/// Compute and memory have none, as they make the bound.
std::optional<Cause> causeOf(Limit limit);

/// Those that cost anything, with their seconds, largest first.
std::vector<std::pair<Cause, double>> largestCauses(const Explanation &explained);
/// With the seconds that are left, largest gain first.
std::vector<std::pair<Resource, double>> bestResources(const Explanation &explained);

/// Tables for a step or a section that takes `seconds`, each after an empty line. They are empty if
/// the report lacks their figures.
std::string formatGap(const Explanation &explained, double seconds);
std::string formatWhatIf(const Explanation &explained, double seconds);

} // namespace sn
