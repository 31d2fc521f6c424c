// Convolutions, pooling and resampling.

#include "lib/Catalog/Windows.h"
#include "lib/Import/Onnx/Node.h"

#include <algorithm>

namespace sn::onnx {
namespace {

Shape spatialSizes(Value x) {
  require(x.rank() > 2, "it needs a batch, channels and at least one more dimension");
  return sizesOf(x, 2, x.rank());
}

std::string paddingRule(Node &node) {
  return node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

void sharePadding(Windows &windows, int64_t dim, int64_t total, const std::string &rule) {
  windows.low[dim] = rule == "SAME_UPPER" ? total / 2 : total - total / 2;
  windows.high[dim] = total - windows.low[dim];
}

/// With the padding that `pads` gives.
Windows statedWindows(Node &node, const Shape &size) {
  const int64_t rank = std::ssize(size);
  Windows windows =
      Windows::of(rank, size, node.integers("strides", {1}), {0}, node.integers("dilations", {1}));
  const Shape pads = perDim(node.integers("pads", {0}), 2 * rank, "pads", 0);
  windows.low.assign(pads.begin(), pads.begin() + rank);
  windows.high.assign(pads.begin() + rank, pads.end());
  return windows;
}

Windows windowsOver(Node &node, Value x, const Shape &size) {
  const Shape lengths = spatialSizes(x);
  require(size.size() == lengths.size(), "its kernel does not have the rank of its input");
  Windows windows = statedWindows(node, size);
  const std::string rule = paddingRule(node);
  for (int64_t dim = 0; dim < windows.rank() && rule.starts_with("SAME"); ++dim) {
    const int64_t step = windows.stride[dim];
    const int64_t covered = roundUp(lengths[dim], step) - step + windows.span(dim);
    sharePadding(windows, dim, std::max<int64_t>(covered - lengths[dim], 0), rule);
  }
  return windows;
}

Value convolve(Node &node, Value x, Value weight, const OptionalValue &bias) {
  node.ignore({"kernel_shape"});
  Windows windows = windowsOver(node, x, spatialSizes(weight));
  if (windows.low != windows.high) {
    x = pad(x, windows.low, windows.high, 0);
    windows.low = {0};
  }
  return node.call("conv2d", {x, weight, bias, windows.stride, windows.low, windows.dilation,
                              node.integer("group", 1)});
}

Value integerConvolution(Node &node) {
  const Value weight = node.input(1);
  auto centered = [&](Value x, size_t zero) {
    return elementwise(
        {x, node.has(zero) ? Operand(alongDim(flatten(node.input(zero)), 0, x.rank())) : 0}, minus);
  };
  return cast(convolve(node, centered(node.input(0), 2), centered(weight, 3), {}), DType::I32);
}

Value transposedConvolution(Node &node) {
  const Value x = node.input(0);
  const Value weight = node.input(1);
  node.ignore({"kernel_shape"});
  Windows windows = statedWindows(node, spatialSizes(weight));
  const int64_t rank = windows.rank();
  Shape extra = perDim(node.integers("output_padding", {0}), rank, "output_padding", 0);
  const Shape stated = node.integers("output_shape");
  const std::string rule = paddingRule(node);
  for (int64_t dim = 0; dim < rank && (!stated.empty() || rule.starts_with("SAME")); ++dim) {
    const int64_t length = x.size(dim + 2);
    const int64_t wanted = stated.empty() ? length * windows.stride[dim]
                                          : perDim(stated, rank, "output_shape", 1)[dim];
    const int64_t excess =
        (length - 1) * windows.stride[dim] + windows.span(dim) + extra[dim] - wanted;
    sharePadding(windows, dim, std::max<int64_t>(excess, 0), rule);
    extra[dim] -= std::min<int64_t>(excess, 0);
  }
  const Value whole =
      node.call("conv_transpose2d", {x, weight, node.optionalInput(2), windows.stride, 0, extra,
                                     node.integer("group", 1), windows.dilation});
  for (Shape *side : {&windows.low, &windows.high})
    std::ranges::transform(*side, side->begin(), std::negate());
  return pad(whole, windows.low, windows.high, 0);
}

Value columnsToImage(Node &node) {
  const Windows windows = statedWindows(node, node.item(2).integers());
  const int64_t rank = windows.rank();
  const Shape lengths = perDim(node.item(1).integers(), rank, "image_shape", 1);
  Shape counts;
  for (int64_t dim = 0; dim < rank; ++dim)
    counts.push_back(windows.count(dim, lengths[dim]));
  const Value x = node.input(0);
  const Value patches = splitDim(splitDim(x, 2, counts), 1, joined({-1}, windows.size));
  return cast(
      windows.accumulate(moveDims(patches, dimRange(2, 2 + rank), dimRange(-rank, 0)), lengths),
      x.type());
}

struct Pool {
  explicit Pool(Node &node)
      : x(node.input(0)), stated(windowsOver(node, x, node.integers("kernel_shape"))),
        windows(stated), offsets(dimRange(-stated.rank(), 0)) {
    if (node.flag("ceil_mode") && paddingRule(node) == "NOTSET")
      windows.admitPartial(spatialSizes(x));
  }

  Value x;
  Windows stated;
  /// Also with the padding that `ceil_mode` adds.
  Windows windows;
  Shape offsets;
};

Values maxPool(Node &node) {
  const auto [x, stated, windows, offsets] = Pool(node);
  const bool columnMajor = node.flag("storage_order");
  const Value patches = windows.extract(x, lowestOf(x.type()));
  if (!node.wants(1))
    return {cast(reduce(patches, offsets, Reduction::Max), x.type())};
  Shape order = dimRange(0, x.rank());
  if (columnMajor)
    std::reverse(order.begin() + 2, order.end());
  const Value positions =
      permute(reshape(node.scope.arange(x.count()), permute(x, order).shape()), order);
  return extremeWithPosition(patches, windows.extract(positions, highestOf(DType::I64)), offsets,
                             Reduction::Max, Keep::No);
}

Value averagePool(Node &node) {
  const auto [x, stated, windows, offsets] = Pool(node);
  // With dilation, ONNX's tests count the padding that `ceil_mode` adds; without it they do not.
  require(!node.flag("count_include_pad") || windows.high == stated.high ||
              windows.dilation == Shape(windows.rank(), 1),
          "dilations with both 'ceil_mode' and 'count_include_pad' are not supported; pad first");
  // The elements that count are ones, and the padding that does not is zeros.
  Windows counting = windows;
  Shape counted = spatialSizes(x);
  for (int64_t dim = 0; node.flag("count_include_pad") && dim < windows.rank(); ++dim) {
    counted[dim] += stated.low[dim] + stated.high[dim];
    counting.low[dim] = 0;
    counting.high[dim] -= stated.high[dim];
  }
  const Shape none(windows.rank(), 0);
  const Operand counts =
      counting.low == none && counting.high == none
          ? Operand(elementCount(windows.size))
          : sum(counting.extract(node.scope.full(DType::F32, counted, 1), 0), offsets);
  return elementwise(x.type(), {sum(windows.extract(x, 0), offsets), counts}, over);
}

Value normOver(Node &node, Value x, const Shape &dims, Keep keep) {
  return cast(vectorNorm(x, static_cast<double>(node.integer("p", 2)), dims, keep), x.type());
}

Value normPool(Node &node) {
  const Pool pool(node);
  return normOver(node, pool.windows.extract(pool.x, 0), pool.offsets, Keep::No);
}

Shape spatialDims(Node &node) { return dimRange(2, 2 + std::ssize(spatialSizes(node.input(0)))); }

Value gridSample(Node &node) {
  const std::string mode = node.choice("mode", {"linear", "bilinear", "nearest"});
  const std::map<std::string, int64_t> paddings = {{"zeros", 0}, {"border", 1}, {"reflection", 2}};
  return node.call("grid_sampler",
                   {node.input(0), node.input(1), mode == "nearest" ? 1 : 0,
                    paddings.at(node.choice("padding_mode", {"zeros", "border", "reflection"})),
                    node.flag("align_corners")});
}

Value affineGrid(Node &node) {
  const Value theta = node.input(0);
  const Shape size = node.item(1).integers();
  require(size.size() == 4 || size.size() == 5, "its size needs 4 or 5 values");
  const Shape sizes(size.begin() + 2, size.end());
  const bool corners = node.flag("align_corners");
  Values coordinates;
  for (int64_t dim = std::ssize(sizes) - 1; dim >= 0; --dim)
    coordinates.push_back(elementwise({node.scope.iota(sizes, dim)}, [&](Expr at) {
      return (corners ? over(2 * at, std::max<int64_t>(sizes[dim] - 1, 1))
                      : over(2 * at + 1, sizes[dim])) -
             1;
    }));
  coordinates.push_back(node.scope.full(DType::F32, sizes, 1));
  const Value points = reshape(stack(coordinates, -1), {1, elementCount(sizes), theta.size(-1)});
  return cast(splitDim(multiplyMatrices(points, swapDims(theta, -1, -2)), 1, sizes), theta.type());
}

} // namespace

void addSpatial(Conversions &table) {
  table["Conv"] = {"conv{}d", [](Node &node) {
                     return convolve(node, node.input(0), node.input(1), node.optionalInput(2));
                   }};
  table["ConvInteger"] = {"conv{}d", integerConvolution};
  table["ConvTranspose"] = {"conv_transpose{}d", transposedConvolution};
  table["Col2Im"] = {"col2im", columnsToImage};
  table["MaxPool"] = {"max_pool{}d", maxPool};
  table["AveragePool"] = {"avg_pool{}d", averagePool};
  table["LpPool"] = {"lp_pool{}d", normPool};
  table["GlobalAveragePool"] = {
      "adaptive_avg_pool{}d",
      [](Node &node) { return node.call("mean", {node.input(0), spatialDims(node), true}); }};
  table["GlobalMaxPool"] = {"adaptive_max_pool{}d", [](Node &node) {
                              return node.call("amax", {node.input(0), spatialDims(node), true});
                            }};
  table["GlobalLpPool"] = {"lp_pool{}d", [](Node &node) {
                             return normOver(node, node.input(0), spatialDims(node), Keep::Yes);
                           }};
  table["GridSample"] = {"grid_sampler", gridSample};
  table["AffineGrid"] = {"affine_grid_generator", affineGrid};
}

} // namespace sn::onnx
