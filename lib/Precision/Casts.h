// Small steps that the precision passes share.

#pragma once

#include "dialects/Graph/GraphOps.h"

namespace sn::precision {

inline void setElementType(mlir::Value value, DType type) {
  value.setType(graph::tensorTypeOf(value.getContext(), type, graph::sizesOf(value)));
}

/// At the builder's insertion point, with the location and the group of `neighbour`.
inline graph::CastOp buildCast(mlir::OpBuilder &builder, mlir::Operation *neighbour,
                               mlir::Value value, DType type) {
  auto cast = graph::CastOp::create(
      builder, neighbour->getLoc(),
      graph::tensorTypeOf(value.getContext(), type, graph::sizesOf(value)), value);
  cast->setDiscardableAttrs(graph::inheritedAttributes(neighbour));
  return cast;
}

/// Makes the operand's owner read it through a cast, unless it has that type.
inline void castOperand(mlir::OpOperand &operand, DType type) {
  mlir::OpBuilder builder(operand.getOwner());
  if (graph::dtypeOf(operand.get()) != type)
    operand.set(buildCast(builder, operand.getOwner(), operand.get(), type));
}

inline bool isAssigned(graph::ParameterOp parameter) {
  return llvm::any_of(parameter->getUsers(), [&](mlir::Operation *user) {
    auto assign = llvm::dyn_cast<graph::AssignOp>(user);
    return assign && assign.getParameter() == parameter.getResult();
  });
}

} // namespace sn::precision
