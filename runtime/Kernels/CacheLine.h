#pragma once

#include <cstdint>

namespace sn::kernels {

inline constexpr int64_t cacheLineBytes = 64;
inline constexpr int64_t floatsPerLine = cacheLineBytes / sizeof(float);

} // namespace sn::kernels
