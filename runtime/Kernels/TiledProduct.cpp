// Products in register tiles. A thread takes one *item* at a time: a block of rows and a group of
// blocks of columns, over the whole depth.

#include "runtime/Kernels/Interruption.h"
#include "runtime/Kernels/ProductBlocks.h"

#include <algorithm>

namespace sn::kernels {
namespace {

/// A strip of this depth fits the L1 cache. It also keeps each running sum short.
constexpr int64_t blockDepth = 768;
/// A packed block of `right` fills about half of a small L2 cache.
constexpr int64_t blockElements = 72 << 10;
constexpr int64_t blockColumns = 512;
constexpr int64_t blockRows = 1024;
/// With fewer, fetching `right` would take longer than multiplying by it.
constexpr int64_t leastSharedRows = 48;
/// The blocks of columns that share one packing of `left`.
constexpr int64_t maxGroup = 8;
/// A window up to this size stays whole in each block of the depth.
constexpr int64_t maxWindow = 32;

class TiledProduct {
public:
  explicit TiledProduct(const Contraction &contraction)
      : contraction(contraction), plan(contraction.plan), box(contraction.nest.box),
        routines(contraction.routines), tiling(box), packsLeft(!readsLeftInPlace(box, plan)) {
    cutRight();
    cutItems();
  }

  void run() {
    findKeptRight();
    shareItems(contraction, items(),
               [&](int64_t item, Scratch &scratch) { multiplyItem(item, scratch); });
  }

private:
  /// A block of `right`.
  struct Position {
    int64_t batch = 0;
    int64_t column = 0;
    int64_t step = 0;
  };

  /// Whether one factor is contiguous along these few steps, as a filter is along its window.
  bool hasTapsLast(Range window) const {
    for (int64_t dim = window.begin; dim < window.end && box.volume(window) <= maxWindow; ++dim)
      for (const Operand *factor : {plan.left, plan.right})
        if (std::abs(factor->address.coefficients[dim]) == 1)
          return true;
    return false;
  }

  /// Depends neither on the rows nor on the threads, so that one packed copy serves all.
  void cutRight() {
    const Range window{std::min(plan.depth.begin + 1, plan.depth.end), plan.depth.end};
    const int64_t most = std::min(blockDepth, contraction.maxDepth);
    if (hasTapsLast(window)) {
      const int64_t taps = tiling.grow(window, maxWindow);
      depth = taps * tiling.grow({plan.depth.begin, window.begin}, most / taps, 16);
    } else {
      depth = tiling.grow(plan.depth, most, 16);
    }
    columns = roundUp(tiling.grow(plan.columns, std::min(blockElements / depth, blockColumns),
                                  routines.tileColumns),
                      routines.tileColumns);
    columnBlocks = tiling.count(plan.columns);
    steps = tiling.count(plan.depth);
  }

  void cutItems() {
    // Sums that are staged should stay in the L2 cache.
    const bool stagesSums =
        plan.columns.size() > 0 &&
        contraction.nest.outputs[0].address.coefficients[plan.columns.begin] != 1;
    int64_t rows = tiling.grow(
        plan.rows,
        stagesSums ? std::clamp<int64_t>(blockElements / columns, 256, blockRows) : blockRows,
        routines.tileRows);
    group = packsLeft ? ceilDiv(columnBlocks, ceilDiv(columnBlocks, maxGroup)) : 1;
    const int64_t threads = contraction.threads();
    while (!sharesEvenly(items(), threads)) {
      if (group > 1 && (rows <= group * columns || rows <= leastSharedRows))
        group = ceilDiv(columnBlocks, ceilDiv(columnBlocks, group - 1));
      else if (rows > leastSharedRows)
        rows = tiling.grow(plan.rows, rows - 1, routines.tileRows);
      else
        break;
    }
  }

  int64_t groups() const { return ceilDiv(columnBlocks, group); }
  int64_t items() const { return tiling.count(plan.batch) * tiling.count(plan.rows) * groups(); }
  int64_t blockBytes() const { return depth * columns * plan.right->storedBytes; }

  void seek(Box &block, Position position) const {
    tiling.seek(block, plan.batch, position.batch);
    tiling.seek(block, plan.columns, position.column);
    tiling.seek(block, plan.depth, position.step);
  }

  const std::byte *keptBlock(Position at) const {
    return keptRight + ((at.batch * columnBlocks + at.column) * steps + at.step) * blockBytes();
  }

  /// The copy has the weight's own type, and so its size.
  void findKeptRight() {
    PackedWeight *keeper = contraction.keeperOf(plan.right);
    if (keeper == nullptr || !plan.right->guards.empty() || plan.right->decoding ||
        computeType(plan.right->type) != DType::F32)
      return contraction.readsInPlace(plan.right);
    const int64_t blocks = tiling.count(plan.batch) * columnBlocks * steps;
    const auto packAll = [&](std::byte *to) {
      shareItems(contraction, blocks, [&](int64_t number, Scratch &scratch) {
        Box block = box;
        seek(block, {number / steps / columnBlocks, number / steps % columnBlocks, number % steps});
        auto *panels = scratch.take<float>(2 * depth * columns);
        packRight(block, panels);
        plan.right->narrow(to + number * blockBytes(), panels, {.columns = panelElements(block)});
      });
    };
    keptRight = keeper->find(
        contraction.requestFor(tiling, routines.tileColumns, blocks * blockBytes()), packAll);
  }

  int64_t panelElements(const Box &block) const {
    return block.volume(plan.depth) * roundUp(block.volume(plan.columns), routines.tileColumns);
  }

  /// `panels` has room for two blocks.
  void packRight(Box block, float *panels) const {
    const int64_t width = block.volume(plan.columns);
    const int64_t height = block.volume(plan.depth);
    const int64_t tile = routines.tileColumns;
    const CopyRoutine copy = plan.right->copyComputed;
    // Unless the columns are one dimension, a panel is no box.
    const bool panelsAreBoxes = plan.columns.size() > 0 && block.sizes[plan.columns.begin] == width;
    float *matrix = panels + depth * columns;
    // Codes are widened fastest in the order in which they lie, and floats are turned fastest.
    const bool isNarrow = plan.right->storedBytes == 1 || plan.right->decoding;
    const bool isTurned = isNarrow && plan.depth.size() > 0 &&
                          plan.right->address.coefficients[plan.depth.begin] == 1;
    if (!isTurned && (!panelsAreBoxes || isNarrow))
      readMatrix(*plan.right, block, plan.depth, plan.columns, matrix, width);
    if (isTurned && !panelsAreBoxes)
      readMatrix(*plan.right, block, plan.columns, plan.depth, matrix, height);
    for (int64_t column = 0; column < width; column += tile) {
      float *panel = panels + column * height;
      const int64_t count = std::min(tile, width - column);
      // The padding's products are dropped, but stale subnormals there would be slow.
      if (count < tile)
        std::fill_n(panel, height * tile, 0.0F);
      const bool readsPanel = panelsAreBoxes && isTurned == isNarrow;
      if (readsPanel) {
        block.sizes[plan.columns.begin] = count;
        isTurned ? readMatrix(*plan.right, block, plan.columns, plan.depth, matrix, height)
                 : readMatrix(*plan.right, block, plan.depth, plan.columns, panel, tile);
        block.starts[plan.columns.begin] += count;
      }
      if (isTurned)
        copy(panel, matrix + (readsPanel ? 0 : column * height),
             {.rows = height, .columns = count, .toRow = tile, .fromRow = 1, .fromColumn = height});
      else if (!readsPanel)
        copy(panel, matrix + column,
             {.rows = height, .columns = count, .toRow = tile, .fromRow = width});
    }
  }

  const float *panelsOf(const Box &block, Position position, float *buffer) const {
    if (keptRight == nullptr)
      packRight(block, buffer);
    else if (plan.right->type != DType::F32)
      plan.right->widen(buffer, keptBlock(position), {.columns = panelElements(block)});
    else
      return reinterpret_cast<const float *>(keptBlock(position));
    return buffer;
  }

  /// The block that a thread is likely to need after `at`, in an item with the blocks `own`.
  Lookahead lookAhead(Position at, Range own) const {
    if (at.column + 1 < own.end)
      ++at.column;
    else if (at.step + 1 < steps)
      at = {at.batch, own.begin, at.step + 1};
    else if (own.end < columnBlocks)
      at = {at.batch, own.end};
    else
      return {};
    if (keptRight != nullptr)
      return {keptBlock(at), 1, blockBytes()};
    Box block = box;
    seek(block, at);
    const int64_t bytes = plan.right->storedBytes;
    for (const auto &[outer, inner] :
         {std::pair(plan.depth, plan.columns), std::pair(plan.columns, plan.depth)})
      if (const std::optional<int64_t> stride = matrixStride(block, *plan.right, outer, inner))
        return {plan.right->place().first(block), block.volume(outer), block.volume(inner) * bytes,
                *stride * bytes};
    return {};
  }

  /// Points `product` at the block of `left`, in place or else packed into `buffer`.
  void bindLeft(Product &product, const Box &block, float *buffer, int64_t *runs) const {
    const Range inRun = packsLeft ? plan.depth : findRunDims(block, plan);
    const Range ofRuns{inRun.end, plan.depth.end};
    tabulateOffsets(block, ofRuns, plan.left->address, runs);
    product.runs = {runs, static_cast<size_t>(block.volume(ofRuns))};
    product.runLength = block.volume(inRun);
    if (packsLeft)
      readMatrix(*plan.left, block, plan.rows, plan.depth, buffer, paddedStride(depth));
    product.left.base =
        packsLeft ? buffer : reinterpret_cast<const float *>(plan.left->place().first(block));
  }

  const int64_t *leftOffsets(const Box &block, Scratch &scratch) const {
    const int64_t rows = block.volume(plan.rows);
    if (packsLeft)
      return evenOffsets(rows, paddedStride(depth), scratch);
    auto *offsets = scratch.take<int64_t>(rows);
    tabulateOffsets(block, plan.rows, plan.left->address, offsets);
    return offsets;
  }

  void multiplyItem(int64_t item, Scratch &scratch) const {
    const int64_t rowBlocks = tiling.count(plan.rows);
    const int64_t firstColumn = item % groups() * group;
    const Range own{firstColumn, std::min(firstColumn + group, columnBlocks)};
    Position at{item / groups() / rowBlocks};
    Box block;
    tiling.seek(block, plan.rows, item / groups() % rowBlocks);
    // The first block is the largest.
    seek(block, at);
    auto *rightBuffer = scratch.take<float>(2 * depth * columns);
    auto *leftBuffer =
        scratch.take<float>(packsLeft ? block.volume(plan.rows) * paddedStride(depth) : 0);
    auto *runs = scratch.take<int64_t>(depth);
    Product product{.left = {.offsets = leftOffsets(block, scratch)}};
    OutputBlock output(contraction, block, steps > 1 ? group : 1, scratch);

    for (at.step = 0; at.step < steps; ++at.step) {
      const bool isLast = at.step + 1 == steps;
      for (at.column = own.begin; at.column < own.end; ++at.column) {
        seek(block, at);
        if (at.column == own.begin)
          bindLeft(product, block, leftBuffer, runs);
        product.right = panelsOf(block, at, rightBuffer);
        product.lookahead = lookAhead(at, own);
        product.result = output.open(block, steps > 1 ? at.column - own.begin : 0, at.step == 0);
        if (isLast)
          product.result.epilogue = output.bindEpilogue(block);
        (plan.method == ContractMethod::Lanewise ? routines.lanewise : routines.tiled)(product);
        output.close(block, product.result, at.step == 0, isLast);
      }
      if (!isLast)
        Interruption::offer();
    }
  }

  const Contraction &contraction;
  const ContractPlan &plan;
  const Box &box;
  const ProductRoutines &routines;
  Tiling tiling;
  bool packsLeft;
  /// Of the largest block of `right`, with its padding.
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t columnBlocks = 0;
  /// The blocks along the depth.
  int64_t steps = 0;
  int64_t group = 1;
  const std::byte *keptRight = nullptr;
};

} // namespace

void multiplyInTiles(const Contraction &contraction) { TiledProduct(contraction).run(); }

} // namespace sn::kernels
