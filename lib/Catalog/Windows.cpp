#include "lib/Catalog/Windows.h"

namespace sn::catalog {

Windows Windows::of(int64_t rank, const Shape &size, const Shape &stride, const Shape &padding,
                    const Shape &dilation) {
  const Shape sides = perDim(padding, rank, "padding", 0);
  const Shape sizes = perDim(size, rank, "kernel_size", 1);
  checkShape(sizes);
  return {sizes, perDim(stride, rank, "stride", 1), perDim(dilation, rank, "dilation", 1), sides,
          sides};
}

int64_t Windows::count(int64_t dim, int64_t length) const {
  const int64_t padded = length + low[dim] + high[dim];
  require(padded >= span(dim), "a window of {} elements does not fit in {}", span(dim), padded);
  return (padded - span(dim)) / stride[dim] + 1;
}

int64_t Windows::covered(int64_t dim, int64_t count) const {
  require(count - 1 <= maxElements / stride[dim],
          "{} windows at a stride of {} are past the limit of {} elements", count, stride[dim],
          maxElements);
  return (count - 1) * stride[dim] + span(dim);
}

void Windows::admitPartial(const Shape &lengths) {
  for (int64_t dim = 0; dim < rank(); ++dim) {
    const int64_t dataEnd = low[dim] + lengths[dim];
    const int64_t slack = std::max<int64_t>(dataEnd + high[dim] - span(dim), 0);
    if (const int64_t lastStart = roundUp(slack, stride[dim]); lastStart < dataEnd)
      high[dim] = lastStart + span(dim) - dataEnd;
  }
}

Value Windows::extract(Value x, Number fill) const {
  const int64_t first = x.dim(-rank());
  x = pad(x, low, high, fill);
  for (int64_t dim = 0; dim < rank(); ++dim)
    x = window(x, first + dim, size[dim], stride[dim], dilation[dim]);
  return x;
}

Value Windows::accumulate(Value windows, const Shape &lengths) const {
  Scope &scope = windows.scope();
  const int64_t first = windows.dim(-2 * rank());
  Shape before(rank());
  Shape after(rank());
  for (int64_t dim = rank() - 1; dim >= 0; --dim) {
    const int64_t whole = covered(dim, windows.size(first + dim));
    windows = scope.wrap(
        scope.builder().unwindow(windows.tensor(), first + dim, whole, stride[dim], dilation[dim]));
    before[dim] = -low[dim];
    after[dim] = lengths[dim] + low[dim] - whole;
  }
  return pad(windows, before, after, 0);
}

} // namespace sn::catalog
