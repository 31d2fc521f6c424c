// The conditions on sizes under which a .pt2 graph is its model. A Python `if` on a dynamic size
// leaves one branch in the graph, and its condition in `guards_code`.

#pragma once

#include "lib/Import/Pt2Frame.h"

namespace sn::pt2 {

/// Throws `Error` if the bound sizes break one of the program's guards, or if one is not
/// understood. Guards are Python expressions. They are parsed as arithmetic, and nothing in them is
/// run.
void checkGuards(JsonView program, const Frame &frame, const Symbols &symbols);

} // namespace sn::pt2
