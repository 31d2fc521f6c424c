#include "lib/Mapping/Nests/NestBuilder.h"

#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/Sections.h"
#include "lib/Mapping/Nests/Reshapes.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace sn {
namespace {

using Register = NestBuilder::Register;

Access accessTo(DType type, ArrayRef<int64_t> sizes, const Point &point) {
  Access access{.type = type};
  for (auto [size, index] : llvm::zip_equal(sizes, point))
    if (size != 1) {
      access.shape.push_back(size);
      access.indices.push_back(index);
    }
  return access;
}

} // namespace

NestBuilder::NestBuilder(KernelKind kind, Operation *root, const BodyFusion &fusion)
    : root(root), fusion(fusion), built{.kind = kind} {
  note(root);
}

void NestBuilder::note(Operation *op) {
  if (graph::mayShareSection(op, root))
    locations.insert(op->getLoc());
}

Point NestBuilder::addLoops(ArrayRef<int64_t> sizes) {
  Point point;
  for (int64_t size : sizes)
    point.push_back(loops.addLoop(size));
  return point;
}

void NestBuilder::follow(Element &element, bool mayFuse, bool mayPad) {
  while (graph::isView(element.value.getDefiningOp())) {
    Operation *view = element.value.getDefiningOp();
    note(view);
    // Stored tensors can be addressed in any shape, so their reshapes need no pulling back.
    if (!mayFuse && !graph::isView(stripReshapes(element.value).getDefiningOp()))
      return;
    if ((!mayPad && isa<graph::PadOp>(view)) || !foldView(element, loops))
      return;
  }
}

Register NestBuilder::addInput(Element element) {
  const ArrayRef<int64_t> sizes = graph::sizesOf(element.value);
  // These follow from the other guards, but the loader must be able to see that addresses are safe.
  for (auto [size, index] : llvm::zip_equal(sizes, element.point))
    if (size != 1)
      element.guard(loops, index, size);
  Access access = accessTo(graph::dtypeOf(element.value), sizes, element.point);
  access.guards = element.guards;
  if (!access.guards.empty())
    access.fill = element.fill.value_or(Scalar{});
  const Value tensor = stripReshapes(element.value);
  if (built.kind == KernelKind::Map || built.kind == KernelKind::Reduce)
    for (auto [index, known] : llvm::enumerate(built.inputs))
      if (inputs[index] == tensor && known == access)
        return {Register::Source::Input, static_cast<int>(index)};
  inputs.push_back(tensor);
  built.inputs.push_back(std::move(access));
  return {Register::Source::Input, static_cast<int>(inputs.size()) - 1};
}

Register NestBuilder::read(Element element) {
  follow(element, /*mayFuse=*/false, /*mayPad=*/true);
  return addInput(std::move(element));
}

void NestBuilder::readUnpadded(Element element) {
  follow(element, /*mayFuse=*/false, /*mayPad=*/false);
  addInput(std::move(element));
}

Register NestBuilder::use(OpOperand &operand, Element element) {
  element.value = operand.get();
  if (!fusion.isFused(operand))
    return read(std::move(element));
  follow(element, /*mayFuse=*/true, /*mayPad=*/false);
  Operation *producer = element.value.getDefiningOp();
  if (graph::isView(producer))
    return addInput(std::move(element));
  note(producer);
  const Register result = compute(producer, element).front();
  const bool isExact = isSplat(producer) || isa<graph::ConcatOp>(producer);
  return isExact ? result : roundTo(graph::dtypeOf(element.value), result);
}

Register NestBuilder::roundTo(DType stored, Register value) {
  if (stored == computeType(stored))
    return value;
  return emit({.opcode = Opcode::Round, .type = computeType(stored), .stored = stored}, value);
}

Register NestBuilder::widen(graph::MapOp map, Register codes, const Point &point) {
  SmallVector<Register> registers = {codes};
  for (const Value side : map.getInputs().drop_front())
    registers.push_back(read({side, point}));
  return roundTo(graph::dtypeOf(map.getResult(0)), runBody(map, registers).front());
}

std::optional<Affine> NestBuilder::asAffine(Value indices, const Point &point) {
  const Value source = graph::stripViews(indices);
  auto iota = source.getDefiningOp<graph::IotaOp>();
  if (!iota)
    return std::nullopt;
  Element element{indices, point};
  follow(element, /*mayFuse=*/true, /*mayPad=*/false);
  if (element.value != source)
    return std::nullopt;
  return element.point[iota.getDim()];
}

Register NestBuilder::counter(const Affine &index) {
  built.counters.push_back(index);
  return {Register::Source::Counter, static_cast<int>(built.counters.size()) - 1};
}

Register NestBuilder::emit(const Instruction &instruction, ArrayRef<Register> operands) {
  instructions.push_back({instruction, SmallVector<Register, 3>(operands)});
  return {Register::Source::Instruction, static_cast<int>(instructions.size()) - 1};
}

SmallVector<Register> NestBuilder::computeMap(graph::MapOp map, const Element &at) {
  SmallVector<Register> registers;
  for (OpOperand &operand : map->getOpOperands())
    registers.push_back(use(operand, at));
  return runBody(map, std::move(registers));
}

SmallVector<Register> NestBuilder::runBody(graph::MapOp map, SmallVector<Register> registers) {
  const ScalarProgram program = graph::programOf(map.getBody());
  for (const Instruction &instruction : program.instructions) {
    SmallVector<Register, 3> operands;
    for (const int operand : instruction.usedOperands())
      operands.push_back(registers[operand]);
    registers.push_back(emit(instruction, operands));
  }
  return llvm::map_to_vector(program.results, [&](int result) { return registers[result]; });
}

Register NestBuilder::computeConcat(graph::ConcatOp concat, const Element &at) {
  const int64_t dim = concat.getDim();
  const Affine position = at.point[dim];
  const Range reach = loops.rangeOf(position);
  std::optional<Register> result;
  int64_t start = 0;
  for (OpOperand &operand : concat->getOpOperands()) {
    const Range part{start, start + graph::sizesOf(operand.get())[dim]};
    start = part.end;
    const bool isLast = operand.getOperandNumber() + 1 == concat->getNumOperands();
    if (!part.overlaps(reach) && (result || !isLast))
      continue;
    Element element = at;
    element.point[dim] = position + -part.begin;
    element.guard(loops, element.point[dim], part.size());
    const Register value = use(operand, element);
    if (!result) {
      result = value;
      continue;
    }
    const Register begin = emit({.type = DType::I64, .constant = Scalar::ofInteger(part.begin)});
    const Register isEarlier = emit({Opcode::Less, DType::Bool}, {counter(position), begin});
    result = emit({Opcode::Select, computeType(graph::dtypeOf(operand.get()))},
                  {isEarlier, *result, value});
  }
  return result.value_or(Register{});
}

SmallVector<Register> NestBuilder::compute(Operation *op, const Element &at) {
  if (auto map = dyn_cast<graph::MapOp>(op))
    return computeMap(map, at);
  const DType stored = graph::dtypeOf(op->getResult(0));
  const DType type = computeType(stored);
  return {TypeSwitch<Operation *, Register>(op)
              .Case([&](graph::ConcatOp concat) { return computeConcat(concat, at); })
              .Case([&](graph::IotaOp iota) { return counter(at.point[iota.getDim()]); })
              .Case([&](graph::ConstantOp splat) {
                const std::vector<std::byte> bytes = graph::bytesOf(splat.getElements());
                return emit({.type = type, .constant = loadScalar(stored, bytes.data())});
              })
              .Case([&](graph::CastOp cast) {
                const Register input = use(cast->getOpOperand(0), at);
                const bool converts = computeType(graph::dtypeOf(cast.getInput())) != type;
                return converts ? emit({Opcode::Convert, type}, input) : input;
              })};
}

void NestBuilder::write(DType type, ArrayRef<int64_t> sizes, const Point &point) {
  built.outputs.push_back(accessTo(type, sizes, point));
}

ScalarProgram NestBuilder::assembleBody(ArrayRef<Register> results) const {
  ScalarProgram body;
  for (const Access &input : built.inputs)
    body.arguments.push_back(computeType(input.type));
  body.arguments.insert(body.arguments.end(), built.counters.size(), DType::I64);
  auto numberOf = [&](Register reg) {
    const std::array<size_t, 3> firsts{0, built.inputs.size(), body.arguments.size()};
    return static_cast<int>(firsts[static_cast<size_t>(reg.source)]) + reg.index;
  };
  for (auto [instruction, operands] : instructions) {
    llvm::transform(operands, instruction.operands.begin(), numberOf);
    body.append(instruction);
  }
  llvm::transform(results, std::back_inserter(body.results), numberOf);
  return body;
}

Kernel NestBuilder::assemble(ArrayRef<Register> results) const {
  Kernel kernel = built;
  if (!results.empty())
    kernel.body = assembleBody(results);
  loops.finish(kernel);
  return kernel;
}

flow::StageOp NestBuilder::finish(TypeRange types, ArrayRef<Register> results, ValueRange into) {
  OpBuilder builder(root);
  auto stage = flow::StageOp::create(builder, builder.getFusedLoc(locations.getArrayRef()), types,
                                     inputs, into, assemble(results));
  stage->setDiscardableAttrs(graph::inheritedAttributes(root));
  return stage;
}

flow::StageOp buildCopy(OpBuilder &builder, Operation *neighbour, Value value, ValueRange into) {
  const DType type = graph::dtypeOf(value);
  const Shape flat{elementCount(graph::shapeOf(value))};
  LoopSpace space;
  const Access access = accessTo(type, flat, {space.addLoop(flat[0])});
  Kernel kernel{.inputs = {access},
                .outputs = {access},
                .body = {.arguments = {computeType(type)}, .results = {0}}};
  space.finish(kernel);
  auto stage = flow::StageOp::create(builder, neighbour->getLoc(), value.getType(),
                                     stripReshapes(value), into, kernel);
  stage->setDiscardableAttrs(graph::inheritedAttributes(neighbour));
  return stage;
}

} // namespace sn
