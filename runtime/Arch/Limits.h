#pragma once

#include <cstdint>

namespace sn {

/// In all pipeline stages together.
inline constexpr int64_t mostChipsPerProgram = 256;
inline constexpr int64_t mostMicrobatches = 1024;

inline constexpr int64_t mostReplicas = 1 << 16;

} // namespace sn
