// Parts of a valid chip that keep its other parts from their rates.

#pragma once

#include "runtime/Arch/Arch.h"

#include <vector>

namespace sn {

/// Each message says which part is held up, and which key mends that.
std::vector<std::string> findMismatches(const Arch &arch);

} // namespace sn
