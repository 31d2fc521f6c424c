// Which factor of each operation the chips divide. Any choice gives the right values, since
// whatever two operations disagree on is exchanged between them; the choice decides only the cost.

#pragma once

#include "dialects/Graph/GraphOps.h"
#include "runtime/Program/Program.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/IntEqClasses.h"

namespace sn::partition {

/// Each chip takes `taken / of` of a dimension, and `replicas` chips in a row take the same part.
struct Share {
  int64_t taken = 1;
  int64_t of = 1;
  int64_t replicas = 1;

  /// The finest way to deal out `parts` that cannot be cut.
  static Share dealing(int64_t parts, int64_t chips);
  bool suits(int64_t parts) const { return parts % of == 0; }
  auto operator<=>(const Share &) const = default;
};

struct Division {
  size_t factor = 0;
  Share share;
};

/// A primitive, or a parameter together with its assignments and its namesakes in other functions.
struct Node {
  llvm::SmallVector<mlir::Operation *, 1> ops;
  graph::Factors factors;
  /// Per factor: its axis, or nothing if it may not be divided.
  llvm::SmallVector<std::optional<unsigned>> axes;
  /// Of the whole operands and results.
  llvm::SmallVector<graph::Sizes, 2> operandSizes;
  llvm::SmallVector<graph::Sizes, 1> resultSizes;
  std::optional<Division> division;

  mlir::Operation *op() const { return ops.front(); }
  /// Each chip has only a part of the sum, or of another reduction.
  bool isPartial() const { return division && factors.factors[division->factor].reduced; }
};

/// An *axis* is a set of dimensions and factors that move together, such as a layer's heads.
class Plan {
public:
  explicit Plan(mlir::ModuleOp module);

  /// Null for an operation that every chip runs whole.
  Node *nodeOf(mlir::Operation *op);
  const Node *nodeOf(mlir::Operation *op) const;
  unsigned axisOf(mlir::Value value, int64_t dim) const;

  /// Both hold even after types have been changed to those of shards.
  Sharding given(mlir::Value value) const;
  Sharding wanted(mlir::OpOperand &use) const;
  /// The sharding that all users want, if they agree and no two chips share a part; else none.
  Sharding wantedByAll(mlir::Value value) const;

  std::vector<Node> nodes;
  /// Per axis, the nodes that have a factor of it, in program order.
  std::vector<llvm::SmallVector<size_t>> members;

private:
  void add(mlir::Operation *op);
  unsigned addIds(size_t count);
  void link(const Node &node, unsigned firstFactor);

  llvm::DenseMap<mlir::Operation *, size_t> numbers;
  llvm::DenseMap<mlir::Attribute, size_t> parameters;
  llvm::DenseMap<mlir::Value, unsigned> firstDims;
  llvm::IntEqClasses classes;
  unsigned idCount = 0;
};

/// Whether each chip's part under `to` lies within its part under `from`.
bool refines(const Sharding &from, const Sharding &to);
/// The weight that `value` is a view or a cast of, or null.
graph::ParameterOp weightBehind(mlir::Value value);

} // namespace sn::partition
