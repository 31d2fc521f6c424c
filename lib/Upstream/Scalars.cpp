#include "lib/Upstream/Scalars.h"

#include "dialects/Graph/ScalarRegion.h"
#include "runtime/Base/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace sn::upstream {
namespace {

using arith::CmpIPredicate;

class Translator {
public:
  Translator(ProgramWriter &code, Operation *op, ArrayRef<int> operands)
      : code(code), op(op), operands(operands), stored(storedTypeOf(op->getResult(0).getType())) {}

  int run() {
    return llvm::TypeSwitch<Operation *, int>(op)
        .Case<arith::ExtFOp, arith::TruncFOp, arith::FPToSIOp>(
            [&](auto) { return store(operands[0]); })
        .Case([&](arith::FPToUIOp) {
          requireRoomForSign(op->getResult(0).getType());
          return store(operands[0]);
        })
        .Case<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp, arith::SIToFPOp>(
            [&](auto) { return store(asSigned(0)); })
        .Case<arith::ExtUIOp, arith::IndexCastUIOp>([&](auto) { return store(bitsOf(0)); })
        .Case([&](arith::UIToFPOp) { return store(asUnsigned(0)); })
        .Case([&](arith::DivUIOp) { return onUnsigned(Opcode::Div); })
        .Case([&](arith::CeilDivUIOp) {
          const int divisor = asUnsigned(1);
          const int spare = code.apply(Opcode::Sub, divisor, code.integer(1));
          return store(
              code.apply(Opcode::Div, code.apply(Opcode::Add, asUnsigned(0), spare), divisor));
        })
        .Case([&](arith::RemUIOp) { return onUnsigned(Opcode::Rem); })
        .Case([&](arith::ShRUIOp) {
          return store(code.apply(Opcode::ShiftRightLogical, bitsOf(0), bitsOf(1)));
        })
        .Case([&](arith::MinUIOp) { return code.select(isBelow(0, 1), operands[0], operands[1]); })
        .Case([&](arith::MaxUIOp) { return code.select(isBelow(0, 1), operands[1], operands[0]); })
        .Case([&](arith::CmpIOp compare) { return compareIntegers(compare.getPredicate()); })
        .Case([&](arith::FloorDivSIOp) { return divideRounding(-1); })
        .Case([&](arith::CeilDivSIOp) { return divideRounding(1); })
        .Case([&](arith::MaxNumFOp) { return skippingNan(Opcode::Max); })
        .Case([&](arith::MinNumFOp) { return skippingNan(Opcode::Min); })
        .Case([&](math::FmaOp) {
          return store(code.apply(Opcode::Add, code.apply(Opcode::Mul, operands[0], operands[1]),
                                  operands[2]));
        })
        .Case([&](math::FPowIOp) {
          return store(
              code.apply(Opcode::Pow, operands[0], code.convert(asSigned(1), computeType(stored))));
        })
        .Case([&](math::RoundOp) { return roundHalvesAway(); })
        .Case<arith::SelectOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::MaxSIOp,
              arith::MinSIOp, arith::MaximumFOp, arith::MinimumFOp, arith::NegFOp>(
            [&](auto) { return isSignedOnBooleans() ? computed() : asInstruction(operands); })
        .Default([&](Operation *) { return computed(); });
  }

private:
  bool isSignedOnBooleans() const {
    return stored == DType::Bool && isa<arith::MaxSIOp, arith::MinSIOp>(op);
  }

  int asInstruction(ArrayRef<int> registers) {
    const DType type = isa<arith::CmpFOp>(op) ? DType::Bool : code.typeOf(registers.back());
    if (const std::optional<int> result =
            graph::appendOperation(code.written(), op, registers, type))
      return *result;
    fail("no instruction of a PCU does '{}'", op->getName().getStringRef().str());
  }

  /// In the compute type, and then stored.
  int computed() {
    SmallVector<int> wide;
    for (size_t index = 0; index < operands.size(); ++index)
      wide.push_back(asSigned(index));
    const int result = asInstruction(wide);
    return isa<arith::CmpFOp>(op) ? result : store(result);
  }

  int store(int value) {
    if (stored == DType::Bool) {
      const int lowest = code.apply(Opcode::And, convert(value, DType::I64), code.integer(1));
      return code.convert(lowest, DType::Bool);
    }
    const DType type = computeType(stored);
    value = convert(value, type);
    return type == stored ? value
                          : code.written().append({Opcode::Round, type, {value}, {}, stored});
  }

  int convert(int value, DType type) {
    return code.typeOf(value) == type ? value : code.convert(value, type);
  }

  /// A signed `true` is -1.
  int asSigned(size_t index) {
    return code.typeOf(operands[index]) == DType::Bool
               ? code.apply(Opcode::Sub, code.integer(0), bitsOf(index))
               : operands[index];
  }

  /// Extended by zeros.
  int bitsOf(size_t index) {
    const DType type = storedTypeOf(op->getOperand(index).getType());
    if (type == DType::Bool || type == DType::I64)
      return convert(operands[index], DType::I64);
    return code.apply(Opcode::And, operands[index],
                      code.integer((int64_t{1} << bitWidth(type)) - 1));
  }

  /// An `index` counts elements, and so never fills its highest bit.
  void requireRoomForSign(Type type) const {
    if (type.isInteger(64))
      fail(
          "'{}' needs unsigned integers of 64 bits, which a PCU lacks; use signed or narrower ones",
          op->getName().getStringRef().str());
  }

  int asUnsigned(size_t index) {
    requireRoomForSign(op->getOperand(index).getType());
    return bitsOf(index);
  }

  int onUnsigned(Opcode opcode) {
    const int left = asUnsigned(0);
    return store(code.apply(opcode, left, asUnsigned(1)));
  }

  /// Flipping the sign's bit turns the unsigned order into the signed one.
  int isBelow(size_t left, size_t right, Opcode opcode = Opcode::Less) {
    const auto ranked = [&](size_t index) {
      return code.apply(Opcode::Xor, asSigned(index), code.integer(INT64_MIN));
    };
    const int first = ranked(left);
    return code.apply(opcode, first, ranked(right));
  }

  int compareIntegers(CmpIPredicate predicate) {
    const auto compare = [&](Opcode opcode, size_t left, size_t right) {
      const int first = asSigned(left);
      return code.apply(opcode, first, asSigned(right));
    };
    // clang-format off
    switch (predicate) {
    case CmpIPredicate::eq:  return code.apply(Opcode::Equal, operands[0], operands[1]);
    case CmpIPredicate::ne:  return code.apply(Opcode::NotEqual, operands[0], operands[1]);
    case CmpIPredicate::slt: return compare(Opcode::Less, 0, 1);
    case CmpIPredicate::sle: return compare(Opcode::LessEqual, 0, 1);
    case CmpIPredicate::sgt: return compare(Opcode::Less, 1, 0);
    case CmpIPredicate::sge: return compare(Opcode::LessEqual, 1, 0);
    case CmpIPredicate::ult: return isBelow(0, 1);
    case CmpIPredicate::ule: return isBelow(0, 1, Opcode::LessEqual);
    case CmpIPredicate::ugt: return isBelow(1, 0);
    case CmpIPredicate::uge: return isBelow(1, 0, Opcode::LessEqual);
    }
    // clang-format on
    llvm_unreachable("not a predicate");
  }

  /// Down for a `direction` of -1, and up for 1.
  int divideRounding(int64_t direction) {
    const int dividend = asSigned(0);
    const int divisor = asSigned(1);
    const int zero = code.integer(0);
    const int rest = code.apply(Opcode::Rem, dividend, divisor);
    const int signs = code.apply(Opcode::Xor, rest, divisor);
    const int fellShort = direction < 0 ? code.apply(Opcode::Less, signs, zero)
                                        : code.apply(Opcode::LessEqual, zero, signs);
    const int moves = code.apply(Opcode::And, code.apply(Opcode::NotEqual, rest, zero), fellShort);
    const int step = code.select(moves, code.integer(direction), zero);
    return store(code.apply(Opcode::Add, code.apply(Opcode::Div, dividend, divisor), step));
  }

  int skippingNan(Opcode opcode) {
    const auto orOther = [&](int own, int other) {
      return code.select(code.apply(Opcode::NotEqual, own, own), other, own);
    };
    const int left = orOther(operands[0], operands[1]);
    return code.apply(opcode, left, orOther(operands[1], operands[0]));
  }

  /// Twice the fraction is exact, and reaches 1 just where the half does.
  int roundHalvesAway() {
    const int whole = code.apply(Opcode::Trunc, operands[0]);
    const int fraction = code.apply(Opcode::Sub, operands[0], whole);
    const int step = code.apply(Opcode::Trunc, code.apply(Opcode::Add, fraction, fraction));
    const int isWhole = code.apply(Opcode::Equal, whole, operands[0]);
    const int rounded = code.apply(Opcode::CopySign, code.apply(Opcode::Add, whole, step), whole);
    return store(code.select(isWhole, whole, rounded));
  }

  ProgramWriter &code;
  Operation *op;
  ArrayRef<int> operands;
  DType stored;
};

} // namespace

DType storedTypeOf(Type type) {
  const Type element = getElementTypeOrSelf(type);
  const std::optional<DType> stored = element.isIndex() ? DType::I64 : graph::toDType(element);
  if (!stored || (element != type && !isa<TensorType>(type)))
    fail("an RDU has no type {}", debugString(type));
  return *stored;
}

std::optional<Scalar> constantOf(Value value) {
  Attribute attribute;
  if (!matchPattern(value, m_Constant(&attribute)) || !isa<IntegerAttr, FloatAttr>(attribute))
    return std::nullopt;
  const DType type = storedTypeOf(value.getType());
  if (auto integer = dyn_cast<IntegerAttr>(attribute); integer && type != DType::Bool)
    return asStored(type, Scalar::ofInteger(integer.getValue().getSExtValue()));
  return graph::scalarOf(attribute);
}

int translate(ProgramWriter &code, Operation *op, ArrayRef<int> operands) {
  if (op->getNumResults() != 1 || operands.empty() || op->getNumRegions() > 0)
    fail("no instruction of a PCU does '{}'", op->getName().getStringRef().str());
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op);
      narrowing && narrowing.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even) !=
                       arith::RoundingMode::to_nearest_even)
    fail("a PCU rounds only to the nearest even value");
  // Frameworks cast between signed, unsigned and signless integers in this way.
  if (isa<UnrealizedConversionCastOp>(op) && operands.size() == 1 &&
      code.typeOf(operands[0]) == DType::I64 && isa<IntegerType>(op->getResult(0).getType()))
    return code.written().append(
        {Opcode::Round, DType::I64, {operands[0]}, {}, storedTypeOf(op->getResult(0).getType())});
  return Translator(code, op, operands).run();
}

} // namespace sn::upstream
