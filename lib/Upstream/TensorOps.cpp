// The operations of the tensor dialect, and scalar ones outside any loop.

#include "lib/Catalog/Value.h"
#include "lib/Upstream/LoopBody.h"
#include "runtime/Base/Error.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace sn::upstream {
namespace {

/// `size` elements of one dimension, `stride` apart.
struct Run {
  OpFoldResult start;
  int64_t size = 0;
  int64_t stride = 1;

  std::optional<int64_t> fixedStart() const { return getConstantIntValue(start); }
  bool covers(int64_t whole) const {
    return size == whole && (size <= 1 || stride == 1) && (whole == 1 || fixedStart() == 0);
  }
};

Shape staticValuesOf(ArrayRef<OpFoldResult> values) {
  const std::optional<SmallVector<int64_t>> fixed = getConstantIntValues(values);
  if (!fixed)
    fail("its sizes and strides must be constants");
  return {fixed->begin(), fixed->end()};
}

std::vector<Run> runsOf(OffsetSizeAndStrideOpInterface op) {
  std::vector<Run> runs;
  for (auto [start, size, stride] :
       llvm::zip_equal(op.getMixedOffsets(), staticValuesOf(op.getMixedSizes()),
                       staticValuesOf(op.getMixedStrides())))
    runs.push_back({start, size, stride});
  return runs;
}

class TensorConverter {
public:
  explicit TensorConverter(Operator &source)
      : source(source), builder(source.builder), result(source.op->getResult(0)),
        type(storedTypeOf(result.getType())) {
    if (const auto tensor = dyn_cast<RankedTensorType>(result.getType()))
      shape = tensor.getShape().vec();
  }

  Tensor run() {
    return llvm::TypeSwitch<Operation *, Tensor>(source.op)
        .Case([&](tensor::EmptyOp) { return builder.splat(type, shape, {}); })
        .Case([&](tensor::SplatOp op) { return builder.spread(source[op.getInput()], {}, shape); })
        .Case<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
            [&](Operation *op) { return builder.reshape(source[op->getOperand(0)], shape); })
        .Case([&](tensor::ConcatOp op) {
          const auto dim = static_cast<int64_t>(op.getDim());
          return builder.reshape(builder.concat(tensorsOf(op.getInputs()), dim), shape);
        })
        .Case([&](tensor::FromElementsOp op) { return stack(op.getElements()); })
        .Case(
            [&](tensor::ExtractSliceOp op) { return extract(source[op.getSource()], runsOf(op)); })
        .Case([&](tensor::InsertSliceOp op) {
          return insert(source[op.getDest()], runsOf(op), source[op.getSource()]);
        })
        .Case([&](tensor::InsertOp op) {
          std::vector<Run> runs;
          for (const Value index : op.getIndices())
            runs.push_back({index, 1});
          return insert(source[op.getDest()], runs, source[op.getScalar()]);
        })
        .Case([&](tensor::GenerateOp op) { return generate(op.getBody().front()); })
        .Case([&](tensor::PadOp op) { return pad(op); })
        .Case<UnrealizedConversionCastOp, tensor::BitcastOp>(
            [&](Operation *op) { return changeSign(op); })
        .Default([&](Operation *) { return computeScalar(); });
  }

private:
  Tensors tensorsOf(ValueRange values) const {
    Tensors tensors;
    for (const Value value : values)
      tensors.push_back(source[value]);
    return tensors;
  }

  Tensor stack(ValueRange scalars) {
    Tensors pieces = tensorsOf(scalars);
    for (Tensor &piece : pieces)
      piece = builder.reshape(piece, {1});
    return pieces.empty() ? builder.splat(type, shape, {})
                          : builder.reshape(builder.concat(pieces, 0), shape);
  }

  Tensor changeSign(Operation *op) {
    const Tensors operands = tensorsOf(op->getOperands());
    if (operands.size() != 1 || computeType(type) != DType::I64 ||
        computeType(operands[0].type()) != DType::I64 ||
        bitWidth(operands[0].type()) != bitWidth(type) || operands[0].shape() != shape)
      fail("it may only change whether integers are signed");
    return builder.cast(operands[0], type);
  }

  Tensor computeScalar() {
    if (isa<ShapedType>(result.getType()) || source.op->getNumRegions() > 0)
      fail("it is not supported");
    LoopBody body(source, {}, {});
    body.readLookups();
    return body.evaluate(result).tensor;
  }

  Tensor generate(Block &block) {
    const Shape loops = catalog::dimRange(0, std::ssize(shape));
    if (llvm::is_contained(shape, 0))
      return builder.splat(type, shape, {});
    LoopBody body(source, shape, loops);
    for (const int64_t loop : loops)
      body.bindToLoop(block.getArgument(loop), loop);
    body.readLookups();
    return body.spread(body.evaluate(block.getTerminator()->getOperand(0)), loops);
  }

  /// A negative amount cuts the source.
  Tensor pad(tensor::PadOp op) {
    const Tensor filled = generate(op.getRegion().front());
    Tensor inner = source[op.getSource()];
    std::vector<Run> runs;
    for (int64_t dim = 0; const OpFoldResult low : op.getMixedLowPad()) {
      Run &run = runs.emplace_back(Run{low, inner.size(dim)});
      if (const std::optional<int64_t> fixed = run.fixedStart()) {
        const int64_t start = std::clamp<int64_t>(*fixed, 0, shape[dim]);
        const int64_t cut = -std::clamp<int64_t>(*fixed, -run.size, 0);
        run = {getAsIndexOpFoldResult(op.getContext(), start),
               std::min(run.size - cut, shape[dim] - start)};
        if (run.size == 0)
          return filled;
        inner = builder.slice(inner, dim, cut, run.size);
      }
      ++dim;
    }
    return insert(filled, runs, inner);
  }

  /// Of the run along `dim`, in a tensor of this shape.
  Tensor indicesOf(const Run &run, const Shape &sizes, int64_t dim) {
    const std::optional<int64_t> fixed = run.fixedStart();
    const Tensor start = fixed ? builder.splat(DType::I64, {}, Scalar::ofInteger(*fixed))
                               : source[cast<Value>(run.start)];
    ProgramWriter code({DType::I64, DType::I64});
    const int index =
        code.apply(Opcode::Add, 0, code.apply(Opcode::Mul, 1, code.integer(run.stride)));
    return builder.map({builder.spread(start, {}, sizes), builder.iota(sizes, dim)},
                       code.finish({index}), {DType::I64})[0];
  }

  Tensor extract(Tensor whole, std::span<const Run> runs) {
    for (int64_t dim = 0; const Run &run : runs) {
      if (const std::optional<int64_t> start = run.covers(whole.size(dim)) ? 0 : run.fixedStart()) {
        whole = builder.slice(whole, dim++, *start, run.size, run.stride);
        continue;
      }
      Shape swap = catalog::dimRange(0, std::ssize(runs));
      std::swap(swap[0], swap[dim++]);
      whole = builder.transpose(
          builder.gather(builder.transpose(whole, swap), {indicesOf(run, {run.size}, 0)}), swap);
    }
    return builder.reshape(whole, shape);
  }

  Tensor insert(Tensor whole, std::span<const Run> runs, Tensor part) {
    Shape sizes;
    Shape partial;
    Shape low;
    Shape high;
    bool isBox = true;
    for (int64_t dim = 0; dim < std::ssize(runs); ++dim) {
      const Run &run = runs[dim];
      const int64_t start = run.fixedStart().value_or(-1);
      sizes.push_back(run.size);
      if (!run.covers(shape[dim]))
        partial.push_back(dim);
      isBox &= start >= 0 && start <= shape[dim] - run.size && (run.stride == 1 || run.size <= 1);
      low.push_back(start);
      high.push_back(isBox ? shape[dim] - start - run.size : 0);
    }
    part = builder.reshape(part, sizes);
    if (partial.empty())
      return part;
    if (const std::optional<Scalar> fill = splatOf(whole); fill && isBox)
      return builder.pad(part, low, high, *fill);
    if (const int64_t dim = partial[0]; partial.size() == 1 && isBox)
      return builder.concat({builder.slice(whole, dim, 0, low[dim]), part,
                             builder.slice(whole, dim, shape[dim] - high[dim], high[dim])},
                            dim);
    sizes.resize(partial.back() + 1);
    Tensors indices;
    for (int64_t dim = 0; dim < std::ssize(sizes); ++dim)
      indices.push_back(indicesOf(runs[dim], sizes, dim));
    return builder.scatter(whole, indices, part, {});
  }

  Operator &source;
  catalog::Builder &builder;
  Value result;
  DType type;
  Shape shape;
};

} // namespace

Tensor convertOnTensors(Operator &source) { return TensorConverter(source).run(); }

} // namespace sn::upstream
