#pragma once

#include "runtime/Program/Program.h"

namespace sn {

/// The first step in reading a PEF of version 1. The program has not been checked yet.
void migrateKernelsOfVersion1(Program &program);
/// The second step, for a program that has no structural defect.
void migrateVersion1(Program &program);

} // namespace sn
