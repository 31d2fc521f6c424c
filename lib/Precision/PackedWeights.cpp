#include "lib/Precision/Casts.h"
#include "sn/Catalog/Notes.h"
#include "sn/Precision/Passes.h"

using namespace mlir;

namespace sn {
namespace {

/// The type that all of the weight's readers unpack it to.
std::optional<DType> findUnpackedType(graph::ParameterOp weight) {
  const auto marks = llvm::map_to_vector(weight->getUsers(), [](Operation *user) {
    return user->getAttrOfType<IntegerAttr>(catalog::unpacksNote);
  });
  if (marks.empty() || !marks.front() || !llvm::all_equal(marks) || weight.getFillAttr())
    return std::nullopt;
  return static_cast<DType>(marks.front().getInt());
}

void storePacked(graph::ParameterOp weight, DType type) {
  MLIRContext *context = weight.getContext();
  if (const graph::SourceAttr source = weight.getSourceAttr()) {
    Shape strides = source.getStrides().asArrayRef().vec();
    if (strides.back() != 1 && graph::sizesOf(weight).back() > 1)
      return;
    for (int64_t &stride : strides)
      stride *= spreadOf(type);
    strides.back() = 1;
    weight.setSourceAttr(graph::SourceAttr::get(context, source.getFile(), source.getOffsetBytes(),
                                                DenseI64ArrayAttr::get(context, strides),
                                                graph::typeOf(context, type)));
  }
  Shape shape = graph::shapeOf(weight);
  shape.back() *= spreadOf(type);
  weight.getResult().setType(graph::tensorTypeOf(context, type, shape));
  for (Operation *user : weight->getUsers()) {
    Block &body = user->getRegion(0).front();
    OpOperand &result = body.back().getOpOperand(0);
    body.getArgument(0).setType(weight.getType());
    result.set(body.getArgument(0));
    while (&body.front() != &body.back())
      body.back().getPrevNode()->erase();
    precision::castOperand(result, graph::dtypeOf(user->getResult(0)));
  }
}

} // namespace

void typePackedWeights(Operation *function) {
  function->walk([](graph::ParameterOp weight) {
    if (const std::optional<DType> type = findUnpackedType(weight))
      storePacked(weight, *type);
  });
}

} // namespace sn
