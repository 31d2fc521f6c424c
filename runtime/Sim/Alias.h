#pragma once

#include <compare>
#include <cstddef>
#include <optional>
#include <vector>

namespace sn {

/// How an argument of a launch shares memory with others, where either is written.
struct Alias {
  bool isShared = false;
  /// The first of the arguments that share, if all have exactly the same region.
  std::optional<size_t> first;

  auto operator<=>(const Alias &) const = default;
};

/// Per argument.
using Aliases = std::vector<Alias>;

} // namespace sn
