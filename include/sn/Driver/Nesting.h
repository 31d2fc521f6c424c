// MLIR's parser, printer and walks all recurse, and set no limit of their own.

#pragma once

#include <string_view>

namespace sn {

/// Throws `Error` if this text or bytecode could overflow the stack, with the line for a text.
/// Whether it is otherwise right is left to the parser.
void checkNesting(std::string_view content, std::string_view file);

} // namespace sn
