// Chip descriptions in YAML. `docs/chips.md` explains the keys.

#pragma once

#include "runtime/Arch/Arch.h"

#include <span>
#include <vector>

namespace sn {

inline const std::string defaultArch = "sn30";

/// Loads a built-in chip or a YAML file, follows `extends`, and applies each `KEY=VALUE` of
/// `overrides`. The result is valid.
Arch loadArch(const std::string &nameOrFile, std::span<const std::string> overrides = {});

/// The same from the text of a description. Messages call it `name`.
Arch parseArch(std::string_view text, const std::string &name);

/// Applies each `KEY=VALUE` to a chip that is loaded already. The result is valid.
Arch overrideArch(Arch arch, std::span<const std::string> overrides);

/// The same chip with other rates or latencies, for a program that is already placed. Refuses a key
/// that would change the placement.
Arch overrideTiming(Arch arch, std::span<const std::string> overrides);

/// What a description means by the keys that it may leave out.
const Arch &defaultsOfArch();

struct BuiltinArch {
  std::string name;
  /// One line.
  std::string summary;
};

std::vector<BuiltinArch> builtinArchs();

/// YAML with every key, which loads as the same chip.
std::string printArch(const Arch &arch);

} // namespace sn
