// The one table of a chip's keys. YAML, `--arch-set`, `--print-arch` and the PEF all go through it.

#pragma once

#include "runtime/Arch/Arch.h"

#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

namespace sn {

struct ArchKey {
  /// `Timing` keys can change under a program that is already placed.
  enum Affects : uint8_t { Placement, Timing };
  using Field = std::variant<int64_t *, double *, bool *, Topology *, std::string *>;

  /// With a dot after its group, as in `pmu.capacity_kib`.
  std::string_view name;
  Field (*fieldOf)(Arch &);
  Affects affects;
  double lowest = 0;
  double highest = 1;
  /// A file may leave it out, and then means the value of `defaultsOfArch`.
  bool isOptional = false;

  /// Valid as YAML, and read back exactly. All but text is valid as JSON too.
  std::string print(Arch arch) const;
  /// Returns false, and changes nothing, unless `text` is a value that the key allows.
  [[nodiscard]] bool parse(std::string_view text, Arch &arch) const;
  /// The error for a value that the key does not allow.
  std::string complain(std::string_view found) const;
};

/// The keys of one group are adjacent.
std::span<const ArchKey> archKeys();
/// Null if there is none.
const ArchKey *findArchKey(std::string_view name);

struct ArchDefect {
  std::string message;
  /// The keys that could be changed to mend the defect.
  std::vector<std::string_view> keys;
};

/// Says why the chip is invalid, if it is. Every graph that fits its memory can be mapped onto a
/// valid chip.
std::optional<ArchDefect> findDefect(const Arch &arch);

} // namespace sn
