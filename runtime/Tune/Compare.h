#pragma once

#include "runtime/Base/Files.h"

namespace sn {

/// What changed between two run folders: in all, by section and by source line.
std::string compareRuns(const Path &before, const Path &after);

} // namespace sn
