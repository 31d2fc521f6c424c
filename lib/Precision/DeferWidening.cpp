// Carries codes, zeros and scales apart as far as the contraction or gather that reads them.

#include "dialects/Graph/ScalarRegion.h"
#include "dialects/Graph/Widening.h"
#include "lib/Precision/Casts.h"
#include "lib/Precision/Marks.h"
#include "sn/Catalog/IrBuilder.h"
#include "sn/Catalog/ProgramWriter.h"
#include "sn/Precision/Passes.h"

#include "mlir/IR/Iterators.h"

#include <cmath>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_DEFERWIDENING
#include "sn/Precision/Passes.h.inc"

namespace {

using catalog::unwrap;
using catalog::wrap;
using graph::dtypeOf;

/// A tensor, after the views of its `Parts` from `firstView` on; or else a constant.
struct Part {
  Value tensor;
  size_t firstView = 0;
  double constant = 0;
};

/// A value as `(codes - zero) * scale`.
struct Parts {
  Value codes;
  std::optional<Part> zero;
  std::optional<Part> scale;
  /// Its compute type.
  DType type = DType::F32;
  std::optional<DType> rounded;
  SmallVector<Operation *> views;
};

/// The narrowest type that a zero had.
DType originalTypeOf(Value zero) {
  zero = graph::stripViews(zero);
  auto cast = zero.getDefiningOp<graph::CastOp>();
  return cast && holdsAll(dtypeOf(zero), dtypeOf(cast.getInput())) ? originalTypeOf(cast.getInput())
                                                                   : dtypeOf(zero);
}

/// Whether the type holds every value that the parts can give.
bool fits(const Parts &parts, DType type) {
  const DType codes = dtypeOf(parts.codes);
  if (parts.rounded)
    return holdsAll(type, *parts.rounded);
  if (!parts.zero && !parts.scale)
    return holdsAll(type, codes);
  if (type == parts.type)
    return true;
  if (parts.scale || isFloat(codes))
    return false;
  const Part &zero = parts.zero.value_or(Part());
  if (zero.tensor ? isFloat(originalTypeOf(zero.tensor))
                  : zero.constant != std::trunc(zero.constant))
    return false;
  const FiniteRange zeros = zero.tensor ? rangeOf(originalTypeOf(zero.tensor))
                                        : FiniteRange{zero.constant, zero.constant};
  const double size =
      std::max(rangeOf(codes).greatest - zeros.least, zeros.greatest - rangeOf(codes).least);
  // A zero is one of the codes, even where its type could hold a number that makes them wrap.
  if (type == DType::I32)
    return true;
  return isFloat(type) ? asStored(type, Scalar::ofReal(size)).real == size &&
                             asStored(type, Scalar::ofReal(size - 1)).real == size - 1
                       : -size >= rangeOf(type).least;
}

/// After a conversion to the type's compute type, and a store.
std::optional<Parts> storedAs(Parts parts, DType type) {
  const DType compute = computeType(type);
  if (compute != parts.type && (compute != DType::F32 || parts.type != DType::I64 || parts.scale))
    return std::nullopt;
  parts.type = compute;
  if (fits(parts, type))
    return parts;
  if (parts.rounded || (type != DType::BF16 && type != DType::F16))
    return std::nullopt;
  parts.rounded = type;
  return parts;
}

/// Padding with zeros is padding the codes with their zero, if one scale serves all of its lines.
bool admits(const Parts &parts, graph::PadOp pad) {
  if (graph::scalarOf(pad.getFill()) != Scalar() || (parts.zero && parts.zero->tensor))
    return false;
  const DType codes = dtypeOf(parts.codes);
  const double zero = parts.zero ? parts.zero->constant : 0;
  const Scalar fill = asStored(codes, {zero, static_cast<int64_t>(zero)});
  if (fill.asDouble(codes) != zero)
    return false;
  if (!parts.scale || !parts.scale->tensor ||
      elementCount(graph::sizesOf(graph::stripViews(parts.scale->tensor))) == 1)
    return true;
  const auto onlyPads = [](Operation *view) { return isa<graph::PadOp>(view); };
  if (!llvm::all_of(ArrayRef(parts.views).drop_front(parts.scale->firstView), onlyPads))
    return false;
  for (auto [dim, low, high] : llvm::enumerate(pad.getLow(), pad.getHigh()))
    if (low + high > 0 && !graph::repeatsAlong(parts.scale->tensor, static_cast<int64_t>(dim)))
      return false;
  return true;
}

/// It looks back through at most so many `maps`.
std::optional<Parts> findParts(Value value, int maps = 4);

/// Follows one operand of a map through its instructions.
std::optional<Parts> findPartsThrough(graph::MapOp map, unsigned operand, int maps) {
  std::optional<Parts> parts = findParts(map.getOperand(operand), maps - 1);
  if (!parts)
    return std::nullopt;
  const ScalarProgram program = graph::programOf(map.getBody());
  // Per register, what it is if it may be a zero or a scale.
  std::vector<std::optional<Part>> sides;
  const auto constantOf = [](Scalar value) {
    return Part{.constant = value.real + static_cast<double>(value.integer)};
  };
  for (const Value input : map.getInputs()) {
    std::optional<Part> &side = sides.emplace_back();
    if (const std::optional<Scalar> splat =
            graph::splatValueOf(graph::stripViews<graph::PadOp>(input)))
      side = constantOf(*splat);
    else if (graph::isBroadcast(input) && dtypeOf(input) != DType::Bool)
      side = Part{input, parts->views.size()};
  }
  sides[operand].reset();
  auto current = static_cast<int>(operand);
  for (const Instruction &instruction : program.instructions) {
    const auto [first, second, third] = instruction.operands;
    const Opcode opcode = instruction.opcode;
    const auto reg = static_cast<int>(sides.size());
    sides.emplace_back();
    if (opcode == Opcode::Constant) {
      sides[reg] = constantOf(instruction.constant);
      continue;
    }
    if (opcode == Opcode::Convert && sides[first] && instruction.type == DType::F32) {
      sides[reg] = sides[first];
      continue;
    }
    const bool takesTerm = !parts->rounded && !parts->scale;
    if (first == current && (opcode == Opcode::Convert || opcode == Opcode::Round))
      parts = storedAs(*parts, opcode == Opcode::Round ? instruction.stored : instruction.type);
    else if (opcode == Opcode::Sub && first == current && sides[second] && takesTerm &&
             !parts->zero)
      parts->zero = sides[second];
    else if (opcode == Opcode::Mul && takesTerm && parts->type == DType::F32 &&
             (first == current || second == current) && sides[first == current ? second : first])
      parts->scale = sides[first == current ? second : first];
    else
      return std::nullopt;
    if (!parts)
      return std::nullopt;
    current = reg;
  }
  return current == program.results[0] ? storedAs(*parts, dtypeOf(map.getResult(0))) : std::nullopt;
}

std::optional<Parts> findParts(Value value, int maps) {
  const DType type = dtypeOf(value);
  if (graph::isCode(type))
    return Parts{.codes = value, .type = computeType(type)};
  Operation *op = value.getDefiningOp();
  if (auto map = dyn_cast_if_present<graph::MapOp>(op);
      map && map.getNumResults() == 1 && maps > 0) {
    // The codes are the operand that is not broadcast, unless a view has repeated them all.
    const auto whole = llvm::find_if_not(map.getInputs(), graph::isBroadcast);
    return findPartsThrough(
        map, whole == map.getInputs().end() ? 0 : whole - map.getInputs().begin(), maps);
  }
  if (!graph::isView(op) && !isa_and_present<graph::CastOp>(op))
    return std::nullopt;
  std::optional<Parts> parts = findParts(op->getOperand(0), maps);
  if (!parts || isa<graph::CastOp>(op))
    return parts ? storedAs(*parts, type) : std::nullopt;
  if (auto pad = dyn_cast<graph::PadOp>(op); pad && !admits(*parts, pad))
    return std::nullopt;
  parts->views.push_back(op);
  return parts;
}

/// Builds before a reader, and in its group.
class Rebuilder {
public:
  Rebuilder(Operation *reader, const Parts &parts)
      : reader(reader), parts(parts), at(reader),
        builder(catalog::buildAt(at, reader->getLoc(), graph::inheritedAttributes(reader))) {}

  /// The codes, and then the zeros and scales that are tensors.
  SmallVector<Value> viewAll() {
    SmallVector<Value> tensors = {view({parts.codes}, /*isCodes=*/true)};
    for (const std::optional<Part> &side : {parts.zero, parts.scale})
      if (side && side->tensor)
        tensors.push_back(view(*side, /*isCodes=*/false));
    return tensors;
  }

  Value widen(ArrayRef<Value> tensors, DType stored) {
    std::vector<DType> types;
    for (const Value tensor : tensors)
      types.push_back(computeType(dtypeOf(tensor)));
    ProgramWriter code(types);
    int next = 0;
    const auto take = [&](const Part &part) {
      if (!part.tensor)
        return code.constant(parts.type,
                             isFloat(parts.type)
                                 ? asStored(parts.type, Scalar::ofReal(part.constant))
                                 : Scalar::ofInteger(static_cast<int64_t>(part.constant)));
      const int reg = next++;
      return types[reg] == parts.type ? reg : code.convert(reg, parts.type);
    };
    int result = take({parts.codes});
    if (parts.zero)
      result = code.apply(Opcode::Sub, result, take(*parts.zero));
    if (parts.scale)
      result = code.apply(Opcode::Mul, result, take(*parts.scale));
    return unwrap(builder.map(wrap(tensors), code.finish({result}), {stored}).front());
  }

  Value gather(Value table, ValueRange indices) {
    return unwrap(builder.gather(wrap(table), wrap(indices)));
  }

private:
  Value view(const Part &part, bool isCodes) {
    Value tensor = part.tensor;
    for (Operation *original : ArrayRef(parts.views).drop_front(part.firstView)) {
      if (auto pad = dyn_cast<graph::PadOp>(original)) {
        tensor = unwrap(isCodes ? padCodes(wrap(tensor), pad) : stretch(wrap(tensor), pad));
        continue;
      }
      Operation *copy = at.clone(*original);
      copy->setOperand(0, tensor);
      copy->setLoc(reader->getLoc());
      copy->setDiscardableAttrs(graph::inheritedAttributes(reader));
      precision::setElementType(copy->getResult(0), dtypeOf(tensor));
      tensor = copy->getResult(0);
    }
    return tensor;
  }

  catalog::Tensor padCodes(catalog::Tensor codes, graph::PadOp pad) {
    const double zero = parts.zero ? parts.zero->constant : 0;
    return builder.pad(codes, pad.getLow().vec(), pad.getHigh().vec(),
                       asStored(codes.type(), {zero, static_cast<int64_t>(zero)}));
  }

  catalog::Tensor stretch(catalog::Tensor scales, graph::PadOp pad) {
    const Shape shape = graph::shapeOf(pad);
    for (int64_t dim = 0; dim < scales.rank(); ++dim)
      if (scales.size(dim) != shape[dim])
        scales = builder.slice(scales, dim, 0, 1);
    return builder.broadcast(scales, shape);
  }

  Operation *reader;
  const Parts &parts;
  OpBuilder at;
  catalog::Builder builder;
};

std::optional<Parts> findPartsToDefer(Value value) {
  const bool mayGain = !graph::isCode(dtypeOf(value)) && elementCount(graph::sizesOf(value)) > 0;
  return mayGain ? findParts(value) : std::nullopt;
}

void defer(graph::ContractOp product) {
  const bool multipliesCodes =
      product->removeDiscardableAttr(precision::multipliesCodesAttrName) != nullptr;
  for (OpOperand &operand : product->getOpOperands()) {
    std::optional<Parts> parts = findPartsToDefer(operand.get());
    if (!parts)
      continue;
    if (multipliesCodes)
      parts->rounded.reset();
    Rebuilder rebuilder(product, *parts);
    const SmallVector<Value> tensors = rebuilder.viewAll();
    const bool isPlain = !parts->zero && !parts->scale && !parts->rounded &&
                         computeType(dtypeOf(parts->codes)) == parts->type;
    operand.set(isPlain ? tensors.front()
                        : rebuilder.widen(tensors, parts->rounded.value_or(parts->type)));
  }
}

void defer(graph::GatherOp gather) {
  const std::optional<Parts> parts = findPartsToDefer(gather.getTable());
  if (!parts || graph::sizeInBytes(gather.getResult()) > graph::sizeInBytes(gather.getTable()))
    return;
  Rebuilder rebuilder(gather, *parts);
  SmallVector<Value> tensors = rebuilder.viewAll();
  for (Value &tensor : tensors)
    tensor = rebuilder.gather(tensor, gather.getIndices());
  const Value widened = rebuilder.widen(tensors, parts->rounded.value_or(parts->type));
  gather.replaceAllUsesWith(widened);
  for (OpOperand &use : llvm::make_early_inc_range(widened.getUses()))
    precision::castOperand(use, dtypeOf(gather.getResult()));
}

struct DeferWidening : impl::DeferWideningBase<DeferWidening> {
  void runOnOperation() override {
    getOperation().walk([&](graph::Primitive op) {
      if (auto product = dyn_cast<graph::ContractOp>(*op))
        defer(product);
      else if (auto gather = dyn_cast<graph::GatherOp>(*op))
        defer(gather);
    });
    getOperation().walk<WalkOrder::PostOrder, ReverseIterator>([](graph::Primitive op) {
      if (op->use_empty())
        op->erase();
    });
  }
};

} // namespace
} // namespace sn
