// The ways to run one call of a contraction.

#pragma once

#include "runtime/Kernels/ContractPlan.h"
#include "runtime/Kernels/Epilogue.h"
#include "runtime/Kernels/PackedWeight.h"
#include "runtime/Kernels/ProductRoutines.h"

namespace sn::kernels {

struct Contraction {
  const LoopNest &nest;
  ContractPlan plan;
  const HostCall &call;
  const Epilogue &epilogue;
  const ProductRoutines &routines;
  Workers::State &pool;
  /// Integers are multiplied as floats, which add up so many of their products exactly.
  int64_t maxDepth;

  /// What keeps the factor packed, if anything does.
  PackedWeight *keeperOf(const Operand *factor) const {
    return call.inputs[factor - nest.inputs.data()].keeper;
  }
  /// Says that the call reads the factor where it lies.
  void readsInPlace(const Operand *factor) const;
  /// Whether the epilogue reads what the output replaces.
  bool overwritesInput() const;
  /// For all of `right`, in blocks of `tiling`. The ways to pack differ in their `variant`.
  PackedWeight::Request requestFor(const Tiling &tiling, int64_t variant,
                                   int64_t packedBytes) const;
  /// Into how many parts the threads should divide the call.
  int64_t parts() const;
  /// How many threads get a part.
  int64_t threads() const;
};

/// For the methods `Tiled` and `Lanewise`.
void multiplyInTiles(const Contraction &contraction);
/// For the methods `ScaledRows` and `Dots`.
void multiplyStreaming(const Contraction &contraction);
/// Takes a plan from `groupDims`. False unless the call is a 3 by 3 convolution that gains by it,
/// and all its sums are finite. The output may then hold anything.
bool tryWinograd(const Contraction &contraction);

} // namespace sn::kernels
