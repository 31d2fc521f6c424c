#include "runtime/Sim/Waves.h"

#include "runtime/Kernels/HostKernel.h"

#include <algorithm>

namespace sn::host {
namespace {

/// Whether the band's tiles run in order, and each of its calls is a scatter or too short to share.
bool isWorkForOneThread(const MergedSection &section, const Band &band) {
  if (!std::ranges::all_of(band.shared, &SharedLoop::isOrdered))
    return false;
  for (size_t member = 0; member < band.nests.size(); ++member) {
    const KernelKind kind = section.nests[band.nests[member]].kernel.kind;
    if (kind == KernelKind::Exchange ||
        (kind != KernelKind::Scatter &&
         Workers::isWorthSharing(roughCycles(section, band, member))))
      return false;
  }
  return true;
}

} // namespace

int64_t roughCycles(const MergedSection &section, const Band &band, size_t member) {
  return elementCount(band.tileSizes(section, member)) * band.tiles() / 4;
}

std::vector<Wave> formWaves(const MergedSection &section, std::span<const ArrayUses> uses,
                            std::vector<Band> bands) {
  std::vector<Wave> waves;
  // Per nest: the first wave that may read what it writes.
  std::vector<size_t> readyAt(section.nests.size());
  size_t firstOpen = 0;
  for (Band &band : bands) {
    const bool canJoin = isWorkForOneThread(section, band);
    size_t wave = canJoin ? firstOpen : waves.size();
    for (const size_t index : band.nests) {
      const Nest &nest = section.nests[index];
      for (const size_t array : std::span(nest.arrays).first(nest.kernel.inputs.size()))
        if (const std::optional<Use> writer = uses[array].writer)
          wave = std::max(wave, readyAt[writer->nest]);
    }
    for (const size_t index : band.nests)
      readyAt[index] = wave + 1;
    waves.resize(std::max(waves.size(), wave + 1));
    waves[wave].push_back(std::move(band));
    if (!canJoin)
      firstOpen = waves.size();
  }
  return waves;
}

} // namespace sn::host
