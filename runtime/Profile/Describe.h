// What `sn-run --describe` prints. The program must be well-formed.

#pragma once

#include "runtime/Program/Program.h"

namespace sn {

/// The inputs, outputs, sections and memory map.
std::string describeProgram(const Program &program);

/// The stages, units and routes of the section with this name, which the user gave.
std::string describeSection(const Program &program, std::string_view name);

} // namespace sn
