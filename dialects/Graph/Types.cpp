#include "dialects/Graph/Types.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace sn::graph {

Type typeOf(MLIRContext *context, DType type) {
  switch (type) {
  case DType::Bool:
    return IntegerType::get(context, 1);
  case DType::U8:
    return IntegerType::get(context, 8, IntegerType::Unsigned);
  case DType::I8:
  case DType::I16:
  case DType::I32:
  case DType::I64:
    return IntegerType::get(context, 8 * byteWidth(type));
  case DType::BF16:
    return BFloat16Type::get(context);
  case DType::F16:
    return Float16Type::get(context);
  case DType::F32:
    return Float32Type::get(context);
  case DType::F64:
    return Float64Type::get(context);
  }
  llvm_unreachable("not a DType");
}

RankedTensorType tensorTypeOf(MLIRContext *context, DType type, ArrayRef<int64_t> shape) {
  return RankedTensorType::get(shape, typeOf(context, type));
}

std::optional<DType> toDType(Type type) {
  for (DType candidate : {DType::F32, DType::I64, DType::Bool, DType::BF16, DType::F16, DType::F64,
                          DType::I32, DType::I16, DType::I8, DType::U8})
    if (typeOf(type.getContext(), candidate) == type)
      return candidate;
  return std::nullopt;
}

bool isGraphTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding() || tensor.getRank() > maxRank ||
      !toDType(tensor.getElementType()))
    return false;
  int64_t room = maxElements;
  for (int64_t size : tensor.getShape()) {
    if (size < 0 || size > room)
      return false;
    room /= std::max<int64_t>(size, 1);
  }
  return true;
}

DType dtypeOf(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  const std::optional<DType> result = toDType(tensor ? tensor.getElementType() : type);
  assert(result && "not a type of the graph dialect");
  return *result;
}

TypedAttr attrOf(MLIRContext *context, DType type, Scalar value) {
  mlir::Builder builder(context);
  if (isFloat(type))
    return builder.getF32FloatAttr(value.real);
  if (type == DType::Bool)
    return builder.getBoolAttr(value.integer != 0);
  return builder.getI64IntegerAttr(value.integer);
}

Scalar scalarOf(Attribute attribute) {
  if (auto real = dyn_cast<FloatAttr>(attribute))
    return Scalar::ofReal(real.getValue().convertToFloat());
  if (auto boolean = dyn_cast<BoolAttr>(attribute))
    return Scalar::ofInteger(boolean.getValue() ? 1 : 0);
  return Scalar::ofInteger(cast<IntegerAttr>(attribute).getInt());
}

std::vector<Scalar> scalarsOf(ArrayAttr attributes) {
  std::vector<Scalar> result;
  for (Attribute attribute : attributes)
    result.push_back(scalarOf(attribute));
  return result;
}

// MLIR packs booleans into bits, and stores every other type as we do.

DenseElementsAttr elementsOf(RankedTensorType type, std::span<const std::byte> bytes) {
  if (type.getNumElements() == 0)
    bytes = {};
  if (dtypeOf(type) != DType::Bool)
    return DenseElementsAttr::getFromRawBuffer(
        type, {reinterpret_cast<const char *>(bytes.data()), bytes.size()});
  SmallVector<bool> flags;
  for (std::byte byte : bytes)
    flags.push_back(byte != std::byte{0});
  return DenseElementsAttr::get(type, flags);
}

DenseElementsAttr splatOf(RankedTensorType type, Scalar value) {
  std::vector<std::byte> element(byteWidth(dtypeOf(type)));
  storeScalar(dtypeOf(type), value, element.data());
  return elementsOf(type, element);
}

std::vector<std::byte> bytesOf(DenseElementsAttr elements) {
  if (elements.empty())
    return {};
  if (dtypeOf(elements.getType()) != DType::Bool) {
    const auto bytes = std::as_bytes(std::span(elements.getRawData()));
    return {bytes.begin(), bytes.end()};
  }
  std::vector<std::byte> bytes(elements.isSplat() ? 1 : elements.size());
  for (auto [byte, flag] : llvm::zip(bytes, elements.getValues<bool>()))
    byte = static_cast<std::byte>(flag);
  return bytes;
}

} // namespace sn::graph
