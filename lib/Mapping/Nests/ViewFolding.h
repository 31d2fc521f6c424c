// Follows an element of a view back to the tensor that stores it.

#pragma once

#include "lib/Mapping/Nests/LoopSpace.h"

#include "mlir/IR/Value.h"

namespace sn {

/// An index per dimension.
using Point = std::vector<Affine>;

/// The element of `value` at `point`, where all guards hold.
struct Element {
  mlir::Value value;
  Point point;
  std::vector<Guard> guards;
  /// What it is elsewhere; unset if that is never used.
  std::optional<Scalar> fill;

  /// Adds the guard unless it always holds or is there already.
  void guard(const LoopSpace &space, const Affine &index, int64_t size);
};

/// Restates `element` in terms of the operand of the view that defines it. Returns false, and
/// leaves it alone, if that takes more than affine indices and one fill.
bool foldView(Element &element, LoopSpace &space);

} // namespace sn
