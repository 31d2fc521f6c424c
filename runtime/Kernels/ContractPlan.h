// Sees a contraction as a batch of matrix products, as GETT does (Springer and Bientinesi, 2018),
// and chooses how to multiply them.

#pragma once

#include "runtime/Kernels/LoopNest.h"
#include "runtime/Kernels/ProductRoutines.h"

namespace sn::kernels {

enum class ContractMethod : uint8_t {
  /// Packs `right` and multiplies in register tiles.
  Tiled,
  /// Few rows, and `right` read where it is: along its columns, or along the depth.
  ScaledRows,
  Dots,
  /// The matrices are too small to vectorise within, so it runs as a reduction.
  Elementwise,
};

/// `out[batch][rows][columns] = left[batch][rows][depth] * right[batch][depth][columns]`, where
/// each index stands for any number of the nest's dimensions. Vectors run along the columns.
struct ContractPlan {
  ContractMethod method = ContractMethod::Tiled;
  const Operand *left = nullptr;
  const Operand *right = nullptr;
  Range batch;
  Range rows;
  Range columns;
  Range depth;
};

/// Reorders the loaded `nest`. The plan does not depend on the number of threads.
ContractPlan planContraction(LoopNest &nest);

/// Cuts the product into blocks for the caches, and further until `threads` can share them evenly.
/// Only the cut of the depth bears on the result, and `threads` does not change that.
Tiling tileContraction(const Box &box, const ContractPlan &plan, const ProductRoutines &routines,
                       int64_t threads);

/// The stride between the rows of `operand` as a matrix over `outer` and `inner`, if it is one:
/// unguarded within `box`, and with contiguous rows.
std::optional<int64_t> matrixStride(const Box &box, const Operand &operand, Range outer,
                                    Range inner);

} // namespace sn::kernels
