#include "runtime/Kernels/ContractPlan.h"

#include <algorithm>
#include <cstdlib>

namespace sn::kernels {
namespace {

enum Group : uint8_t { FirstOnly, SecondOnly, Depth, Batch };

/// Up to this many rows, reading `right` takes longer than the arithmetic.
constexpr int64_t maxStreamingRows = 8;
constexpr int64_t leastMultiplyAddsPerMatrix = 256;

/// A panel of this depth fits the L1 cache. It also keeps each running sum short.
constexpr int64_t blockDepth = 256;
/// A packed block of `right` fills half of a small L2 cache.
constexpr int64_t blockColumns = 256;
constexpr int64_t blockRows = 1024;
constexpr int64_t dotElementsInCache = 6144;

void classify(LoopNest &nest) {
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
  const Operand *larger = &nest.inputs[volumes[FirstOnly] > volumes[SecondOnly] ? 0 : 1];
  nest.sort(std::array<const Operand *, 4>{nest.inputs.data(), &nest.inputs[1], larger, larger});
  nest.coalesce();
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

double tiledCycles(const LoopNest &nest, const ContractPlan &plan) {
  const Box &box = nest.box;
  const auto rows = static_cast<double>(box.volume(plan.rows));
  const auto columns = static_cast<double>(roundUp(box.volume(plan.columns), 8));
  const auto depth = static_cast<double>(box.volume(plan.depth));
  double cycles = rows * columns * depth / 16;
  cycles += depth * columns * copyCycles(box, *plan.right, plan.depth, plan.columns);
  if (!matrixStride(box, *plan.left, plan.rows, plan.depth))
    cycles += rows * depth * copyCycles(box, *plan.left, plan.rows, plan.depth) *
              std::max(columns / blockColumns, 1.0);
  if (plan.columns.size() == 0 || nest.outputs[0].address.coefficients[plan.columns.begin] != 1)
    cycles += rows * columns * (1 + copyCycles(box, nest.outputs[0], plan.rows, plan.columns));
  return cycles;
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
  if (box.volume(plan.rows) > maxStreamingRows ||
      (plan.right->type != DType::F32 && plan.right->type != DType::BF16))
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

ContractPlan planContraction(LoopNest &nest) {
  classify(nest);
  auto mirrored = [](ContractPlan plan) {
    std::swap(plan.left, plan.right);
    std::swap(plan.rows, plan.columns);
    return plan;
  };
  ContractPlan plan{.left = nest.inputs.data(),
                    .right = &nest.inputs[1],
                    .batch = nest.dimsOf(Batch),
                    .rows = nest.dimsOf(FirstOnly),
                    .columns = nest.dimsOf(SecondOnly),
                    .depth = nest.dimsOf(Depth)};
  if (nest.box.volume(plan.rows) > nest.box.volume(plan.columns))
    plan = mirrored(plan);

  if (const std::optional<ContractMethod> method = isElementwise(nest.box, plan)
                                                       ? ContractMethod::Elementwise
                                                       : findStreamingMethod(nest.box, plan))
    plan.method = *method;
  else if (plan.rows.size() == 0) // Packing would take longer than multiplying.
    plan.method = ContractMethod::Elementwise;
  else if (tiledCycles(nest, mirrored(plan)) < tiledCycles(nest, plan))
    plan = mirrored(plan);
  return plan;
}

Tiling tileContraction(const Box &box, const ContractPlan &plan, const ProductRoutines &routines,
                       int64_t threads) {
  Tiling tiling(box);
  const bool tiled = plan.method == ContractMethod::Tiled;
  int64_t rows = tiling.grow(plan.rows, blockRows, routines.tileRows);
  const int64_t depth = tiling.grow(
      plan.depth, plan.method == ContractMethod::Dots ? dotElementsInCache / rows : blockDepth, 16);
  // A shallow block may be wider, which spreads the cost of setting it up.
  const int64_t widening = rows <= maxStreamingRows ? std::clamp<int64_t>(32 / depth, 1, 4) : 1;
  int64_t columns = tiling.grow(
      plan.columns, tiled ? blockColumns * widening : maxScaledSums / rows, routines.tileColumns);

  for (;;) {
    const int64_t blocks =
        tiling.count(plan.batch) * tiling.count(plan.rows) * tiling.count(plan.columns);
    if (blocks % threads == 0 || blocks >= 6 * threads)
      return tiling;
    // Each block of rows packs `right` anew, whereas a block of columns only reads `left` again.
    if (tiled && rows > 2 * columns && rows > 2 * routines.tileRows)
      rows = tiling.grow(plan.rows, rows - 1, routines.tileRows);
    else if (columns > 2 * routines.tileColumns)
      columns = tiling.grow(plan.columns, columns - 1, routines.tileColumns);
    else
      return tiling;
  }
}

} // namespace sn::kernels
