#pragma once

#include "runtime/Base/DType.h"

#include <cstddef>

namespace sn {

/// As `storeScalar` of `loadScalar` for each element, between types of one compute type. The result
/// is contiguous.
void convertElements(DType fromType, const std::byte *from, int64_t fromStrideBytes, int64_t count,
                     DType toType, std::byte *to);

} // namespace sn
