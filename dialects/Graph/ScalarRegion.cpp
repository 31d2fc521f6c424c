#include "dialects/Graph/ScalarRegion.h"

#include "dialects/Graph/GraphOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using arith::CmpFPredicate;
using arith::CmpIPredicate;

namespace sn::graph {
namespace {

/// Stands for `F64` too.
constexpr DType real = DType::F32;
constexpr DType integer = DType::I64;
constexpr DType boolean = DType::Bool;

/// An operation without attributes that stands for an opcode.
struct Spelling {
  TypeID op;
  Opcode opcode;
  /// Of the last operand, since a selection's first is its condition.
  DType operand;
  DType result;

  bool takes(DType given, DType gives) const {
    if (isFloat(given) && isFloat(gives))
      return given == gives ? operand == real && result == real
                            : operand == given && result == gives;
    return areOfOneKind(operand, given) && areOfOneKind(result, gives);
  }
};

template <typename Op>
Spelling spell(Opcode opcode, DType type) {
  return {TypeID::get<Op>(), opcode, type, type};
}

template <typename Op>
Spelling conversion(DType from, DType to) {
  return {TypeID::get<Op>(), Opcode::Convert, from, to};
}

const std::array spellings = {
    spell<arith::AddFOp>(Opcode::Add, real),
    spell<arith::SubFOp>(Opcode::Sub, real),
    spell<arith::MulFOp>(Opcode::Mul, real),
    spell<arith::DivFOp>(Opcode::Div, real),
    spell<arith::RemFOp>(Opcode::Rem, real),
    spell<arith::MinimumFOp>(Opcode::Min, real),
    spell<arith::MaximumFOp>(Opcode::Max, real),
    spell<math::AbsFOp>(Opcode::Abs, real),
    spell<arith::AddIOp>(Opcode::Add, integer),
    spell<arith::SubIOp>(Opcode::Sub, integer),
    spell<arith::MulIOp>(Opcode::Mul, integer),
    spell<arith::DivSIOp>(Opcode::Div, integer),
    spell<arith::RemSIOp>(Opcode::Rem, integer),
    spell<arith::MinSIOp>(Opcode::Min, integer),
    spell<arith::MaxSIOp>(Opcode::Max, integer),
    spell<math::AbsIOp>(Opcode::Abs, integer),
    spell<arith::SelectOp>(Opcode::Select, real),
    spell<arith::SelectOp>(Opcode::Select, integer),
    spell<arith::SelectOp>(Opcode::Select, boolean),
    spell<arith::AndIOp>(Opcode::And, integer),
    spell<arith::AndIOp>(Opcode::And, boolean),
    spell<arith::OrIOp>(Opcode::Or, integer),
    spell<arith::OrIOp>(Opcode::Or, boolean),
    spell<arith::XOrIOp>(Opcode::Xor, integer),
    spell<arith::XOrIOp>(Opcode::Xor, boolean),
    spell<arith::ShLIOp>(Opcode::ShiftLeft, integer),
    spell<arith::ShRSIOp>(Opcode::ShiftRight, integer),
    spell<arith::ShRUIOp>(Opcode::ShiftRightLogical, integer),
    spell<arith::NegFOp>(Opcode::Neg, real),
    spell<math::FloorOp>(Opcode::Floor, real),
    spell<math::CeilOp>(Opcode::Ceil, real),
    spell<math::TruncOp>(Opcode::Trunc, real),
    spell<math::RoundEvenOp>(Opcode::RoundEven, real),
    spell<math::SqrtOp>(Opcode::Sqrt, real),
    spell<math::RsqrtOp>(Opcode::Rsqrt, real),
    spell<math::ExpOp>(Opcode::Exp, real),
    spell<math::ExpM1Op>(Opcode::Expm1, real),
    spell<math::LogOp>(Opcode::Log, real),
    spell<math::Log1pOp>(Opcode::Log1p, real),
    spell<math::SinOp>(Opcode::Sin, real),
    spell<math::CosOp>(Opcode::Cos, real),
    spell<math::TanOp>(Opcode::Tan, real),
    spell<math::AsinOp>(Opcode::Asin, real),
    spell<math::AcosOp>(Opcode::Acos, real),
    spell<math::AtanOp>(Opcode::Atan, real),
    spell<math::TanhOp>(Opcode::Tanh, real),
    spell<math::ErfOp>(Opcode::Erf, real),
    spell<math::PowFOp>(Opcode::Pow, real),
    spell<math::Atan2Op>(Opcode::Atan2, real),
    spell<math::CopySignOp>(Opcode::CopySign, real),
    spell<RoundStochasticOp>(Opcode::RoundStochastic, real),
    conversion<arith::SIToFPOp>(integer, real),
    conversion<arith::UIToFPOp>(boolean, real),
    conversion<arith::FPToSIOp>(real, integer),
    conversion<arith::ExtFOp>(DType::F32, DType::F64),
    conversion<arith::TruncFOp>(DType::F64, DType::F32),
    conversion<arith::ExtUIOp>(boolean, integer),
};

/// The predicates that stand for an opcode, per operand type. Booleans compare unsigned, since a
/// signed `true` is -1.
struct Comparison {
  Opcode opcode;
  bool swapsOperands;
  CmpFPredicate ofReals;
  CmpIPredicate ofIntegers;
  CmpIPredicate ofBooleans;

  CmpIPredicate of(DType type) const { return type == boolean ? ofBooleans : ofIntegers; }
  int appendTo(ScalarProgram &program, int lhs, int rhs) const {
    if (swapsOperands)
      std::swap(lhs, rhs);
    return program.append({opcode, boolean, {lhs, rhs}});
  }
};

constexpr std::array<Comparison, 6> comparisons = {{
    {Opcode::Equal, false, CmpFPredicate::OEQ, CmpIPredicate::eq, CmpIPredicate::eq},
    {Opcode::NotEqual, false, CmpFPredicate::UNE, CmpIPredicate::ne, CmpIPredicate::ne},
    {Opcode::Less, false, CmpFPredicate::OLT, CmpIPredicate::slt, CmpIPredicate::ult},
    {Opcode::LessEqual, false, CmpFPredicate::OLE, CmpIPredicate::sle, CmpIPredicate::ule},
    {Opcode::Less, true, CmpFPredicate::OGT, CmpIPredicate::sgt, CmpIPredicate::ugt},
    {Opcode::LessEqual, true, CmpFPredicate::OGE, CmpIPredicate::sge, CmpIPredicate::uge},
}};

bool isComputeType(Type type) {
  return type.isF32() || type.isF64() || type.isSignlessInteger(64) || type.isSignlessInteger(1);
}

CmpFPredicate negationOf(CmpFPredicate predicate) {
  using enum CmpFPredicate;
  constexpr std::array<std::pair<CmpFPredicate, CmpFPredicate>, 7> negations = {
      {{UEQ, ONE},
       {UGT, OLE},
       {UGE, OLT},
       {ULT, OGE},
       {ULE, OGT},
       {ORD, UNO},
       {AlwaysFalse, AlwaysTrue}}};
  return std::ranges::find(negations, predicate, &std::pair<CmpFPredicate, CmpFPredicate>::first)
      ->second;
}

/// By the few predicates that are opcodes, and their negations.
int appendFloatComparison(ScalarProgram &program, CmpFPredicate predicate, int lhs, int rhs) {
  for (const Comparison &each : comparisons)
    if (each.ofReals == predicate)
      return each.appendTo(program, lhs, rhs);
  const auto either = [&](CmpFPredicate inner, std::array<int, 4> sides) {
    const int first = appendFloatComparison(program, inner, sides[0], sides[1]);
    const int second = appendFloatComparison(program, inner, sides[2], sides[3]);
    return program.append({Opcode::Or, boolean, {first, second}});
  };
  if (predicate == CmpFPredicate::ONE)
    return either(CmpFPredicate::OLT, {lhs, rhs, rhs, lhs});
  if (predicate == CmpFPredicate::UNO)
    return either(CmpFPredicate::UNE, {lhs, lhs, rhs, rhs});
  const int always = program.append({Opcode::Constant, boolean, {}, Scalar::ofInteger(1)});
  if (predicate == CmpFPredicate::AlwaysTrue)
    return always;
  const CmpFPredicate negation = negationOf(predicate);
  return program.append(
      {Opcode::Xor, boolean, {appendFloatComparison(program, negation, lhs, rhs), always}});
}

FailureOr<int> readOperation(ScalarProgram &program, Operation *op, ArrayRef<int> operands) {
  if (op->getNumResults() == 1) {
    const Type type = op->getResult(0).getType();
    if (!isComputeType(type))
      return op->emitOpError() << "gives " << type
                               << ", but a scalar region computes in f32, f64, i64 and i1";
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return program.append({Opcode::Constant, dtypeOf(type), {}, scalarOf(constant.getValue())});
    if (const std::optional<int> result = appendOperation(program, op, operands, dtypeOf(type)))
      return *result;
  }
  return op->emitOpError("is not an instruction that a PCU has, with these types and attributes");
}

Value buildConstant(OpBuilder &builder, Location location, DType type, Scalar value) {
  return arith::ConstantOp::create(builder, location, attrOf(builder.getContext(), type, value));
}

Value buildInstruction(OpBuilder &builder, Location location, const Instruction &instruction,
                       SmallVector<Value, 3> operands) {
  MLIRContext *context = builder.getContext();
  Opcode opcode = instruction.opcode;
  if (opcode == Opcode::Constant)
    return buildConstant(builder, location, instruction.type, instruction.constant);
  if (opcode == Opcode::Round)
    return RoundOp::create(builder, location, operands[0].getType(), operands[0],
                           typeOf(context, instruction.stored));

  const DType operand = dtypeOf(operands.back());
  if (opcode == Opcode::Convert && instruction.type == operand)
    return operands[0];
  if (opcode == Opcode::Convert && instruction.type == boolean) {
    opcode = Opcode::NotEqual;
    operands.push_back(buildConstant(builder, location, operand, {}));
  }
  for (const Spelling &spelling : spellings) {
    if (spelling.opcode == opcode && spelling.takes(operand, instruction.type)) {
      OperationState state(location, *RegisteredOperationName::lookup(spelling.op, context));
      state.addOperands(operands);
      state.addTypes(typeOf(context, instruction.type));
      return builder.create(state)->getResult(0);
    }
  }
  const auto *comparison = std::ranges::find(comparisons, opcode, &Comparison::opcode);
  assert(comparison != comparisons.end() && "the program has a defect");
  if (isFloat(operand))
    return arith::CmpFOp::create(builder, location, comparison->ofReals, operands[0], operands[1]);
  return arith::CmpIOp::create(builder, location, comparison->of(operand), operands[0],
                               operands[1]);
}

} // namespace

std::optional<int> appendOperation(ScalarProgram &program, Operation *op, ArrayRef<int> operands,
                                   DType type) {
  Instruction instruction{.type = type};
  if (operands.empty() || operands.size() > instruction.operands.size())
    return std::nullopt;
  llvm::copy(operands, instruction.operands.begin());
  const DType operand = program.typeOf(operands.back());
  if (auto round = dyn_cast<RoundOp>(op))
    return program.append({Opcode::Round, type, {operands[0]}, {}, dtypeOf(round.getStored())});
  if (auto ofReals = dyn_cast<arith::CmpFOp>(op))
    return appendFloatComparison(program, ofReals.getPredicate(), operands[0], operands[1]);
  for (const Spelling &spelling : spellings) {
    if (spelling.op == op->getName().getTypeID() && spelling.takes(operand, type)) {
      instruction.opcode = spelling.opcode;
      return program.append(instruction);
    }
  }
  if (auto ofIntegers = dyn_cast<arith::CmpIOp>(op))
    for (const Comparison &each : comparisons)
      if (ofIntegers.getPredicate() == each.of(operand))
        return each.appendTo(program, operands[0], operands[1]);
  return std::nullopt;
}

FailureOr<ScalarProgram> readScalarProgram(Region &region) {
  ScalarProgram program;
  if (region.empty())
    return program;
  Block &block = region.front();
  if (block.empty() || !isa<YieldOp>(block.back()))
    return region.getParentOp()->emitOpError("needs a region that ends in 'graph.yield'");

  llvm::SmallDenseMap<Value, int, 16> registers;
  for (BlockArgument argument : block.getArguments()) {
    if (!isComputeType(argument.getType()))
      return region.getParentOp()->emitOpError()
             << "has a region argument of type " << argument.getType()
             << ", but a scalar region computes in f32, f64, i64 and i1";
    registers[argument] = static_cast<int>(argument.getArgNumber());
    program.arguments.push_back(dtypeOf(argument));
  }
  for (Operation &op : block) {
    SmallVector<int> operands;
    for (Value operand : op.getOperands()) {
      const auto found = registers.find(operand);
      if (found == registers.end())
        return op.emitOpError("uses a value that its scalar region has not defined yet");
      operands.push_back(found->second);
    }
    if (&op == &block.back()) {
      program.results.assign(operands.begin(), operands.end());
      break;
    }
    const FailureOr<int> result = readOperation(program, &op, operands);
    if (failed(result))
      return failure();
    registers[op.getResult(0)] = *result;
  }
  return program;
}

ScalarProgram programOf(Region &region) {
  FailureOr<ScalarProgram> program = readScalarProgram(region);
  assert(succeeded(program) && "the region was not verified");
  return std::move(*program);
}

void buildScalarRegion(Region &region, const ScalarProgram &program, Location location) {
  assert(region.empty());
  OpBuilder builder(location.getContext());
  Block *block = builder.createBlock(&region);
  SmallVector<Value, 16> registers;
  for (DType type : program.arguments)
    registers.push_back(block->addArgument(typeOf(location.getContext(), type), location));
  auto valuesOf = [&](ArrayRef<int> indices) {
    return llvm::map_to_vector<3>(indices, [&](int index) { return registers[index]; });
  };
  for (const Instruction &instruction : program.instructions) {
    const auto used = instruction.usedOperands();
    registers.push_back(buildInstruction(builder, location, instruction, valuesOf(used)));
  }
  YieldOp::create(builder, location, valuesOf(program.results));
}

void printBody(OpAsmPrinter &printer, Operation *, Region &region) {
  if (region.empty())
    return;
  printer << " with (";
  llvm::interleaveComma(region.getArguments(), printer,
                        [&](BlockArgument argument) { printer.printRegionArgument(argument); });
  printer << ") ";
  printer.printRegion(region, /*printEntryBlockArgs=*/false);
}

ParseResult parseBody(OpAsmParser &parser, Region &region) {
  if (failed(parser.parseOptionalKeyword("with")))
    return success();
  SmallVector<OpAsmParser::Argument> arguments;
  return failure(
      parser.parseArgumentList(arguments, OpAsmParser::Delimiter::Paren, /*allowType=*/true) ||
      parser.parseRegion(region, arguments, /*enableNameShadowing=*/true));
}

} // namespace sn::graph
