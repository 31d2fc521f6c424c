// Pooling over the last one, two or three dimensions.

#include "lib/Catalog/Table.h"
#include "lib/Catalog/Windows.h"

#include <algorithm>

namespace sn::catalog {
namespace {

Windows poolWindows(Value x, int64_t rank, const Shape &size, const Shape &stride,
                    const Shape &padding, const Shape &dilation, bool ceilMode) {
  Windows windows = Windows::of(rank, size, stride.empty() ? size : stride, padding, dilation);
  if (ceilMode)
    windows.admitPartial(sizesOf(x, x.rank() - rank, x.rank()));
  return windows;
}

/// Each element's row-major position within the last `rank` dimensions.
Value positionsOf(Value x, int64_t rank) {
  const Shape sizes = sizesOf(x, x.rank() - rank, x.rank());
  return reshape(x.scope().arange(elementCount(sizes)), sizes);
}

enum class Indices : bool { No, Yes };

/// `extract` appends the dimensions of each window, and pads with its second argument.
Values poolMaxima(Value x, int64_t rank, Indices indices,
                  const std::function<Value(Value, Number)> &extract) {
  const Value patches = extract(x, lowestOf(x.type()));
  const Shape offsets = dimRange(-rank, 0);
  if (indices == Indices::No)
    return {cast(reduce(patches, offsets, Reduction::Max), x.type())};
  const Value positions = extract(positionsOf(x, rank), highestOf(DType::I64));
  return extremeWithPosition(patches, positions, offsets, Reduction::Max, Keep::No);
}

auto maxPool(int64_t rank, Indices indices) {
  return [=](Value x, const Shape &size, const Shape &stride, const Shape &padding,
             const Shape &dilation, bool ceilMode) {
    const Windows windows = poolWindows(x, rank, size, stride, padding, dilation, ceilMode);
    return poolMaxima(x, rank, indices,
                      [&](Value e, Number fill) { return windows.extract(e, fill); });
  };
}

/// Per window, how many of its elements lie in the data or within `margin` of it.
Operand coveredCounts(Value x, const Windows &windows, const Shape &margin) {
  const int64_t rank = windows.rank();
  if (windows.low == margin && windows.high == margin)
    return elementCount(windows.size);
  Operand counts = 1;
  for (int64_t dim = 0; dim < rank; ++dim) {
    const int64_t length = x.size(dim - rank);
    const Value numbers = alongDim(x.scope().arange(windows.count(dim, length)), dim, rank);
    counts = elementwise({numbers, counts}, [&](Expr number, Expr sofar) {
      const Expr start = number * windows.stride[dim] - windows.low[dim];
      return (min(start + windows.size[dim], length + margin[dim]) - max(start, -margin[dim])) *
             sofar;
    });
  }
  return counts;
}

Value divideByCounts(Value sums, DType type, Value x, const Windows &windows, bool countPadding,
                     std::optional<int64_t> divisor) {
  const Operand counts =
      divisor ? Operand(*divisor)
              : coveredCounts(x, windows, countPadding ? windows.low : Shape(windows.rank(), 0));
  return elementwise(type, {sums, counts}, [](Expr total, Expr count) { return total / count; });
}

auto averagePool(int64_t rank) {
  return [rank](Value x, const Shape &size, const Shape &stride, const Shape &padding,
                bool ceilMode, bool countPadding, std::optional<int64_t> divisor) {
    const Windows windows = poolWindows(x, rank, size, stride, padding, {1}, ceilMode);
    const Value sums = sum(windows.extract(x, 0), dimRange(-rank, 0));
    return divideByCounts(sums, x.type(), x, windows, countPadding, divisor);
  };
}

Value averagePoolBackward(Value g, Value x, const Shape &size, const Shape &stride,
                          const Shape &padding, bool ceilMode, bool countPadding,
                          std::optional<int64_t> divisor) {
  const Windows windows = poolWindows(x, 2, size, stride, padding, {1}, ceilMode);
  const Value shares =
      divideByCounts(g, realComputeType(g.type()), x, windows, countPadding, divisor);
  const Value patches =
      broadcast(reshape(shares, joined(g.shape(), {1, 1})), joined(g.shape(), windows.size));
  return cast(windows.accumulate(patches, {x.size(-2), x.size(-1)}), x.type());
}

/// Bin `i` of `bins` runs from `floor(i * length / bins)` to `ceil((i + 1) * length / bins)`.
struct Bins {
  int64_t length;
  int64_t count;

  bool areEven() const { return length % count == 0; }
  Expr start(Expr bin) const { return bin * length / count; }
  Expr end(Expr bin) const { return ((bin + 1) * length + (count - 1)) / count; }

  /// Like `window`, with short bins filled up.
  Value extract(Value x, int64_t dim, Number fill) const {
    if (areEven())
      return moveDims(splitDim(x, dim, {count, -1}), {dim + 1}, {-1});
    const Shape shape = {count, ceilDiv(length, count) + 1};
    const Value index = elementwise({x.scope().iota(shape, 0), x.scope().iota(shape, 1)},
                                    [&](Expr bin, Expr offset) {
                                      const Expr at = start(bin) + offset;
                                      return where(at < end(bin), at, length);
                                    });
    Shape after(x.rank(), 0);
    after[dim] = 1;
    return moveDims(take(pad(x, Shape(x.rank(), 0), after, fill), dim, index), {dim + 1}, {-1});
  }
};

std::vector<Bins> binsOf(Value x, int64_t rank, const Shape &outputSize) {
  std::vector<Bins> bins;
  for (int64_t count : perDim(outputSize, rank, "output_size", 1))
    bins.push_back({x.size(std::ssize(bins) - rank), count});
  return bins;
}

Value extractBins(Value x, const std::vector<Bins> &bins, Number fill) {
  for (int64_t dim = x.rank() - std::ssize(bins); const Bins &each : bins)
    x = each.extract(x, dim++, fill);
  return x;
}

auto adaptiveMaxPool(int64_t rank) {
  return [rank](Value x, const Shape &outputSize) {
    const std::vector<Bins> bins = binsOf(x, rank, outputSize);
    return poolMaxima(x, rank, Indices::Yes,
                      [&](Value e, Number fill) { return extractBins(e, bins, fill); });
  };
}

auto adaptiveAveragePool(int64_t rank) {
  return [rank](Value x, const Shape &outputSize) {
    const std::vector<Bins> bins = binsOf(x, rank, outputSize);
    if (std::ranges::all_of(bins, [](const Bins &each) { return each.count == 1; }))
      return mean(x, dimRange(-rank, 0), Keep::Yes, x.type());
    const Value patches = extractBins(x, bins, 0);
    if (std::ranges::all_of(bins, &Bins::areEven))
      return mean(patches, dimRange(-rank, 0), Keep::No, x.type());
    Operand counts = 1;
    for (int64_t dim = 0; const Bins &each : bins)
      counts = elementwise(
          {alongDim(x.scope().arange(each.count), dim++, rank), counts},
          [&](Expr bin, Expr sofar) { return (each.end(bin) - each.start(bin)) * sofar; });
    return elementwise(x.type(), {sum(patches, dimRange(-rank, 0)), counts}, over);
  };
}

Value adaptiveAveragePoolBackward(Value g, Value x) {
  for (int64_t dim = -2; const Bins &bins : binsOf(x, 2, {g.size(-2), g.size(-1)})) {
    const Shape shape = {bins.length, bins.count};
    const Value shares = elementwise(
        realComputeType(g.type()), {x.scope().iota(shape, 0), x.scope().iota(shape, 1)},
        [&](Expr at, Expr bin) {
          return over(at >= bins.start(bin) && at < bins.end(bin), bins.end(bin) - bins.start(bin));
        });
    g = swapDims(project(swapDims(g, dim, -1), shares), dim, -1);
    ++dim;
  }
  return cast(g, x.type());
}

/// Zeros with these last `sizes`, but for `x` at the row-major `positions`.
Value unpool(Value x, Value positions, const Shape &sizes, Combiner combiner) {
  const int64_t rank = std::ssize(sizes);
  const Shape shape = joined(sizesOf(x, 0, x.rank() - rank), sizes);
  auto flat = [&](Value e) { return mergeDims(e, -rank, -1); };
  const Value zeros = flat(x.scope().full(x.type(), shape, 0));
  return reshape(scatterAlong(zeros, -1, flat(positions), flat(x), combiner), shape);
}

auto maxUnpool(int64_t rank) {
  return [rank](Value x, Value indices, const Shape &outputSize, const Shape & /*stride*/,
                const Shape & /*padding*/) {
    return unpool(x, indices, perDim(outputSize, rank, "output_size", 1), nullptr);
  };
}

} // namespace

void addPooling(Table &table) {
  constexpr std::string_view windowed = "self, kernel_size, stride=None, padding=0";
  for (int64_t rank = 1; rank <= 3; ++rank) {
    table.add(fmt::format("max_pool{}d({}, dilation=1, ceil_mode=False)", rank, windowed),
              maxPool(rank, Indices::No));
    table.add(
        fmt::format("max_pool{}d_with_indices({}, dilation=1, ceil_mode=False)", rank, windowed),
        maxPool(rank, Indices::Yes));
    table.add(fmt::format(
                  "avg_pool{}d({}, ceil_mode=False, count_include_pad=True, divisor_override=None)",
                  rank, windowed),
              averagePool(rank));
    table.add(fmt::format("adaptive_max_pool{}d(self, output_size)", rank), adaptiveMaxPool(rank));
    table.add(fmt::format("adaptive_avg_pool{0}d|_adaptive_avg_pool{0}d(self, output_size)", rank),
              adaptiveAveragePool(rank));
    if (rank > 1)
      table.add(
          fmt::format("max_unpool{}d(self, indices, output_size, stride=None, padding=None)", rank),
          maxUnpool(rank));
  }
  table.add("avg_pool2d_backward(grad_output, self, kernel_size, stride, padding, ceil_mode, "
            "count_include_pad, divisor_override)",
            averagePoolBackward);
  table.add("_adaptive_avg_pool2d_backward(grad_output, self)", adaptiveAveragePoolBackward);
  table.add("max_pool2d_with_indices_backward(grad_output, self, kernel_size, stride, padding, "
            "dilation, ceil_mode, indices)",
            [](Value g, Value x, const Shape &, const Shape &, const Shape &, const Shape &, bool,
               Value indices) { return unpool(g, indices, {x.size(-2), x.size(-1)}, plus); });
}

} // namespace sn::catalog
