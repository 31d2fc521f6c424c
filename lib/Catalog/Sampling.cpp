#include "lib/Catalog/Sampling.h"

namespace sn::catalog {
namespace {

/// The pixels around each point, times their weights in linear interpolation. Those outside the
/// image are zeros. `images` is `[image.., pixel.., channels]`, and is indexed by `which` and then
/// `points`, all of one rank. Gives `[point.., corner.., channels]`, with 2 corners per dimension.
Value weightedCorners(Value images, const Values &which, const Values &points) {
  const int64_t rank = std::ssize(points);
  auto withCorners = [&](Value x) { return reshape(x, joined(x.shape(), Shape(rank, 1))); };
  Values indices;
  for (const Value index : which)
    indices.push_back(withCorners(index));
  Operand weight = 1;
  Operand isInside = 1;
  for (int64_t dim = 0; dim < rank; ++dim) {
    const int64_t last = images.size(std::ssize(indices)) - 1;
    const Value point = withCorners(points[dim]);
    const Value pixel = elementwise({point, alongDim(images.scope().arange(2), dim, rank)},
                                    [](Expr at, Expr corner) { return floor(at) + corner; });
    indices.push_back(
        elementwise({pixel}, [&](Expr e) { return clamp(e.to(DType::I64), 0, last); }));
    weight = elementwise({point, pixel, weight}, [&](Expr at, Expr near, Expr others) {
      // On a pixel, the gradient is the slope towards the next one, which `abs` would lose.
      return (1 - where(at < near, near - at, at - near)) * others;
    });
    isInside = elementwise({pixel, isInside}, [&](Expr near, Expr others) {
      return near >= 0 && near <= last && others != 0;
    });
  }
  // A border pixel stands in for what lies outside, and may be infinite.
  return elementwise(
      {gather(images, indices), unsqueeze(*weight.tensor(), -1), unsqueeze(*isInside.tensor(), -1)},
      [](Expr pixel, Expr share, Expr counts) { return where(counts, pixel * share, 0.0); });
}

} // namespace

Value alignRegions(Value x, Value boxes, Value images, const RegionGrid &grid) {
  require(x.rank() == 4 && boxes.rank() == 2, "it needs 2-D images and a matrix of regions");
  const Shape &bins = grid.bins;
  const int64_t samples = grid.samples;
  require(samples > 0, "its count of samples depends on data; set 'sampling_ratio' above 0");
  // The points are `[region, bin, bin, sample, sample]`.
  constexpr int64_t rank = 5;
  Values points;
  for (const int64_t dim : {0, 1}) {
    auto edge = [&](int64_t at) { return alongDim(select(boxes, 1, at - dim), 0, rank); };
    const Value place = elementwise(
        realComputeType(boxes.type()),
        {alongDim(x.scope().arange(bins[dim]), 1 + dim, rank),
         alongDim(x.scope().arange(samples), 3 + dim, rank)},
        [&](Expr bin, Expr sample) { return (bin + (sample + 0.5) / samples) / bins[dim]; });
    points.push_back(elementwise({edge(1), edge(3), place}, [&](Expr start, Expr end, Expr part) {
      const Expr length = (end - start) * grid.scale;
      const Expr at =
          start * grid.scale + (grid.centers ? length * part - 0.5 : max(length, 1) * part);
      // Up to a pixel outside, the border's value holds. Further out, no corner is in the image.
      const int64_t size = x.size(2 + dim);
      return where(at < -1 || at > size, -2.0, clamp(at, 0, size - 1));
    }));
  }
  const Value corners =
      weightedCorners(moveDims(x, {1}, {-1}), {alongDim(images, 0, rank)}, points);
  const Shape dims = dimRange(3, rank + 2);
  const Value pooled = grid.takesMaximum
                           ? reduce(corners, dims, Reduction::Max)
                           : elementwise({sum(corners, dims), samples * samples}, over);
  return cast(moveDims(pooled, {-1}, {1}), x.type());
}

Value convolveDeformed(Value x, Value weight, const OptionalValue &bias, const Windows &windows,
                       int64_t groups, const Deformation &deformation) {
  const int64_t rank = windows.rank();
  require(deformation.offsets.rank() == rank + 2, "its offsets do not have the rank of its input");
  const Shape outputs = sizesOf(deformation.offsets, 2, rank + 2);
  // The points are `[image, group of offsets, tap, output]`.
  const Shape grid = {elementCount(windows.size), elementCount(outputs)};
  const Shape images = {x.size(0), deformation.groups};
  const Value offsets = reshape(deformation.offsets, joined(images, {grid[0], rank, grid[1]}));
  auto positions = [&](int64_t dim) {
    return reshape(x.scope().iota(joined(windows.size, outputs), dim), grid);
  };
  Values points;
  for (int64_t dim = 0; dim < rank; ++dim)
    points.push_back(elementwise({positions(dim), positions(rank + dim), select(offsets, 3, dim)},
                                 [&](Expr tap, Expr output, Expr offset) {
                                   return tap * windows.dilation[dim] +
                                          output * windows.stride[dim] - windows.low[dim] + offset;
                                 }));
  const Shape shape = joined(images, grid);
  Value samples = sum(weightedCorners(moveDims(splitDim(x, 1, {images[1], -1}), {2}, {-1}),
                                      {x.scope().iota(shape, 0), x.scope().iota(shape, 1)}, points),
                      dimRange(4, 4 + rank));
  if (deformation.mask)
    samples = elementwise({samples, reshape(*deformation.mask, joined(shape, {1}))}, times);
  const Value columns = splitDim(mergeDims(moveDims(samples, {-1}, {2}), 1, 3), 1, {groups, -1});
  const Value totals =
      multiplyMatrices(splitDim(mergeDims(weight, 1, -1), 0, {groups, -1}), columns);
  const Operand addend = bias ? Operand(unsqueeze(*bias, 1)) : orZero({});
  return splitDim(elementwise(x.type(), {mergeDims(totals, 1, 2), addend}, plus), 2, outputs);
}

} // namespace sn::catalog
