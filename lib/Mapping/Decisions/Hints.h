// The `graph.hints` of a stage: what a rule's heuristic or the user's decisions ask of the mapper.

#pragma once

#include "dialects/Flow/FlowOps.h"
#include "dialects/Graph/Origin.h"
#include "lib/Mapping/Nests/NestGraph.h"

namespace sn {

namespace hint {
inline constexpr llvm::StringLiteral section = "section";
inline constexpr llvm::StringLiteral tile = "tile";
inline constexpr llvm::StringLiteral pcus = "pcus";
inline constexpr llvm::StringLiteral bufferDepth = "buffer_depth";
/// The values of `section`.
inline constexpr llvm::StringLiteral begins = "begin";
inline constexpr llvm::StringLiteral continues = "continue";
} // namespace hint

/// Reports an error if a pinned tile does not suit the stage's loops.
mlir::FailureOr<NestHints> readHints(flow::StageOp stage);
void setHint(flow::StageOp stage, llvm::StringRef key, mlir::Attribute value);

/// The operator whose result the stage computes, as opposed to those fused into it.
graph::OperatorOrigin mainOperatorOf(flow::StageOp stage);

} // namespace sn
