// What the user has decided: `--shard`, and `tp_dim` in a fusion rule.

#pragma once

#include "lib/Partition/Plan.h"

namespace sn::partition {

/// Takes from nodes the factors that the pins rule out. Returns the nodes that must be divided;
/// a parameter among them has one factor left. Throws `Error` for a pin that cannot be met.
llvm::SmallVector<Node *> applyPins(Plan &plan, llvm::ArrayRef<std::string> pins);

/// The same for the `tp_dim` of `graph.hints`, which speaks of a forward product's weight: `Column`
/// divides its output features, `Row` those that are summed, and `None` nothing.
void applyHints(Plan &plan);

} // namespace sn::partition
