// Finds the floats that become an index, a position, an angle or the mask of a softmax.
//
// BF16 keeps 8 bits. That is a small error in an activation, but it makes position 257 position
// 256, moves an angle of 1,000 by up to a third of a turn, and makes the least float infinite.

#pragma once

#include "dialects/Graph/GraphOps.h"
#include "runtime/Base/ScalarProgram.h"
#include "sn/Precision/Policy.h"

#include "mlir/IR/BuiltinOps.h"

namespace sn::precision {

/// How far back from a value nothing may be rounded.
enum class Need : uint8_t {
  None,
  /// To the results of the nearest *layers*: contractions that sum more than a few terms. What a
  /// layer gives is an estimate anyway, and without this end no model with an arg max or a sine
  /// could be rounded at all.
  ToLayers,
  /// To the inputs, for a float that the model converts to a wide integer.
  ToInputs,
};

/// Where the elements of a value come from.
struct Descent {
  /// From an iota or a running sum, with no comparison, sine or layer on the way.
  bool isCounted = false;
  /// From a layer or from a table of weights, with no integer on the way.
  bool isEstimated = false;
  /// From one of the model's inputs, with no layer on the way.
  bool isGiven = false;
  /// From a number beyond BF16's range, or from a given value that was added to an estimated one,
  /// with no layer since.
  bool isMasked = false;

  bool operator==(const Descent &) const = default;
};

/// Looks at the forward pass, with its composites or after they are inlined.
class Exactness {
public:
  explicit Exactness(mlir::ModuleOp module);

  Need needOf(mlir::Value value) const { return needs.lookup(value); }
  /// The narrowest precision that leaves what is needed unrounded.
  Precision narrowestFor(graph::CompositeOp composite) const;

private:
  void traceDescent(mlir::Block &block);
  void traceDescent(mlir::Operation *op);
  void findNeeds(mlir::Block &block);
  void findNeeds(mlir::Operation *op);
  void findNeedsThroughBody(mlir::Operation *op);
  void findNeedsThroughProgram(mlir::Operation *op);
  void findNeedsOfAllOperands(mlir::Operation *op);
  void seed(mlir::Value result);
  void raise(mlir::Value value, Need need);
  std::vector<Descent> descentOfRegisters(mlir::Operation *op, const ScalarProgram &program) const;

  llvm::DenseMap<mlir::Value, Descent> descents;
  /// Has every value that the step's results or state depend on.
  llvm::DenseMap<mlir::Value, Need> needs;
  /// By a parameter's names. A later step, or another graph, reads what is assigned to it.
  llvm::DenseMap<mlir::Attribute, Need> needsOfState;
  bool stateHasChanged = false;
};

} // namespace sn::precision
