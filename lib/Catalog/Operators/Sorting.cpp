// Operators that depend on the order of values.

#include "lib/Catalog/Order.h"
#include "lib/Catalog/Table.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sn::catalog {
namespace {

/// Shorter rows are sorted, which takes fewer stages than selecting from them.
constexpr int64_t leastSelectedLength = 1024;
/// So are rows with fewer elements than this for each one that is wanted.
constexpr int64_t leastSelectedRatio = 64;
/// A few of a row up to this long, such as a token's experts, are found by comparing all pairs.
constexpr int64_t mostComparedLength = 512;
constexpr int64_t mostComparedCount = 16;
constexpr int64_t leastBisectedLength = 256;
/// For more ranks than these in a row, one sort is less work than a selection for each.
constexpr int64_t mostSelectedRanks = 6;
/// Of a value, so many are found in each pass over the elements.
constexpr int bitsPerPass = 2;
/// Fewer boundaries are counted, which needs no random access.
constexpr int64_t leastSearchedLength = 64;

Values sort(Value x, int64_t dim, bool descending) {
  Scope &scope = x.scope();
  if (x.count() == 0 || countOver(x, {dim}) == 1)
    return {x, scope.full(DType::I64, x.shape(), 0)};
  const Tensors results = scope.builder().sort(x.tensor(), x.dim(dim), descending);
  return {cast(scope.wrap(results[0]), x.type()), scope.wrap(results[1])};
}

/// `count` of the sorted values, from `start`, and their positions.
Values ranked(Value x, int64_t dim, bool descending, int64_t start, int64_t count) {
  Values results = sort(x, dim, descending);
  for (Value &result : results)
    result = x.rank() == 0 ? result : slice(result, dim, start, count);
  return results;
}

/// Near the square root of `length / count`, which leaves the least to sort. A divisor of the
/// length needs no padding.
int64_t chooseGroupSize(int64_t length, int64_t count) {
  const auto ideal = static_cast<int64_t>(std::sqrt(length / count));
  for (int64_t size = ideal; size < 2 * ideal; ++size)
    if (length % size == 0)
      return size;
  return ideal;
}

/// The least along the last dimension, with NaN as the largest value.
Value leastNumbers(Value x) {
  if (!isFloat(x.type()))
    return reduce(x, {-1}, Reduction::Min);
  const Combiner lesser = [](Expr a, Expr b) { return where(a < b || isNan(b), a, b); };
  return x.scope().wrap(x.scope().builder().reduce({x.tensor()}, {x.rank() - 1},
                                                   recordCombiner(lesser, computeType(x.type())),
                                                   {Number(notANumber).as(DType::F32)})[0]);
}

/// An element's rank is the number of those that precede it. That is more work than a sort, but
/// takes three stages in place of dozens.
Values topByComparing(Value x, int64_t count, int64_t dim, bool largest) {
  Scope &scope = x.scope();
  const Value rows = moveDims(x, {dim}, {-1});
  const int64_t length = rows.size(-1);
  const auto precedes = [&](Expr own, Expr other, Expr at, Expr itsAt) {
    const Expr greater = largest ? other : own;
    const Expr lesser = largest ? own : other;
    // NaN is the largest value, and ties go to the earlier element.
    return where(itsAt < at, greater >= lesser || isNan(greater),
                 !(lesser >= greater || isNan(lesser)));
  };
  const Shape pairs{length, length};
  const Value ranks = sum(elementwise(DType::F32,
                                      {unsqueeze(rows, -1), unsqueeze(rows, -2),
                                       scope.iota(pairs, 0), scope.iota(pairs, 1)},
                                      precedes),
                          {-1});
  const auto atEachRank = [&](Value each) {
    const auto ifRanked = [](Expr e, Expr rank, Expr wanted) {
      return where(rank == wanted, toReal(e), 0);
    };
    return sum(elementwise({unsqueeze(each, -2), unsqueeze(ranks, -2), scope.iota({count, 1}, 0)},
                           ifRanked),
               {-1});
  };
  // The clamp changes nothing, but shows later passes that the positions are valid indices.
  const Value positions = elementwise({atEachRank(scope.arange(length))}, [&](Expr at) {
    return clamp(at.to(DType::I64), 0, length - 1);
  });
  return {moveDims(cast(atEachRank(rows), x.type()), {-1}, {dim}),
          moveDims(positions, {-1}, {dim})};
}

/// A long row is cut into groups. Its first `count` elements lie in the `count` groups whose own
/// first elements rank first, so only those are sorted.
Values topK(Value x, int64_t count, int64_t dim, bool largest) {
  const int64_t length = countOver(x, {dim});
  if (x.count() > 0 && x.rank() < maxRank && computeType(x.type()) == DType::F32 && count > 0 &&
      count < length && count <= mostComparedCount && length <= mostComparedLength)
    return topByComparing(x, count, dim, largest);
  if (x.count() == 0 || count < 1 || length < leastSelectedLength ||
      length / count < leastSelectedRatio)
    return ranked(x, dim, largest, 0, count);
  const Value rows = moveDims(x, {dim}, {-1});
  const int64_t size = chooseGroupSize(length, count);
  const Number last = isFloat(x.type()) ? notANumber : highestOf(x.type());
  const Value groups =
      reshape(pad(rows, {0}, {roundUp(length, size) - length}, largest ? lowestOf(x.type()) : last),
              {x.count() / length, ceilDiv(length, size), size});
  const Value leaders = largest ? reduce(groups, {-1}, Reduction::Max) : leastNumbers(groups);
  // In their own order, ties go to the earlier element.
  const Value chosen = sort(topK(leaders, count, 1, largest)[1], 1, false)[0];
  const Value candidates = gather(groups, {x.scope().iota(chosen.shape(), 0), chosen});
  Values results = topK(mergeDims(candidates, 1, 2), count, 1, largest);
  const Value group = takeAlong(
      chosen, 1, elementwise({results[1], size}, [](Expr at, Expr each) { return at / each; }));
  results[1] = elementwise({group, results[1]},
                           [&](Expr number, Expr at) { return number * size + at % size; });
  for (Value &result : results)
    result =
        moveDims(reshape(result, joined(sizesOf(rows, 0, x.rank() - 1), {count})), {-1}, {dim});
  return results;
}

Value countNumbers(Value x, int64_t dim) {
  const Value numbers =
      elementwise(counterFor(countOver(x, {dim})), {x}, [](Expr e) { return !isNan(e); });
  return cast(sum(numbers, {dim}, Keep::Yes), DType::I64);
}

bool suitsBisection(Value x, int64_t dim) {
  return computeType(x.type()) == DType::F32 && x.count() > 0 && x.rank() < maxRank &&
         countOver(x, {dim}) >= leastBisectedLength;
}

/// The element that a stable sort would put at `rank`, and its position. Its value is found digit
/// by digit, each from counts of the elements below trial values.
Values selectByBisection(Value x, int64_t dim, const Operand &rank) {
  Scope &scope = x.scope();
  // From the end, it is the same dimension among the trials.
  dim = x.dim(dim) - x.rank();
  const DType counter = counterFor(x.size(dim));
  const auto countWhere = [&](Value tested, Value bound, Expr (*test)(Expr, Expr)) {
    return sum(elementwise(counter, {tested, bound}, test), {dim}, Keep::Yes);
  };
  const auto isBelow = [](Expr e, Expr bound) { return e < bound; };
  const Value numbers = countNumbers(x, dim);
  const Value digits = scope.iota(joined({(1 << bitsPerPass) - 1}, numbers.shape()), 0);
  Value order = scope.full(DType::I64, numbers.shape(), -orderOfInfinity);
  for (int shift = 32 - bitsPerPass; shift >= 0; shift -= bitsPerPass) {
    const auto trialOf = [&](Expr known, Expr digit) {
      return min(known + ((digit + 1) << shift), orderOfInfinity);
    };
    const Value trials = elementwise(
        {order, digits}, [&](Expr known, Expr digit) { return withOrder(trialOf(known, digit)); });
    const Value reached = elementwise({order, digits, countWhere(x, trials, isBelow), rank},
                                      [&](Expr known, Expr digit, Expr below, Expr wanted) {
                                        return where(below <= wanted, trialOf(known, digit), known);
                                      });
    order = reduce(reached, {0}, Reduction::Max);
  }
  const Value value = elementwise({order, numbers, rank}, [](Expr found, Expr count, Expr wanted) {
    return where(wanted < count, withOrder(found), notANumber);
  });
  const Value tiesBefore = elementwise({value, numbers, countWhere(x, value, isBelow), rank},
                                       [](Expr found, Expr count, Expr below, Expr wanted) {
                                         return wanted - where(isNan(found), count, below);
                                       });
  const Value ties = elementwise(counter, {x, value}, [](Expr e, Expr found) {
    return e == found || (isNan(e) && isNan(found));
  });
  const Value position = cast(countWhere(scan(ties, dim, Reduction::Sum), tiesBefore,
                                         [](Expr seen, Expr before) { return seen <= before; }),
                              DType::I64);
  // A gather would need a section of its own.
  const Value chosen =
      elementwise({x, scope.iota(x.shape(), x.dim(dim)), position},
                  [](Expr e, Expr at, Expr wanted) { return where(at == wanted, e, 0.0); });
  return {cast(sum(chosen, {dim}, Keep::Yes), x.type()), position};
}

Values dropUnless(Keep keep, Values results, int64_t dim) {
  for (Value &result : results)
    result = keep == Keep::Yes ? result : squeeze(result, {dim});
  return results;
}

Values kthValue(Value x, int64_t k, int64_t dim, Keep keep) {
  require(k > 0 && k <= countOver(x, {dim}), "k must be from 1 to {}, not {}", countOver(x, {dim}),
          k);
  return dropUnless(keep,
                    suitsBisection(x, dim) ? selectByBisection(x, dim, k - 1)
                                           : ranked(x, dim, false, k - 1, 1),
                    dim);
}

enum class Nans : bool { Win, Ignored };

/// The lower median, and its position.
auto median(Nans nans) {
  return [nans](Value x, int64_t dim, Keep keep) {
    const int64_t size = countOver(x, {dim});
    const Value place = elementwise({countNumbers(x, dim)}, [&](Expr count) {
      return nans == Nans::Win ? where(count < size, count, (size - 1) / 2) : (count - 1) / 2;
    });
    if (suitsBisection(x, dim))
      return dropUnless(keep, selectByBisection(x, dim, place), dim);
    const Values sorted = sort(x, dim, false);
    return dropUnless(keep, {takeAlong(sorted[0], dim, place), takeAlong(sorted[1], dim, place)},
                      dim);
  };
}

auto medianOfAll(Nans nans) {
  return [nans](Value x) {
    if (x.count() == 0)
      return x.scope().full(x.type(), {}, notANumber);
    return median(nans)(flatten(x), 0, Keep::No).front();
  };
}

/// The rank at which a quantile is read, which lies between two elements if they are mixed.
Expr quantileRank(Expr exact, const std::string &interpolation) {
  if (interpolation == "linear")
    return exact;
  if (interpolation == "nearest")
    return roundEven(exact);
  const Expr lower = floor(exact);
  const Expr higher = realFunction(Opcode::Ceil, exact);
  if (interpolation == "midpoint")
    return (lower + higher) * 0.5;
  require(interpolation == "lower" || interpolation == "higher", "the interpolation is not known");
  return interpolation == "lower" ? lower : higher;
}

/// The elements that a sort of each of the `rows` would put at its `ranks`.
Value elementsAtRanks(Value rows, Value ranks) {
  if (ranks.size(-1) <= mostSelectedRanks && rows.rank() < maxRank) {
    const Value copies = broadcast(unsqueeze(rows, -2), joined(ranks.shape(), {rows.size(-1)}));
    if (suitsBisection(copies, -1))
      return squeeze(selectByBisection(copies, -1, unsqueeze(ranks, -1)).front(), {-1});
  }
  return takeAlong(sort(rows, -1, false).front(), -1, ranks);
}

auto quantile(Nans nans) {
  return [nans](Value x, Operand fractions, std::optional<int64_t> dim, Keep keep,
                const std::string &interpolation) {
    const Value rows = dim ? moveDims(atLeast1d(x), {*dim}, {-1}) : flatten(x);
    const int64_t size = rows.size(-1);
    const Value levels = asTensor(x.scope(), fractions, realComputeType(x.type()));
    checkEach(levels, isProbability, "a quantile is not from 0 to 1");
    const Value rank = elementwise({countNumbers(rows, -1), levels}, [&](Expr count, Expr level) {
      // NaNs sort last.
      return where(nans == Nans::Win ? count < size : count == 0, size - 1,
                   quantileRank(level * (count - 1), interpolation));
    });
    const auto rounded = [&](Opcode rounding) {
      return elementwise(DType::I64, {rank}, [&](Expr e) { return realFunction(rounding, e); });
    };
    const Value neighbours =
        elementsAtRanks(rows, concat({rounded(Opcode::Floor), rounded(Opcode::Ceil)}, -1));
    const int64_t count = rank.size(-1);
    const Value mixed = elementwise(
        x.type(), {slice(neighbours, -1, 0, count), slice(neighbours, -1, count, count), rank},
        [&](Expr low, Expr high, Expr e) {
          // Each form keeps an infinity that the others would turn into NaN.
          if (interpolation != "linear" && interpolation != "midpoint")
            return low;
          const Expr part = e - floor(e);
          const Expr span = high - low;
          return where(part < 0.5, low + span * part, high - span * (1 - part));
        });
    Shape shape = dim ? x.shape() : Shape(x.rank(), 1);
    if (dim && x.rank() > 0)
      shape[x.dim(*dim)] = 1;
    return reshape(
        moveDims(mixed, {-1}, {0}),
        joined(levels.shape(), keep == Keep::Yes ? shape : sizesOf(rows, 0, rows.rank() - 1)));
  };
}

/// With PyTorch's own probes, so that even NaNs among the boundaries give its result. `isBelow`
/// takes a boundary and a value.
Value searchByBisection(Value boundaries, Value values, Expr (*isBelow)(Expr, Expr)) {
  Scope &scope = boundaries.scope();
  const int64_t length = boundaries.size(-1);
  Value low = scope.full(DType::I64, values.shape(), 0);
  Value high = scope.full(DType::I64, values.shape(), length);
  for (int steps = std::bit_width<uint64_t>(length); steps > 0; --steps) {
    const Value middle =
        elementwise({low, high}, [&](Expr a, Expr b) { return min((a + b) >> 1, length - 1); });
    const Value probe =
        boundaries.rank() > 1 ? takeAlong(boundaries, -1, middle) : gather(boundaries, {middle});
    const Value rises = elementwise({probe, values}, isBelow);
    // Once the two have met, they stay.
    const Value nextHigh =
        elementwise({rises, middle, low, high}, [](Expr up, Expr at, Expr from, Expr to) {
          return where(up, to, max(at, from));
        });
    low = elementwise({rises, middle, low, high}, [](Expr up, Expr at, Expr from, Expr to) {
      return where(up, min(at + 1, to), from);
    });
    high = nextHigh;
  }
  return low;
}

Value searchSorted(Value boundaries, Operand values, bool narrow, bool right,
                   const std::optional<std::string> &side, const OptionalValue &sorter) {
  const bool inclusive = side ? *side == "right" : right;
  const auto isBelow = inclusive ? +[](Expr bound, Expr value) { return !(bound > value); }
                                 : +[](Expr bound, Expr value) { return !(bound >= value); };
  const Value sought = asTensor(boundaries.scope(), values, promote({boundaries, values}));
  const DType type = narrow ? DType::I32 : DType::I64;
  if (boundaries.size(-1) >= leastSearchedLength)
    return cast(searchByBisection(sorter ? takeAlong(boundaries, -1, *sorter) : boundaries, sought,
                                  isBelow),
                type);
  const Value row = boundaries.rank() > 1 ? unsqueeze(boundaries, -2) : boundaries;
  return cast(sum(elementwise(DType::F32, {row, unsqueeze(sought, -1)}, isBelow), {-1}), type);
}

/// PyTorch's `histc`, between fixed limits.
Value histogram(Value x, int64_t bins, double low, double high) {
  // A BF16 0.1 is within a limit of 0.1.
  if (const DType type = realType(x.type()); type != computeType(type)) {
    low = Number(low).as(type).real;
    high = Number(high).as(type).real;
  }
  require(bins > 0 && low < high, "it needs bins, and a minimum below its maximum");
  Scope &scope = x.scope();
  // Values outside the limits go to a spare bin at the end.
  const Value bin = elementwise({flatten(x)}, [&](Expr e) {
    const Expr inside = min(((e - low) * bins / (high - low)).to(DType::I64), bins - 1);
    return where(e >= low && e <= high, inside, bins);
  });
  const Value counts = scatter(scope.full(DType::I64, {std::min(bins, maxElements) + 1}, 0), {bin},
                               scope.full(DType::I64, {}, 1), plus);
  return cast(slice(counts, 0, 0, bins), x.type());
}

} // namespace

void addSorting(Table &table) {
  // Every sort is stable.
  table.add("sort(self, dim=-1, descending=False, stable=None)",
            [](Value x, int64_t dim, bool descending, std::optional<bool>) {
              return sort(x, dim, descending);
            });
  table.add(
      "argsort(self, dim=-1, descending=False, stable=False)",
      [](Value x, int64_t dim, bool descending, bool) { return sort(x, dim, descending)[1]; });
  table.add(
      "topk(self, k, dim=-1, largest=True, sorted=True)",
      [](Value x, int64_t k, int64_t dim, bool largest, bool) { return topK(x, k, dim, largest); });
  table.add("kthvalue(self, k, dim=-1, keepdim=False)", kthValue);
  table.add("msort(self)", [](Value x) { return sort(x, 0, false).front(); });
  for (const auto &[prefix, nans] : {std::pair("", Nans::Win), {"nan", Nans::Ignored}}) {
    table.add(fmt::format("{}median(self)", prefix), medianOfAll(nans));
    table.add(fmt::format("{}median.dim(self, dim, keepdim=False)", prefix), median(nans));
    table.add(
        fmt::format("{}quantile(self, q, dim=None, keepdim=False, interpolation='linear')", prefix),
        quantile(nans));
  }
  table.add(
      "searchsorted(sorted_sequence, self, out_int32=False, right=False, side=None, sorter=None)",
      searchSorted);
  table.add("bucketize(boundaries, self, out_int32=False, right=False, side=None, sorter=None)",
            searchSorted);
  table.add("histc(self, bins=100, min=0, max=0)", histogram);
}

} // namespace sn::catalog
