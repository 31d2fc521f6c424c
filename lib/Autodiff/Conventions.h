// How an operator's gradient departs from that of its body: where the derivative is not defined and
// PyTorch makes a choice, and where a term is known to vanish.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace sn::autodiff {

/// Who gets the gradient when a maximum or minimum has several winners.
/// With `Bound` a constant second operand does, so that none passes, and otherwise they share.
enum class Ties : uint8_t { Share, First, Last, Bound };

struct Conventions {
  /// No gradient passes.
  bool detaches = false;
  /// Among the two operands of a scalar operation, and among the elements of a reduction.
  Ties scalarTies = Ties::Share;
  bool firstElementWins = false;
  /// The result is one element of the only operand, and all that equal it share its gradient.
  bool equalElementsShare = false;
  /// The maximum is subtracted only to keep exponentials in range, so no result depends on it.
  bool maxOnlyShifts = false;
  /// The derivative of a root is 0 at 0, as that of a norm is.
  bool rootIsFlatAtZero = false;
  /// A row of a gathered table that is not trained.
  std::optional<int64_t> paddingRow;
  /// Each gathered row's gradient is divided by how often the row is read.
  bool averagesRows = false;
};

/// `givesPositions` tells `max(x, dim)`, whose position names one winner, from `max(x)`.
Conventions conventionsOf(std::string_view opType, bool givesPositions);

} // namespace sn::autodiff
