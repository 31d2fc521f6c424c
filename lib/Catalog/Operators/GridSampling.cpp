// Reading an image at points that come from data. The coordinates follow ATen/native/GridSampler.h.

#include "lib/Catalog/Sampling.h"
#include "lib/Catalog/Table.h"

namespace sn::catalog {
namespace {

enum Filter : int64_t { Bilinear, Nearest, Bicubic };
enum Padding : int64_t { Zeros, Border, Reflection };

/// One spatial dimension of the image.
struct Extent {
  int64_t size;
  int64_t padding;
  bool alignCorners;

  double low() const { return alignCorners ? 0 : -0.5; }
  double span() const { return static_cast<double>(alignCorners ? size - 1 : size); }

  /// From [-1, 1] to pixels.
  Expr pixelOf(Expr coordinate) const { return (coordinate + 1) * (span() / 2) + low(); }

  /// Moves a position into the image, unless what lies outside is zeros.
  Expr padded(Expr at) const {
    if (padding == Reflection && span() > 0)
      at = span() + low() - abs(abs(at - low()) % (2 * span()) - span());
    return padding == Zeros ? at : where(at <= 0, 0.0, where(at >= size - 1, size - 1, at));
  }
};

/// Of the pixel that lies `distance` before the point.
Expr tapWeight(Expr distance, int64_t filter) {
  if (filter == Nearest)
    return 1.0;
  // On a pixel, the gradient is the slope towards the next one, which `abs` would lose.
  const Expr x = where(distance < 0, -distance, distance);
  if (filter == Bilinear)
    return 1 - x;
  // Keys' cubic convolution kernel.
  constexpr double a = -0.75;
  return where(x < 1, (x * (a + 2) - (a + 3)) * square(x) + 1, (((x - 5) * x + 8) * x - 4) * a);
}

/// Stands for the weight of a tap outside the image, as no real weight is this large. A zero would
/// make NaN of an infinite pixel on the border.
constexpr double outside = 2;

Value gridSample(Value x, Value grid, int64_t filter, int64_t padding, bool alignCorners) {
  require(filter >= Bilinear && filter <= Bicubic, "the mode must be bilinear, nearest or bicubic");
  Scope &scope = x.scope();
  const int64_t rank = grid.size(-1);
  require(x.rank() == rank + 2 && grid.rank() == rank + 2, "the grid does not fit the input");
  // The taps of each spatial dimension run along a dimension of their own, before the points.
  const Shape points =
      joined(joined({grid.size(0)}, Shape(rank, 1)), {elementCount(sizesOf(grid, 1, rank + 1))});
  const int64_t tapCount = std::array{2, 1, 4}[filter];
  Operand place = 0;
  Operand weight = 1;
  for (int64_t dim = 0; dim < rank; ++dim) {
    const Extent extent{x.size(dim + 2), padding, alignCorners};
    // The bicubic filter pads each tap, and the others pad the point.
    const Value at = elementwise({reshape(select(grid, -1, rank - 1 - dim), points)}, [&](Expr e) {
      return filter == Bicubic ? extent.pixelOf(e) : extent.padded(extent.pixelOf(e));
    });
    const Value taps =
        elementwise({at, alongDim(scope.arange(tapCount), dim, rank + 1)}, [&](Expr e, Expr tap) {
          return (filter == Nearest ? roundEven(e) : floor(e)) +
                 (filter == Bicubic ? tap - 1 : tap);
        });
    const Value pixels =
        filter == Bicubic ? elementwise({taps}, [&](Expr e) { return extent.padded(e); }) : taps;
    const Value offset = elementwise({pixels}, [&](Expr e) {
      return clamp(e.to(DType::I64), 0, extent.size - 1) *
             elementCount(sizesOf(x, dim + 3, x.rank()));
    });
    place = dim == 0 ? offset : elementwise({place, offset}, plus);
    weight = elementwise({at, taps, pixels, weight}, [&](Expr e, Expr tap, Expr pixel, Expr sofar) {
      const Expr isInside = pixel >= 0 && pixel < extent.size;
      return where(dim == 0 ? isInside : isInside && sofar != outside,
                   tapWeight(e - tap, filter) * sofar, outside);
    });
  }
  const Value samples =
      gather(swapDims(mergeDims(x, 2, -1), 1, 2), {scope.iota(points, 0), *place.tensor()});
  const Value terms =
      elementwise({moveDims(samples, {-1}, {1}), unsqueeze(*weight.tensor(), 1)},
                  [](Expr e, Expr share) { return where(share == outside, 0.0, e * share); });
  return reshape(cast(sum(terms, dimRange(2, rank + 2)), x.type()),
                 joined(sizesOf(x, 0, 2), sizesOf(grid, 1, rank + 1)));
}

/// Applies each matrix of `theta` to the centres of the pixels of an image of this `shape`.
Value affineGrid(Value theta, const Shape &shape, bool alignCorners) {
  const int64_t rank = std::ssize(shape) - 2;
  require(rank == 2 || rank == 3, "its size needs 4 or 5 values");
  auto column = [&](int64_t index) {
    return reshape(select(theta, 2, index), joined(joined({shape[0]}, Shape(rank, 1)), {rank}));
  };
  Value grid = column(rank);
  for (int64_t dim = 0; dim < rank; ++dim) {
    const int64_t size = shape[dim + 2];
    const Value numbers = alongDim(theta.scope().arange(size), dim, rank + 1);
    grid = elementwise({grid, column(rank - 1 - dim), numbers}, [&](Expr sofar, Expr slope,
                                                                    Expr at) {
      return sofar + slope * over(at * 2 - (size - 1), alignCorners && size > 1 ? size - 1 : size);
    });
  }
  return cast(grid, theta.type());
}

/// Each row of `regions` is the number of an image, and then a box.
Value roiAlign(Value x, Value regions, double scale, int64_t height, int64_t width, int64_t samples,
               bool aligned) {
  return alignRegions(x, slice(regions, 1, 1, 4), cast(select(regions, 1, 0), DType::I64),
                      {{height, width}, samples, scale, aligned});
}

Value deformConv2d(Value x, Value weight, Value offsets, Value mask, Value bias, int64_t strideY,
                   int64_t strideX, int64_t padY, int64_t padX, int64_t dilationY,
                   int64_t dilationX, int64_t groups, int64_t offsetGroups, bool usesMask) {
  const Windows windows = Windows::of(2, {weight.size(2), weight.size(3)}, {strideY, strideX},
                                      {padY, padX}, {dilationY, dilationX});
  return convolveDeformed(x, weight, bias, windows, groups,
                          {offsets, usesMask ? OptionalValue(mask) : std::nullopt, offsetGroups});
}

} // namespace

void addGridSampling(Table &table) {
  table.add("grid_sampler|grid_sampler_2d|grid_sampler_3d(input, grid, interpolation_mode, "
            "padding_mode, align_corners)",
            gridSample);
  table.add("affine_grid_generator(theta, size, align_corners)", affineGrid);
  table.add("torchvision::roi_align(input, rois, spatial_scale, pooled_height, pooled_width, "
            "sampling_ratio, aligned)",
            roiAlign);
  table.add("torchvision::deform_conv2d(input, weight, offset, mask, bias, stride_h, stride_w, "
            "pad_h, pad_w, dilation_h, dilation_w, groups, offset_groups, use_mask)",
            deformConv2d);
}

} // namespace sn::catalog
