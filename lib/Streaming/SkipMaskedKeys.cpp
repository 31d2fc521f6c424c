// Finds the attentions whose masks hide whole blocks, and chooses their bands.

#include "lib/Streaming/BandCost.h"
#include "lib/Streaming/Support.h"
#include "lib/Streaming/VisibleKeys.h"
#include "sn/Streaming/MaskedWork.h"
#include "sn/Streaming/Passes.h"

#include <bit>
#include <cmath>
#include <list>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_SKIPMASKEDKEYSPASS
#include "sn/Streaming/Passes.h.inc"

namespace {

using namespace streaming;
using Bands = SmallVector<Band>;

constexpr int64_t mostBands = 32;
constexpr int64_t typicalBands = 8;
/// Of the step's time. Mappings differ by more, and bands take longer to compile.
constexpr double leastGain = 0.01;

/// A smaller block of queries or keys would leave multipliers unused.
int64_t leastStepOn(const Arch &arch) { return 2 * arch.pcu.lanes; }

struct MaskedRegion {
  MaskedRegion(ScoreRegion found, ConstantBounds &constants, int64_t leastStep)
      : region(std::move(found)), visible(region, constants), leastStep(leastStep) {}

  /// At most `count` bands of one height, but for the last.
  Bands divide(int64_t count) {
    const int64_t queries = region.queryCount();
    const int64_t height = std::max(leastStep, ceilDiv(queries, count));
    // Keys are then cut where they divide into even blocks.
    const auto step =
        std::max(leastStep, static_cast<int64_t>(std::bit_floor<uint64_t>(height)) / 4);
    Bands divided;
    for (int64_t begin = 0; begin < queries; begin += height) {
      const Range rows{begin, std::min(begin + height, queries)};
      divided.push_back({rows, visible.of(rows, step)});
    }
    return divided;
  }

  /// Doubles the bands until that loses, once it has begun to gain.
  void chooseBands(const BandCost &cost) {
    const Band whole{{0, region.queryCount()}, {0, region.keyCount()}};
    double least = (1 - leastGain) * cost.cyclesWith(region, whole);
    for (int64_t count = 1; count <= mostBands; count *= 2) {
      Bands divided = divide(count);
      if (const double cycles = cost.cyclesWith(region, divided); cycles < least) {
        least = cycles;
        bands = std::move(divided);
      } else if (bands.size() > 1) {
        return;
      }
    }
  }

  ScoreRegion region;
  VisibleKeys visible;
  int64_t leastStep;
  /// None if it stays whole.
  Bands bands;
};

/// Bands of scores that are only stored would gain less than joining them costs.
bool isSummed(const ScoreRegion &region) {
  return llvm::any_of(region.members(), [](const auto &member) {
    return isa<graph::ContractOp>(member.first) &&
           !member.second.ofResult(member.first->getResult(0)).isSquare();
  });
}

struct SkipMaskedKeysPass : impl::SkipMaskedKeysPassBase<SkipMaskedKeysPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(rewriteFunctions(getOperation(), [&](Block &block, const flow::Target &target) {
          skipIn(block, target);
        })))
      signalPassFailure();
  }

  void skipIn(Block &block, const flow::Target &target) const {
    BandCost cost(block, target);
    ConstantBounds constants;
    // A backward pass's proof may need its forward pass as it was, so all proofs come first.
    std::list<MaskedRegion> found = findMaskedRegions(block, target.arch, cost, constants);
    for (MaskedRegion &masked : found) {
      if (bandCount > 0)
        masked.bands = masked.divide(bandCount);
      else
        masked.chooseBands(cost);
    }
    for (const MaskedRegion &masked : found)
      carryOut(masked, cost);
  }

  std::list<MaskedRegion> findMaskedRegions(Block &block, const Arch &arch, BandCost &cost,
                                            ConstantBounds &constants) const {
    std::list<MaskedRegion> found;
    DenseSet<Operation *> seen;
    DenseSet<Operation *> taken;
    for (graph::ContractOp product : block.getOps<graph::ContractOp>()) {
      std::optional<ScoreRegion> region =
          seen.contains(product) ? std::nullopt : ScoreRegion::around(product, seen);
      if (!region || !isSummed(*region) || (bandCount == 0 && !cost.mayPay(*region)) ||
          llvm::any_of(region->members(), [&](auto &each) { return taken.contains(each.first); }))
        continue;
      MaskedRegion &masked =
          found.emplace_back(std::move(*region), constants, bandCount > 0 ? 1 : leastStepOn(arch));
      if (shareOf(masked.region,
                  masked.divide(bandCount > 0 ? bandCount.getValue() : typicalBands)) == 1) {
        found.pop_back();
        continue;
      }
      taken.insert_range(llvm::make_first_range(masked.region.members()));
      cost.add(masked.region);
    }
    return found;
  }

  void carryOut(const MaskedRegion &masked, const BandCost &cost) const {
    const ScoreRegion &region = masked.region;
    const Bands &bands = masked.bands;
    const Location location = region.members().front().first->getLoc();
    if (bands.empty()) {
      if (explain)
        emitRemark(location) << "attention computes its masked scores too: bands of queries would "
                                "add more time than they save";
      return;
    }
    if (const std::optional<HiddenRows> &hidden = masked.visible.hiddenRows())
      averageHiddenRows(*hidden);
    if (bands.size() > 1 && cost.sectionsOf(region, std::ssize(bands)) <= 1)
      loadKeysOnce(region);
    divideIntoBands(region, bands);
    if (explain)
      emitRemark(location) << "attention skips masked keys: it computes "
                           << std::lround(100 * shareOf(region, bands)) << "% of its scores, in "
                           << bands.size() << (bands.size() == 1 ? " band" : " bands")
                           << " of queries";
  }
};

} // namespace

std::vector<MaskedWork> streaming::findMaskedWork(graph::ContractOp product, const Arch &arch) {
  DenseSet<Operation *> seen;
  std::optional<ScoreRegion> region = ScoreRegion::around(product, seen);
  if (!region || !isSummed(*region))
    return {};
  ConstantBounds constants;
  MaskedRegion masked(std::move(*region), constants, leastStepOn(arch));
  const double share = shareOf(masked.region, masked.divide(typicalBands));
  std::vector<MaskedWork> work;
  for (const auto &[member, division] : masked.region.members())
    if (const auto [query, key] = division.scoreDims; query && key && share < 1)
      work.push_back({member, *query, *key, share});
  return work;
}

} // namespace sn
