// Each function builds the results of an operation out of simpler ones, or throws `Error`. Only
// `expandEmpty` takes an operation with an empty operand or result.

#pragma once

#include "dialects/Graph/GraphOps.h"
#include "sn/Catalog/IrBuilder.h"

namespace sn::simplify {

using catalog::Builder;
using catalog::Tensors;

Tensors expandScan(Builder &builder, graph::ScanOp op);
Tensors expandSort(Builder &builder, graph::SortOp op);
Tensors expandRandom(Builder &builder, graph::RandomOp op);
Tensors expandIntegerContract(Builder &builder, graph::ContractOp op);
Tensors splitMap(Builder &builder, graph::MapOp op);

inline constexpr size_t maxConcatInputs = 3;

Tensors spreadWindows(Builder &builder, graph::UnwindowOp op);
Tensors nestConcat(Builder &builder, graph::ConcatOp op);
Tensors linearizeGather(Builder &builder, graph::GatherOp op);
Tensors linearizeScatter(Builder &builder, graph::ScatterOp op);

bool isEmpty(mlir::Value tensor);
Tensors expandEmpty(Builder &builder, mlir::Operation *op);

} // namespace sn::simplify
