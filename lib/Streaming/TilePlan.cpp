#include "lib/Streaming/TilePlan.h"

#include "lib/Streaming/Support.h"
#include "runtime/Base/Real.h"

#include <numeric>

using namespace mlir;

namespace sn::streaming {
namespace {

using graph::sizesOf;

/// Halos may raise a chain's work to this multiple.
constexpr double mostWorkRatio = 1.25;
/// Up to this one, smaller tiles are better: the pipeline fills sooner.
constexpr double negligibleWorkRatio = 1.1;
/// Convolutions and pools in a chain. It keeps planning linear, and sections within their stages.
constexpr size_t mostLayers = 8;
/// The share of the scratchpads that is planned with; the rest is for deep buffers and bandwidth.
constexpr double usableShare = 0.5;
/// A layer's sums and its activations have a buffer of two slots each.
constexpr double slotsPerLayer = 4;
constexpr double slotsPerInput = 2;

/// The share of an image that one tile holds.
double shareOf(Value image, const PerAxis &dims, const Tilings &tilings) {
  double share = 1;
  for (auto [dim, tiling] : llvm::zip_equal(dims, tilings))
    share *= real(tiling.range.size()) / real(sizesOf(image)[dim]);
  return share;
}

/// The terms that a contraction or a reduction combines.
double workOf(const ImageOp &image) {
  auto product = dyn_cast<graph::ContractOp>(image.op);
  if (!product)
    return real(elementCount(sizesOf(image.op->getOperand(0))));
  double work = real(elementCount(sizesOf(product)));
  for (auto [label, size] : llvm::zip_equal(product.getLhsLabels(), sizesOf(product.getLhs())))
    work *= positionOf(product.getResultLabels(), label) ? 1 : real(size);
  return work;
}

/// Consecutive operations of a run, which are tiled together.
class Chain {
public:
  Chain(ArrayRef<ImageOp> ops, int64_t batchSize)
      : batchSize(batchSize), coarsestPitch(ops.front().dims.size(), 1),
        extent(coarsestPitch.size(), 1) {
    for (const ImageOp &image : ops) {
      positions[image.op] = steps.size();
      steps.push_back({.image = &image});
    }
    findEscapes();
    for (const TilePlan::Step &step : steps)
      if (!graph::isView(step.image->op))
        for (auto [coarsest, pitch] : llvm::zip_equal(coarsestPitch, step.image->pitch))
          coarsest = std::min(std::lcm(coarsest, pitch), graph::maxElements);
    for (const TilePlan::Step &step : steps)
      for (size_t axis = 0; step.escapes && axis < extent.size(); ++axis) {
        const int64_t size = sizesOf(step.image->op->getResult(0))[step.image->dims[axis]];
        extent[axis] = std::max(extent[axis], ceilDiv(size, stepOf(*step.image, axis, 1)));
      }
  }

  /// Whether windows overlap on a tensor that the chain computes. If not, the mapper needs no help.
  bool needsHalos() const {
    return llvm::any_of(steps, [&](const TilePlan::Step &step) {
      auto overlaps = [](const Reach &reach) { return reach.span > reach.stride; };
      Operation *source = step.image->op;
      while (graph::isView(source) && positions.contains(source))
        source = source->getOperand(0).getDefiningOp();
      return llvm::any_of(step.image->reach, overlaps) && positions.contains(source);
    });
  }

  /// A single tile if that fits; nothing if all that fit repeat too much work.
  std::optional<TilePlan> choose(double capacityBytes) const {
    std::optional<TilePlan> best;
    for (PerAxis tile = extent;;) {
      TilePlan candidate = plan(tile);
      if (footprintBytes(candidate) <= capacityBytes) {
        if (tile == extent)
          return candidate;
        if (candidate.workRatio > (best ? negligibleWorkRatio : mostWorkRatio))
          return best;
        best = std::move(candidate);
      }
      // The first axis goes first, so that rows stay long in memory.
      int64_t &longest = *llvm::max_element(tile);
      if (longest == 1)
        return best;
      longest = ceilDiv(longest, 2);
    }
  }

  /// `tile` is in pixels of the coarsest image.
  TilePlan plan(const PerAxis &tile) const {
    TilePlan result{.steps = steps};
    for (auto [length, side] : llvm::zip_equal(extent, tile))
      result.tileCounts.push_back(ceilDiv(length, side));
    double work = 0;
    double tileWork = 0;
    for (TilePlan::Step &step : llvm::reverse(result.steps)) {
      const ImageOp &image = *step.image;
      for (size_t axis = 0; step.escapes && axis < tile.size(); ++axis) {
        const int64_t length = stepOf(image, axis, tile[axis]);
        require(step.tilings, axis, {{0, length}, length});
      }
      for (Value operand : image.op->getOperands())
        if (const auto found = positions.find(operand.getDefiningOp()); found != positions.end())
          for (auto [axis, tiling] : llvm::enumerate(step.tilings))
            require(result.steps[found->second].tilings, axis, tiling.before(image.reach[axis]));
      if (isa<graph::ContractOp, graph::ReduceOp>(image.op) && !step.tilings.empty()) {
        work += workOf(image);
        tileWork += workOf(image) * shareOf(image.op->getResult(0), image.dims, step.tilings);
      }
    }
    result.workRatio = work == 0 ? 1 : tileWork * real(elementCount(result.tileCounts)) / work;
    return result;
  }

private:
  int64_t stepOf(const ImageOp &image, size_t axis, int64_t side) const {
    return side * (coarsestPitch[axis] / image.pitch[axis]);
  }

  static void require(Tilings &tilings, size_t axis, const Tiling &wanted) {
    if (axis == tilings.size())
      return tilings.push_back(wanted);
    Range &range = tilings[axis].range;
    range = {std::min(range.begin, wanted.range.begin), std::max(range.end, wanted.range.end)};
  }

  /// A view that is read outside stays as it is, on the whole of its operand.
  void findEscapes() {
    llvm::DenseSet<Operation *> keptViews;
    for (TilePlan::Step &step : llvm::reverse(steps)) {
      Operation *op = step.image->op;
      const bool isReadOutside = llvm::any_of(op->getUsers(), [&](Operation *user) {
        return !positions.contains(user) || keptViews.contains(user);
      });
      step.escapes = isReadOutside && !graph::isView(op);
      if (isReadOutside && graph::isView(op))
        keptViews.insert(op);
    }
  }

  double footprintBytes(const TilePlan &plan) const {
    double weights = 0;
    double images = 0;
    for (const auto &[image, tilings, escapes] : plan.steps) {
      if (tilings.empty())
        continue;
      const Value result = image->op->getResult(0);
      const double share = shareOf(result, image->dims, tilings);
      if (isa<graph::ContractOp, graph::ReduceOp, graph::ConcatOp>(image->op))
        images += slotsPerLayer * share * real(graph::sizeInBytes(result));
      for (OpOperand &operand : image->op->getOpOperands()) {
        Operation *producer = operand.get().getDefiningOp();
        if (&operand == image->weight)
          weights += real(graph::sizeInBytes(operand.get()));
        else if (!positions.contains(producer) && !isa_and_nonnull<graph::BroadcastOp>(producer))
          images += slotsPerInput * share * real(graph::sizeInBytes(operand.get()));
      }
    }
    return weights + images / real(batchSize);
  }

  int64_t batchSize;
  std::vector<TilePlan::Step> steps;
  llvm::DenseMap<Operation *, size_t> positions;
  PerAxis coarsestPitch;
  /// What the tiles must cover, in pixels of the coarsest image.
  PerAxis extent;
};

/// Where each convolution or pool begins, and then where the run ends.
std::vector<size_t> findLayers(const ImageRun &run) {
  std::vector<size_t> starts;
  for (auto [index, image] : llvm::enumerate(run.ops))
    if (image.beginsWindows())
      starts.push_back(starts.empty() ? 0 : index);
  starts.push_back(run.ops.size());
  return starts;
}

} // namespace

Tiling Tiling::before(const Reach &reach) const {
  return {{range.begin * reach.stride + reach.offset,
           (range.end - 1) * reach.stride + reach.offset + reach.span},
          step * reach.stride};
}

std::vector<TilePlan> planTiles(const ImageRun &run, const flow::Target &target, int64_t tileSize) {
  const double capacityBytes =
      usableShare * real(target.fabric().count(UnitKind::Pmu) * target.arch.pmu.capacityBytes());
  const std::vector<size_t> starts = findLayers(run);
  std::vector<TilePlan> plans;
  for (size_t first = 0, next = 1; next < starts.size(); first = next++) {
    std::optional<TilePlan> longest;
    for (size_t end = first + 1; end < starts.size() && end - first <= mostLayers; ++end) {
      const Chain chain(ArrayRef(run.ops).take_front(starts[end]).drop_front(starts[first]),
                        run.batchSize);
      if (!chain.needsHalos())
        continue;
      std::optional<TilePlan> plan = tileSize > 0
                                         ? chain.plan(PerAxis(run.ops[0].dims.size(), tileSize))
                                         : chain.choose(capacityBytes);
      if (!plan)
        break;
      longest = std::move(plan);
      next = end;
    }
    if (longest && elementCount(longest->tileCounts) > 1)
      plans.push_back(std::move(*longest));
  }
  return plans;
}

} // namespace sn::streaming
