// Blocks of a product's matrices. They are boxes of the loop nest, so packing one is an ordinary
// guarded copy.

#pragma once

#include "runtime/Kernels/ContractMethods.h"
#include "runtime/Kernels/WorkerPool.h"

namespace sn::kernels {

/// An odd number of cache lines, so that successive rows fall in different cache sets.
inline int64_t paddedStride(int64_t columns) {
  return (ceilDiv(columns, floatsPerLine) | 1) * floatsPerLine;
}

/// The offsets of `rows` rows that lie `stride` apart.
const int64_t *evenOffsets(int64_t rows, int64_t stride, Scratch &scratch);
/// Writes how far `address` is from the block's first element, for each iteration of `dims`.
void tabulateOffsets(const Box &block, Range dims, const LocalAffine &address, int64_t *offsets);

/// Copies the matrix that `operand` has over `outer` and `inner` to rows that lie `stride` apart.
void readMatrix(const Operand &operand, const Box &block, Range outer, Range inner, float *to,
                int64_t stride);

/// Where the sums of one block of the output are added up: in the output itself if its rows are
/// contiguous, and otherwise in scratch memory.
class OutputBlock {
public:
  /// Serves the blocks that have the rows of `block`, and no more columns. Up to `slots` of them
  /// may be open at a time.
  OutputBlock(const Contraction &contraction, const Box &block, int64_t slots, Scratch &scratch);

  /// `isFirst` says that nothing has been added to the block yet.
  Result open(const Box &block, int64_t slot, bool isFirst);
  /// Valid until the next call.
  std::span<const BoundStep> bindEpilogue(const Box &block);
  /// After each addition, and the epilogue of the last.
  void close(const Box &block, const Result &result, bool isFirst, bool isLast) const;

private:
  const Contraction &contraction;
  const ContractPlan &plan;
  int64_t rows;
  int64_t stride;
  /// Each addition then goes to the output by itself.
  bool sumsIntegers;
  /// Null if the sums are in the output.
  float *stagedSums = nullptr;
  const int64_t *outOffsets;
  std::span<BoundStep> steps;
  /// Per step; null if its operand is read in place.
  float **stagedOperands;
};

/// With so many items each, it matters little that some threads get one more than others.
inline constexpr int64_t manyItemsPerThread = 6;

inline bool sharesEvenly(int64_t items, int64_t threads) {
  return items % threads == 0 || items >= manyItemsPerThread * threads;
}

/// Calls `work` on each item, from all threads, until one call throws.
void shareItems(const Contraction &contraction, int64_t items,
                FunctionRef<void(int64_t item, Scratch &)> work);

} // namespace sn::kernels
