#include "dialects/Flow/FlowOps.h"

#include "dialects/Flow/KernelAttrs.h"
#include "dialects/Graph/ScalarRegion.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using sn::graph::parseBody;
using sn::graph::printBody;

#include "dialects/Flow/FlowDialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/Flow/FlowTypes.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Flow/FlowAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Flow/FlowOps.cpp.inc"

void sn::flow::FlowDialect::initialize() {
  addTypes<BufferType>();
  addAttributes<KernelAttr, TargetAttr>();
  addOperations<StageOp, SectionOp, CallOp>();
}
