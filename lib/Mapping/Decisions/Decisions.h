// The file of `--mac-human-decision`. `docs/mapping.md` describes it.

#pragma once

#include "lib/Mapping/Nests/NestGraph.h"
#include "runtime/Base/Files.h"
#include "runtime/Program/DecisionsFormat.h"

#include <array>

namespace sn {

struct Decision {
  /// Its place in the file, for messages.
  std::string place;
  /// A module path, in which `*` stands for any text. It covers submodules too, unless `nest` is
  /// given.
  std::string module;
  /// Empty for any.
  std::string opType;
  /// Counts the loop nests of that very module, from 0.
  std::optional<int64_t> nest;

  std::optional<bool> beginsSection;
  /// A block per loop, or a number of iterations per role; 0 leaves it to the compiler.
  std::vector<int64_t> blocks;
  std::array<int64_t, 4> volumes{};
  int64_t pcus = 0;
  int64_t bufferDepth = 0;

  bool coversModule(std::string_view path) const;
  /// A block per loop of the kernel. Throws `Error` if the decision does not suit its loops.
  std::vector<int64_t> blocksFor(const Kernel &kernel) const;
};

/// Nothing if the file is JSON in some other schema, such as the vendor's.
std::optional<std::vector<Decision>> readDecisions(const Path &path);
void writeDecisions(const Path &path, std::span<const Decision> decisions);

} // namespace sn
