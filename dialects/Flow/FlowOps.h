// The flow dialect: sections as pipelines. FlowOps.td documents each operation.

#pragma once

#include "dialects/Graph/GraphOps.h"
#include "runtime/Program/Kernel.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

namespace sn {
llvm::hash_code hash_value(const Kernel &kernel); // NOLINT(readability-identifier-naming)
} // namespace sn

#include "dialects/Flow/FlowDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/Flow/FlowTypes.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Flow/FlowAttrs.h.inc"
#define GET_OP_CLASSES
#include "dialects/Flow/FlowOps.h.inc"
