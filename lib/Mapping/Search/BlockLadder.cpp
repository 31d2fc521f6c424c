#include "lib/Mapping/Search/BlockLadder.h"

#include <algorithm>

namespace sn {
namespace {

/// Every number of trips up to this is tried, whether it divides the axis or not.
constexpr int64_t fewTrips = 8;
/// Divisors are looked for up to this, with their partners.
constexpr int64_t largestTrialDivisor = 256;

} // namespace

Shape blockLadder(int64_t size, const Arch::Pcu &pcu) {
  Shape blocks;
  for (int64_t trips = 1; trips <= std::min(size, largestTrialDivisor); ++trips)
    if (size % trips == 0)
      blocks.insert(blocks.end(), {trips, size / trips});
    else if (trips <= fewTrips)
      blocks.push_back(ceilDiv(size, trips));
  for (const int64_t base : {int64_t{1}, int64_t{3}, pcu.stages, 3 * pcu.stages, 2 * pcu.lanes})
    for (int64_t block = base; block < size; block *= 2)
      if (roundUp(size, block) - size <= size / 12)
        blocks.push_back(block);
  std::ranges::sort(blocks, std::greater());
  blocks.erase(std::ranges::unique(blocks).begin(), blocks.end());
  return blocks;
}

} // namespace sn
