// The operations that work on each pair of a query and a key, in either pass of a step.

#pragma once

#include "dialects/Graph/WholeFactors.h"
#include "lib/Streaming/BoxBounds.h"

#include "llvm/ADT/MapVector.h"

namespace sn::streaming {

/// Which dimensions of a tensor, or which factors of an operation, count the queries and the keys.
struct ScoreDims {
  std::optional<size_t> query;
  std::optional<size_t> key;

  bool isSquare() const { return query && key; }
  /// Of a tensor that has these dimensions.
  Box boxOf(mlir::Value tensor, Range queries, Range keys) const;
  auto operator<=>(const ScoreDims &) const = default;
};

/// An operation that can be done on any range of queries and keys.
struct Division {
  graph::Factors factors;
  ScoreDims scoreDims;

  /// Nothing if the operation mixes or moves the positions along `scoreDims` of that tensor.
  static std::optional<Division> byOperand(mlir::OpOperand &operand, ScoreDims scoreDims);
  static std::optional<Division> byResult(mlir::OpResult result, ScoreDims scoreDims);

  ScoreDims ofOperand(mlir::OpOperand &operand) const;
  ScoreDims ofResult(mlir::OpResult result) const;
};

/// A product of queries and keys with all that reads it, up to the sums along either; the other
/// products that those operations read; and what leads from a row's sum back to the row. It takes
/// no notice of what they compute, so it holds any softmax, dropout or gradient.
class ScoreRegion {
public:
  /// Nothing if `product` has no dimension of each operand's own, or if the region is too large
  /// for an attention. Adds to `seen` the members that would lead to the same region.
  static std::optional<ScoreRegion> around(graph::ContractOp product,
                                           llvm::DenseSet<mlir::Operation *> &seen);

  int64_t queryCount() const { return queries; }
  int64_t keyCount() const { return keys; }
  const llvm::MapVector<mlir::Operation *, Division> &members() const { return divisions; }

  /// Whether a member reads just the part of another member's result that has its own queries.
  bool staysInside(mlir::OpOperand &use) const;

private:
  bool joinReaders(mlir::Operation *member);
  bool joinSources(mlir::Value value, ScoreDims scoreDims, int depth,
                   llvm::DenseSet<mlir::Value> &foreign);

  int64_t queries = 0;
  int64_t keys = 0;
  llvm::MapVector<mlir::Operation *, Division> divisions;
};

} // namespace sn::streaming
