// How the mapper has its best candidates tried. It cannot place, route or simulate them itself.

#pragma once

#include "dialects/Flow/Pipeline.h"
#include "runtime/Arch/Fabric.h"
#include "sn/Mapping/Effort.h"

#include <functional>

namespace sn {

/// The cycles of one call with each argument in the given memory, or nothing if the section cannot
/// be routed. It is called from several threads, and its result depends only on its arguments.
using SectionTimer =
    std::function<std::optional<double>(const Pipeline &, const Fabric &, std::span<const Memory>)>;

} // namespace sn
