// Proofs that a stage may address a whole array directly, in place of a buffer's slots.

#pragma once

#include "runtime/Sim/Bounds.h"

namespace sn {

/// One side of a buffer: an on-chip access, with its stage's loops cut to their extents.
struct SlotUser {
  std::span<const Loop> loops;
  const Access &access;
};

/// `transfer` copies between slots and `array`, as a load or a store does. Gives the indices in
/// `array` of each element that `user` touches in the same buffer, if they are affine and every
/// such element is provably one that the transfer copies. The transfer's own bounds then cover it.
std::optional<std::vector<BlockAffine>> viewThrough(const SlotUser &transfer, const Access &array,
                                                    const SlotUser &user);

} // namespace sn
