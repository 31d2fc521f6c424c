#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sn {

/// OpenRDU's release, such as `0.1.0`.
std::string_view version();

/// Says why a file of format version `found` cannot be read, unless that is from 1 to `newest`.
std::optional<std::string> findVersionDefect(std::string_view found, int64_t newest);

/// Throws that defect at its place. `found` is a `JsonView` or a `YamlNode`.
template <typename Node>
void checkFormatVersion(const Node &found, int64_t newest) {
  if (const auto defect = findVersionDefect(std::to_string(found.integer()), newest))
    found.fail(*defect);
}

} // namespace sn
