#pragma once

#include "runtime/Profile/Report.h"

namespace sn {

/// The step in Chrome's Trace Event format, which Perfetto opens. One track has the launches and
/// their phases, and each stage has a track for the firings that the report lists.
std::string formatTrace(const Report &report);

} // namespace sn
