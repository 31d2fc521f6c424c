// MLIR's parser, printer and walks all recurse, and set no limit of their own.

#pragma once

#include <string_view>

namespace sn {

/// Throws `Error`, with the line, if this text of IR could overflow the stack. Whether its syntax
/// is right is left to the parser. Bytecode is refused, since only reading it shows its depth.
void checkNesting(std::string_view text, std::string_view file);

} // namespace sn
