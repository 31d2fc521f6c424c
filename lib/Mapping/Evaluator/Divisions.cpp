#include "lib/Mapping/Evaluator/Divisions.h"

#include "runtime/Base/Real.h"

#include <cmath>

namespace sn {
namespace {

/// Shares that interleave with all others count as this much larger, since they crowd the links.
constexpr double interleavingCost = 0.15;

/// A division of the loops so far.
struct Partial {
  int64_t parts = 1;
  int64_t volume = 1;
  /// The runs of addresses within which its shares interleave.
  int64_t runs = 1;
  double cost = HUGE_VAL;
  /// The division of the earlier loops that it continues, and the parts of the latest.
  size_t outer = 0;
  int64_t ofLoop = 1;
};

std::vector<Partial> divideNext(std::span<const Partial> front, int64_t size, int64_t mostParts) {
  std::vector<Partial> byParts(
      static_cast<size_t>(std::min(mostParts, front.back().parts * std::min(size, mostParts))) + 1);
  for (size_t index = 0; index < front.size(); ++index) {
    const Partial &outer = front[index];
    for (int64_t parts = 1; parts * outer.parts <= mostParts;) {
      const int64_t share = ceilDiv(size, parts);
      Partial next{parts * outer.parts, share * outer.volume,
                   outer.volume == 1 ? parts * outer.runs : outer.runs};
      next.cost =
          real(next.volume) * (1 + interleavingCost * (1 - real(next.runs) / real(next.parts)));
      next.outer = index;
      next.ofLoop = parts;
      if (Partial &best = byParts[static_cast<size_t>(next.parts)]; next.cost <= best.cost)
        best = next;
      if (share == 1)
        break;
      parts = ceilDiv(size, share - 1);
    }
  }
  double leastCost = HUGE_VAL;
  int64_t leastVolume = INT64_MAX;
  std::erase_if(byParts, [&](const Partial &partial) {
    if (partial.cost >= leastCost && (std::isinf(partial.cost) || partial.volume >= leastVolume))
      return true;
    leastCost = std::min(leastCost, partial.cost);
    leastVolume = std::min(leastVolume, partial.volume);
    return false;
  });
  return byParts;
}

} // namespace

std::vector<Division> findDivisions(std::span<const int64_t> box, int64_t mostParts) {
  std::vector<std::vector<Partial>> fronts{{Partial()}};
  for (const int64_t size : box)
    fronts.push_back(divideNext(fronts.back(), size, mostParts));
  std::vector<Division> divisions;
  for (const Partial &whole : fronts.back()) {
    Division &division =
        divisions.emplace_back(Division{whole.parts, whole.volume, Shape(box.size())});
    const Partial *partial = &whole;
    for (size_t loop = box.size(); loop-- > 0; partial = &fronts[loop][partial->outer])
      division.perLoop[loop] = partial->ofLoop;
  }
  return divisions;
}

} // namespace sn
