#include "lib/Eval/Primitives.h"

#include "dialects/Graph/ScalarRegion.h"
#include "lib/Eval/Scalars.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Files.h"
#include "runtime/Base/Random.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numeric>

using namespace sn::graph;

namespace sn::eval {
namespace {

using Index = Shape;
using Operands = llvm::ArrayRef<Tensor>;
/// They start as zeros.
using Results = llvm::MutableArrayRef<Tensor>;

/// Calls `visit(index, position)` in row-major order.
void forEachIndex(Sizes shape, llvm::function_ref<void(Index, int64_t)> visit) {
  const Shape strides = rowMajorStrides(shape);
  for (int64_t position = 0; position < elementCount(shape); ++position) {
    Index index(shape.size());
    for (size_t dim = 0; dim < shape.size(); ++dim)
      index[dim] = position / strides[dim] % shape[dim];
    visit(std::move(index), position);
  }
}

int64_t positionOf(const Tensor &tensor, Sizes index) {
  int64_t position = 0;
  for (auto [coordinate, size] : llvm::zip_equal(index, tensor.shape())) {
    assert(coordinate >= 0 && coordinate < size);
    position = position * size + coordinate;
  }
  return position;
}

/// By bytes, so that a NaN keeps its bits.
void copyElement(Bytes from, int64_t source, Tensor &to, int64_t target) {
  const int64_t width = byteWidth(to.type());
  llvm::copy(from.subspan(source * width, width), to.mutableBytes().begin() + target * width);
}

/// `result[index] = input[index]`, after `redirect` has changed the index.
void fillFrom(const Tensor &input, Tensor &result, llvm::function_ref<void(Index &)> redirect) {
  forEachIndex(result.shape(), [&](Index index, int64_t position) {
    redirect(index);
    copyElement(input.bytes(), positionOf(input, index), result, position);
  });
}

std::vector<Scalar> elementsAt(Operands tensors, int64_t position) {
  std::vector<Scalar> values;
  for (const Tensor &tensor : tensors)
    values.push_back(tensor.at(position));
  return values;
}

void setElements(Results tensors, int64_t position, const std::vector<Scalar> &values) {
  for (auto [tensor, value] : llvm::zip_equal(tensors, values))
    tensor.set(position, value);
}

std::vector<Scalar> combine(const ScalarProgram &combiner, std::vector<Scalar> accumulators,
                            const std::vector<Scalar> &values) {
  llvm::append_range(accumulators, values);
  return run(combiner, std::move(accumulators));
}

/// Calls `visit` with the positions of each line of elements along `dim`.
void forEachLine(const Tensor &tensor, int64_t dim, llvm::function_ref<void(const Shape &)> visit) {
  forEachIndex(withSize(tensor.shape(), dim, 1), [&](Index index, int64_t) {
    Shape line;
    for (; index[dim] < tensor.shape()[dim]; ++index[dim])
      line.push_back(positionOf(tensor, index));
    visit(line);
  });
}

/// From an index into windows to one into the tensor that they slide over.
template <typename Op>
void leaveWindow(Op op, Index &index) {
  index[op.getDim()] = index[op.getDim()] * op.getStride() + index.back() * op.getDilation();
  index.pop_back();
}

/// From an index into a gather's result, or a scatter's updates, to one into the table.
Index lookUp(const Tensor &table, Operands indices, Sizes index) {
  const size_t rank = indices.front().shape().size();
  Index found;
  for (auto [tensor, size] : llvm::zip(indices, table.shape())) {
    const int64_t value = tensor.at(positionOf(tensor, index.take_front(rank))).integer;
    if (value < 0 || value >= size)
      fail("index {} is out of range for a dimension of size {}", value, size);
    found.push_back(value);
  }
  llvm::append_range(found, index.drop_front(rank));
  return found;
}

void evaluate(ConstantOp op, Operands, Results results) {
  const std::vector<std::byte> bytes = bytesOf(op.getElements());
  for (int64_t position = 0; position < results[0].elementCount(); ++position)
    copyElement(bytes, op.getElements().isSplat() ? 0 : position, results[0], position);
}

void evaluate(IotaOp op, Operands, Results results) {
  forEachIndex(results[0].shape(), [&](const Index &index, int64_t position) {
    results[0].set(position, Scalar::ofInteger(index[op.getDim()]));
  });
}

void evaluate(RandomOp op, Operands operands, Results results) {
  constexpr uint64_t increment = 0x9E3779B97F4A7C15;
  // `Random` adds the increment, then mixes.
  const uint64_t seed = Random(operands[0].at(0).integer - increment).next();
  Random generator(Random(seed + increment * op.getStream()).next());
  for (int64_t position = 0; position < results[0].elementCount(); ++position)
    results[0].set(position, Scalar::ofReal(static_cast<float>(generator.next() >> 40) * 0x1p-24F));
}

void evaluate(MapOp op, Operands operands, Results results) {
  const ScalarProgram body = programOf(op.getBody());
  for (int64_t position = 0; position < results[0].elementCount(); ++position)
    setElements(results, position, run(body, elementsAt(operands, position)));
}

void evaluate(CastOp, Operands operands, Results results) {
  const DType from = computeType(operands[0].type());
  const DType to = computeType(results[0].type());
  for (int64_t position = 0; position < results[0].elementCount(); ++position)
    results[0].set(position, convert(operands[0].at(position), from, to));
}

void evaluate(ReduceOp op, Operands operands, Results results) {
  const ScalarProgram combiner = programOf(op.getCombiner());
  for (int64_t position = 0; position < results[0].elementCount(); ++position)
    setElements(results, position, scalarsOf(op.getInitial()));
  forEachIndex(operands[0].shape(), [&](const Index &index, int64_t position) {
    const int64_t target = positionOf(results[0], reducedShape(index, op.getDims()));
    setElements(results, target,
                combine(combiner, elementsAt(results, target), elementsAt(operands, position)));
  });
}

void evaluate(ContractOp op, Operands operands, Results results) {
  Shape labels = op.getLhsLabels().vec();
  Shape space = operands[0].shape();
  for (auto [label, size] : llvm::zip_equal(op.getRhsLabels(), operands[1].shape())) {
    if (!llvm::is_contained(labels, label)) {
      labels.push_back(label);
      space.push_back(size);
    }
  }
  const DType type = results[0].type();
  const bool isLogical = type == DType::Bool;
  forEachIndex(space, [&](const Index &index, int64_t) {
    auto positionIn = [&](const Tensor &tensor, Sizes ownLabels) {
      Index own;
      for (int64_t label : ownLabels)
        own.push_back(index[llvm::find(labels, label) - labels.begin()]);
      return positionOf(tensor, own);
    };
    const Scalar product = apply(isLogical ? Opcode::And : Opcode::Mul, type,
                                 operands[0].at(positionIn(operands[0], op.getLhsLabels())),
                                 operands[1].at(positionIn(operands[1], op.getRhsLabels())));
    const int64_t target = positionIn(results[0], op.getResultLabels());
    results[0].set(
        target, apply(isLogical ? Opcode::Or : Opcode::Add, type, results[0].at(target), product));
  });
}

void evaluate(ScanOp op, Operands operands, Results results) {
  const ScalarProgram combiner = programOf(op.getCombiner());
  forEachLine(operands[0], op.getDim(), [&](const Shape &line) {
    std::vector<Scalar> accumulators = scalarsOf(op.getInitial());
    for (int64_t position : line) {
      accumulators = combine(combiner, accumulators, elementsAt(operands, position));
      setElements(results, position, accumulators);
    }
  });
}

void evaluate(SortOp op, Operands operands, Results results) {
  const Tensor &input = operands[0];
  forEachLine(input, op.getDim(), [&](const Shape &line) {
    // The field that a scalar's type does not use is 0.
    auto key = [&](int64_t index) {
      const Scalar value = input.at(line[index]);
      const bool isNan = std::isnan(value.real);
      return std::tuple(isNan, isNan ? 0 : value.real, value.integer);
    };
    Shape order(line.size());
    std::iota(order.begin(), order.end(), 0);
    llvm::sort(order, [&](int64_t lhs, int64_t rhs) {
      return key(lhs) == key(rhs) ? lhs < rhs : (key(lhs) < key(rhs)) != op.getDescending();
    });
    for (auto [position, source] : llvm::zip_equal(line, order))
      setElements(results, position, {input.at(line[source]), Scalar::ofInteger(source)});
  });
}

void evaluate(UnwindowOp op, Operands operands, Results results) {
  Tensor &sums = results[0];
  forEachIndex(operands[0].shape(), [&](Index index, int64_t position) {
    leaveWindow(op, index);
    const int64_t target = positionOf(sums, index);
    sums.set(target, apply(Opcode::Add, sums.type(), sums.at(target), operands[0].at(position)));
  });
}

void evaluate(ReshapeOp, Operands operands, Results results) {
  llvm::copy(operands[0].bytes(), results[0].mutableBytes().begin());
}

void evaluate(TransposeOp op, Operands operands, Results results) {
  fillFrom(operands[0], results[0], [&](Index &index) {
    const Index transposed = index;
    for (auto [dim, coordinate] : llvm::zip_equal(op.getPermutation(), transposed))
      index[dim] = coordinate;
  });
}

void evaluate(BroadcastOp, Operands operands, Results results) {
  fillFrom(operands[0], results[0], [&](Index &index) {
    for (auto [coordinate, size] : llvm::zip_equal(index, operands[0].shape()))
      coordinate %= size;
  });
}

void evaluate(SliceOp op, Operands operands, Results results) {
  fillFrom(operands[0], results[0], [&](Index &index) {
    index[op.getDim()] = op.getStart() + index[op.getDim()] * op.getStep();
  });
}

void evaluate(PadOp op, Operands operands, Results results) {
  for (int64_t position = 0; position < results[0].elementCount(); ++position)
    results[0].set(position, scalarOf(op.getFill()));
  forEachIndex(operands[0].shape(), [&](Index index, int64_t position) {
    for (auto [coordinate, low] : llvm::zip_equal(index, op.getLow()))
      coordinate += low;
    copyElement(operands[0].bytes(), position, results[0], positionOf(results[0], index));
  });
}

void evaluate(WindowOp op, Operands operands, Results results) {
  fillFrom(operands[0], results[0], [&](Index &index) { leaveWindow(op, index); });
}

void evaluate(ConcatOp op, Operands operands, Results results) {
  int64_t offset = 0;
  for (const Tensor &input : operands) {
    forEachIndex(input.shape(), [&](Index index, int64_t position) {
      index[op.getDim()] += offset;
      copyElement(input.bytes(), position, results[0], positionOf(results[0], index));
    });
    offset += input.shape()[op.getDim()];
  }
}

void evaluate(GatherOp, Operands operands, Results results) {
  fillFrom(operands[0], results[0],
           [&](Index &index) { index = lookUp(operands[0], operands.drop_front(), index); });
}

void evaluate(ScatterOp op, Operands operands, Results results) {
  const ScalarProgram combiner = programOf(op.getCombiner());
  const Tensor &updates = operands.back();
  Tensor &table = results[0];
  llvm::copy(operands[0].bytes(), table.mutableBytes().begin());
  forEachIndex(updates.shape(), [&](const Index &index, int64_t position) {
    const int64_t target =
        positionOf(table, lookUp(table, operands.drop_front().drop_back(), index));
    if (combiner.empty())
      copyElement(updates.bytes(), position, table, target);
    else
      table.set(target, run(combiner, {table.at(target), updates.at(position)}).front());
  });
}

Tensor zerosLike(mlir::Value value) { return Tensor::zeros(dtypeOf(value), shapeOf(value)); }

Tensor readSource(ParameterOp op, DType type) {
  const SourceAttr source = op.getSourceAttr();
  if (!source)
    fail("the parameter has no values; export the model with its weights");
  const MappedFile file(source.getFile().str());
  const DType stored = dtypeOf(source.getStoredType());
  const Sizes strides = source.getStrides();
  Tensor result = Tensor::zeros(stored, shapeOf(op));
  forEachIndex(result.shape(), [&](const Index &index, int64_t position) {
    const int64_t element =
        std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
    if (source.getOffsetBytes() > std::ssize(file.bytes()) - packedBytes(stored, element + 1))
      fail("{} ends before the parameter does", file.name());
    const Bytes all = file.bytes().subspan(source.getOffsetBytes());
    if (spreadOf(stored) > 1)
      unpackElements(stored, all.data(), result.mutableBytes().subspan(position, 1), element);
    else
      copyElement(all, element, result, position);
  });
  file.requireUnchanged();
  return result.convertedTo(type);
}

} // namespace

std::vector<Tensor> evaluatePrimitive(Primitive op, Operands operands) {
  std::vector<Tensor> results;
  for (mlir::Value result : op->getResults())
    results.push_back(zerosLike(result));
  llvm::TypeSwitch<mlir::Operation *>(op)
      .Case<ConstantOp, IotaOp, RandomOp, MapOp, CastOp, ReduceOp, ContractOp, ScanOp, SortOp,
            UnwindowOp, ReshapeOp, TransposeOp, BroadcastOp, SliceOp, PadOp, WindowOp, ConcatOp,
            GatherOp, ScatterOp>([&](auto primitive) { evaluate(primitive, operands, results); })
      .Default([](mlir::Operation *other) {
        fail("the reference interpreter cannot evaluate '{}'; evaluate the function before it is "
             "divided among chips or microbatches",
             other->getName().getStringRef().str());
      });
  return results;
}

Tensor readParameter(ParameterOp op) {
  if (const mlir::TypedAttr fill = op.getFillAttr()) {
    Tensor filled = zerosLike(op);
    for (int64_t position = 0; position < elementCount(filled.shape()); ++position)
      filled.set(position, scalarOf(fill));
    return filled;
  }
  const bool isScales = op.getFirstName().ends_with(scalesSuffix);
  ParameterOp owner = op;
  if (isScales)
    for (ParameterOp codes : op->getBlock()->getOps<ParameterOp>())
      if (codes.getFirstName() == op.getFirstName().drop_back(scalesSuffix.size()))
        owner = codes;
  const auto quantized = owner->getAttrOfType<QuantizedAttr>(quantizedAttrName);
  if (!quantized)
    return readSource(op, dtypeOf(op));
  const QuantizedTensor parts =
      quantize(readSource(owner, DType::F32), dtypeOf(owner), quantized.getValue());
  return isScales ? parts.scales : parts.codes;
}

} // namespace sn::eval
