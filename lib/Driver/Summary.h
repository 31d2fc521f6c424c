#pragma once

#include "runtime/Program/Program.h"

#include <string>

namespace sn {

inline constexpr int64_t summaryFormatVersion = 1;

/// What the compiler knows of a program beyond what its PEF holds.
struct CompilerFindings {
  /// Per section.
  std::vector<int64_t> expectedCycles;
};

/// The text of `NAME.compile.json`.
std::string formatSummary(const Program &program, const CompilerFindings &findings);

} // namespace sn
