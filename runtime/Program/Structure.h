#pragma once

#include "runtime/Program/Program.h"

namespace sn {

/// Says why the program is ill-formed, if it is. In a well-formed one the chip is valid, every
/// index names something, every kernel is well-formed, every site is on the mesh, counters lie
/// within their blocks, and every region lies in its memory and holds what is kept there. Whether
/// the units and routes fit the hardware is a matter of legality instead.
std::optional<std::string> findDefect(const Program &program);

} // namespace sn
