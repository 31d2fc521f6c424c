// A PEF's `program.json`.

#pragma once

#include "runtime/Base/Json.h"
#include "runtime/Program/Program.h"

namespace sn {

/// One JSON object, laid out for people to read.
std::string printProgram(const Program &program);

/// Checks the syntax and types only: the result may have defects.
Program parseProgram(const JsonView &json);

} // namespace sn
