#pragma once

#include "runtime/Arch/Arch.h"
#include "runtime/Base/Shape.h"

namespace sn {

/// The blocks worth trying along an axis of `size`, from `size` down to 1: those that divide it or
/// fill the sides of a PCU's array, and leave little of the last block empty.
Shape blockLadder(int64_t size, const Arch::Pcu &pcu);

} // namespace sn
