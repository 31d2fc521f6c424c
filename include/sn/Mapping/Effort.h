#pragma once

#include <cstdint>

namespace sn {

/// How many mappings of a section are tried on the simulator. Each tries all that a lower one does.
enum class Effort : uint8_t { Fast, Normal, Best };

} // namespace sn
