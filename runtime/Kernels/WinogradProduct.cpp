// A 3 by 3 convolution with 16 multiplications for each 2 by 2 pixels in place of 36. Unlike with
// larger patches, each result is still computed from its own window alone.

#include "runtime/Kernels/ProductBlocks.h"
#include "runtime/Kernels/WinogradRoutines.h"

#include <algorithm>
#include <bit>

namespace sn::kernels {
namespace {

/// With fewer of any, the transforms would cost more than they save.
constexpr int64_t leastChannels = 16;
constexpr int64_t leastChannelPairs = 1024;
constexpr int64_t leastPatches = 32;
/// These bound the scratch memory.
constexpr int64_t maxChannels = 2048;
constexpr int64_t maxChannelPairs = 2 << 20;

constexpr int64_t blockColumns = 64;
constexpr int64_t channelsTransformedAtOnce = 32;

/// Whether the rows start with the image's columns and rows, and the depth is its channels and
/// then a window that moves with those two.
bool isConvolution(const Box &box, const ContractPlan &plan) {
  if (plan.batch.size() != 0 || plan.columns.size() != 1 || plan.depth.size() != 3 ||
      plan.rows.size() < 2)
    return false;
  const PerDim &strides = plan.left->address.coefficients;
  for (const int64_t side : {0, 1}) {
    const int64_t taps = plan.depth.begin + 1 + side;
    if (box.sizes[taps] != 3 || strides[taps] != strides[plan.rows.begin + side])
      return false;
  }
  const auto isPlain = [](const Operand *factor) {
    return factor->isPlainFloat() && factor->guards.empty();
  };
  return strides[plan.depth.begin] == 1 && isPlain(plan.left) && isPlain(plan.right);
}

/// The patches of a block of pixels.
int64_t patchesOf(const Box &block, Range rows) {
  return ceilDiv(block.sizes[rows.begin], 2) * ceilDiv(block.sizes[rows.begin + 1], 2) *
         block.volume({rows.begin + 2, rows.end});
}

bool gains(const Box &box, const ContractPlan &plan) {
  const int64_t from = box.sizes[plan.depth.begin];
  const int64_t to = box.volume(plan.columns);
  const int64_t patches = patchesOf(box, plan.rows);
  return std::min(from, to) >= leastChannels && from <= maxChannels &&
         from * to >= leastChannelPairs && from * to <= maxChannelPairs &&
         patches >= leastPatches && 5 * patches <= 2 * box.volume(plan.rows);
}

class WinogradProduct {
public:
  explicit WinogradProduct(const Contraction &contraction)
      : contraction(contraction), plan(contraction.plan), box(contraction.nest.box),
        transforms(findWinogradRoutines()), tile(contraction.routines.tileColumns),
        channels(box.sizes[plan.depth.begin]), tiling(box),
        columns(roundUp(tiling.grow(plan.columns, blockColumns, tile), tile)),
        columnBlocks(tiling.count(plan.columns)), group(columnBlocks) {
    tiling.grow(plan.depth, box.volume(plan.depth));
  }

  bool run() {
    const int64_t elements = columnBlocks * winogradPoints * filterStride();
    const PackedWeight::Request request =
        contraction.requestFor(tiling, -tile, elements * int64_t{sizeof(float)});
    PackedWeight *keeper = contraction.keeperOf(plan.right);
    if ((keeper == nullptr || !keeper->wasAskedFor(request.form)) && mightBeExact())
      return false;
    contraction.readsInPlace(plan.left);
    const auto transformTo = [&](std::byte *to) { transformFilter(reinterpret_cast<float *>(to)); };
    const std::byte *kept = keeper != nullptr ? keeper->find(request, transformTo) : nullptr;
    if (kept == nullptr) {
      auto *buffer = contraction.pool.common().take<std::byte>(request.packedBytes);
      transformTo(buffer);
      kept = buffer;
    }
    filter = reinterpret_cast<const float *>(kept);
    cutItems();
    std::atomic<bool> isFinite = true;
    shareItems(contraction, items(), [&](int64_t item, Scratch &scratch) {
      if (isFinite && !convolveItem(item, scratch))
        isFinite = false;
    });
    return isFinite;
  }

private:
  /// The transforms round where a direct sum of zeros, integers or other short numbers would not.
  /// So they are only for filters in which each output channel has mostly full mantissas.
  bool mightBeExact() const {
    const int64_t weights = box.volume(plan.depth);
    auto *row = contraction.pool.common().take<float>(weights);
    Box block = box;
    block.sizes[plan.columns.begin] = 1;
    for (int64_t &column = block.starts[plan.columns.begin]; column < box.volume(plan.columns);
         ++column) {
      readMatrix(*plan.right, block, plan.columns, plan.depth, row, weights);
      const auto isShort = [](float weight) { return (std::bit_cast<int>(weight) & 0xFF) == 0; };
      if (std::count_if(row, row + weights, isShort) > weights / 10)
        return true;
    }
    return false;
  }

  /// Between the points of one block of columns, which each have their panels.
  int64_t filterStride() const { return channels * columns + floatsPerLine; }

  void transformFilter(float *to) const {
    const int64_t width = box.volume(plan.columns);
    shareItems(contraction, ceilDiv(width, tile), [&](int64_t panel, Scratch &scratch) {
      const int64_t column = panel * tile;
      float *first =
          to + column / columns * winogradPoints * filterStride() + column % columns * channels;
      auto *taps = scratch.take<float>(9 * channelsTransformedAtOnce * tile);
      Box block = box;
      block.starts[plan.columns.begin] = column;
      block.sizes[plan.columns.begin] = std::min(tile, width - column);
      for (int64_t &channel = block.starts[plan.depth.begin]; channel < channels;
           channel += channelsTransformedAtOnce) {
        const int64_t count = std::min(channelsTransformedAtOnce, channels - channel);
        block.sizes[plan.depth.begin] = count;
        if (width - column < tile)
          std::fill_n(taps, 9 * count * tile, 0.0F);
        readMatrix(*plan.right, block, plan.depth, plan.columns, taps, tile);
        transforms.transformFilter(taps, count * tile, {first + channel * tile, filterStride()});
      }
    });
  }

  /// Blocks of pixels start at even places, so the patches do not depend on the cut.
  void cutItems() {
    // The transformed patches should stay in the L2 cache, unless the filter comes from afar.
    const int64_t pixels = 4 * std::clamp<int64_t>(channels / 3, 32, 72);
    const int64_t side = plan.rows.begin;
    const int64_t width = tiling.grow({side, side + 1}, pixels / 2, 2);
    const int64_t height = tiling.grow({side + 1, side + 2}, pixels / width, 2);
    tiling.grow({side + 2, plan.rows.end}, std::max<int64_t>(pixels / width / height, 1));
    const int64_t threads = contraction.threads();
    while (!sharesEvenly(items(), threads) && group > 1)
      group = ceilDiv(columnBlocks, ceilDiv(columnBlocks, group - 1));
  }

  int64_t groups() const { return ceilDiv(columnBlocks, group); }
  int64_t items() const { return tiling.count(plan.rows) * groups(); }

  /// Calls `visit` with each patch's number, the number of its first pixel, and whether the block
  /// has the pixels right of that one and below it.
  void forEachPatch(const Box &block, const auto &visit) const {
    const int64_t width = block.sizes[plan.rows.begin];
    const int64_t height = block.sizes[plan.rows.begin + 1];
    int64_t patch = 0;
    for (int64_t top = 0, lines = block.volume(plan.rows) / width; top < lines; top += height)
      for (int64_t y = 0; y < height; y += 2)
        for (int64_t x = 0; x < width; x += 2)
          visit(patch++, (top + y) * width + x, x + 1 < width, y + 1 < height);
  }

  void transformImage(const Box &block, Points to, Scratch &scratch) const {
    auto *offsets = scratch.take<int64_t>(block.volume(plan.rows));
    tabulateOffsets(block, plan.rows, plan.left->address, offsets);
    const auto *image = reinterpret_cast<const float *>(plan.left->place().first(block));
    // The fourth place bears only on the second pixel, and need not exist without that.
    const auto placesAlong = [&](int64_t side, bool hasSecond) {
      const int64_t stride = plan.left->address.coefficients[plan.rows.begin + side];
      return std::array<int64_t, 4>{0, stride, 2 * stride, (hasSecond ? 3 : 2) * stride};
    };
    forEachPatch(block, [&](int64_t patch, int64_t pixel, bool isWide, bool isHigh) {
      transforms.transformPatch(image + offsets[pixel], placesAlong(1, isHigh),
                                placesAlong(0, isWide), channels,
                                {to.first + patch * paddedStride(channels), to.stride});
    });
  }

  bool convolveItem(int64_t item, Scratch &scratch) const {
    Box block = box;
    tiling.seek(block, plan.rows, item / groups());
    tiling.seek(block, plan.columns, 0);
    const int64_t patches = patchesOf(block, plan.rows);
    const auto takePoints = [&](int64_t rowStride) {
      const int64_t stride = paddedStride(patches * rowStride);
      return Points{scratch.take<float>(winogradPoints * stride), stride};
    };
    const Points image = takePoints(paddedStride(channels));
    const Points sums = takePoints(columns);
    transformImage(block, image, scratch);
    static constexpr std::array<int64_t, 1> oneRun{};
    Product product{
        .result = {.rows = patches, .out = {nullptr, evenOffsets(patches, columns, scratch)}},
        .left = {nullptr, evenOffsets(patches, paddedStride(channels), scratch)},
        .runs = oneRun,
        .runLength = channels};
    OutputBlock output(contraction, block, 1, scratch);
    const int64_t width = block.sizes[plan.rows.begin];
    const int64_t first = item % groups() * group;
    bool isFinite = true;
    for (int64_t number = first; number < std::min(first + group, columnBlocks); ++number) {
      tiling.seek(block, plan.columns, number);
      Result result = output.open(block, 0, true);
      product.result.columns = roundUp(result.columns, tile / 2);
      for (int64_t point = 0; point < winogradPoints; ++point) {
        product.left.base = image.first + point * image.stride;
        product.result.out.base = sums.first + point * sums.stride;
        product.right = filter + (number * winogradPoints + point) * filterStride();
        product.lookahead = {reinterpret_cast<const std::byte *>(product.right + filterStride()), 1,
                             filterStride() * int64_t{sizeof(float)}};
        contraction.routines.tiled(product);
      }
      forEachPatch(block, [&](int64_t patch, int64_t pixel, bool isWide, bool isHigh) {
        const auto at = [&](bool exists, int64_t row) {
          return exists ? result.out[row] : nullptr;
        };
        isFinite &= transforms.transformSums(
            {sums.first + patch * columns, sums.stride}, result.columns,
            {at(true, pixel), at(isWide, pixel + 1), at(isHigh, pixel + width),
             at(isWide && isHigh, pixel + width + 1)});
      });
      result.epilogue = output.bindEpilogue(block);
      contraction.routines.applyEpilogue(result);
      output.close(block, result, /*isFirst=*/true, /*isLast=*/true);
    }
    return isFinite;
  }

  const Contraction &contraction;
  const ContractPlan &plan;
  const Box &box;
  WinogradRoutines transforms;
  /// The columns of a panel.
  int64_t tile;
  /// Of the image.
  int64_t channels;
  Tiling tiling;
  /// Of the largest block, with its padding.
  int64_t columns;
  int64_t columnBlocks;
  /// The blocks of columns in an item.
  int64_t group;
  const float *filter = nullptr;
};

} // namespace

bool tryWinograd(const Contraction &contraction) {
  // After an infinity, which the transforms may turn into NaN, the call starts again.
  if (contraction.call.accumulate || contraction.overwritesInput())
    return false;
  for (const ContractPlan &plan : {contraction.plan, contraction.plan.mirrored()}) {
    if (isConvolution(contraction.nest.box, plan) && gains(contraction.nest.box, plan)) {
      Contraction convolution = contraction;
      convolution.plan = plan;
      return WinogradProduct(convolution).run();
    }
  }
  return false;
}

} // namespace sn::kernels
