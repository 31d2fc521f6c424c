// How fast a PCU works on each type. The mapper and the simulator both read this table.

#pragma once

#include "runtime/Arch/Arch.h"
#include "runtime/Base/DType.h"

namespace sn {

/// The type in which the chip multiplies these factors: its fastest one that holds both. The result
/// is `F64`, `F32`, `BF16`, `I8`, or `F8E4M3FN` for any FP8.
DType productTypeOf(const Arch::Pcu &pcu, DType left, DType right);
/// Of a contraction in that type, relative to one in BF16.
double productRate(const Arch::Pcu &pcu, DType left, DType right);

/// Of a map or a reduction that computes in `F64`, relative to one that does not.
inline double doubleRate(const Arch::Pcu &pcu) { return pcu.fp64Rate / pcu.fp32Rate; }

} // namespace sn
