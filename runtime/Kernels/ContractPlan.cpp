#include "runtime/Kernels/ContractPlan.h"

#include <algorithm>
#include <cstdlib>

namespace sn::kernels {
namespace {

enum Group : uint8_t { FirstOnly, SecondOnly, Depth, Batch };

/// Up to this many rows, reading `right` takes longer than the arithmetic.
constexpr int64_t maxStreamingRows = 8;
constexpr int64_t leastMultiplyAddsPerMatrix = 256;
constexpr int64_t leastRunLength = 4;

ContractPlan planOfGroups(const LoopNest &nest) {
  return {.left = nest.inputs.data(),
          .right = &nest.inputs[1],
          .batch = nest.dimsOf(Batch),
          .rows = nest.dimsOf(FirstOnly),
          .columns = nest.dimsOf(SecondOnly),
          .depth = nest.dimsOf(Depth)};
}

/// Whether the factor is an image that tiles can read in place, if the depth follows its order.
bool isChannelsLast(const LoopNest &nest, Group factor, int64_t ownVolume) {
  const Operand &image = nest.inputs[factor];
  int64_t ownDims = 0;
  bool runsAlongDepth = false;
  for (int64_t dim = 0; dim < nest.box.rank; ++dim) {
    ownDims += nest.groups[dim] == factor ? 1 : 0;
    runsAlongDepth |= nest.groups[dim] == Depth && image.address.coefficients[dim] == 1;
  }
  return ownDims > 1 && ownVolume > maxStreamingRows && runsAlongDepth && image.guards.empty();
}

/// Rough cycles per element to copy `operand` to or from a matrix over `outer` and `inner`.
double copyCycles(const Box &box, const Operand &operand, Range outer, Range inner) {
  auto runsAlong = [&](Range dims, int64_t maxStride) {
    return dims.size() > 0 && box.sizes[dims.begin] >= 4 &&
           std::abs(operand.address.coefficients[dims.begin]) <= maxStride;
  };
  if (runsAlong(inner, 2))
    return 0.4;
  return runsAlong(outer, 1) ? 0.8 : 2;
}

bool isZeroOrScale(const LoopNest &nest, const Operand &operand) {
  return std::ranges::any_of(std::span(nest.inputs).first(2), [&](const Operand &factor) {
    return factor.decoding && (factor.decoding->zero.operand == &operand ||
                               factor.decoding->scale.operand == &operand);
  });
}

double tiledCycles(const LoopNest &nest, const ContractPlan &plan, std::array<bool, 2> keptPacked) {
  const Box &box = nest.box;
  const auto rows = static_cast<double>(box.volume(plan.rows));
  const auto columns = static_cast<double>(roundUp(box.volume(plan.columns), 8));
  const auto depth = static_cast<double>(box.volume(plan.depth));
  // Each operand is packed anew for about so many rows or columns of the other.
  const auto packings = [](double other) { return std::max(other / 768, 1.0); };
  double cycles = rows * columns * depth / 16;
  if (!keptPacked[plan.right - nest.inputs.data()])
    cycles +=
        depth * columns * copyCycles(box, *plan.right, plan.depth, plan.columns) * packings(rows);
  if (!readsLeftInPlace(box, plan))
    cycles += rows * depth * copyCycles(box, *plan.left, plan.rows, plan.depth) * packings(columns);
  const auto stagingCycles = [&](const Operand &operand) {
    const bool isInPlace =
        plan.columns.size() > 0 && std::abs(operand.address.coefficients[plan.columns.begin]) <= 1;
    return isInPlace ? 0 : 0.5 + copyCycles(box, operand, plan.rows, plan.columns);
  };
  cycles += rows * columns * stagingCycles(nest.outputs[0]);
  for (const Operand &operand : std::span(nest.inputs).subspan(2))
    cycles += isZeroOrScale(nest, operand) ? 0 : rows * columns * stagingCycles(operand);
  return cycles;
}

/// `left` is the factor with more elements.
std::optional<ContractPlan> planLanewise(const Box &box, ContractPlan plan) {
  if (plan.columns.size() > 0 || plan.batch.size() == 0 || box.volume(plan.rows) < 4 ||
      box.sizes[plan.batch.begin] < 8 || plan.left->address.coefficients[plan.batch.begin] != 1 ||
      !plan.left->isPlainFloat() || !plan.left->guards.empty())
    return std::nullopt;
  plan.method = ContractMethod::Lanewise;
  plan.columns = {plan.batch.begin, plan.batch.begin + 1};
  ++plan.batch.begin;
  return plan;
}

bool isElementwise(const Box &box, const ContractPlan &plan) {
  if (plan.batch.size() == 0)
    return false;
  const bool batchIsContiguous =
      plan.right->address.coefficients[plan.batch.begin] == 1 && box.sizes[plan.batch.begin] >= 8;
  return box.volume() / box.volume(plan.batch) < leastMultiplyAddsPerMatrix ||
         box.volume(plan.columns) < 4 || (plan.rows.size() == 0 && batchIsContiguous);
}

std::optional<ContractMethod> findStreamingMethod(const Box &box, const ContractPlan &plan) {
  if (box.volume(plan.rows) > maxStreamingRows)
    return std::nullopt;
  if (box.volume(plan.depth) >= 16 && matrixStride(box, *plan.right, plan.columns, plan.depth))
    return ContractMethod::Dots;
  if (box.volume(plan.columns) >= 16 && matrixStride(box, *plan.right, plan.depth, plan.columns))
    return ContractMethod::ScaledRows;
  return std::nullopt;
}

} // namespace

std::optional<int64_t> matrixStride(const Box &box, const Operand &operand, Range outer,
                                    Range inner) {
  if (box.flatStride(operand.address, inner) != 1 || box.coverage(operand.guards) != Coverage::All)
    return std::nullopt;
  return box.flatStride(operand.address, outer);
}

bool streamsInPlace(const Operand &factor) {
  return !factor.decoding && (factor.type == DType::F32 || factor.type == DType::BF16);
}

Range findRunDims(const Box &box, const ContractPlan &plan) {
  Range dims{plan.depth.begin, plan.depth.begin};
  while (plan.method != ContractMethod::Lanewise && dims.end < plan.depth.end &&
         box.flatStride(plan.left->address, {dims.begin, dims.end + 1}) == 1)
    ++dims.end;
  return dims;
}

bool readsLeftInPlace(const Box &box, const ContractPlan &plan) {
  return plan.method == ContractMethod::Lanewise ||
         (plan.left->isPlainFloat() && plan.left->guards.empty() &&
          box.volume(findRunDims(box, plan)) >= std::min(leastRunLength, box.volume(plan.depth)));
}

ContractPlan groupDims(LoopNest &nest) {
  std::array<int64_t, 4> volumes = {1, 1, 1, 1};
  for (int64_t dim = 0; dim < nest.box.rank; ++dim) {
    int &group = nest.groups[dim];
    if (group == LoopNest::reducedGroup)
      group = Depth;
    else if (nest.inputs[1].uses(dim))
      group = nest.inputs[0].uses(dim) ? Batch : SecondOnly;
    else
      group = FirstOnly;
    volumes[group] *= nest.box.sizes[dim];
  }
  const Group larger = volumes[FirstOnly] > volumes[SecondOnly] ? FirstOnly : SecondOnly;
  const Group smaller = larger == FirstOnly ? SecondOnly : FirstOnly;
  const bool smallerLeads = isChannelsLast(nest, smaller, volumes[smaller]) &&
                            !isChannelsLast(nest, larger, volumes[larger]);
  nest.sort(std::array<const Operand *, 4>{nest.inputs.data(), &nest.inputs[1],
                                           &nest.inputs[smallerLeads ? smaller : larger],
                                           &nest.inputs[larger]});
  return planOfGroups(nest);
}

ContractPlan planContraction(LoopNest &nest, bool mustTile, std::array<bool, 2> keptPacked) {
  nest.coalesce();
  const Box &box = nest.box;
  ContractPlan plan = planOfGroups(nest);
  if (box.volume(plan.rows) > box.volume(plan.columns))
    plan = plan.mirrored();
  if (const std::optional<ContractPlan> lanewise = planLanewise(box, plan.mirrored()))
    return *lanewise;
  if (!mustTile) {
    // With a single row, packing would take longer than multiplying.
    plan.method = isElementwise(box, plan)
                      ? ContractMethod::Elementwise
                      : findStreamingMethod(box, plan).value_or(plan.rows.size() == 0
                                                                    ? ContractMethod::Elementwise
                                                                    : ContractMethod::Tiled);
  }
  const bool mirrors = plan.isInTiles() && tiledCycles(nest, plan.mirrored(), keptPacked) <
                                               tiledCycles(nest, plan, keptPacked);
  return mirrors ? plan.mirrored() : plan;
}

} // namespace sn::kernels
