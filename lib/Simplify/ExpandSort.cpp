// Sorting as a bitonic network (Batcher, "Sorting networks and their applications", 1968), in the
// form whose comparators all point one way.
//
// Each round is one map, in which every slot looks at its partner and keeps the lesser or the
// greater. What is sorted is an element's *order*, an integer, and its *tag*: twice its position,
// which makes the sort stable, plus 1 for a negative zero. If both fit into one 64-bit key, a
// comparator is just a minimum and a maximum.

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

int64_t ceilToPowerOfTwo(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

/// Sorts the rows of one or two matrices of integers, by the first and then by the second.
class Network {
public:
  explicit Network(Values keys) : keys(std::move(keys)) {}

  /// Gives the first `wanted` of each row, a power of two.
  Values sortFirst(int64_t wanted) {
    const int64_t slots = std::max(ceilToPowerOfTwo(keys[0].size(1)), wanted);
    for (catalog::Value &key : keys)
      key = pad(key, {0}, {slots - key.size(1)}, catalog::highestOf(DType::I64));
    // The square root of the number of elements leaves long runs in both layouts.
    nearSlots = std::min(wanted, int64_t{1} << std::bit_width<uint64_t>(keys[0].count()) / 2);
    for (int64_t merged = 2; merged <= wanted; merged *= 2) {
      exchange(merged, 1);
      sortBitonicRuns(merged / 2);
    }
    while (keys[0].size(1) > wanted) {
      keepLesserHalf(wanted);
      sortBitonicRuns(wanted);
    }
    return keys;
  }

private:
  void sortBitonicRuns(int64_t length) {
    for (int64_t distance = length / 2; distance > 0; distance /= 2)
      exchange(2, distance);
  }

  /// Cuts the rows into groups of `parts` runs, and pairs each run with its mirror image.
  void exchange(int64_t parts, int64_t run) {
    Values operands;
    for (const catalog::Value key : keys)
      operands.push_back(splitDim(key, 1, {-1, parts, run}));
    for (size_t index = 0; index < keys.size(); ++index)
      operands.push_back(flip(operands[index], 2));
    operands.push_back(keys[0].scope().iota(operands[0].shape(), 2));
    compare(operands, parts / 2, parts * run <= nearSlots);
  }

  /// Of two sorted runs, the lesser of each element and its mirror image make a bitonic run.
  void keepLesserHalf(int64_t run) {
    Values operands;
    for (const int64_t half : {0, 1})
      for (const catalog::Value key : keys) {
        const catalog::Value runs = select(splitDim(key, 1, {2, -1, run}), 1, half);
        operands.push_back(half == 0 ? runs : flip(runs, 2));
      }
    compare(operands, std::nullopt, run <= nearSlots);
  }

  /// `operands` are the keys, the partners' keys, and with `firstUpper` a number that is below it
  /// where the lesser stays. Partners that are near each other would leave short runs of
  /// consecutive elements, so their map is laid out with the low digit of the slot outermost.
  void compare(Values operands, std::optional<int64_t> firstUpper, bool areNear) {
    const int64_t rows = keys[0].size(0);
    for (catalog::Value &operand : operands) {
      operand = reshape(operand, {rows, operand.count() / rows / nearSlots, nearSlots});
      operand = areNear ? permute(operand, {2, 0, 1}) : operand;
    }
    catalog::Scope &scope = keys[0].scope();
    const Tensors results = scope.builder().map(tensorsOf(operands), comparator(firstUpper),
                                                std::vector(keys.size(), DType::I64));
    for (size_t index = 0; index < keys.size(); ++index) {
      const catalog::Value result = scope.wrap(results[index]);
      keys[index] = mergeDims(areNear ? permute(result, {1, 2, 0}) : result, 1, 2);
    }
  }

  ScalarProgram comparator(std::optional<int64_t> firstUpper) const {
    const auto count = static_cast<int>(keys.size());
    ScalarProgram program{.arguments = std::vector(2 * count + (firstUpper ? 1 : 0), DType::I64)};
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
      program.results.push_back(result.materialize(program, DType::I64));
    return program;
  }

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

} // namespace

Tensors expandSort(Builder &builder, graph::SortOp op) {
  catalog::Scope scope(builder);
  const catalog::Value input =
      moveDims(scope.wrap(catalog::wrap(op.getInput())), {op.getDim()}, {-1});
  const int64_t length = input.size(-1);
  if (length > maxSortLength)
    fail("cannot sort {} elements along one dimension; the limit is {}", length, maxSortLength);
  const catalog::Value rows = reshape(input, {input.count() / length, length});
  const catalog::Value places = scope.iota(rows.shape(), 1);
  const bool isReal = isFloat(input.type());
  const auto directed = [&](Expr order) { return op.getDescending() ? order ^ -1 : order; };
  const auto rankOf = [&](Expr x) { return directed(isReal ? orderOf(x) : x.to(DType::I64)); };
  const auto tagOf = [&](Expr x, Expr place) {
    return isReal ? where(1.0 / x == -catalog::infinity && x == 0.0, (place << 1) + 1, place << 1)
                  : place << 1;
  };

  const bool isTagged = isReal || !op.getPositions().use_empty();
  const bool isPacked = isTagged && input.type() != DType::I64;
  Values keys = {elementwise({rows, places}, [&](Expr x, Expr place) {
    return isPacked ? rankOf(x) << tagBits | tagOf(x, place) : rankOf(x);
  })};
  if (isTagged && !isPacked)
    keys.push_back(elementwise({rows, places}, tagOf));
  const int64_t count = countRead(op);
  keys = Network(keys).sortFirst(ceilToPowerOfTwo(count));

  const auto decoded = [&](catalog::Value key, DType type, const auto &decode) {
    Shape shape = input.shape();
    shape.back() = count;
    const catalog::Value first =
        reshape(elementwise(type, {slice(key, 1, 0, count)}, decode), shape);
    return moveDims(pad(first, {0}, {length - count}, 0), {-1}, {op.getDim()}).tensor();
  };
  return {decoded(keys.front(), input.type(),
                  [&](Expr key) {
                    const Expr order = directed(isPacked ? key >> tagBits : key);
                    return isReal ? where(key & 1, -0.0, withOrder(order)) : order;
                  }),
          decoded(keys.back(), DType::I64,
                  [&](Expr key) { return (key & ((int64_t{1} << tagBits) - 1)) >> 1; })};
}

} // namespace sn::simplify
