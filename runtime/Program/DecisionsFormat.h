// What the compiler and `sambatune`, which both write files for `--mac-human-decision`, agree on.

#pragma once

#include <cstdint>

namespace sn {

inline constexpr int64_t decisionsFormatVersion = 1;

} // namespace sn
