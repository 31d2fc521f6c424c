// What this process may use of the computer that it runs on.

#pragma once

#include <cstdint>

namespace sn {

/// The cores that the process may be scheduled on.
int availableCores();

/// The computer's memory, or its container's limit if that is less.
int64_t memoryLimitBytes();

} // namespace sn
