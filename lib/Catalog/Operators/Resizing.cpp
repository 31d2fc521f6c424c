// Resampling of images. The coordinates follow ATen/native/UpSample.h.

#include "lib/Catalog/Table.h"

#include <algorithm>
#include <cmath>

namespace sn::catalog {
namespace {

/// Taps are tabulated at compile time.
constexpr int64_t maxTaps = int64_t{1} << 22;

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic, SmoothLinear, SmoothCubic };

bool isNearest(Filter filter) {
  return filter == Filter::Nearest || filter == Filter::NearestExact;
}

/// One dimension of a resize. Coordinates have the compute type, as in PyTorch, so that they round
/// alike.
template <typename Real>
struct Scaling {
  int64_t from = 0;
  int64_t to = 0;
  bool alignCorners = false;
  /// Input elements per output element.
  Real step = 0;

  Scaling(int64_t from, int64_t to, bool alignCorners, double scale)
      : from(from), to(to), alignCorners(alignCorners) {
    require(from > 0 && to > 0 && to <= maxTaps, "it cannot resize {} elements to {}", from, to);
    if (alignCorners)
      step = to > 1 ? static_cast<Real>(from - 1) / static_cast<Real>(to - 1) : 0;
    else
      step = scale > 0 ? static_cast<Real>(1 / scale)
                       : static_cast<Real>(from) / static_cast<Real>(to);
    require(step <= maxTaps, "the scale {} is too small", scale);
  }

  Real center(int64_t index) const { return step * (static_cast<Real>(index) + Real{0.5}); }
  Real source(int64_t index) const {
    return alignCorners ? step * static_cast<Real>(index) : center(index) - Real{0.5};
  }
  int64_t inside(int64_t index) const { return std::clamp<int64_t>(index, 0, from - 1); }
};

/// Keys' cubic convolution kernel, with the parameter `a`.
template <typename Real>
Real cubicKernel(Real distance, Real a) {
  const Real x = std::abs(distance);
  if (x < 1)
    return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

template <typename Real>
Real linearKernel(Real distance) {
  return std::max(1 - std::abs(distance), Real{0.0});
}

/// Per output element, `width` input positions and their weights.
struct Taps {
  int64_t width = 0;
  Shape positions;
  std::vector<double> weights;
};

template <typename Real>
Taps interpolatingTaps(const Scaling<Real> &scaling, bool cubic) {
  Taps taps{.width = cubic ? 4 : 2};
  for (int64_t index = 0; index < scaling.to; ++index) {
    const Real at = cubic ? scaling.source(index) : std::max(scaling.source(index), Real{0.0});
    const int64_t first = static_cast<int64_t>(std::floor(at)) + 1 - taps.width / 2;
    for (int64_t position = first; position < first + taps.width; ++position) {
      const Real distance = at - static_cast<Real>(position);
      taps.positions.push_back(scaling.inside(position));
      taps.weights.push_back(cubic ? cubicKernel(distance, Real{-0.75}) : linearKernel(distance));
    }
  }
  return taps;
}

/// Antialiasing stretches the kernel when shrinking, and normalises what falls inside the input.
template <typename Real>
Taps smoothingTaps(const Scaling<Real> &scaling, bool cubic) {
  const Real stretch = std::max(scaling.step, Real{1.0});
  const Real radius = (cubic ? Real{2.0} : Real{1.0}) * stretch;
  Taps taps{.width = 2 * static_cast<int64_t>(std::ceil(radius)) + 1};
  require(taps.width * scaling.to <= maxTaps, "the filter would have over {} weights", maxTaps);
  for (int64_t index = 0; index < scaling.to; ++index) {
    const Real center = scaling.center(index);
    const int64_t first =
        std::max<int64_t>(static_cast<int64_t>(std::floor(center - radius + Real{0.5})), 0);
    Real total = 0;
    for (int64_t position = first; position < first + taps.width; ++position) {
      const Real distance = (static_cast<Real>(position) + Real{0.5} - center) / stretch;
      const Real weight = cubic ? cubicKernel(distance, Real{-0.5}) : linearKernel(distance);
      taps.positions.push_back(scaling.inside(position));
      taps.weights.push_back(position < scaling.from ? weight : 0);
      total += static_cast<Real>(taps.weights.back());
    }
    for (double &weight : std::span(taps.weights).last(taps.width))
      weight = total != 0 ? static_cast<Real>(weight) / total : 0;
  }
  return taps;
}

template <typename T>
std::vector<T> transposed(const std::vector<T> &matrix, size_t rows) {
  std::vector<T> result;
  const size_t columns = matrix.size() / rows;
  for (size_t column = 0; column < columns; ++column)
    for (size_t row = 0; row < rows; ++row)
      result.push_back(matrix[row * columns + column]);
  return result;
}

template <typename Real>
Value resizeNearest(Value x, int64_t dim, const Scaling<Real> &scaling, bool exact) {
  Shape positions;
  bool repeats = scaling.to % scaling.from == 0;
  for (int64_t index = 0; index < scaling.to; ++index) {
    const Real at = exact ? scaling.center(index) : scaling.step * static_cast<Real>(index);
    positions.push_back(scaling.inside(static_cast<int64_t>(at)));
    repeats = repeats && positions.back() == index / (scaling.to / scaling.from);
  }
  if (repeats)
    return repeatEach(x, dim, scaling.to / scaling.from);
  return take(x, dim, x.scope().constant({scaling.to}, positions));
}

template <typename Real>
Value resizeDim(Value x, int64_t dim, const Scaling<Real> &scaling, Filter filter) {
  if (isNearest(filter))
    return resizeNearest(x, dim, scaling, filter == Filter::NearestExact);
  if (scaling.to == scaling.from && (filter != Filter::Cubic || scaling.step == 1))
    return x;
  const Taps taps = filter == Filter::Linear || filter == Filter::Cubic
                        ? interpolatingTaps(scaling, filter == Filter::Cubic)
                        : smoothingTaps(scaling, filter == Filter::SmoothCubic);
  // Tap by tap, so that the elements of each lie as those of the result do.
  const Shape shape = {taps.width, scaling.to};
  const Value samples =
      take(x, dim, x.scope().constant(shape, transposed(taps.positions, scaling.to)));
  const Value weights =
      x.scope().constant(realComputeType(x.type()), joined(shape, Shape(x.rank() - dim - 1, 1)),
                         transposed(taps.weights, scaling.to));
  return sum(elementwise({samples, weights}, times), {dim});
}

/// A scale of 0 stands for the ratio of the sizes.
Value resize(Value x, const Shape &sizes, const std::vector<double> &scales, bool alignCorners,
             Filter filter) {
  const int64_t rank = x.rank() - 2;
  require(std::ssize(sizes) == rank && std::ssize(scales) == rank,
          "it needs a size or a scale per spatial dimension");
  require(isFloat(x.type()) || isNearest(filter),
          "interpolating integers is not supported; convert them to floats");
  checkShape(sizes);
  // PyTorch's kernel for small images ignores the scale where a size stays or doubles.
  const bool takesShortcuts = filter == Filter::Nearest && rank == 2 && sizes[0] + sizes[1] <= 128;
  Value result = x;
  // The last dimension moves single elements, so it has its turn when the image is smallest.
  Shape order = dimRange(0, rank);
  const auto shrinks = [&](int64_t dim) { return sizes[dim] < x.size(dim + 2); };
  std::ranges::reverse(std::ranges::stable_partition(order, shrinks));
  for (const int64_t dim : order) {
    const int64_t from = x.size(dim + 2);
    const bool ignoresScale = takesShortcuts && (sizes[dim] == from || sizes[dim] == 2 * from);
    const auto resizeIn = [&]<typename Real>(Real) {
      return resizeDim(
          result, dim + 2,
          Scaling<Real>(from, sizes[dim], alignCorners, ignoresScale ? 0 : scales[dim]), filter);
    };
    result = x.type() == DType::F64 && !isNearest(filter) ? resizeIn(0.0) : resizeIn(0.0F);
  }
  return cast(result, x.type());
}

void addResize(Table &table, std::string_view name, Filter filter) {
  table.add(fmt::format("{}.vec(input, output_size, align_corners=False, scale_factors)", name),
            [filter](Value x, Shape sizes, bool alignCorners, std::vector<double> scales) {
              for (double scale : scales) {
                const double size = static_cast<double>(x.size(std::ssize(sizes) + 2)) * scale;
                sizes.push_back(Number(size).integer());
              }
              scales.resize(sizes.size());
              return resize(x, sizes, scales, alignCorners, filter);
            });
  using Scale = std::optional<double>;
  table.add(fmt::format("{}(self, output_size, align_corners=False, scales=None, scales_d=None, "
                        "scales_h=None, scales_w=None)",
                        name),
            [filter](Value x, const Shape &sizes, bool alignCorners, Scale only, Scale depth,
                     Scale height, Scale width) {
              std::vector<double> scales = {depth.value_or(0), height.value_or(0),
                                            width.value_or(only.value_or(0))};
              scales.erase(scales.begin(), scales.end() - std::min<int64_t>(std::ssize(sizes), 3));
              return resize(x, sizes, scales, alignCorners, filter);
            });
}

} // namespace

void addResizing(Table &table) {
  for (int rank = 1; rank <= 3; ++rank) {
    addResize(table, fmt::format("upsample_nearest{}d", rank), Filter::Nearest);
    addResize(table, fmt::format("_upsample_nearest_exact{}d", rank), Filter::NearestExact);
  }
  for (const char *name : {"upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"})
    addResize(table, name, Filter::Linear);
  addResize(table, "upsample_bicubic2d", Filter::Cubic);
  addResize(table, "_upsample_bilinear2d_aa", Filter::SmoothLinear);
  addResize(table, "_upsample_bicubic2d_aa", Filter::SmoothCubic);
}

} // namespace sn::catalog
