#include "lib/Upstream/LoopBody.h"

#include "dialects/Graph/GraphOps.h"
#include "lib/Catalog/Value.h"
#include "runtime/Base/Error.h"
#include "sn/Catalog/Catalog.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace sn::upstream {
namespace {

/// In place of a dimension's loop.
constexpr int64_t single = -1;
constexpr int64_t gathered = -2;

/// The catalogue spells these out, under the same names and with its operands in their order.
bool isInCatalogue(Operation *op) {
  return isa<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::ClampFOp, math::CoshOp,
             math::ErfcOp, math::Exp2Op, math::IPowIOp, math::IsFiniteOp, math::IsInfOp,
             math::IsNaNOp, math::Log10Op, math::Log2Op, math::SinhOp>(op);
}

} // namespace

SmallVector<Value> sourcesOf(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  if (auto branch = dyn_cast_if_present<scf::IfOp>(op)) {
    const unsigned number = cast<OpResult>(scalar).getResultNumber();
    return {branch.getCondition(), branch.thenYield().getOperand(number),
            branch.elseYield().getOperand(number)};
  }
  return op != nullptr ? SmallVector<Value>(op->getOperands()) : SmallVector<Value>();
}

LoopBody::LoopBody(Operator &source, Shape sizes, Shape order)
    : source(source), builder(source.builder), sizes(std::move(sizes)), order(std::move(order)) {
  source.op->walk([&](Operation *op) {
    ops.push_back(op);
    positions[op] = ops.size();
  });
}

void LoopBody::bind(Value argument, Tensor tensor, AffineMap indices) {
  std::vector<Index> all;
  for (const AffineExpr expr : indices.getResults())
    if (!all.emplace_back(Index{linearOf(expr)}).linear)
      fail("an indexing map may only add up multiples of the loops; use tensor.extract for others");
  known[argument] = lookUp(tensor, std::move(all));
}

void LoopBody::bindToLoop(Value argument, int64_t loop) {
  const AffineExpr step = affineIndices[argument] = getAffineDimExpr(loop, argument.getContext());
  known[argument] = compute(linearOf(step).value_or(Linear()));
}

void LoopBody::readLookups() {
  const bool looksUp = llvm::any_of(ops, llvm::IsaPred<tensor::ExtractOp>);
  for (Operation *op : ops) {
    if (auto step = dyn_cast<linalg::IndexOp>(op)) {
      if (op->getParentOfType<linalg::LinalgOp>().getOperation() != source.op)
        fail("its body may not have loops of its own; move the inner operation out");
      bindToLoop(step, static_cast<int64_t>(step.getDim()));
    } else if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
      if (!source.inputs.contains(extract.getTensor()))
        fail("its body may not make tensors");
      const Tensor table = source[extract.getTensor()];
      std::vector<Index> indices;
      for (const Value index : extract.getIndices()) {
        followIndex(index.getDefiningOp());
        Index &next = indices.emplace_back(Index{linearOf(affineIndices.lookup(index))});
        if (!next.linear)
          next.computed = evaluate(index);
      }
      // Both sides of a branch are computed, and so is a pad's body where the source lies, also if
      // their lookups are out of bounds there.
      const bool isGuarded = op->getParentOfType<scf::IfOp>() || isa<tensor::PadOp>(source.op);
      known[extract] = lookUp(table, std::move(indices), isGuarded);
    } else if (isInCatalogue(op)) {
      known[op->getResult(0)] = callCatalogue(op);
    } else if (isa<cf::AssertOp>(op)
                   ? !looksUp
                   : op != source.op && !isMemoryEffectFree(op) && !isa<scf::IfOp>(op)) {
      // Beside a lookup, an assertion guards its bounds, which the gather checks by itself.
      fail("its body may only compute, which '{}' does not", op->getName().getStringRef().str());
    } else {
      followIndex(op);
    }
  }
}

/// Notes the result if it is a linear function of the loops.
void LoopBody::followIndex(Operation *op) {
  if (op == nullptr || op->getNumResults() != 1 ||
      !(op->getResult(0).getType().isIndex() || op->getResult(0).getType().isInteger(64)))
    return;
  const auto exprOf = [&](Value value) {
    const std::optional<Scalar> constant = constantOf(value);
    return constant ? getAffineConstantExpr(constant->integer, op->getContext())
                    : affineIndices.lookup(value);
  };
  const auto parts = llvm::map_to_vector(op->getOperands(), exprOf);
  if (llvm::is_contained(parts, AffineExpr()))
    return;
  const AffineExpr expr = llvm::TypeSwitch<Operation *, AffineExpr>(op)
                              .Case([&](arith::ConstantOp constant) { return exprOf(constant); })
                              .Case([&](arith::IndexCastOp) { return parts[0]; })
                              .Case([&](arith::AddIOp) { return parts[0] + parts[1]; })
                              .Case([&](arith::SubIOp) { return parts[0] - parts[1]; })
                              .Case([&](arith::MulIOp) { return parts[0] * parts[1]; })
                              .Default(AffineExpr());
  // Written anew, so that a long chain leaves a short expression.
  if (const std::optional<Linear> linear = linearOf(expr)) {
    AffineExpr sum = getAffineConstantExpr(linear->offset, op->getContext());
    for (const int64_t loop : loopsOf(*linear))
      sum = sum + getAffineDimExpr(loop, op->getContext()) * linear->factors[loop];
    affineIndices[op->getResult(0)] = sum;
  }
}

/// Nothing, too, if its values could leave every tensor far behind.
std::optional<LoopBody::Linear> LoopBody::linearOf(AffineExpr expr) const {
  Linear linear{Shape(sizes.size())};
  double reach = 0;
  SmallVector<std::pair<AffineExpr, double>> pending{{expr, 1}};
  while (!pending.empty()) {
    const auto [part, factor] = pending.pop_back_val();
    const auto pair = dyn_cast_if_present<AffineBinaryOpExpr>(part);
    const auto loop = dyn_cast_if_present<AffineDimExpr>(part);
    const auto constant = dyn_cast_if_present<AffineConstantExpr>(pair ? pair.getRHS() : part);
    if (pair && pair.getKind() == AffineExprKind::Add) {
      pending.append({{pair.getLHS(), factor}, {pair.getRHS(), factor}});
    } else if (pair && pair.getKind() == AffineExprKind::Mul && constant) {
      pending.emplace_back(pair.getLHS(), factor * static_cast<double>(constant.getValue()));
    } else if (!pair && (loop || constant)) {
      const int64_t size = loop ? sizes[loop.getPosition()] : constant.getValue();
      reach += std::abs(factor) * std::max(std::abs(static_cast<double>(size)), 1.0);
      if (!(reach <= graph::maxElements))
        return std::nullopt;
      (loop ? linear.factors[loop.getPosition()] : linear.offset) +=
          static_cast<int64_t>(factor) * (loop ? 1 : size);
    } else {
      return std::nullopt;
    }
  }
  return linear;
}

Shape LoopBody::longLoops(Shape loops) const {
  std::erase_if(loops, [&](int64_t loop) { return sizes[loop] == 1; });
  return loops;
}

Shape LoopBody::loopsOf(const Linear &index) const {
  Shape loops = longLoops(order);
  std::erase_if(loops, [&](int64_t loop) { return index.factors[loop] == 0; });
  return loops;
}

Shape LoopBody::loopsOf(ArrayRef<Looped> values) const {
  Shape loops = order;
  std::erase_if(loops, [&](int64_t loop) {
    return llvm::none_of(values,
                         [&](const Looped &each) { return llvm::is_contained(each.loops, loop); });
  });
  return loops;
}

Shape LoopBody::sizesOf(const Shape &loops) const {
  Shape shape;
  for (const int64_t loop : loops)
    shape.push_back(sizes[loop]);
  return shape;
}

Tensor LoopBody::spread(const Looped &value, const Shape &loops) {
  Shape places;
  for (const int64_t loop : value.loops)
    places.push_back(llvm::find(loops, loop) - loops.begin());
  return builder.spread(value.tensor, places, sizesOf(loops));
}

Looped LoopBody::compute(const Linear &index) {
  const Shape loops = loopsOf(index);
  if (loops.empty())
    return {builder.splat(DType::I64, {}, Scalar::ofInteger(index.offset))};
  Tensors steps;
  ProgramWriter code(std::vector(loops.size(), DType::I64));
  int sum = code.integer(index.offset);
  for (int dim = 0; const int64_t loop : loops) {
    steps.push_back(builder.iota(sizesOf(loops), dim));
    sum = code.apply(Opcode::Add, sum,
                     code.apply(Opcode::Mul, dim++, code.integer(index.factors[loop])));
  }
  if (loops.size() == 1 && index.offset == 0 && index.factors[loops[0]] == 1)
    return {steps[0], loops};
  return {builder.map(steps, code.finish({sum}), {DType::I64})[0], loops};
}

Looped LoopBody::clamp(const Looped &index, int64_t size) {
  ProgramWriter code({DType::I64});
  const int least = code.apply(Opcode::Max, 0, code.integer(0));
  const int within = code.apply(Opcode::Min, least, code.integer(size - 1));
  return {builder.map({index.tensor}, code.finish({within}), {DType::I64})[0], index.loops};
}

/// A view gives one loop, or two as a window, and no other dimension may then follow those.
void LoopBody::computeWhatNoViewGives(std::vector<Index> &indices) {
  const auto loopsIn = [&](const Index &index) {
    return index.linear ? loopsOf(*index.linear) : index.computed.loops;
  };
  for (Index &index : indices) {
    if (!index.linear)
      continue;
    const Linear linear = *index.linear;
    const Shape loops = loopsOf(linear);
    const auto isShared = [&](int64_t loop) {
      return llvm::count_if(indices, [&](const Index &each) {
               return llvm::is_contained(loopsIn(each), loop);
             }) > 1;
    };
    const bool isWindow =
        loops.size() == 2 && linear.factors[loops[0]] > 0 && linear.factors[loops[1]] > 0;
    if ((loops.size() > 1 && !isWindow) || llvm::any_of(loops, isShared))
      index = {std::nullopt, compute(linear)};
  }
}

Tensor LoopBody::view(Tensor table, int64_t dim, Linear index, Shape &loopOfDim) {
  const Shape loops = loopsOf(index);
  Range reached{index.offset, index.offset + 1};
  for (const int64_t loop : loops)
    (index.factors[loop] < 0 ? reached.begin : reached.end) +=
        index.factors[loop] * (sizes[loop] - 1);
  // What lies outside is read only on the side of a branch that is not taken.
  Shape low(table.rank());
  Shape high(table.rank());
  low[dim] = std::max<int64_t>(-reached.begin, 0);
  high[dim] = std::max<int64_t>(reached.end - table.size(dim), 0);
  table = builder.pad(table, low, high, {});
  const int64_t start = index.offset + low[dim];
  loopOfDim[dim] = loops.empty() ? single : loops[0];
  if (loops.size() == 1)
    return builder.slice(table, dim, start, sizes[loops[0]], index.factors[loops[0]]);
  table = builder.slice(table, dim, start, reached.size());
  if (loops.empty())
    return table;
  loopOfDim.push_back(loops[1]);
  return builder.window(table, dim, sizes[loops[1]], index.factors[loops[0]],
                        index.factors[loops[1]]);
}

Looped LoopBody::lookUp(Tensor table, std::vector<Index> indices, bool isGuarded) {
  computeWhatNoViewGives(indices);
  Shape loopOfDim(indices.size(), gathered);
  SmallVector<Looped> computed;
  for (int64_t dim = 0; dim < std::ssize(indices); ++dim)
    if (const std::optional<Linear> &linear = indices[dim].linear)
      table = view(table, dim, *linear, loopOfDim);
    else
      computed.push_back(isGuarded ? clamp(indices[dim].computed, table.size(dim))
                                   : indices[dim].computed);

  Shape loops = loopsOf(computed);
  if (!computed.empty()) {
    Shape dims = catalog::dimRange(0, table.rank());
    std::ranges::stable_partition(dims, [&](int64_t dim) { return loopOfDim[dim] == gathered; });
    Tensors rows;
    for (const Looped &index : computed)
      rows.push_back(spread(index, loops));
    table = builder.gather(builder.transpose(table, dims), rows);
  }
  llvm::copy_if(loopOfDim, std::back_inserter(loops), [](int64_t loop) { return loop >= 0; });
  return {builder.reshape(table, sizesOf(loops)), loops};
}

Looped LoopBody::callCatalogue(Operation *op) {
  const StringRef name = isa<math::ClampFOp>(op)  ? "clamp"
                         : isa<math::IPowIOp>(op) ? "pow"
                                                  : op->getName().stripDialect();
  const catalog::Operator &known = *catalog::findOperator(name);
  const auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value each) { return evaluate(each); });
  const Shape loops = loopsOf(operands);
  catalog::Call call{.origin = {.type = name.str()},
                     .destinationType = storedTypeOf(op->getResult(0).getType())};
  for (auto [parameter, operand] : llvm::zip(known.parameters, operands))
    call.arguments.push_back({parameter.name, spread(operand, loops)});
  return {catalog::Emitter(builder).emit(known, call).results[0], loops};
}

std::optional<Looped> LoopBody::findKnown(Value scalar) const {
  if (const auto found = known.find(scalar); found != known.end())
    return found->second;
  if (const Tensor outer = source.inputs.lookup(scalar)) {
    if (outer.rank() > 0)
      fail("its body may use a tensor only in tensor.extract");
    return Looped{outer};
  }
  if (isa<BlockArgument>(scalar))
    fail("it combines its partial results in a way that cannot be reordered");
  return std::nullopt;
}

std::vector<int> LoopBody::write(ProgramWriter &code, ValueRange results,
                                 DenseMap<Value, int> registers) const {
  SetVector<Value> needed(results.begin(), results.end());
  for (size_t next = 0; next < needed.size(); ++next)
    if (const Value each = needed[next]; !registers.contains(each))
      needed.insert_range(sourcesOf(each));
  auto pending = needed.takeVector();
  llvm::erase_if(pending, [&](Value each) { return registers.contains(each); });
  std::ranges::stable_sort(pending, {},
                           [&](Value each) { return positions.lookup(each.getDefiningOp()); });
  for (const Value each : pending) {
    const auto operands =
        llvm::map_to_vector(sourcesOf(each), [&](Value operand) { return registers.at(operand); });
    if (const std::optional<Scalar> constant = constantOf(each))
      registers[each] = code.constant(computeType(storedTypeOf(each.getType())), *constant);
    else if (isa<scf::IfOp>(each.getDefiningOp()))
      registers[each] = code.select(operands[0], operands[1], operands[2]);
    else
      registers[each] = translate(code, each.getDefiningOp(), operands);
  }
  std::vector<int> written;
  for (const Value result : results)
    written.push_back(registers.at(result));
  return written;
}

Looped LoopBody::evaluate(Value scalar) {
  if (std::optional<Looped> found = findKnown(scalar))
    return *found;
  const DType type = storedTypeOf(scalar.getType());
  if (const std::optional<Scalar> constant = constantOf(scalar))
    return {builder.splat(type, {}, *constant)};

  SetVector<Value> reached;
  reached.insert(scalar);
  DenseMap<Value, int> registers;
  SmallVector<Looped> operands;
  SmallVector<std::pair<Value, Scalar>> splats;
  for (size_t next = 0; next < reached.size(); ++next) {
    const Value each = reached[next];
    const std::optional<Looped> found = findKnown(each);
    if (!found) {
      reached.insert_range(sourcesOf(each));
    } else if (const std::optional<Scalar> splat = splatOf(found->tensor)) {
      splats.emplace_back(each, *splat);
    } else {
      registers[each] = static_cast<int>(operands.size());
      operands.push_back(*found);
    }
  }
  // A map needs an operand, whose shape it takes.
  if (operands.empty())
    operands.push_back({builder.splat(type, {}, {})});

  const Shape loops = loopsOf(operands);
  Tensors tensors;
  std::vector<DType> types;
  for (const Looped &operand : operands)
    types.push_back(computeType(tensors.emplace_back(spread(operand, loops)).type()));
  ProgramWriter code(types);
  for (const auto &[each, splat] : splats)
    registers[each] = code.constant(computeType(storedTypeOf(each.getType())), splat);
  ScalarProgram program = code.finish(write(code, scalar, std::move(registers)));
  if (program.instructions.empty())
    return known[scalar] = {builder.cast(tensors[program.results[0]], type), loops};
  // Storing the result rounds it.
  if (const Instruction last = program.instructions.back();
      last.opcode == Opcode::Round && last.stored == type &&
      std::cmp_equal(program.results[0] + 1, types.size() + program.instructions.size())) {
    program.results = {last.operands[0]};
    program.instructions.pop_back();
  }
  return known[scalar] = {builder.map(tensors, program, {type})[0], loops};
}

} // namespace sn::upstream
