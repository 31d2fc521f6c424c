// What each operation of a function depends on, as its tasks will see it.

#pragma once

#include "dialects/Graph/TaskOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

namespace sn::pipelining {

/// An operation is of one of three kinds. It is *copied* into each task that needs it, if it only
/// names or addresses data, or follows from positions. It *stays* in the entry point, if it joins
/// or divides what passes between tasks. Otherwise it is *placed*, in one task.
class Dataflow {
public:
  /// Rewrites the function, so that whatever stays reads only inputs, constants and placed
  /// operations, and each `graph.accumulate` is a parameter that every microbatch adds to.
  explicit Dataflow(mlir::func::FuncOp function);

  struct Sources {
    /// Inputs, and results of placed operations.
    llvm::SmallSetVector<mlir::Value, 4> values;
    /// Those of them that it needs from all microbatches.
    llvm::SmallSetVector<mlir::Value, 2> joined;
    llvm::SmallSetVector<mlir::Value, 2> parameters;
  };

  /// In program order.
  llvm::ArrayRef<mlir::Operation *> placed() const { return placedOps; }
  const Sources &sourcesOf(mlir::Operation *op) const { return sources.at(op); }
  bool isCopied(mlir::Operation *op) const { return copied.contains(op); }
  /// Whether it runs for each microbatch.
  bool repeats(mlir::Operation *op) const { return repeating.contains(op); }
  int64_t microbatches() const { return count; }
  /// Whether all chips of a stage have the same bits.
  bool isCommon(mlir::Value value) const { return !differing.contains(value); }

  /// What an assignment writes: one microbatch's part if `repeats`, and otherwise its value.
  mlir::Value writtenBy(graph::AssignOp assign) const;
  bool isSum(mlir::Value parameter) const { return sums.contains(parameter); }

  mlir::func::FuncOp function;

private:
  void lowerSums();
  void lowerSum(graph::AccumulateOp sum, mlir::Value isFirst);
  bool differsAmongChips(mlir::Operation *op) const;
  void classify(mlir::Operation *op, bool isStored = false);
  /// If `use` would read a copied value, has a placed map store that value first.
  void store(mlir::OpOperand &use);
  void collect(mlir::Value value, bool isJoined, Sources &found) const;

  int64_t count = 1;
  llvm::SmallVector<mlir::Operation *> placedOps;
  llvm::DenseMap<mlir::Operation *, Sources> sources;
  llvm::DenseSet<mlir::Operation *> copied;
  /// The number of operations that each of these takes to compute from positions.
  llvm::DenseMap<mlir::Operation *, int64_t> positional;
  llvm::DenseSet<mlir::Operation *> repeating;
  llvm::DenseSet<mlir::Value> differing;
  llvm::DenseSet<mlir::Value> sums;
};

inline graph::Role assignedRoleOf(graph::AssignOp assign) {
  return assign.getParameter().getDefiningOp<graph::ParameterOp>().getRole();
}

inline bool isScalar(mlir::Value value) { return elementCount(graph::sizesOf(value)) <= 1; }

} // namespace sn::pipelining
