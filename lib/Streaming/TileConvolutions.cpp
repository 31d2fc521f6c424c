// Rebuilds each planned chain on tiles. A tiled tensor has one leading dimension for each axis.

#include "dialects/Graph/ScalarRegion.h"
#include "lib/Streaming/Support.h"
#include "lib/Streaming/TilePlan.h"
#include "sn/Catalog/ProgramWriter.h"
#include "sn/Streaming/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_TILECONVOLUTIONSPASS
#include "sn/Streaming/Passes.h.inc"

namespace {

using namespace streaming;
using catalog::Tensor;
using catalog::wrap;
using graph::sizesOf;

struct Tiles {
  Tensor tensor;
  Tilings tilings;
};

Shape joined(ArrayRef<int64_t> first, ArrayRef<int64_t> second) {
  Shape all = first.vec();
  llvm::append_range(all, second);
  return all;
}

/// Builds the tiled form of one operation just before it, so that groups stay contiguous.
class OpTiler {
public:
  OpTiler(const TilePlan::Step &step, const PerAxis &tileCounts,
          const llvm::DenseMap<Value, Tiles> &tiled)
      : image(*step.image), tilings(step.tilings), tileCounts(tileCounts),
        axisCount(std::ssize(tileCounts)), tiled(tiled), builder(buildInPlaceOf(image.op)) {
    for (auto [tiling, reach] : llvm::zip_equal(tilings, image.reach))
      operandTilings.push_back(tiling.before(reach));
  }

  Tensor build() {
    Tensors operands;
    for (OpOperand &operand : image.op->getOpOperands())
      operands.push_back(&operand == image.weight ? wrap(operand.get()) : tilesOf(operand.get()));
    const Tensor input = operands.front();
    const Shape shape = tiledShape(image.op->getResult(0), image.dims, tilings);
    return TypeSwitch<Operation *, Tensor>(image.op)
        .Case([&](graph::BroadcastOp) { return builder.broadcast(input, shape); })
        .Case([&](graph::ReshapeOp) { return builder.reshape(input, shape); })
        .Case([&](graph::ConcatOp op) { return builder.concat(operands, axisCount + op.getDim()); })
        .Case([&](graph::ContractOp op) { return contract(op, operands); })
        .Case([&](graph::PadOp op) { return pad(op, input); })
        .Case([&](graph::TransposeOp op) {
          return builder.transpose(input,
                                   joined(firstDims(axisCount), shifted(op.getPermutation())));
        })
        .Case([&](graph::SliceOp op) {
          const int64_t dim = axisCount + op.getDim();
          const int64_t start = positionOf(image.dims, op.getDim()) ? 0 : op.getStart();
          return builder.slice(input, dim, start, shape[dim], op.getStep());
        })
        .Case([&](graph::WindowOp op) {
          return builder.window(input, axisCount + op.getDim(), shape.back(), op.getStride(),
                                op.getDilation());
        })
        .Case([&](graph::ReduceOp op) {
          return builder.reduce(operands, shifted(op.getDims()), graph::programOf(op.getCombiner()),
                                graph::scalarsOf(op.getInitial()))[0];
        })
        .Default([&](Operation *op) { return repeatPointwise(builder, op, operands); });
  }

  /// The whole result, from its tiles without their halos.
  Tensor stitch(Tensor tiles) {
    Tilings cores;
    for (const Tiling &tiling : tilings)
      cores.push_back({{0, tiling.step}, tiling.step});
    tiles = crop({tiles, tilings}, image.dims, cores);
    const ArrayRef<int64_t> sizes = sizesOf(image.op->getResult(0));
    Shape order;
    Shape covered = sizes.vec();
    for (const int64_t dim : firstDims(std::ssize(sizes))) {
      if (const std::optional<int64_t> axis = positionOf(image.dims, dim)) {
        order.push_back(*axis);
        covered[dim] = tileCounts[*axis] * cores[*axis].step;
      }
      order.push_back(axisCount + dim);
    }
    Tensor whole = builder.reshape(builder.transpose(tiles, order), covered);
    for (const int64_t dim : image.dims)
      whole = builder.slice(whole, dim, 0, sizes[dim]);
    return whole;
  }

private:
  Shape shifted(ArrayRef<int64_t> dims) const {
    Shape result;
    for (const int64_t dim : dims)
      result.push_back(axisCount + dim);
    return result;
  }

  Shape tiledShape(Value value, const PerAxis &dims, const Tilings &wanted) const {
    Shape shape = graph::shapeOf(value);
    for (auto [dim, tiling] : llvm::zip_equal(dims, wanted))
      shape[dim] = tiling.range.size();
    return joined(tileCounts, shape);
  }

  Tensor crop(const Tiles &tiles, const PerAxis &dims, const Tilings &wanted) {
    Tensor tensor = tiles.tensor;
    for (auto [dim, from, to] : llvm::zip_equal(dims, tiles.tilings, wanted))
      tensor = builder.slice(tensor, axisCount + dim, to.range.begin - from.range.begin,
                             to.range.size());
    return tensor;
  }

  Tensor tilesOf(Value operand) {
    if (const auto found = tiled.find(operand); found != tiled.end())
      return crop(found->second, image.operandDims, operandTilings);
    const Shape shape = tiledShape(operand, image.operandDims, operandTilings);
    if (const std::optional<Scalar> splat = graph::splatValueOf(operand))
      return builder.splat(graph::dtypeOf(operand), shape, *splat);
    auto broadcast = operand.getDefiningOp<graph::BroadcastOp>();
    auto isRepeated = [&](int64_t dim) { return sizesOf(broadcast.getInput())[dim] == 1; };
    if (broadcast && llvm::all_of(image.operandDims, isRepeated))
      return builder.spread(wrap(broadcast.getInput()), shifted(firstDims(rankOf(operand))), shape);
    return cutIntoTiles(operand);
  }

  /// The pixels that all the tiles along an axis span together.
  int64_t spannedLength(size_t axis) const {
    return (tileCounts[axis] - 1) * operandTilings[axis].step + operandTilings[axis].range.size();
  }

  /// A view of an image from outside the chain.
  Tensor cutIntoTiles(Value operand) {
    // Padding upon padding is one address pattern only if both have the same value.
    auto padded = operand.getDefiningOp<graph::PadOp>();
    const Scalar fill = padded ? graph::scalarOf(padded.getFill()) : Scalar();
    const int64_t rank = rankOf(operand);
    Tensor tensor = wrap(operand);
    Shape order = joined(image.operandDims, firstDims(rank));
    for (auto [axis, dim, tiling] : llvm::enumerate(image.operandDims, operandTilings)) {
      const int64_t begin = tiling.range.begin;
      Shape low(tensor.rank());
      Shape high(tensor.rank());
      low[dim] = std::max<int64_t>(-begin, 0);
      high[dim] = std::max<int64_t>(begin + spannedLength(axis) - tensor.size(dim), 0);
      tensor = builder.slice(builder.pad(tensor, low, high, fill), dim, begin + low[dim],
                             spannedLength(axis));
      tensor = builder.window(tensor, dim, tiling.range.size(), tiling.step, 1);
      order[axisCount + dim] = tensor.rank() - 1;
    }
    return builder.transpose(tensor, order);
  }

  Tensor contract(graph::ContractOp op, const Tensors &operands) {
    std::array labels{op.getLhsLabels().vec(), op.getRhsLabels().vec()};
    Shape tileLabels;
    for (int64_t label = 0; std::ssize(tileLabels) < axisCount; ++label)
      if (!positionOf(labels[0], label) && !positionOf(labels[1], label))
        tileLabels.push_back(label);
    Shape &imageLabels = labels[1 - image.weight->getOperandNumber()];
    imageLabels = joined(tileLabels, imageLabels);
    return builder.contract(operands[0], labels[0], operands[1], labels[1],
                            joined(tileLabels, op.getResultLabels()));
  }

  /// Tiles already reach past the image, so padding along an axis only gives those pixels a value.
  Tensor pad(graph::PadOp op, Tensor tiles) {
    const Scalar fill = graph::scalarOf(op.getFill());
    Shape low = joined(Shape(axisCount), op.getLow());
    Shape high = joined(Shape(axisCount), op.getHigh());
    for (auto [axis, dim] : llvm::enumerate(image.dims)) {
      const bool padsLow = std::exchange(low[axisCount + dim], 0) != 0;
      const bool padsHigh = std::exchange(high[axisCount + dim], 0) != 0;
      if (padsLow || padsHigh)
        tiles = maskOutside(tiles, axis, sizesOf(op.getInput())[dim], fill);
    }
    return builder.pad(tiles, low, high, fill);
  }

  Tensor maskOutside(Tensor tiles, size_t axis, int64_t length, Scalar fill) {
    const Tiling &tiling = operandTilings[axis];
    // These count from the first tile's first pixel. The mapper makes a counter of them.
    const Tensor pixels = builder.window(builder.iota({spannedLength(axis)}, 0), 0,
                                         tiling.range.size(), tiling.step, 1);
    const Shape places{static_cast<int64_t>(axis), axisCount + image.dims[axis]};
    const DType type = computeType(tiles.type());
    ProgramWriter code({type, DType::I64});
    const int hasBegun = code.apply(Opcode::LessEqual, code.integer(-tiling.range.begin), 1);
    const int goesOn = code.apply(Opcode::Less, 1, code.integer(length - tiling.range.begin));
    const int isInside = code.apply(Opcode::And, hasBegun, goesOn);
    const int masked = code.select(isInside, 0, code.constant(type, fill));
    return builder.map({tiles, builder.spread(pixels, places, tiles.shape())},
                       code.finish({masked}), {tiles.type()})[0];
  }

  const ImageOp &image;
  const Tilings &tilings;
  Tilings operandTilings;
  const PerAxis &tileCounts;
  int64_t axisCount;
  const llvm::DenseMap<Value, Tiles> &tiled;
  catalog::Builder builder;
};

void tileChain(const TilePlan &plan) {
  llvm::DenseMap<Value, Tiles> tiled;
  SmallVector<std::pair<Value, Tensor>> replacements;
  for (const TilePlan::Step &step : plan.steps) {
    if (step.tilings.empty())
      continue;
    const Value result = step.image->op->getResult(0);
    OpTiler tiler(step, plan.tileCounts, tiled);
    const Tensor tiles = tiler.build();
    tiled[result] = {tiles, step.tilings};
    if (step.escapes)
      replacements.emplace_back(result, tiler.stitch(tiles));
  }
  for (auto [result, whole] : replacements)
    result.replaceAllUsesWith(catalog::unwrap(whole));
}

void describe(const TilePlan &plan) {
  const auto layers = llvm::count_if(
      plan.steps, [](const TilePlan::Step &step) { return step.image->beginsWindows(); });
  InFlightDiagnostic remark = emitRemark(plan.steps.front().image->op->getLoc());
  remark << "a chain of " << layers << (layers == 1 ? " layer" : " layers") << " runs on ";
  llvm::interleave(
      plan.tileCounts, [&](int64_t count) { remark << count; }, [&] { remark << " x "; });
  remark << " tiles, for " << std::lround(100 * (plan.workRatio - 1)) << " % more work";
}

struct TileConvolutionsPass : impl::TileConvolutionsPassBase<TileConvolutionsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(rewriteFunctions(getOperation(), [&](Block &block, const flow::Target &target) {
          for (const ImageRun &run : findImageRuns(block))
            for (const TilePlan &plan : planTiles(run, target, tileSize)) {
              tileChain(plan);
              if (explain)
                describe(plan);
            }
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace sn
