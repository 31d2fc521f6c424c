#pragma once

#include "llvm/ADT/StringRef.h"

namespace sn::upstream {

/// A string, on a `graph.constant`: the name of the weight that it is to become.
inline constexpr llvm::StringLiteral weightAttrName = "import.weight";

} // namespace sn::upstream
