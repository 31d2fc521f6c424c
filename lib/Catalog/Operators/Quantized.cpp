// The operators that torchao and PyTorch's export quantisation leave in a graph. They round where
// PyTorch does, since a last bit can change a code.

#include "lib/Catalog/Quantization.h"
#include "lib/Catalog/Table.h"

#include <cfloat>

namespace sn::catalog {
namespace {

using OptionalNumber = std::optional<Number>;

FiniteRange boundsOf(DType type, const OptionalNumber &least, const OptionalNumber &greatest) {
  return {least ? least->real() : rangeOf(type).least,
          greatest ? greatest->real() : rangeOf(type).greatest};
}

/// How many blocks of these sizes lie along each dimension.
Shape gridOf(Value x, const Shape &block) {
  require(std::ssize(block) == x.rank(), "'block_size' needs a size for each dimension");
  Shape grid;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    require(block[dim] > 0 && x.size(dim) % block[dim] == 0, "'block_size' must divide the shape");
    grid.push_back(x.size(dim) / block[dim]);
  }
  return grid;
}

/// From an entry for each block to something that broadcasts to `x`.
Value perElement(Value entries, Value x, const Shape &block) {
  const Shape grid = gridOf(x, block);
  entries = reshape(entries, grid);
  for (int64_t dim = 0; dim < x.rank(); ++dim)
    if (grid[dim] > 1 && block[dim] > 1)
      entries = spreadOverGroups(entries, dim, block[dim], x.size(dim));
  return entries;
}

Value reduceBlocks(Value x, const Shape &block, Reduction reduction) {
  const Shape grid = gridOf(x, block);
  Shape split;
  Shape within;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (grid[dim] > 1)
      split.push_back(grid[dim]);
    if (block[dim] > 1) {
      within.push_back(std::ssize(split));
      split.push_back(block[dim]);
    }
  }
  return reshape(reduce(reshape(x, split), within, reduction), grid);
}

/// A block for each index along `axis`.
Shape channelOf(Value x, int64_t axis) {
  Shape block = x.shape();
  block[x.dim(axis)] = 1;
  return block;
}

/// Scales are often `F64` only because Python's floats are.
Value atMostSingle(Value scales) {
  return scales.type() == DType::F64 ? cast(scales, DType::F32) : scales;
}

Value inverseOf(Value scales) {
  return atMostSingle(elementwise(scales.type(), {1, scales}, over));
}

Value encode(Value x, const Operand &inverses, const Operand &zeros, FiniteRange bounds,
             DType type) {
  const DType product = promote({x, inverses});
  return elementwise(type, {x, inverses, zeros}, [&](Expr e, Expr inverse, Expr zero) {
    return clamp(roundEven((e * inverse).roundedTo(product)) + zero, bounds.least, bounds.greatest);
  });
}

Value quantizeBlocks(Value x, const Shape &block, Value scales, const OptionalValue &zeros,
                     DType type, OptionalNumber least, OptionalNumber greatest) {
  return encode(x, perElement(inverseOf(scales), x, block),
                zeros ? Operand(perElement(*zeros, x, block)) : 0, boundsOf(type, least, greatest),
                type);
}

Value dequantizeBlocks(Value codes, const Shape &block, Value scales, const OptionalValue &zeros,
                       OptionalType type) {
  return dequantize(codes, perElement(atMostSingle(scales), codes, block),
                    zeros ? OptionalValue(perElement(*zeros, codes, block)) : std::nullopt,
                    type.value_or(DType::F32));
}

/// The scales and zero points of the blocks, computed in the type of `x`.
Values chooseScales(Value x, const Shape &block, const std::string &mapping, FiniteRange bounds,
                    double leastScale) {
  require(mapping == "SYMMETRIC" || mapping == "SYMMETRIC_NO_CLIPPING_ERR" ||
              mapping == "ASYMMETRIC",
          "the mapping '{}' is not supported", mapping);
  const DType type = x.type();
  const double steps = bounds.greatest - bounds.least;
  const Value lows = elementwise({reduceBlocks(x, block, Reduction::Min), 0}, min);
  const Value highs = elementwise({reduceBlocks(x, block, Reduction::Max), 0}, max);
  const Value scales = elementwise(type, {lows, highs}, [&](Expr low, Expr high) {
    if (mapping == "ASYMMETRIC")
      return max((high - low).roundedTo(type) / steps, leastScale);
    return max(mapping == "SYMMETRIC" ? max(-low, high) / (steps / 2)
                                      : max(low / bounds.least, high / bounds.greatest),
               leastScale);
  });
  if (mapping != "ASYMMETRIC") {
    const auto middle = static_cast<int64_t>((bounds.least + bounds.greatest + 1) / 2);
    return {scales, x.scope().full(type, scales.shape(), middle)};
  }
  return {scales, elementwise(type, {lows, scales}, [&](Expr low, Expr scale) {
            return clamp(bounds.least - roundEven((low / scale).roundedTo(type)), bounds.least,
                         bounds.greatest);
          })};
}

Values chooseAffine(Value x, const std::string &mapping, const Shape &block, DType type,
                    OptionalNumber least, OptionalNumber greatest, std::optional<double> leastScale,
                    OptionalType scaleType, OptionalType zeroType, Keep keep) {
  const double leastNormal = x.type() == DType::F16 ? 0x1p-14 : FLT_MIN;
  const Values chosen = chooseScales(x, block, mapping, boundsOf(type, least, greatest),
                                     leastScale.value_or(leastNormal));
  const Shape shape = chosen[0].shape();
  Shape whole;
  for (int64_t dim = 0; dim < x.rank() && keep == Keep::No; ++dim)
    if (shape[dim] == 1 && block[dim] > 1)
      whole.push_back(dim);
  const DType usualZeroType = mapping == "ASYMMETRIC" ? DType::I32 : x.type();
  return {squeeze(cast(chosen[0], scaleType.value_or(x.type())), whole),
          squeeze(cast(chosen[1], zeroType.value_or(usualZeroType)), whole)};
}

Value chooseFloatScales(Value x, const Shape &block, OptionalType type, OptionalType scaleType,
                        std::optional<double> least, std::optional<double> greatest) {
  require(scaleType.value_or(DType::F32) == DType::F32, "'scale_dtype' must be float32");
  const Value peaks = reduceBlocks(elementwise(x.type(), {x}, abs), block, Reduction::Max);
  return elementwise(DType::F32, {peaks}, [&](Expr peak) {
    const Expr size = clamp(peak, least.value_or(0), greatest.value_or(infinity));
    return (size.roundedTo(x.type()) / rangeOf(type.value_or(DType::F8E4M3FN)).greatest)
        .roundedTo(x.type());
  });
}

void addTorchao(Table &table) {
  table.add("torchao::quantize_affine(input, block_size, scale, zero_point, output_dtype, "
            "quant_min=None, quant_max=None)",
            quantizeBlocks);
  table.add("torchao::dequantize_affine(input, block_size, scale, zero_point, input_dtype, "
            "quant_min=None, quant_max=None, output_dtype=None)",
            [](Value codes, const Shape &block, Value scales, const OptionalValue &zeros, DType,
               OptionalNumber, OptionalNumber,
               OptionalType type) { return dequantizeBlocks(codes, block, scales, zeros, type); });
  table.add("torchao::choose_qparams_affine(input, mapping_type, block_size, target_dtype, "
            "quant_min=None, quant_max=None, eps=None, scale_dtype=None, zero_point_dtype=None, "
            "keepdim=False)",
            chooseAffine);
  table.add("torchao::choose_scale_float8(tensor, block_size, float8_dtype=None, scale_dtype=None, "
            "hp_value_lb=None, hp_value_ub=None)",
            chooseFloatScales);
}

/// A scale or a zero point that is a number, or a tensor of one.
Operand single(const Operand &operand, Value (*prepare)(Value)) {
  return operand.tensor() != nullptr ? Operand(reshape(prepare(*operand.tensor()), {})) : operand;
}

void addExported(Table &table) {
  table.add("quantized_decomposed::quantize_per_tensor(input, scale, zero_point, quant_min, "
            "quant_max, dtype)",
            [](Value x, Operand scale, Operand zero, double least, double greatest, DType type) {
              const Number *number = scale.number();
              return encode(cast(x, DType::F32),
                            number != nullptr ? Operand(1 / number->real())
                                              : single(scale, inverseOf),
                            single(zero, atMostSingle), {least, greatest}, type);
            });
  table.add("quantized_decomposed::dequantize_per_tensor(input, scale, zero_point, quant_min, "
            "quant_max, dtype, out_dtype=None)",
            [](Value codes, Operand scale, Operand zero, Number, Number, DType, OptionalType type) {
              return dequantize(codes, single(scale, atMostSingle), single(zero, atMostSingle),
                                type.value_or(DType::F32));
            });
  table.add("quantized_decomposed::quantize_per_channel(input, scales, zero_points, axis, "
            "quant_min, quant_max, dtype)",
            [](Value x, Value scales, Value zeros, int64_t axis, Number least, Number greatest,
               DType type) {
              return quantizeBlocks(cast(x, DType::F32), channelOf(x, axis), scales, zeros, type,
                                    least, greatest);
            });
  table.add("quantized_decomposed::dequantize_per_channel(input, scales, zero_points, axis, "
            "quant_min, quant_max, dtype, out_dtype=None)",
            [](Value codes, Value scales, const OptionalValue &zeros, int64_t axis, Number, Number,
               DType, OptionalType type) {
              return dequantizeBlocks(codes, channelOf(codes, axis), scales, zeros, type);
            });
  table.add("quantized_decomposed::choose_qparams(input, quant_min, quant_max, eps, dtype)",
            [](Value x, double least, double greatest, double leastScale, DType) {
              const Values chosen = chooseScales(flatten(x), {x.count()}, "ASYMMETRIC",
                                                 {least, greatest}, leastScale);
              return Values{cast(chosen[0], DType::F64), cast(chosen[1], DType::I64)};
            });
}

Value scaledProduct(Value a, Value b, Value rowScales, Value columnScales,
                    const OptionalValue &bias, const OptionalValue &resultScale, OptionalType type,
                    bool /*isFast*/) {
  require(!resultScale, "'scale_result' is not supported; scale the result afterwards");
  require((rowScales.count() == 1 || rowScales.shape() == Shape{a.size(0), 1}) &&
              (columnScales.count() == 1 || columnScales.shape() == Shape{1, b.size(1)}),
          "scales per block are not supported, but only per tensor, or per row and column");
  return elementwise(
      type.value_or(a.type()), {multiplyMatrices(a, b), rowScales, columnScales, orZero(bias)},
      [](Expr total, Expr row, Expr column, Expr term) { return total * row * column + term; });
}

} // namespace

void addQuantized(Table &table) {
  addTorchao(table);
  addExported(table);
  table.add("_int_mm(self, mat2)",
            [](Value a, Value b) { return cast(multiplyMatrices(a, b), DType::I32); });
  table.add("_weight_int8pack_mm(self, mat2, scales)", [](Value x, Value codes, Value scales) {
    return elementwise(x.type(), {project(x, codes), scales}, times);
  });
  table.add("_scaled_mm(self, mat2, scale_a, scale_b, bias=None, scale_result=None, "
            "out_dtype=None, use_fast_accum=False)",
            scaledProduct);
}

} // namespace sn::catalog
