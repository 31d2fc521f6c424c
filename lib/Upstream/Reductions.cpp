#include "lib/Upstream/Reductions.h"

#include "runtime/Base/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace sn::upstream {
namespace {

/// Enough for the windows of pooling. Each step becomes a map of its own.
constexpr int64_t mostUnrolledSteps = 64;

/// An associative and commutative operation.
struct Monoid {
  Opcode opcode;
  Scalar identity;
};

std::optional<Monoid> monoidOf(Operation *op) {
  if (op == nullptr || op->getNumResults() != 1)
    return std::nullopt;
  const auto real = Scalar::ofReal;
  const auto integer = Scalar::ofInteger;
  if (op->getResult(0).getType().isInteger(1))
    return llvm::TypeSwitch<Operation *, std::optional<Monoid>>(op)
        .Case<arith::OrIOp, arith::MaxUIOp>([&](auto) { return Monoid{Opcode::Or, integer(0)}; })
        .Case<arith::XOrIOp, arith::AddIOp>([&](auto) { return Monoid{Opcode::Xor, integer(0)}; })
        .Case<arith::AndIOp, arith::MulIOp, arith::MinUIOp>(
            [&](auto) { return Monoid{Opcode::And, integer(1)}; })
        .Default(std::nullopt);
  return llvm::TypeSwitch<Operation *, std::optional<Monoid>>(op)
      .Case([&](arith::AddFOp) { return Monoid{Opcode::Add, real(0)}; })
      .Case([&](arith::MulFOp) { return Monoid{Opcode::Mul, real(1)}; })
      .Case([&](arith::MaximumFOp) { return Monoid{Opcode::Max, real(-HUGE_VAL)}; })
      .Case([&](arith::MinimumFOp) { return Monoid{Opcode::Min, real(HUGE_VAL)}; })
      .Case([&](arith::AddIOp) { return Monoid{Opcode::Add, integer(0)}; })
      .Case([&](arith::MulIOp) { return Monoid{Opcode::Mul, integer(1)}; })
      .Case([&](arith::MaxSIOp) { return Monoid{Opcode::Max, integer(INT64_MIN)}; })
      .Case([&](arith::MinSIOp) { return Monoid{Opcode::Min, integer(INT64_MAX)}; })
      .Case([&](arith::AndIOp) { return Monoid{Opcode::And, integer(-1)}; })
      .Case([&](arith::OrIOp) { return Monoid{Opcode::Or, integer(0)}; })
      .Case([&](arith::XOrIOp) { return Monoid{Opcode::Xor, integer(0)}; })
      .Default(std::nullopt);
}

/// Among the values of a stored type.
Scalar identityIn(DType type, const Monoid &monoid) {
  if (isFloat(type) || type == DType::I64 ||
      (monoid.opcode != Opcode::Max && monoid.opcode != Opcode::Min))
    return monoid.identity;
  const FiniteRange range = rangeOf(type);
  return Scalar::ofInteger(
      std::llround(monoid.opcode == Opcode::Max ? range.least : range.greatest));
}

/// Its result is one of its operands.
bool choosesAnOperand(Operation *op) {
  return isa_and_present<arith::SelectOp, arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
                         arith::MinNumFOp, arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp,
                         arith::MinUIOp>(op);
}

bool decides(Operation *op) {
  return isa<arith::CmpFOp, arith::CmpIOp>(op) ||
         (isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op) &&
          op->getResult(0).getType().isInteger(1));
}

Value nextOf(linalg::LinalgOp op, unsigned result) {
  return op.getBlock()->getTerminator()->getOperand(result);
}

/// The accumulators, and the values that follow from them.
DenseSet<Value> findCarried(linalg::LinalgOp op) {
  DenseSet<Value> carried(llvm::from_range, op.getRegionOutputArgs());
  op.getBlock()->walk([&](Operation *each) {
    for (const Value result : each->getResults())
      if (llvm::any_of(sourcesOf(result), [&](Value from) { return carried.contains(from); }))
        carried.insert(result);
  });
  return carried;
}

/// `accumulator + a + b`, for any one monoid. A term may also be subtracted, or be an `fma`'s.
struct Fold {
  Monoid monoid;
  /// One value, or the two factors of a product.
  struct Term {
    SmallVector<Value, 2> factors;
    bool isSubtracted = false;
  };
  SmallVector<Term> terms;
};

std::optional<Fold> matchFold(linalg::LinalgOp op, unsigned result) {
  const DenseSet<Value> carried = findCarried(op);
  std::optional<Fold> fold;
  for (Value sum = nextOf(op, result); sum != op.getRegionOutputArgs()[result];) {
    Operation *step = sum.getDefiningOp();
    const bool subtracts =
        isa_and_present<arith::SubFOp, arith::SubIOp>(step) && !sum.getType().isInteger(1);
    const bool isFused = isa_and_present<math::FmaOp>(step);
    const std::optional<Monoid> monoid =
        subtracts || isFused ? Monoid{Opcode::Add} : monoidOf(step);
    if (!monoid || (fold && fold->monoid.opcode != monoid->opcode))
      return std::nullopt;
    SmallVector<Value, 2> factors(step->getOperands());
    const size_t own = isFused ? 2 : (subtracts || carried.contains(factors[0]) ? 0 : 1);
    sum = factors[own];
    factors.erase(&factors[own]);
    if (llvm::any_of(factors, [&](Value each) { return carried.contains(each); }))
      return std::nullopt;
    if (Operation *product = factors[0].getDefiningOp();
        !isFused && isa_and_present<arith::MulFOp, arith::MulIOp>(product) &&
        product->getBlock() == op.getBlock() && monoid->opcode == Opcode::Add)
      factors.assign(product->operand_begin(), product->operand_end());
    fold = fold.value_or(Fold{*monoid});
    fold->terms.push_back({factors, subtracts});
  }
  return fold;
}

/// What a result's next value is computed from.
struct Recurrence {
  /// The numbers of the accumulators, with the result's own first.
  SetVector<unsigned> results;
  /// The values that follow from no accumulator.
  SetVector<Value> inputs;
  bool onlyChooses = true;
};

Recurrence findRecurrence(linalg::LinalgOp op, unsigned result) {
  const DenseSet<Value> carried = findCarried(op);
  Recurrence found;
  found.results.insert(result);
  SetVector<Value> reached;
  reached.insert(nextOf(op, result));
  for (size_t next = 0; next < reached.size(); ++next) {
    const Value each = reached[next];
    if (!carried.contains(each)) {
      found.inputs.insert(each);
    } else if (const auto accumulator = dyn_cast<BlockArgument>(each)) {
      const unsigned number = accumulator.getArgNumber() - op.getRegionInputArgs().size();
      found.results.insert(number);
      reached.insert(nextOf(op, number));
    } else {
      Operation *step = each.getDefiningOp();
      found.onlyChooses &= choosesAnOperand(step) || decides(step);
      reached.insert_range(sourcesOf(each));
    }
  }
  return found;
}

/// Accumulators that only ever take a step's values, as those of an arg max do.
struct Choice {
  ArrayRef<unsigned> results;
  /// For each of `results`, the value of each step that may take the accumulator's place.
  SmallVector<Value> candidates;
  /// These two have a further entry if there is a `followed`.
  std::vector<DType> types;
  std::vector<Scalar> initial;
  /// A body settles a tie by the order of the steps. This accumulator says which of two partial
  /// results is the earlier.
  std::optional<int> position;
  /// The selection that an added accumulator follows, if the body keeps no position of its own.
  arith::SelectOp followed;
};

class Reducer {
public:
  Reducer(Operator &source, LoopBody &body, const Shape &kept)
      : source(source), builder(source.builder), op(cast<linalg::LinalgOp>(source.op)), body(body),
        kept(kept) {
    for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
      if (kind == utils::IteratorType::reduction)
        reduced.push_back(static_cast<int64_t>(loop));
    reduced = body.longLoops(reduced);
    for (const int64_t size : body.sizesOf(reduced))
      steps = size > INT64_MAX / steps ? INT64_MAX : steps * size;
  }

  Tensor run(unsigned result) {
    const std::optional<Fold> fold = matchFold(op, result);
    if (!fold)
      return selectOrUnroll(findRecurrence(op, result));
    const Tensor first = source[op.getDpsInits()[result]];
    Tensor total;
    if (startsFrom(result) != identityIn(first.type(), fold->monoid))
      total = first;
    for (const Fold::Term &term : fold->terms) {
      const Tensor part = builder.reshape(combine(term, fold->monoid), first.shape());
      if (!total && !term.isSubtracted) {
        total = part;
        continue;
      }
      ProgramWriter code({part.type(), part.type()});
      const int next = code.apply(term.isSubtracted ? Opcode::Sub : fold->monoid.opcode, 0, 1);
      total = builder.map({total ? total : first, part}, code.finish({next}), {part.type()})[0];
    }
    return builder.cast(total, first.type());
  }

private:
  std::optional<Scalar> startsFrom(unsigned result) const {
    return splatOf(source[op.getDpsInits()[result]]);
  }

  /// Those of `kept` that any of the values has.
  Shape keptLoopsOf(ArrayRef<Looped> values) const {
    const Shape used = body.loopsOf(values);
    Shape own = kept;
    std::erase_if(own, [&](int64_t loop) { return !llvm::is_contained(used, loop); });
    return own;
  }

  /// The values go through `preparation` first, unless that is empty.
  Tensors reduceAll(ArrayRef<Looped> values, const ScalarProgram &combiner,
                    const std::vector<Scalar> &initial, const ScalarProgram &preparation = {}) {
    Shape all = keptLoopsOf(values);
    llvm::append_range(all, reduced);
    // As they lie, if that spares a transpose.
    if (std::ranges::is_permutation(all, values[0].loops))
      all = values[0].loops;
    Shape dims;
    Shape own;
    for (auto [dim, loop] : llvm::enumerate(all))
      llvm::is_contained(reduced, loop) ? dims.push_back(static_cast<int64_t>(dim))
                                        : own.push_back(loop);
    Tensors operands;
    std::vector<DType> types;
    for (const Looped &value : values)
      types.push_back(operands.emplace_back(body.spread(value, all)).type());
    if (!preparation.empty())
      operands = builder.map(operands, preparation, types);
    Tensors results = builder.reduce(operands, dims, combiner, initial);
    for (Tensor &result : results)
      result = body.spread({result, own}, kept);
    return results;
  }

  /// A contraction widens its factors by itself.
  Looped factorOf(Value value) {
    while (isa_and_present<arith::ExtFOp, arith::ExtSIOp>(value.getDefiningOp()) &&
           value.getParentBlock() == op.getBlock()) {
      const Value narrow = value.getDefiningOp()->getOperand(0);
      if (computeType(storedTypeOf(narrow.getType())) != computeType(storedTypeOf(value.getType())))
        break;
      value = narrow;
    }
    return body.evaluate(value);
  }

  Tensor combine(const Fold::Term &term, const Monoid &monoid) {
    SmallVector<Looped, 2> factors;
    for (const Value factor : term.factors)
      factors.push_back(factorOf(factor));
    const DType type = computeType(factors[0].tensor.type());
    if (factors.size() == 2 && term.factors[0] != term.factors[1] && !reduced.empty())
      return contract(factors);
    if (factors.size() == 2) {
      const Shape loops = body.loopsOf(factors);
      ProgramWriter code({type, type});
      factors = {{builder.map({body.spread(factors[0], loops), body.spread(factors[1], loops)},
                              code.finish({code.apply(Opcode::Mul, 0, 1)}), {type})[0],
                  loops}};
    }
    ProgramWriter code({type, type});
    return reduceAll(factors, code.finish({code.apply(monoid.opcode, 0, 1)}), {monoid.identity})[0];
  }

  Tensor contract(MutableArrayRef<Looped> factors) {
    const Shape own = keptLoopsOf(factors);
    for (Looped &factor : factors) {
      Shape loops = factor.loops;
      llvm::copy_if(reduced, std::back_inserter(loops),
                    [&](int64_t loop) { return !llvm::is_contained(factor.loops, loop); });
      factor = {body.spread(factor, loops), loops};
    }
    return body.spread({builder.contract(factors[0].tensor, factors[0].loops, factors[1].tensor,
                                         factors[1].loops, own),
                        own},
                       kept);
  }

  [[noreturn]] static void refuse() {
    fail(
        "its reduction cannot be reordered; past {} steps it may only add, multiply, combine bits, "
        "or choose among values",
        mostUnrolledSteps);
  }

  Value candidateFor(unsigned result, const DenseSet<Value> &carried) const {
    SetVector<Value> reached;
    reached.insert(nextOf(op, result));
    SmallVector<Value> candidates;
    for (size_t next = 0; next < reached.size(); ++next) {
      const Value each = reached[next];
      if (!carried.contains(each))
        candidates.push_back(each);
      else if (Operation *choice = each.getDefiningOp(); choosesAnOperand(choice))
        reached.insert_range(choice->getOperands().take_back(2));
      else if (each != op.getRegionOutputArgs()[result])
        refuse();
    }
    if (candidates.size() != 1 || !reached.contains(op.getRegionOutputArgs()[result]))
      refuse();
    return candidates[0];
  }

  Tensor selectOrUnroll(const Recurrence &recurrence) {
    const Tensor first = source[op.getDpsInits()[recurrence.results[0]]];
    const auto mapOf = [&](unsigned result) {
      return op.getMatchingIndexingMap(op.getDpsInitOperand(result));
    };
    try {
      return builder.cast(builder.reshape(select(recurrence), first.shape()), first.type());
    } catch (const Error &) {
      if (steps > mostUnrolledSteps ||
          !llvm::all_equal(llvm::map_to_vector(recurrence.results, mapOf)))
        throw;
      return builder.reshape(unroll(recurrence), first.shape());
    }
  }

  /// Takes the steps in their order, which is right for any body.
  Tensor unroll(const Recurrence &recurrence) {
    DenseMap<Value, int> registers;
    std::vector<DType> arguments;
    const auto addArgument = [&](Value value) {
      registers[value] = static_cast<int>(arguments.size());
      arguments.push_back(computeType(storedTypeOf(value.getType())));
    };
    Tensors state;
    std::vector<DType> types;
    SmallVector<Value> next;
    for (const unsigned result : recurrence.results) {
      addArgument(op.getRegionOutputArgs()[result]);
      state.push_back(builder.reshape(source[op.getDpsInits()[result]], body.sizesOf(kept)));
      types.push_back(state.back().type());
      next.push_back(nextOf(op, result));
    }
    SmallVector<Looped> inputs;
    for (const Value input : recurrence.inputs) {
      addArgument(input);
      inputs.push_back(body.evaluate(input));
    }
    ProgramWriter code(arguments);
    const ScalarProgram program = code.finish(body.write(code, next, std::move(registers)));
    for (int64_t step = 0; step < steps; ++step) {
      for (const Looped &input : inputs)
        state.push_back(atStep(input, step));
      state = builder.map(state, program, types);
    }
    return state[0];
  }

  Tensor atStep(Looped value, int64_t step) {
    for (const int64_t loop : llvm::reverse(reduced)) {
      const int64_t size = body.sizesOf({loop})[0];
      const int64_t dim = llvm::find(value.loops, loop) - value.loops.begin();
      if (dim < std::ssize(value.loops))
        value.tensor = builder.slice(value.tensor, dim, step % size, 1);
      step /= size;
    }
    return body.spread(value, kept);
  }

  /// The start of a `Choice` may be merged in any number of times, which is all that `graph.reduce`
  /// needs of it.
  Tensor select(const Recurrence &recurrence) {
    if (!recurrence.onlyChooses)
      refuse();
    const DenseSet<Value> carried = findCarried(op);
    Choice choice{recurrence.results.getArrayRef()};
    for (const unsigned each : choice.results) {
      const std::optional<Scalar> start = startsFrom(each);
      if (!start)
        fail("a reduction that chooses among values must start from a constant; fill its outs with "
             "one");
      choice.initial.push_back(*start);
      choice.candidates.push_back(candidateFor(each, carried));
      choice.types.push_back(computeType(storedTypeOf(choice.candidates.back().getType())));
    }
    requireOnlyComparisons(recurrence.inputs, choice.candidates);
    keepPosition(choice);
    auto values =
        llvm::map_to_vector(choice.candidates, [&](Value each) { return body.evaluate(each); });
    if (choice.followed)
      values.push_back({builder.reshape(builder.iota({steps}, 0), body.sizesOf(reduced)), reduced});
    // The chip also uses a step's value as an accumulator, where a NaN that the body skips would
    // stay. So each value meets the start first.
    const bool comparesFloats = !op.getBlock()->getOps<arith::CmpFOp>().empty();
    return reduceAll(values, combinerOf(choice), choice.initial,
                     comparesFloats ? firstStepOf(choice) : ScalarProgram())[0];
  }

  /// A choice that depends on more than how the values compare could depend on their order.
  static void requireOnlyComparisons(SetVector<Value> used, ArrayRef<Value> candidates) {
    for (size_t next = 0; next < used.size(); ++next) {
      const Value each = used[next];
      if (llvm::is_contained(candidates, each) || (each.getType().isInteger(1) && constantOf(each)))
        continue;
      if (each.getDefiningOp() == nullptr || !decides(each.getDefiningOp()))
        refuse();
      used.insert_range(sourcesOf(each));
    }
  }

  /// Only a result that goes along with a choice, and is not compared itself, shows how ties end.
  void keepPosition(Choice &choice) const {
    const Value accumulator = op.getRegionOutputArgs()[choice.results[0]];
    if (!llvm::all_of(accumulator.getUsers(), llvm::IsaPred<arith::SelectOp>))
      return;
    if (countsSteps(choice.candidates[0]) && choice.initial[0].integer <= 0) {
      choice.position = 0;
      return;
    }
    choice.followed = nextOf(op, choice.results[0]).getDefiningOp<arith::SelectOp>();
    if (!choice.followed ||
        !std::ranges::is_permutation(
            std::array<Value, 2>{choice.followed.getTrueValue(), choice.followed.getFalseValue()},
            std::array{accumulator, choice.candidates[0]}))
      refuse();
    choice.position = static_cast<int>(choice.types.size());
    choice.types.push_back(DType::I64);
    choice.initial.push_back(Scalar::ofInteger(-1));
  }

  bool countsSteps(Value value) const {
    if (auto narrowed = value.getDefiningOp<arith::IndexCastOp>())
      value = narrowed.getIn();
    auto index = value.getDefiningOp<linalg::IndexOp>();
    return index && reduced == Shape{static_cast<int64_t>(index.getDim())};
  }

  /// Gives the registers of the accumulators after one step.
  std::vector<int> writeStep(ProgramWriter &code, const Choice &choice, ArrayRef<int> before,
                             ArrayRef<int> values) const {
    DenseMap<Value, int> registers;
    SmallVector<Value> wanted;
    for (auto [index, result] : llvm::enumerate(choice.results)) {
      registers[op.getRegionOutputArgs()[result]] = before[index];
      if (!registers.try_emplace(choice.candidates[index], values[index]).second)
        refuse();
      wanted.push_back(nextOf(op, result));
    }
    arith::SelectOp followed = choice.followed;
    if (followed)
      wanted.push_back(followed.getCondition());
    std::vector<int> after = body.write(code, wanted, std::move(registers));
    if (followed)
      after.back() = followed.getTrueValue() == choice.candidates[0]
                         ? code.select(after.back(), values.back(), before.back())
                         : code.select(after.back(), before.back(), values.back());
    return after;
  }

  ScalarProgram firstStepOf(const Choice &choice) const {
    ProgramWriter code(choice.types);
    SmallVector<int> before;
    SmallVector<int> values;
    for (int index = 0; index < std::ssize(choice.types); ++index) {
      before.push_back(code.constant(choice.types[index], choice.initial[index]));
      values.push_back(index);
    }
    return code.finish(writeStep(code, choice, before, values));
  }

  ScalarProgram combinerOf(const Choice &choice) const {
    const int count = static_cast<int>(choice.types.size());
    std::vector<DType> types = choice.types;
    llvm::append_range(types, choice.types);
    ProgramWriter code(types);
    std::optional<int> isSwapped;
    if (choice.position)
      isSwapped = code.apply(Opcode::Less, count + *choice.position, *choice.position);
    const auto choose = [&](int usual, int other) {
      return isSwapped ? code.select(*isSwapped, other, usual) : usual;
    };
    SmallVector<int> earlier;
    SmallVector<int> later;
    for (int index = 0; index < count; ++index) {
      earlier.push_back(choose(index, count + index));
      later.push_back(choose(count + index, index));
    }
    return code.finish(writeStep(code, choice, earlier, later));
  }

  Operator &source;
  catalog::Builder &builder;
  mutable linalg::LinalgOp op;
  LoopBody &body;
  const Shape &kept;
  Shape reduced;
  int64_t steps = 1;
};

} // namespace

bool sumsProducts(linalg::LinalgOp op, unsigned result) {
  const std::optional<Fold> fold = matchFold(op, result);
  return fold && llvm::all_of(fold->terms, [](const Fold::Term &term) {
           return term.factors.size() == 2 && term.factors[0] != term.factors[1];
         });
}

Tensor reduce(Operator &source, LoopBody &body, unsigned result, const Shape &kept) {
  return Reducer(source, body, kept).run(result);
}

} // namespace sn::upstream
