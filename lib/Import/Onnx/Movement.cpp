// Operators that reshape, cut, join and index tensors.

#include "lib/Import/Onnx/Node.h"

#include <algorithm>

namespace sn::onnx {
namespace {

Value reshapeTo(Node &node) {
  const Value x = node.input(0);
  Shape shape = node.item(1).integers();
  const bool zeroCopies = !node.flag("allowzero");
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim)
    if (zeroCopies && shape[dim] == 0)
      shape[dim] = x.size(dim);
  return node.call("reshape", {x, shape});
}

Value flattenAt(Node &node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 1);
  const int64_t dim = axis < 0 ? x.dim(axis) : axis;
  return reshape(x, {elementCount(sizesOf(x, 0, dim)), elementCount(sizesOf(x, dim, x.rank()))});
}

Value squeezeAxes(Node &node) {
  const Value x = node.input(0);
  if (!node.has(1) && node.attribute("axes") == nullptr)
    return node.call("squeeze", {x});
  const Shape dims = wrapDims(node.integers(1, "axes"), x.rank());
  for (const int64_t dim : dims)
    require(x.size(dim) == 1, "dimension {} has size {}, not 1", dim, x.size(dim));
  return squeeze(x, dims);
}

Value unsqueezeAxes(Node &node) {
  const Value x = node.input(0);
  Shape shape = x.shape();
  const Shape axes = node.integers(1, "axes");
  Shape dims = wrapDims(axes, x.rank() + std::ssize(axes));
  std::ranges::sort(dims);
  for (const int64_t dim : dims)
    shape.insert(shape.begin() + dim, 1);
  return reshape(x, shape);
}

Value transpose(Node &node) {
  const Value x = node.input(0);
  Shape reversed = dimRange(0, x.rank());
  std::ranges::reverse(reversed);
  return permute(x, node.integers("perm", reversed));
}

Value expand(Node &node) {
  const Value x = node.input(0);
  const Shape shape = broadcastShapes(x.shape(), node.item(1).integers());
  checkShape(shape);
  return broadcast(x, shape);
}

Value sliceAxes(Node &node) {
  Value x = node.input(0);
  const Shape starts = node.integers(1, "starts");
  const Shape ends = node.integers(2, "ends");
  const Shape axes = node.integers(3, "axes", dimRange(0, std::ssize(starts)));
  const Shape steps = node.integers(4, "steps", Shape(starts.size(), 1));
  require(ends.size() == starts.size() && axes.size() == starts.size() &&
              steps.size() == starts.size(),
          "its starts, ends, axes and steps differ in number");
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t size = x.size(axes[index]);
    const int64_t step = std::clamp(steps[index], -maxElements, maxElements);
    require(step != 0, "a step is 0");
    if (size == 0)
      continue;
    auto bound = [&](int64_t at, int64_t least) {
      return std::clamp(at < 0 ? at + size : at, least, step > 0 ? size : size - 1);
    };
    const int64_t start = bound(starts[index], 0);
    const int64_t end = bound(ends[index], step > 0 ? 0 : -1);
    const int64_t span = std::max<int64_t>(step > 0 ? end - start : start - end, 0);
    x = slice(x, axes[index], start, ceilDiv(span, std::abs(step)), step);
  }
  return x;
}

Values split(Node &node) {
  const Value x = node.input(0);
  const int64_t dim = x.dim(node.integer("axis", 0));
  const auto count = static_cast<int64_t>(node.outputCount());
  require(node.integer("num_outputs", count) == count, "'num_outputs' is not its count of outputs");
  Shape sizes = node.integers(1, "split");
  for (int64_t left = x.size(dim); std::ssize(sizes) < count; left -= sizes.back())
    sizes.push_back(std::min(ceilDiv(x.size(dim), count), left));
  return node.callForAll("split_with_sizes", {x, sizes, dim});
}

/// Takes any amounts, also those that pass over the tensor more than once.
Value padByIndex(Value x, int64_t dim, int64_t low, int64_t high, bool reflects) {
  const int64_t size = x.size(dim);
  require(size > 0, "an empty tensor has nothing to pad with");
  const int64_t period = reflects ? std::max<int64_t>(2 * size - 2, 1) : size;
  return take(x, dim, elementwise({x.scope().arange(size + low + high)}, [&](Expr index) {
                const Expr phase = (index + (roundUp(low, period) - low)) % period;
                return where(phase < size, phase, period - phase);
              }));
}

Value padAxes(Node &node) {
  Value x = node.input(0);
  const Shape amounts = node.integers(1, "pads");
  const Shape dims = wrapDims(node.integers(3, "axes", dimRange(0, x.rank())), x.rank());
  require(amounts.size() == 2 * dims.size(), "it needs two amounts for each axis");
  Shape low(x.rank(), 0);
  Shape high(x.rank(), 0);
  for (size_t index = 0; index < dims.size(); ++index) {
    low[dims[index]] = std::clamp(amounts[index], -maxElements, maxElements);
    high[dims[index]] = std::clamp(amounts[index + dims.size()], -maxElements, maxElements);
  }
  const std::string mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const double literal = node.real("value", 0);
  const OptionalValue fill = node.optionalInput(2);
  if (mode == "constant" && (!fill || fill->count() == 0))
    return pad(x, low, high, literal);
  if (mode == "constant" && node.item(2).isConstant())
    return pad(x, low, high,
               isFloat(x.type()) ? Number(node.item(2).reals().front()) : node.item(2).integer());
  if (mode == "constant") {
    const Value inside = pad(node.scope.full(DType::Bool, x.shape(), true), low, high, false);
    return node.call("where", {inside, pad(x, low, high, 0), reshape(node.input(2), {})});
  }
  for (const int64_t dim : dims) {
    require(std::min(low[dim], high[dim]) >= 0, "negative amounts need the mode 'constant'");
    if (low[dim] + high[dim] == 0)
      continue;
    if (mode != "edge" && std::max(low[dim], high[dim]) >= x.size(dim)) {
      x = padByIndex(x, dim, low[dim], high[dim], mode == "reflect");
      continue;
    }
    // PyTorch lists pairs, from the last dimension.
    const Shape pairs = joined(Shape(2 * (x.rank() - 1 - dim), 0), {low[dim], high[dim]});
    const char *name = mode == "wrap" ? "circular" : "reflect";
    x = node.call("pad", {x, pairs, mode == "edge" ? "replicate" : name});
  }
  return x;
}

Value cropOrPad(Node &node) {
  const Value x = node.input(0);
  const Shape dims = wrapDims(node.integers("axes", dimRange(0, x.rank())), x.rank());
  const Shape sizes = node.item(1).integers();
  require(sizes.size() == dims.size(), "it needs a size for each axis");
  checkShape(sizes);
  Shape low(x.rank(), 0);
  Shape high(x.rank(), 0);
  for (size_t index = 0; index < dims.size(); ++index) {
    const int64_t growth = sizes[index] - x.size(dims[index]);
    low[dims[index]] = growth / 2;
    high[dims[index]] = growth - growth / 2;
  }
  return pad(x, low, high, 0);
}

Value gatherAlong(Node &node) {
  const Value x = node.input(0);
  const int64_t dim = x.dim(node.integer("axis", 0));
  if (const Item &index = node.item(1); index.isConstant() && index.shape.empty())
    return select(x, dim, index.integer());
  return take(x, dim, wrapNegative(node.input(1), x.size(dim)));
}

/// The last dimension of `tuples` runs through the coordinates, from dimension `first` of `x`.
Values coordinatesOf(Value x, Value tuples, int64_t first) {
  require(first >= 0 && first < tuples.rank(), "its indices have too few dimensions");
  Values coordinates;
  for (int64_t dim = 0; dim < first; ++dim)
    coordinates.push_back(x.scope().iota(sizesOf(tuples, 0, tuples.rank() - 1), dim));
  for (int64_t dim = 0; dim < tuples.size(-1); ++dim)
    coordinates.push_back(wrapNegative(select(tuples, -1, dim), x.size(first + dim)));
  require(!coordinates.empty(), "its index tuples are empty");
  return coordinates;
}

Combiner combinerFor(Node &node) {
  const std::string name = node.choice("reduction", {"none", "add", "mul", "max", "min"});
  const std::map<std::string, Reduction> kinds = {{"add", Reduction::Sum},
                                                  {"mul", Reduction::Product},
                                                  {"max", Reduction::Max},
                                                  {"min", Reduction::Min}};
  return name == "none" ? nullptr : combinerOf(kinds.at(name));
}

Value gatherElements(Node &node) {
  const Value x = node.input(0);
  const int64_t dim = node.integer("axis", 0);
  return takeAlong(x, dim, wrapNegative(node.input(1), x.size(dim)));
}

Value scatterElements(Node &node) {
  const Value x = node.input(0);
  const int64_t dim = node.integer("axis", 0);
  return scatterAlong(x, dim, wrapNegative(node.input(1), x.size(dim)), node.input(2),
                      combinerFor(node));
}

Value gatherTuples(Node &node) {
  const Value x = node.input(0);
  return gather(x, coordinatesOf(x, node.input(1), node.integer("batch_dims", 0)));
}

Value scatterTuples(Node &node) {
  const Value x = node.input(0);
  return scatter(x, coordinatesOf(x, node.input(1), 0), node.input(2), combinerFor(node));
}

Value writeCache(Node &node) {
  const Value cache = node.input(0);
  const Value update = node.input(1);
  const int64_t dim = cache.dim(node.integer("axis", -2));
  const bool wraps = node.choice("mode", {"linear", "circular"}) == "circular";
  const Operand starts = node.has(2) ? Operand(alongDim(node.input(2), 0, cache.rank())) : 0;
  const Value positions = elementwise(
      {node.scope.iota(update.shape(), update.dim(dim)), starts}, [&](Expr offset, Expr start) {
        return wraps ? (offset + start) % cache.size(dim) : offset + start;
      });
  return scatterAlong(cache, dim, positions, update);
}

Value oneHot(Node &node) {
  const int64_t depth = node.item(1).integer();
  const Value indices = unsqueeze(cast(node.input(0), DType::I64), node.integer("axis", -1));
  const Value classes =
      alongDim(node.scope.arange(depth), node.integer("axis", -1), indices.rank());
  const Value values = node.input(2);
  return elementwise(values.type(), {indices, classes, select(values, 0, 1), select(values, 0, 0)},
                     [&](Expr index, Expr each, Expr on, Expr off) {
                       return where(index == each || index + depth == each, on, off);
                     });
}

Value range(Node &node) {
  const DType type = node.item(0).type;
  auto number = [&](size_t index) -> Given {
    const Item &item = node.item(index);
    require(elementCount(item.shape) == 1, "its inputs must be single numbers");
    return isFloat(type) ? Given(item.reals().front()) : Given(item.integer());
  };
  const std::vector<Given> arguments = {number(0), number(1), number(2), type};
  node.ignore({"stash_type"});
  auto real = [&](size_t index) { return node.item(index).reals().front(); };
  return (real(1) - real(0)) * real(2) < 0 ? node.scope.full(type, {0}, 0)
                                           : node.call("arange", arguments);
}

Value eyeLike(Node &node) {
  const Item &like = node.item(0);
  require(like.shape.size() == 2, "its input must be a matrix");
  const int64_t code = node.integer("dtype", 0);
  return elementwise(code == 0 ? like.type : typeOfCode(code),
                     {node.scope.iota(like.shape, 0), node.scope.iota(like.shape, 1)},
                     [&](Expr row, Expr column) { return column - row == node.integer("k", 0); });
}

Value triangle(Node &node) {
  const Value x = node.input(0);
  const Operand diagonal = node.has(1) ? Operand(node.input(1)) : 0;
  const bool upper = node.flag("upper", true);
  return elementwise(
      x.type(),
      {x, node.scope.iota(x.shape(), x.dim(-2)), node.scope.iota(x.shape(), x.dim(-1)), diagonal},
      [&](Expr e, Expr row, Expr column, Expr k) {
        return where(upper ? column - row >= k : column - row <= k, e, false);
      });
}

Value depthToSpace(Node &node) {
  const int64_t block = perDim({node.integer("blocksize")}, 1, "blocksize", 1).front();
  Value x = node.input(0);
  if (node.choice("mode", {"DCR", "CRD"}) == "DCR")
    x = node.call("channel_shuffle", {x, block * block});
  return node.call("pixel_shuffle", {x, block});
}

Value spaceToDepth(Node &node) {
  const Value x = node.input(0);
  const Value packed = node.call("pixel_unshuffle", {x, node.integer("blocksize")});
  return node.choice("mode", {"DCR", "CRD"}) == "DCR"
             ? node.call("channel_shuffle", {packed, x.size(1)})
             : packed;
}

Value reverseSequences(Node &node) {
  const Value x = node.input(0);
  const int64_t time = x.dim(node.integer("time_axis", 0));
  const Value lengths = alongDim(node.input(1), node.integer("batch_axis", 1), x.rank());
  return takeAlong(x, time,
                   elementwise({node.scope.iota(x.shape(), time), lengths}, [](Expr at, Expr end) {
                     return where(at < end, end - 1 - at, at);
                   }));
}

Value compress(Node &node) {
  const Shape keeps = node.item(1).integers();
  Shape kept = dimRange(0, std::ssize(keeps));
  std::erase_if(kept, [&](int64_t at) { return keeps[at] == 0; });
  const Value x = node.attribute("axis") != nullptr ? node.input(0) : flatten(node.input(0));
  return take(x, node.integer("axis", 0), node.scope.constant({std::ssize(kept)}, kept));
}

} // namespace

void addMovement(Conversions &table) {
  table["Reshape"] = {"reshape", reshapeTo};
  table["Flatten"] = {"flatten", flattenAt};
  table["Squeeze"] = {"squeeze", squeezeAxes};
  table["Unsqueeze"] = {"unsqueeze", unsqueezeAxes};
  table["Transpose"] = {"permute", transpose};
  table["Expand"] = {"expand", expand};
  table["Slice"] = {"slice", sliceAxes};
  table["Split"] = {"split", split};
  table["Concat"] = {"cat", [](Node &node) { return concat(node.inputs(), node.integer("axis")); }};
  table["Tile"] = {"repeat", [](Node &node) {
                     return node.call("repeat", {node.input(0), node.item(1).integers()});
                   }};
  table["Pad"] = {"pad", padAxes};
  table["CenterCropPad"] = {"pad", cropOrPad};
  table["Gather"] = {"index_select", gatherAlong};
  table["GatherElements"] = {"gather", gatherElements};
  table["GatherND"] = {"index", gatherTuples};
  table["Scatter"] = table["ScatterElements"] = {"scatter", scatterElements};
  table["ScatterND"] = {"index_put", scatterTuples};
  table["TensorScatter"] = {"scatter", writeCache};
  table["Compress"] = {"index_select", compress};
  table["OneHot"] = {"one_hot", oneHot};
  table["Range"] = {"arange", range};
  table["EyeLike"] = {"eye", eyeLike};
  table["Trilu"] = {"triu", triangle};
  table["DepthToSpace"] = {"pixel_shuffle", depthToSpace};
  table["SpaceToDepth"] = {"pixel_unshuffle", spaceToDepth};
  table["ReverseSequence"] = {"flip", reverseSequences};
}

} // namespace sn::onnx
