// What a section sends between chips, for reports.

#pragma once

#include "runtime/Program/Program.h"

namespace sn {

struct Collective {
  /// `all_reduce`, `all_gather`, `reduce_scatter` or `all_to_all`.
  std::string kind;
  /// What one chip receives in one call of the section.
  int64_t bytes = 0;

  auto operator<=>(const Collective &) const = default;
};

/// One per exchange, in the order of the stages.
std::vector<Collective> findCollectives(const Section &section);

} // namespace sn
