// Sorting as a bitonic network (Batcher, "Sorting networks and their applications", 1968), in the
// form whose comparators all point one way.
//
// Each round is one map, in which every slot looks at its partner and keeps the lesser or the
// greater. What is sorted is an element's *order*, an integer, and its *tag*: twice its position,
// which makes the sort stable, plus 1 for a negative zero. If both fit into one 64-bit key, a
// comparator is just a minimum and a maximum. So it is if no position is read: the elements are
// then their own keys, and zeros of either sign come in any order.

#include "lib/Catalog/Compute.h"
#include "lib/Catalog/Order.h"
#include "lib/Simplify/Expansions.h"

#include <bit>

namespace sn::simplify {
namespace {

using catalog::elementwise;
using catalog::Expr;
using catalog::Values;

/// Keeps a tag within its bits.
constexpr int64_t maxSortLength = int64_t{1} << 31;
constexpr int tagBits = 32;
/// So many rows are themselves a run that fills vectors.
constexpr int64_t leastRun = 64;

int64_t ceilToPowerOfTwo(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

/// Sorts the rows of one matrix without NaNs, or of two, by the first and then by the second.
class Network {
public:
  explicit Network(Values keys) : type(keys[0].type()), keys(std::move(keys)) {}

  /// Gives the first `count` of each row.
  Values sortFirst(int64_t count) {
    const int64_t wanted = ceilToPowerOfTwo(count);
    const int64_t slots = std::max(ceilToPowerOfTwo(keys[0].size(1)), wanted);
    for (catalog::Value &key : keys)
      key = pad(key, {0}, {slots - key.size(1)}, catalog::highestOf(type));
    // The square root of the number of elements leaves long runs in both layouts.
    nearSlots = keys[0].size(0) >= leastRun
                    ? wanted
                    : std::min(wanted, int64_t{1} << std::bit_width<uint64_t>(keys[0].count()) / 2);
    std::vector<Round> rounds;
    const auto sortBitonicRuns = [&](int64_t length) {
      for (int64_t distance = length / 2; distance > 0; distance /= 2)
        rounds.push_back({2, distance});
    };
    for (int64_t merged = 2; merged <= wanted; merged *= 2) {
      rounds.push_back({merged, 1});
      sortBitonicRuns(merged / 2);
    }
    for (int64_t left = slots; left > wanted; left /= 2) {
      rounds.push_back({1, wanted});
      sortBitonicRuns(wanted);
    }
    for (auto [number, round] : llvm::enumerate(rounds)) {
      // A round's own operands lie in runs, since the one before has laid them out for it.
      const bool isNextNear = number + 1 < rounds.size() && rounds[number + 1].span() <= nearSlots;
      round.parts == 1 ? keepLesserHalf(round.run, isNextNear) : exchange(round, isNextNear);
    }
    for (catalog::Value &key : keys)
      key = slice(key, 1, 0, count);
    return keys;
  }

private:
  /// Cuts the rows into groups of `parts` runs, and pairs each run with its mirror image. With one
  /// part, it halves the rows.
  struct Round {
    int64_t parts;
    int64_t run;

    int64_t span() const { return parts * run; }
  };

  void exchange(Round round, bool isNextNear) {
    Values operands;
    for (const catalog::Value key : keys)
      operands.push_back(splitDim(key, 1, {-1, round.parts, round.run}));
    for (size_t index = 0; index < keys.size(); ++index)
      operands.push_back(flip(operands[index], 2));
    operands.push_back(keys[0].scope().iota(operands[0].shape(), 2));
    compare(operands, round.parts / 2, isNextNear);
  }

  /// Of two sorted runs, the lesser of each element and its mirror image make a bitonic run.
  void keepLesserHalf(int64_t run, bool isNextNear) {
    Values operands;
    for (const int64_t half : {0, 1})
      for (const catalog::Value key : keys) {
        const catalog::Value runs = select(splitDim(key, 1, {2, -1, run}), 1, half);
        operands.push_back(half == 0 ? runs : flip(runs, 2));
      }
    compare(operands, std::nullopt, isNextNear);
  }

  /// `operands` are the keys, the partners' keys, and with `firstUpper` a number that is below it
  /// where the lesser stays. Partners that are near each other would leave short runs of
  /// consecutive elements, so for them the results are laid out with the low digit of the slot
  /// outermost.
  void compare(Values operands, std::optional<int64_t> firstUpper, bool isNextNear) {
    const int64_t rows = keys[0].size(0);
    for (catalog::Value &operand : operands) {
      operand = reshape(operand, {rows, operand.count() / rows / nearSlots, nearSlots});
      operand = isNextNear ? permute(operand, {2, 0, 1}) : operand;
    }
    catalog::Scope &scope = keys[0].scope();
    const Tensors results = scope.builder().map(tensorsOf(operands), comparator(firstUpper),
                                                std::vector(keys.size(), type));
    for (size_t index = 0; index < keys.size(); ++index) {
      const catalog::Value result = scope.wrap(results[index]);
      keys[index] = mergeDims(isNextNear ? permute(result, {1, 2, 0}) : result, 1, 2);
    }
  }

  ScalarProgram comparator(std::optional<int64_t> firstUpper) const {
    const auto count = static_cast<int>(keys.size());
    ScalarProgram program{.arguments = std::vector(2 * count, type)};
    if (firstUpper)
      program.arguments.push_back(DType::I64);
    const auto mine = [&](int key) { return Expr::argument(program, key); };
    const auto theirs = [&](int key) { return Expr::argument(program, count + key); };
    const auto byPlace = [&](Expr lower, const auto &upper) {
      return firstUpper ? where(Expr::argument(program, 2 * count) < *firstUpper, lower, upper())
                        : lower;
    };
    std::vector<Expr> results;
    if (count == 1) {
      results.push_back(byPlace(min(mine(0), theirs(0)), [&] { return max(mine(0), theirs(0)); }));
    } else {
      const Expr isLesser = where(mine(0) == theirs(0), mine(1) < theirs(1), mine(0) < theirs(0));
      const Expr stays = byPlace(isLesser, [&] { return !isLesser; });
      results = {where(stays, mine(0), theirs(0)), where(stays, mine(1), theirs(1))};
    }
    for (const Expr &result : results)
      program.results.push_back(result.materialize(program, type));
    return program;
  }

  DType type;
  Values keys;
  int64_t nearSlots = 1;
};

/// How many of the first elements along the sorted dimension are read.
int64_t countRead(graph::SortOp op) {
  int64_t count = 1;
  for (mlir::Operation *user : op->getUsers()) {
    auto slice = llvm::dyn_cast<graph::SliceOp>(user);
    if (!slice || slice.getDim() != op.getDim())
      return graph::sizesOf(op.getInput())[op.getDim()];
    const int64_t reach = (graph::sizesOf(slice.getResult())[op.getDim()] - 1) * slice.getStep();
    count = std::max(count, slice.getStart() + std::max<int64_t>(reach, 0) + 1);
  }
  return count;
}

/// NaNs go through the network as infinities, and are counted.
catalog::Value sortReals(catalog::Value rows, int64_t count, bool descending) {
  const auto directed = [&](Expr x) { return descending ? -x : x; };
  const catalog::Value keys =
      elementwise({rows}, [&](Expr x) { return directed(where(isNan(x), catalog::infinity, x)); });
  const catalog::Value sorted = Network({keys}).sortFirst(count)[0];
  const int64_t length = rows.size(1);
  const catalog::Value nans = sum(elementwise(catalog::counterFor(length), {rows}, catalog::isNan),
                                  {1}, catalog::Keep::Yes);
  return elementwise(rows.type(), {sorted, nans, rows.scope().iota(sorted.shape(), 1)},
                     [&](Expr key, Expr found, Expr place) {
                       const Expr isNan = descending ? place < found : place >= length - found;
                       return where(isNan, catalog::notANumber, directed(key));
                     });
}

/// The values, and with `isTagged` their positions.
Values sortOrders(catalog::Value rows, int64_t count, bool descending, bool isTagged) {
  const catalog::Value places = rows.scope().iota(rows.shape(), 1);
  const bool isReal = isFloat(rows.type());
  const auto directed = [&](Expr order) { return descending ? order ^ -1 : order; };
  const auto rankOf = [&](Expr x) { return directed(isReal ? orderOf(x) : x.to(DType::I64)); };
  const auto tagOf = [&](Expr x, Expr place) {
    return isReal ? where(1.0 / x == -catalog::infinity && x == 0.0, (place << 1) + 1, place << 1)
                  : place << 1;
  };

  const bool isPacked = isTagged && rows.type() != DType::I64 && rows.type() != DType::U32;
  Values keys = {elementwise({rows, places}, [&](Expr x, Expr place) {
    return isPacked ? rankOf(x) << tagBits | tagOf(x, place) : rankOf(x);
  })};
  if (isTagged && !isPacked)
    keys.push_back(elementwise({rows, places}, tagOf));
  keys = Network(keys).sortFirst(count);
  return {elementwise(rows.type(), {keys.front()},
                      [&](Expr key) {
                        const Expr order = directed(isPacked ? key >> tagBits : key);
                        return isReal ? where(key & 1, -0.0, withOrder(order)) : order;
                      }),
          elementwise({keys.back()},
                      [&](Expr key) { return (key & ((int64_t{1} << tagBits) - 1)) >> 1; })};
}

/// No integer holds the order of a double, so each is its own key. A NaN goes as an infinity with
/// a later tag, or an earlier one if the order is descending.
Values sortDoubles(catalog::Value rows, int64_t count, bool descending) {
  const auto directed = [&](Expr x) { return descending ? -x : x; };
  const auto length = static_cast<double>(rows.size(1));
  const Values keys = {
      elementwise({rows}, [&](Expr x) { return directed(where(isNan(x), catalog::infinity, x)); }),
      elementwise({rows, rows.scope().iota(rows.shape(), 1)}, [&](Expr x, Expr place) {
        return where(isNan(x), place + (descending ? -length : length), place);
      })};
  const Values sorted = Network(keys).sortFirst(count);
  const auto wasNan = [&](Expr tag) { return tag < 0 || tag >= length; };
  return {elementwise({sorted[0], sorted[1]},
                      [&](Expr key, Expr tag) {
                        return where(wasNan(tag), catalog::notANumber, directed(key));
                      }),
          elementwise(DType::I64, {sorted[1]}, [&](Expr tag) { return (tag + length) % length; })};
}

} // namespace

Tensors expandSort(Builder &builder, graph::SortOp op) {
  catalog::Scope scope(builder);
  const catalog::Value input =
      moveDims(scope.wrap(catalog::wrap(op.getInput())), {op.getDim()}, {-1});
  const int64_t length = input.size(-1);
  if (length > maxSortLength)
    fail("cannot sort {} elements along one dimension; the limit is {}", length, maxSortLength);
  const catalog::Value rows = reshape(input, {input.count() / length, length});
  const int64_t count = countRead(op);
  const bool isTagged = !op.getPositions().use_empty();
  Values results =
      isFloat(rows.type()) && !isTagged ? Values{sortReals(rows, count, op.getDescending()),
                                                 scope.full(DType::I64, {rows.size(0), count}, 0)}
      : rows.type() == DType::F64       ? sortDoubles(rows, count, op.getDescending())
                                        : sortOrders(rows, count, op.getDescending(), isTagged);
  Shape shape = input.shape();
  shape.back() = count;
  for (catalog::Value &result : results)
    result = moveDims(pad(reshape(result, shape), {0}, {length - count}, 0), {-1}, {op.getDim()});
  return tensorsOf(results);
}

} // namespace sn::simplify
