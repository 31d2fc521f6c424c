// The names by which patterns know operators.

#pragma once

#include "sn/Fusion/OperatorGraph.h"
#include "sn/Fusion/Rules.h"

namespace sn::fusion {

/// The values of `op_type` in the vendor's documentation and published rule files.
const std::vector<std::string> &vendorOperatorNames();

/// The node's `op_type`s, and what today's PyTorch calls them.
std::vector<std::string> tracedNamesOf(const PatternNode &node);

/// Whether a module path fits a pattern, in which `*` stands for any one part.
bool fitsModule(std::string_view pattern, std::string_view path);

/// A pattern that fits whatever either does, if they have equally many parts.
std::optional<std::string> generalizeModules(std::string_view first, std::string_view second);

} // namespace sn::fusion
