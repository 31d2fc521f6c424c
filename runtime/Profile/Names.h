// How reports spell the parts of a program.

#pragma once

#include "runtime/Arch/Fabric.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"

#include <array>

namespace sn {

inline std::string_view compassName(Direction direction) {
  constexpr std::array names{"north", "east", "south", "west"};
  return names[static_cast<size_t>(direction)];
}

/// The section, of a program or of a report, that the user named with `--section`.
template <typename AnySection>
const AnySection &findSection(const std::vector<AnySection> &sections, std::string_view name) {
  std::vector<std::string> names;
  for (const AnySection &section : sections) {
    if (section.name == name)
      return section;
    names.push_back(section.name);
  }
  std::string hint = didYouMean(name, names);
  fail("there is no section {}{}", quote(name),
       hint.empty() ? "; leave out --section to list them" : hint);
}

} // namespace sn
