// What the rewrites share.

#pragma once

#include "dialects/Flow/Target.h"
#include "dialects/Graph/GraphOps.h"
#include "sn/Catalog/IrBuilder.h"

namespace sn::streaming {

using catalog::Tensor;
using catalog::Tensors;
using graph::firstDims;

/// Calls `rewrite` on the block of each function and repeat, and then erases the primitives that
/// nothing reads. An `Error` becomes a diagnostic.
mlir::LogicalResult
rewriteFunctions(mlir::ModuleOp module,
                 llvm::function_ref<void(mlir::Block &, const flow::Target &)> rewrite);

/// Builds before `op`, with its location and inherited attributes.
catalog::Builder buildInPlaceOf(mlir::Operation *op);

/// Repeats a map with one result, or a cast, on other operands.
Tensor repeatPointwise(catalog::Builder &builder, mlir::Operation *op, const Tensors &operands);

/// A short program as text, such as `exp(sub($0, $1))`; empty for any other.
std::string formulaOf(mlir::Region &region);
bool combinesBy(graph::ReduceOp reduce, Opcode opcode);

/// Each element's index along `dim`, plus `first`.
Tensor countFrom(catalog::Builder &builder, int64_t first, const Shape &shape, int64_t dim);

struct Count {
  int64_t first = 0;
  int64_t dim = 0;
};
/// If `value` is an iota, or what `countFrom` builds.
std::optional<Count> matchCount(mlir::Value value);

/// Whether a PCU makes it without reading anything.
inline bool isGenerated(mlir::Value value) {
  return matchCount(value) || graph::splatValueOf(value);
}

inline llvm::ArrayRef<int64_t> labelsOf(graph::ContractOp product, unsigned operand) {
  return operand == 0 ? product.getLhsLabels() : product.getRhsLabels();
}

/// Where `label` is in `labels`.
std::optional<int64_t> positionOf(llvm::ArrayRef<int64_t> labels, int64_t label);

inline int64_t rankOf(mlir::Value value) { return std::ssize(graph::sizesOf(value)); }

inline bool isPointwise(mlir::Operation *op) {
  return llvm::isa_and_nonnull<graph::MapOp, graph::CastOp>(op) && op->getNumResults() == 1;
}

} // namespace sn::streaming
