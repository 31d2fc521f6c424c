// Products with few rows, which take as long as reading `right` does.

#include "runtime/Kernels/Interruption.h"
#include "runtime/Kernels/ProductBlocks.h"
#include "runtime/Kernels/StreamingRoutines.h"

#include <algorithm>

namespace sn::kernels {
namespace {

constexpr int64_t dotElementsInCache = 6144;
/// Keeps each running sum short, and gives threads blocks to share.
constexpr int64_t scaledRowsAtOnce = 128;
/// Of a block of `right` that is widened first: enough to pay for setting it up.
constexpr int64_t widenedElements = 18432;
constexpr int64_t widenedRowsAtOnce = 32;

class StreamingProduct {
public:
  explicit StreamingProduct(const Contraction &contraction)
      : contraction(contraction), plan(contraction.plan), tiling(contraction.nest.box),
        isDots(plan.method == ContractMethod::Dots), widens(!streamsInPlace(*plan.right)),
        routines(findStreamingRoutines(widens ? DType::F32 : plan.right->type)),
        rows(tiling.grow(plan.rows, maxScaledSums)) {
    const int64_t scaledRows = widens ? widenedRowsAtOnce : scaledRowsAtOnce;
    depth = tiling.grow(
        plan.depth, std::min(isDots ? dotElementsInCache / rows : scaledRows, contraction.maxDepth),
        16);
    const int64_t most = widens ? std::max(widenedElements / depth, floatsPerLine) : maxScaledSums;
    columns = tiling.grow(plan.columns, std::min(maxScaledSums / rows, most), floatsPerLine);
  }

  void run() {
    const int64_t threads = contraction.threads();
    // Threads that shared the columns would each read short pieces of the rows of `right`.
    if (threads > 1 && !isDots && blocks() < manyItemsPerThread * threads &&
        sharesEvenly(blocks() * steps(), threads))
      return shareDepth();
    while (!sharesEvenly(blocks(), threads) && columns > 2 * floatsPerLine)
      columns = tiling.grow(plan.columns, columns - 1, floatsPerLine);
    shareItems(contraction, blocks(), [&](int64_t number, Scratch &scratch) {
      auto *left = takeBuffer(scratch);
      addUp(number, scratch, [&](const Box &block, const Result &result, int64_t) {
        multiply(block, result, left);
      });
    });
  }

private:
  int64_t blocks() const { return tiling.count(plan.batch) * tiling.count(plan.columns); }
  int64_t steps() const { return tiling.count(plan.depth); }
  /// For a block of `left`, and after it one of `right` if that is widened.
  float *takeBuffer(Scratch &scratch) const {
    return scratch.take<float>(rows * paddedStride(depth) + (widens ? depth * columns : 0));
  }

  Box blockAt(int64_t number, int64_t step) const {
    Box block;
    tiling.seek(block, plan.rows, 0);
    tiling.seek(block, plan.columns, number % tiling.count(plan.columns));
    tiling.seek(block, plan.batch, number / tiling.count(plan.columns));
    tiling.seek(block, plan.depth, step);
    return block;
  }

  void multiply(const Box &block, const Result &result, float *left) const {
    readMatrix(*plan.left, block, plan.rows, plan.depth, left, paddedStride(depth));
    const auto [outer, inner] =
        isDots ? std::pair(plan.columns, plan.depth) : std::pair(plan.depth, plan.columns);
    StreamedProduct product{result,
                            block.volume(plan.depth),
                            left,
                            paddedStride(depth),
                            plan.right->place().first(block),
                            block.flatStride(plan.right->address, outer).value_or(0)};
    if (widens) {
      float *right = left + rows * paddedStride(depth);
      product.right = right;
      product.rightStride = block.volume(inner);
      readMatrix(*plan.right, block, outer, inner, right, product.rightStride);
    }
    (isDots ? routines.dots : routines.scaledRows)(product);
  }

  /// Computes one block of the output, with a call of `add` for each block of the depth.
  void addUp(int64_t number, Scratch &scratch,
             FunctionRef<void(const Box &, const Result &, int64_t step)> add) const {
    Box block = blockAt(number, 0);
    OutputBlock output(contraction, block, 1, scratch);
    for (int64_t step = 0, count = steps(); step < count; ++step) {
      if (step > 0)
        Interruption::offer();
      tiling.seek(block, plan.depth, step);
      const Result result = output.open(block, 0, step == 0);
      add(block, result, step);
      output.close(block, result, step == 0, step + 1 == count);
    }
  }

  /// The partial sums are added in the order of the depth, which gives one thread's bits.
  void shareDepth() const {
    const int64_t stride = paddedStride(columns);
    Scratch &common = contraction.pool.common();
    auto *partials = common.take<float>(blocks() * steps() * rows * stride);
    const int64_t *offsets = evenOffsets(rows, stride, common);
    const auto partialAt = [&](int64_t item) {
      return Rows<float>{partials + item * rows * stride, offsets};
    };
    shareItems(contraction, blocks() * steps(), [&](int64_t item, Scratch &scratch) {
      const Box block = blockAt(item / steps(), item % steps());
      multiply(block, {rows, block.volume(plan.columns), partialAt(item)}, takeBuffer(scratch));
    });
    for (int64_t number = 0; number < blocks(); ++number)
      addUp(number, common, [&](const Box &, const Result &result, int64_t step) {
        for (int64_t row = 0; row < rows; ++row) {
          const std::span partial(partialAt(number * steps() + step)[row], result.columns);
          float *out = result.out[row];
          if (result.adds)
            std::transform(partial.begin(), partial.end(), out, out, std::plus());
          else
            std::ranges::copy(partial, out);
        }
      });
  }

  const Contraction &contraction;
  const ContractPlan &plan;
  Tiling tiling;
  bool isDots;
  bool widens;
  StreamingRoutines routines;
  /// Of the largest block.
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

} // namespace

void multiplyStreaming(const Contraction &contraction) { StreamingProduct(contraction).run(); }

} // namespace sn::kernels
