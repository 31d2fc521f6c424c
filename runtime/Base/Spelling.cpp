#include "runtime/Base/Spelling.h"

#include "runtime/Base/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace sn {
namespace {

/// Insertions, deletions, replacements and swaps of neighbours, ignoring case.
size_t editDistance(std::string_view from, std::string_view to) {
  auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(from[i - 1])) ==
           std::tolower(static_cast<unsigned char>(to[j - 1]));
  };
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  std::vector<size_t> twoAbove = row;
  for (size_t i = 1; i <= from.size(); ++i) {
    twoAbove.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
        row[j] = std::min(row[j], twoAbove[j - 2] + 1);
    }
  }
  return row.back();
}

} // namespace

std::optional<std::string> nearestName(std::string_view name,
                                       std::span<const std::string> candidates) {
  constexpr size_t longestName = 256;
  if (name.size() > longestName)
    return std::nullopt;
  std::optional<std::string> nearest;
  size_t limit = std::max<size_t>(name.size() / 3, 1) + 1;
  for (const std::string &candidate : candidates) {
    if (candidate.size() >= name.size() + limit)
      continue;
    if (const size_t distance = editDistance(name, candidate); distance < limit) {
      limit = distance;
      nearest = candidate;
    }
  }
  if (nearest || name.size() < 3)
    return nearest;
  // Perhaps a prefix or a unit was left out.
  for (const std::string &candidate : candidates)
    if (candidate.starts_with(name) || candidate.ends_with(name))
      return candidate;
  return std::nullopt;
}

std::string didYouMean(std::string_view name, std::span<const std::string> candidates) {
  const std::optional<std::string> nearest = nearestName(name, candidates);
  return nearest ? fmt::format("; did you mean {}?", quote(*nearest)) : "";
}

} // namespace sn
