#include "lib/Precision/Codes.h"

#include "lib/Catalog/Quantization.h"
#include "lib/Precision/Casts.h"
#include "runtime/Base/Text.h"
#include "sn/Precision/Operators.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <cfloat>

using namespace mlir;

namespace sn::precision {
namespace {

using catalog::elementwise;
using catalog::Expr;
using graph::ParameterOp;

catalog::Value largestSizeOf(catalog::Value x, const Shape &dims) {
  return reduce(elementwise({x}, catalog::abs), dims, catalog::Reduction::Max, catalog::Keep::Yes);
}

} // namespace

Coded encode(catalog::Value x, const Shape &dims, DType type, double fixedScale) {
  if (fixedScale != 0)
    return {unwrap(catalog::quantize(x, fixedScale, std::nullopt, type)), {}, fixedScale};
  const catalog::Value scales = elementwise({largestSizeOf(x, dims)}, [&](Expr size) {
    return max(size / rangeOf(type).greatest, double{FLT_MIN});
  });
  return {unwrap(catalog::quantize(x, scales, std::nullopt, type)), unwrap(scales)};
}

Value decode(BuildSite &site, const Coded &coded, DType type) {
  const catalog::Operand scales =
      coded.scales ? catalog::Operand(site(coded.scales)) : coded.fixedScale;
  return unwrap(catalog::dequantize(site(coded.codes), scales, std::nullopt, type));
}

Coded storeAsCodes(ParameterOp parameter, DType type, const Quantization &groups) {
  MLIRContext *context = parameter.getContext();
  OpBuilder builder(parameter->getBlock(), std::next(parameter->getIterator()));
  if (parameter.getFillAttr() && graph::scalarOf(parameter.getFillAttr()) != Scalar())
    fail("{} does not start from zeros or from a file, so it cannot be quantised",
         quote(parameter.getFirstName()));
  const auto zeroOf = [&](DType each) {
    return parameter.getFillAttr() ? graph::attrOf(context, each, {}) : TypedAttr();
  };
  Coded coded{parameter, {}, groups.fixedScale};
  if (groups.hasScales())
    coded.scales = ParameterOp::create(
        builder, parameter.getLoc(),
        graph::tensorTypeOf(context, scaleTypeFor(type),
                            groups.shapeOfScales(graph::shapeOf(parameter))),
        builder.getStrArrayAttr({parameter.getFirstName().str() + std::string(scalesSuffix)}),
        parameter.getRole(), false, graph::SourceAttr(), zeroOf(DType::F32));
  setElementType(parameter, type);
  parameter.setTrainable(false);
  parameter.setFillAttr(zeroOf(type));
  parameter->setDiscardableAttr(
      graph::quantizedAttrName,
      graph::QuantizedAttr::get(
          context, groups.firstDim, groups.endDim, groups.groupSize,
          groups.hasScales() ? FloatAttr()
                             : builder.getF32FloatAttr(static_cast<float>(groups.fixedScale))));
  return coded;
}

OpBuilder after(const Coded &coded) {
  Operation *last = (coded.scales ? coded.scales : coded.codes).getDefiningOp();
  return {last->getBlock(), std::next(last->getIterator())};
}

bool isPassedOn(Operation *op) {
  return graph::isView(op) ||
         (isa_and_present<graph::CastOp>(op) && holdsFloats(op->getOperand(0)));
}

void measure(Value value, Operation *reader, const std::string &key) {
  auto function = reader->getParentOfType<func::FuncOp>();
  BuildSite site(reader);
  const catalog::Value x = site(value);
  const Value size = unwrap(reshape(largestSizeOf(x, catalog::dimRange(0, x.rank())), {}));
  Builder builder(function.getContext());
  const std::string name = fmt::format("{}{}/{}", rangeFolder, function.getNumResults(), key);
  function.front().back().insertOperands(function.getNumResults(), size);
  (void)function.insertResult(function.getNumResults(), size.getType(),
                              builder.getDictionaryAttr(builder.getNamedAttr(
                                  graph::nameAttrName, builder.getStringAttr(name))));
}

double fixedScaleOf(const Calibration &calibration, const std::string &key, DType type) {
  const auto found = calibration.ranges.find(key);
  return found == calibration.ranges.end()
             ? 0
             : static_cast<float>(found->second) / static_cast<float>(rangeOf(type).greatest);
}

} // namespace sn::precision
