#include "lib/Catalog/Quantization.h"

namespace sn::catalog {

Value dequantize(Value codes, const Operand &scales, const std::optional<Operand> &zeros,
                 DType type) {
  if (!zeros)
    return elementwise(type, {codes, scales},
                       [](Expr code, Expr scale) { return toReal(code) * scale; });
  return elementwise(type, {codes, *zeros, scales}, [](Expr code, Expr zero, Expr scale) {
    return (toReal(code) - zero) * scale;
  });
}

Value quantize(Value x, const Operand &scales, const std::optional<Operand> &zeros, DType type) {
  const FiniteRange range = rangeOf(type);
  return elementwise(type, {x, scales, zeros.value_or(-0.0)}, [&](Expr e, Expr scale, Expr zero) {
    const Expr ratio = over(e, scale);
    return clamp((isFloat(type) ? ratio : roundEven(ratio)) + zero, range.least, range.greatest);
  });
}

Value spreadOverGroups(Value x, int64_t dim, int64_t times, int64_t size) {
  return slice(repeatEach(x, dim, times), dim, 0, size);
}

Value unpack(Value bytes, DType type) {
  require(bytes.type() == DType::U8 && bytes.rank() > 0 && spreadOf(type) > 1,
          "it takes uint8 elements along a dimension, and a type of under 8 bits");
  const Value places = bytes.scope().arange(spreadOf(type));
  const Value elements =
      elementwise(type, {unsqueeze(bytes, -1), places}, [&](Expr byte, Expr place) {
        const Expr code = byte >> place * bitWidth(type);
        if (!isFloat(type))
          return code;
        // The sizes of E2M1 go in halves up to 2, and then are 3, 4 and 6.
        const Expr index = toReal(code & 7);
        const Expr size = max(max(index * 0.5, index - 2), index * 2 - 8);
        return where(code & 8, -size, size);
      });
  return mergeDims(elements, bytes.rank() - 1, bytes.rank());
}

} // namespace sn::catalog
