// Marks the results of a model's function that are not the tensors which the model returns. They
// come after those, and the `tile.output` of each has the same attribute.

#pragma once

#include "llvm/ADT/StringRef.h"

namespace sn::graph {

/// A string, in place of a name. The result is one element, and a step in which it is zero fails
/// with this message.
inline constexpr llvm::StringLiteral checkAttrName = "graph.check";
/// A unit attribute. The host reads the result only by its name; see `Graph::sideOutputs`.
inline constexpr llvm::StringLiteral sideOutputAttrName = "graph.side_output";

} // namespace sn::graph
