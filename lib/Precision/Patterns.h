// The tests by which an override picks its operators.

#pragma once

#include "sn/Precision/Policy.h"

namespace sn::precision {

/// `*` in the pattern stands for any text.
bool matchesPattern(std::string_view pattern, std::string_view text);

struct SourceRange {
  std::string_view file;
  int64_t firstLine = 0;
  int64_t lastLine = 0;
};

/// From `file.py:line` or `file.py:first-last`.
std::optional<SourceRange> parseSourceRange(std::string_view text);

} // namespace sn::precision
