// How a primitive can be divided, after the sharding rules of OpenXLA's Shardy.

#pragma once

#include "llvm/ADT/SmallVector.h"

#include <cstdint>
#include <optional>

namespace sn::graph {

/// Cuts each of its dimensions into `size` equal, contiguous parts. Part `i` of a result needs only
/// part `i` of the operands that have the factor, and the whole of the others.
struct Factor {
  int64_t size = 1;
  /// No result has it: each part gives a partial result, and those are combined.
  bool reduced = false;
};

/// Per dimension, an index into `Factors::factors`, or nothing if the dimension must stay whole.
using DimFactors = llvm::SmallVector<std::optional<size_t>, 4>;

struct Factors {
  llvm::SmallVector<Factor> factors;
  llvm::SmallVector<DimFactors, 2> operands;
  llvm::SmallVector<DimFactors, 1> results;
};

} // namespace sn::graph
