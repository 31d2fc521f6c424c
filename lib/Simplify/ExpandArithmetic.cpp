// Random numbers, contractions of 64-bit integers or booleans, and large maps, as maps that a PCU
// can run.

#include "dialects/Graph/ScalarRegion.h"
#include "lib/Simplify/Expansions.h"
#include "sn/Catalog/ProgramWriter.h"

#include <bit>

namespace sn::simplify {
namespace {

using catalog::Tensor;
using catalog::wrap;
using graph::Sizes;

constexpr uint64_t splitMixIncrement = 0x9E3779B97F4A7C15;
/// As many as an `F32` holds exactly, so that no value rounds up to 1.
constexpr int randomBits = 24;

/// SplitMix64's output function (Steele, Lea and Flood, OOPSLA 2014).
int mix(ProgramWriter &code, int bits) {
  auto scramble = [&](int64_t shift) {
    bits = code.apply(Opcode::Xor, bits,
                      code.apply(Opcode::ShiftRightLogical, bits, code.integer(shift)));
  };
  auto multiply = [&](uint64_t factor) {
    bits = code.apply(Opcode::Mul, bits, code.integer(std::bit_cast<int64_t>(factor)));
  };
  scramble(30);
  multiply(0xBF58476D1CE4E5B9);
  scramble(27);
  multiply(0x94D049BB133111EB);
  scramble(31);
  return bits;
}

/// From the seed to the state of a generator whose first output is position 0.
ScalarProgram streamState(int64_t stream) {
  ProgramWriter code({DType::I64});
  const uint64_t offset = splitMixIncrement * (static_cast<uint64_t>(stream) + 1);
  const int seed = mix(code, 0);
  return code.finish(
      {mix(code, code.apply(Opcode::Add, seed, code.integer(std::bit_cast<int64_t>(offset))))});
}

/// From that state and a position to the value there.
ScalarProgram uniformAtPosition() {
  ProgramWriter code({DType::I64, DType::I64});
  const int steps = code.apply(Opcode::Add, 1, code.integer(1));
  const int offset =
      code.apply(Opcode::Mul, steps, code.integer(std::bit_cast<int64_t>(splitMixIncrement)));
  const int bits = mix(code, code.apply(Opcode::Add, 0, offset));
  const int top = code.apply(Opcode::ShiftRightLogical, bits, code.integer(64 - randomBits));
  const int scale = code.constant(DType::F32, Scalar::ofReal(1.0F / (1 << randomBits)));
  return code.finish({code.apply(Opcode::Mul, code.convert(top, DType::F32), scale)});
}

/// The position in `labels` of each of `wanted` that is there.
Shape positionsOf(Sizes wanted, Sizes labels) {
  Shape positions;
  for (int64_t label : wanted)
    if (const auto *found = llvm::find(labels, label); found != labels.end())
      positions.push_back(found - labels.begin());
  return positions;
}

/// A contraction's labels by role: batch, rows, columns and summed.
using LabelGroups = std::array<Shape, 4>;

LabelGroups groupLabels(graph::ContractOp op) {
  LabelGroups groups;
  auto &[batch, rows, columns, summed] = groups;
  for (int64_t label : op.getResultLabels()) {
    if (!llvm::is_contained(op.getLhsLabels(), label))
      columns.push_back(label);
    else
      (llvm::is_contained(op.getRhsLabels(), label) ? batch : rows).push_back(label);
  }
  for (int64_t label : op.getLhsLabels())
    if (!llvm::is_contained(op.getResultLabels(), label))
      summed.push_back(label);
  return groups;
}

/// Gives `operand` one dimension per group, so that the product's rank is within the limit.
Tensor byGroup(Builder &builder, Tensor operand, Sizes labels, const LabelGroups &groups) {
  Shape permutation;
  Shape shape;
  for (const Shape &group : groups) {
    const Shape dims = positionsOf(group, labels);
    llvm::append_range(permutation, dims);
    shape.push_back(elementCount(graph::transposedShape(operand.shape(), dims)));
  }
  return builder.reshape(builder.transpose(operand, permutation), shape);
}

/// Runs a scalar program on whole tensors, with a map per instruction.
class MapSplitter {
public:
  MapSplitter(Builder &builder, graph::MapOp op)
      : builder(builder), program(graph::programOf(op.getBody())), tensors(wrap(op.getInputs())),
        shape(tensors.front().shape()) {
    for (const Instruction &instruction : program.instructions)
      tensors.push_back(instruction.opcode == Opcode::Constant ? Tensor() : mapOf(instruction));
  }

  Tensor result(size_t index, DType type) {
    const int reg = program.results[index];
    return tensors[reg] ? builder.cast(tensors[reg], type)
                        : builder.splat(type, shape, definitionOf(reg).constant);
  }

private:
  const Instruction &definitionOf(int reg) const {
    return program.instructions[reg - program.arguments.size()];
  }

  Tensor mapOf(Instruction instruction) {
    const auto operands = instruction.usedOperands();
    // Constants stay in the body, but a map needs an input.
    if (llvm::none_of(operands, [&](int reg) { return static_cast<bool>(tensors[reg]); })) {
      const Instruction &constant = definitionOf(operands.front());
      tensors[operands.front()] = builder.splat(constant.type, shape, constant.constant);
    }
    Tensors inputs;
    ScalarProgram body;
    for (int reg : operands) {
      if (tensors[reg] && !llvm::is_contained(inputs, tensors[reg])) {
        inputs.push_back(tensors[reg]);
        body.arguments.push_back(program.typeOf(reg));
      }
    }
    for (int &reg : operands)
      reg = tensors[reg] ? static_cast<int>(llvm::find(inputs, tensors[reg]) - inputs.begin())
                         : body.append(definitionOf(reg));
    body.results = {body.append(instruction)};
    return builder.map(inputs, body, {instruction.type}).front();
  }

  Builder &builder;
  ScalarProgram program;
  /// Per register; nothing for a constant.
  Tensors tensors;
  Shape shape;
};

} // namespace

Tensors expandRandom(Builder &builder, graph::RandomOp op) {
  const Shape shape = graph::shapeOf(op.getResult());
  const Shape flat = {elementCount(shape)};
  const Tensor seed = builder.reshape(wrap(op.getSeed()), {1});
  const Tensor state = builder.map({seed}, streamState(op.getStream()), {DType::I64}).front();
  const Tensors values = builder.map({builder.broadcast(state, flat), builder.iota(flat, 0)},
                                     uniformAtPosition(), {DType::F32});
  return {builder.reshape(values.front(), shape)};
}

Tensors expandIntegerContract(Builder &builder, graph::ContractOp op) {
  const LabelGroups groups = groupLabels(op);
  const Tensor lhs = byGroup(builder, wrap(op.getLhs()), op.getLhsLabels(), groups);
  const Tensor rhs = byGroup(builder, wrap(op.getRhs()), op.getRhsLabels(), groups);
  const Shape space = {lhs.size(0), lhs.size(1), rhs.size(2), lhs.size(3)};

  const DType type = graph::dtypeOf(op.getResult());
  const bool isLogical = type == DType::Bool;
  Tensors sums = builder.map({builder.broadcast(lhs, space), builder.broadcast(rhs, space)},
                             binaryProgram(isLogical ? Opcode::And : Opcode::Mul, type), {type});
  if (space.back() > 1)
    sums = builder.reduce(sums, {3}, binaryProgram(isLogical ? Opcode::Or : Opcode::Add, type),
                          {Scalar()});

  const auto labels = llvm::to_vector(llvm::concat<const int64_t>(groups[0], groups[1], groups[2]));
  const Shape shape = graph::transposedShape(graph::sizesOf(op.getResult()),
                                             positionsOf(labels, op.getResultLabels()));
  return {builder.transpose(builder.reshape(sums.front(), shape),
                            positionsOf(op.getResultLabels(), labels))};
}

Tensors splitMap(Builder &builder, graph::MapOp op) {
  MapSplitter splitter(builder, op);
  Tensors results;
  for (mlir::OpResult result : op.getOutputs())
    results.push_back(splitter.result(result.getResultNumber(), graph::dtypeOf(result)));
  return results;
}

} // namespace sn::simplify
