// Chooses this computer's own blocks, so that what one nest writes is still in the cache when the
// next one reads it.

#pragma once

#include "runtime/Sim/MergedSection.h"

namespace sn::host {

/// A loop that all nests of a band have. A reader needs just that block of it which the writers in
/// the band have computed.
struct SharedLoop {
  int64_t size = 1;
  int64_t block = 1;
  /// Its blocks write the same elements, so they run in order.
  bool isOrdered = false;
  /// Its number in each nest of the band.
  std::vector<size_t> loops;

  int64_t trips() const { return ceilDiv(size, block); }
};

/// Nests that run in turn on one tile, which is a block of each shared loop, and then on the next.
struct Band {
  /// In the section's order.
  std::vector<size_t> nests;
  /// Only those with several blocks.
  std::vector<SharedLoop> shared;

  int64_t tiles() const;
  /// The sizes of the loops of the band's nest number `member`, in the first tile.
  Shape tileSizes(const MergedSection &section, size_t member) const;
  /// Whether only the band uses the array, so that one tile of it is enough.
  bool holds(const Array &array, const ArrayUses &uses) const;
};

/// Each nest is in one band, and comes after those whose arrays it reads. The bands do not depend
/// on the number of threads.
std::vector<Band> formBands(const MergedSection &section, std::span<const ArrayUses> uses);

/// The dimension of `reader` that lies in memory just as dimension `dim` of `writer` does.
std::optional<size_t> findSameDim(const Access &writer, size_t dim, const Access &reader);

} // namespace sn::host
