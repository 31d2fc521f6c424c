// A module as a partitioning problem, and the answer in terms of its values.

#pragma once

#include "dialects/Graph/GraphOps.h"
#include "lib/Partition/Solver/Problem.h"

#include "mlir/IR/BuiltinOps.h"

namespace sn::partition {

class Traffic;

class Plan {
public:
  explicit Plan(mlir::ModuleOp module);

  /// These know the operations that the module had when the plan was made.
  size_t numberOf(mlir::Operation *op) const { return numbers.at(op); }
  Node &nodeOf(mlir::Operation *op) { return problem.nodes[numberOf(op)]; }
  const Node &nodeOf(mlir::Operation *op) const { return problem.nodes[numberOf(op)]; }
  /// Whether any function writes the parameter.
  bool isAssigned(mlir::Operation *parameter) const {
    return assigned.contains(numberOf(parameter));
  }
  End endOf(mlir::OpOperand &use) const;
  /// Of any value but a splat.
  size_t edgeOf(mlir::Value value) const { return edges.at(value); }

  /// Both hold even after types have been changed to those of shards.
  Layout given(mlir::Value value) const;
  Layout wanted(mlir::OpOperand &use) const { return problem.layoutAt(endOf(use), choice); }
  /// In place of what its writer's division gives.
  void relabel(mlir::Value value, const Layout &layout) { relabelled[value] = layout; }

  Problem problem;
  /// Per node, its first operation.
  std::vector<mlir::Operation *> ops;
  Choice choice;
  /// By a parameter's node, the pieces of its divided dimension, if that has several.
  llvm::DenseMap<size_t, int64_t> pieces;

private:
  void addNode(mlir::Operation *op, const Traffic &traffic);
  double runsOf(mlir::Operation *op) const;
  void addEdge(mlir::Value value);
  void markOutputs(mlir::Operation *end);

  llvm::DenseMap<mlir::Operation *, size_t> numbers;
  llvm::DenseMap<mlir::Attribute, size_t> parameters;
  llvm::DenseMap<mlir::Value, size_t> edges;
  llvm::DenseMap<mlir::Value, Layout> relabelled;
  llvm::DenseSet<size_t> assigned;
};

/// The weight that `value` is a view or a cast of, or null.
graph::ParameterOp weightBehind(mlir::Value value);
/// The operands of a contraction, or the large table of a gather, that are weights.
llvm::SmallVector<unsigned, 2> weightOperandsOf(mlir::Operation *op);

} // namespace sn::partition
