// The graph dialect: a model as tensor primitives. GraphOps.td documents each operation.

#pragma once

#include "dialects/Graph/Factors.h"
#include "dialects/Graph/ResultShapes.h"
#include "dialects/Graph/Types.h"
#include "runtime/Base/Quantization.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace sn::graph {

inline constexpr llvm::StringLiteral mainFunctionName = "main";
/// A string on each argument and result of the model.
inline constexpr llvm::StringLiteral nameAttrName = "graph.name";
/// An `i64` and a string on the operations that come out of a grouped composite.
inline constexpr llvm::StringLiteral groupAttrName = "graph.group";
inline constexpr llvm::StringLiteral ruleAttrName = "graph.rule";
/// A string: the pass of a training step that an operation belongs to, if not the forward one.
inline constexpr llvm::StringLiteral sectionTypeAttrName = "graph.section_type";
/// A dictionary that steers the mapping of an operation; `docs/mapping.md` lists its keys.
inline constexpr llvm::StringLiteral hintsAttrName = "graph.hints";
/// A `ShardAttr`, on a parameter whose type is that of one chip's shard.
inline constexpr llvm::StringLiteral shardAttrName = "graph.shard";
/// A `QuantizedAttr`, on a parameter that holds codes.
inline constexpr llvm::StringLiteral quantizedAttrName = "graph.quantized";
/// A string on the stage that a `graph.exchange` became: the collective that it is a step of.
inline constexpr llvm::StringLiteral collectiveAttrName = "graph.collective";

/// Marks an operation that only changes how its one operand is addressed.
template <typename ConcreteOp>
class View : public mlir::OpTrait::TraitBase<ConcreteOp, View> {};

inline bool isView(mlir::Operation *op) { return op != nullptr && op->hasTrait<View>(); }

/// What `value` is a view of, or itself. Views of the kinds `Kept` are not looked through.
template <typename... Kept>
mlir::Value stripViews(mlir::Value value) {
  while (isView(value.getDefiningOp()) && !(llvm::isa<Kept>(value.getDefiningOp()) || ...))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The one value of a constant that has no other, in its compute type.
std::optional<Scalar> splatValueOf(mlir::Value value);

/// The `graph.*` attributes that whatever replaces `op` must carry too.
llvm::SmallVector<mlir::NamedAttribute> inheritedAttributes(mlir::Operation *op);

/// Erases the primitives of the block that nothing reads, and those that only they read.
void eraseDeadPrimitives(mlir::Block &block);

/// The first size of the first input that has more than one index there; 1 if none has.
int64_t batchSizeOf(mlir::ValueRange inputs);

} // namespace sn::graph

#include "dialects/Graph/GraphDialect.h.inc"
#include "dialects/Graph/GraphEnums.h.inc"
#include "dialects/Graph/GraphInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/Graph/GraphAttrs.h.inc"

#define GET_OP_CLASSES
#include "dialects/Graph/GraphOps.h.inc"
