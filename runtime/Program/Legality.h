// Whether a chip can hold a program as it is configured. It shares no code with the solvers whose
// results it checks, and trusts nothing: the loader runs it on every PEF.

#pragma once

#include "runtime/Program/Program.h"

namespace sn {

/// The rules that the section breaks; empty if it is legal. Units are checked before routes, and
/// only the first few violations are listed.
std::vector<std::string> findViolations(const Fabric &fabric, const Section &section);

/// The same for every section, and then for the launches and the memory map.
std::vector<std::string> findViolations(const Program &program);

} // namespace sn
