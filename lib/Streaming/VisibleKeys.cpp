#include "lib/Streaming/VisibleKeys.h"

#include "dialects/Graph/ScalarRegion.h"
#include "lib/Streaming/Support.h"

#include <cmath>

using namespace mlir;

namespace sn::streaming {
namespace {

constexpr Bounds::Number infinity = std::numeric_limits<Bounds::Number>::infinity();
constexpr Bounds zero{0, 0};
constexpr Bounds nothing{infinity, -infinity};

/// A finite mask hides a key only from scores that it outweighs. With these limits, a type's least
/// value and -1e9 do, and -1e4 does not. Nothing is assumed where there is no softmax.
Bounds::Number largestScoreIn(const ScoreRegion &region) {
  bool hasPowers = false;
  bool hasHalves = false;
  for (Operation *member : llvm::make_first_range(region.members())) {
    hasHalves |= graph::dtypeOf(member->getResult(0)) == DType::F16;
    if (auto map = dyn_cast<graph::MapOp>(member); map && !hasPowers)
      hasPowers = llvm::any_of(graph::programOf(map.getBody()).instructions,
                               [](const Instruction &each) { return each.opcode == Opcode::Exp; });
  }
  if (!hasPowers)
    return infinity;
  return hasHalves ? 0x1p13 : 0x1p24;
}

} // namespace

VisibleKeys::VisibleKeys(const ScoreRegion &region, ConstantBounds &constants)
    : region(region), bounds(constants, largestScoreIn(region)) {
  for (const auto &[member, division] : region.members())
    addDemands(member, division);
}

void VisibleKeys::addDemands(Operation *member, const Division &division) {
  Demand inputs{.allowed = zero};
  for (OpOperand &operand : member->getOpOperands())
    if (const ScoreDims scoreDims = division.ofOperand(operand); scoreDims.isSquare())
      inputs.tensors.emplace_back(operand.get(), scoreDims);
  for (OpResult result : member->getResults()) {
    const ScoreDims scoreDims = division.ofResult(result);
    auto staysInside = [&](OpOperand &use) { return region.staysInside(use); };
    if (scoreDims.isSquare() && !llvm::all_of(result.getUses(), staysInside))
      demands.push_back({{{result, scoreDims}}, zero});
  }
  const ScoreDims kept = division.ofResult(member->getResult(0));
  if (inputs.tensors.empty() || kept.isSquare())
    return;
  if (auto reduce = dyn_cast<graph::ReduceOp>(member))
    inputs.allowed = allowedBy(reduce, kept.query.has_value());
  demands.push_back(std::move(inputs));
}

Bounds VisibleKeys::allowedBy(graph::ReduceOp reduce, bool isAlongKeys) {
  if (combinesBy(reduce, Opcode::Add))
    return zero;
  if (!isAlongKeys || !combinesBy(reduce, Opcode::Max))
    return nothing;
  const Value peak = reduce.getResult(0);
  const Bounds::Number least = bounds.of(peak, wholeBoxOf(peak)).low;
  if (std::isfinite(least) || hidden)
    return {-infinity, std::nextafter(least, -infinity)};
  hidden = findHiddenRows(reduce);
  if (!hidden)
    return {-infinity, -infinity};
  bounds.assume(peak, bounds.ofVisiblePeak());
  return {hidden->score, hidden->score};
}

std::optional<HiddenRows> VisibleKeys::findHiddenRows(graph::ReduceOp peak) {
  const Value scores = peak.getOperand(0);
  const Bounds::Number least = bounds.of(scores, wholeBoxOf(scores)).low;
  if (!std::isfinite(least))
    return std::nullopt;
  for (Operation *member : llvm::make_first_range(region.members()))
    if (auto mixing = dyn_cast<graph::ContractOp>(member))
      if (std::optional<Attention> attention = matchAttention(mixing);
          attention && attention->peaks == peak.getResult(0))
        return HiddenRows{std::move(*attention), static_cast<float>(least)};
  return std::nullopt;
}

bool VisibleKeys::maySkip(Range queries, Range keys) {
  return llvm::all_of(demands, [&](const Demand &demand) {
    return llvm::any_of(demand.tensors, [&](const std::pair<Value, ScoreDims> &tensor) {
      const Bounds found =
          bounds.of(tensor.first, tensor.second.boxOf(tensor.first, queries, keys));
      return found.low >= demand.allowed.low && found.high <= demand.allowed.high;
    });
  });
}

Range VisibleKeys::of(Range queries, int64_t step) {
  const int64_t keys = region.keyCount();
  // The most steps, fewer than `limit`, for which `holds` is true. Most often there are none.
  auto findMost = [](int64_t limit, auto holds) -> int64_t {
    if (limit <= 1 || !holds(1))
      return 0;
    const auto counts = llvm::seq<int64_t>(2, limit);
    return 1 + (llvm::partition_point(counts, holds) - counts.begin());
  };
  const int64_t steps = ceilDiv(keys, step);
  const int64_t end = steps - findMost(steps, [&](int64_t count) {
                        return maySkip(queries, {(steps - count) * step, keys});
                      });
  const int64_t begin =
      findMost(end, [&](int64_t count) { return maySkip(queries, {0, count * step}); });
  return {begin * step, std::min(end * step, keys)};
}

} // namespace sn::streaming
