// Registers the dialect, checks its attributes on other operations, and holds the generated code.

#include "dialects/Graph/GraphOps.h"
#include "dialects/Graph/RaggedOp.h"
#include "dialects/Graph/RepeatOp.h"
#include "dialects/Graph/Results.h"
#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/ShardAttr.h"
#include "dialects/Graph/TaskOps.h"
#include "runtime/Program/Program.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/Graph/GraphDialect.cpp.inc"
#include "dialects/Graph/GraphEnums.cpp.inc"
#include "dialects/Graph/GraphInterfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/Graph/GraphAttrs.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/Graph/GraphOps.cpp.inc"

namespace sn::graph {
namespace {

/// `earlier` holds the attributes of the arguments or results before this one.
LogicalResult verifyName(Operation *function, StringRef what, NamedAttribute attribute, Type type,
                         ArrayRef<Attribute> earlier) {
  if (attribute.getName() != nameAttrName)
    return success();
  Attribute name = attribute.getValue();
  if (!isa<StringAttr>(name))
    return function->emitOpError() << "needs a string for '" << nameAttrName << "'";
  if (!isGraphTensor(type))
    return function->emitOpError() << "has " << what << " " << name << " of type " << type
                                   << ", which is not a static tensor of a storable type";
  for (Attribute other : earlier)
    if (cast<DictionaryAttr>(other).get(attribute.getName()) == name)
      return function->emitOpError() << "has more than one " << what << " named " << name;
  return success();
}

} // namespace

void GraphDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/Graph/GraphAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/Graph/GraphOps.cpp.inc"
      , RaggedOp, RepeatOp, MicrobatchOp, JoinOp, AccumulateOp, PipelinesOp, TaskOp>();
}

LogicalResult GraphDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  auto integer = dyn_cast<IntegerAttr>(attribute.getValue());
  if (attribute.getName() == groupAttrName && !(integer && integer.getType().isSignlessInteger(64)))
    return op->emitOpError() << "needs an i64 for '" << groupAttrName << "'";
  if (attribute.getName() == ruleAttrName && !isa<StringAttr>(attribute.getValue()))
    return op->emitOpError() << "needs a string for '" << ruleAttrName << "'";
  if (auto type = dyn_cast<StringAttr>(attribute.getValue());
      attribute.getName() == sectionTypeAttrName && !(type && parseSectionType(type.getValue())))
    return op->emitOpError() << "needs 'fwd', 'bckwd', 'gradnorm' or 'opt' for '"
                             << sectionTypeAttrName << "'";
  if (attribute.getName() == quantizedAttrName) {
    const auto quantized = dyn_cast<QuantizedAttr>(attribute.getValue());
    const Quantization groups = quantized ? quantized.getValue() : Quantization();
    auto parameter = dyn_cast<ParameterOp>(op);
    if (!groups || groups.firstDim < 0 || groups.endDim <= groups.firstDim ||
        (parameter && groups.endDim > parameter.getType().getRank()))
      return op->emitOpError()
             << "needs a #graph.quantized with groups along its own dimensions for '"
             << quantizedAttrName << "'";
  }
  if (auto shard = dyn_cast<ShardAttr>(attribute.getValue()); attribute.getName() == shardAttrName)
    return shard ? shard.verifyOn(op)
                 : op->emitOpError() << "needs a #graph.shard for '" << shardAttrName << "'";
  return success();
}

LogicalResult GraphDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned index,
                                                     NamedAttribute attribute) {
  auto function = cast<FunctionOpInterface>(op);
  return verifyName(op, "input", attribute, function.getArgumentTypes()[index],
                    function.getAllArgAttrs().getValue().take_front(index));
}

LogicalResult GraphDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned index,
                                                        NamedAttribute attribute) {
  auto function = cast<FunctionOpInterface>(op);
  const Type type = function.getResultTypes()[index];
  const bool isCheck = attribute.getName() == checkAttrName;
  if (isCheck && !isa<StringAttr>(attribute.getValue()))
    return op->emitOpError() << "needs a string for " << attribute.getName();
  if (isCheck && !(isGraphTensor(type) && cast<ShapedType>(type).getNumElements() == 1))
    return op->emitOpError() << "has a check of type " << type << ", which is not one element";
  return verifyName(op, "output", attribute, type,
                    function.getAllResultAttrs().getValue().take_front(index));
}

std::optional<Scalar> splatValueOf(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant || constant.getElements().empty() || !constant.getElements().isSplat())
    return std::nullopt;
  return loadScalar(dtypeOf(value), bytesOf(constant.getElements()).data());
}

SmallVector<NamedAttribute> inheritedAttributes(Operation *op) {
  SmallVector<NamedAttribute> attributes;
  for (NamedAttribute attribute : op->getDiscardableAttrs())
    if (attribute.getName().strref().starts_with("graph."))
      attributes.push_back(attribute);
  return attributes;
}

void eraseDeadPrimitives(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isa<Primitive>(op) && op.use_empty())
      op.erase();
}

int64_t batchSizeOf(ValueRange inputs) {
  for (const Value input : inputs)
    if (!sizesOf(input).empty() && sizesOf(input).front() > 1)
      return sizesOf(input).front();
  return 1;
}

} // namespace sn::graph
