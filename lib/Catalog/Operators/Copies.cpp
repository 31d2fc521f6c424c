// Operators that copy elements to new places: joining, repeating and shuffling.

#include "lib/Catalog/Quantization.h"
#include "lib/Catalog/Table.h"
#include "sn/Catalog/Notes.h"

#include <algorithm>

namespace sn::catalog {
namespace {

Values promoteAll(Values parts) {
  // Each part counts, whatever its rank.
  std::vector<Operand> operands;
  for (Value part : parts)
    operands.emplace_back(atLeast1d(part));
  const DType type = promote(operands);
  for (Value &part : parts)
    part = cast(part, type);
  return parts;
}

Value cat(const Values &tensors, int64_t dim) {
  Values parts = promoteAll(tensors);
  const Value first = parts.front();
  // PyTorch lets an empty vector join tensors of any rank.
  std::erase_if(parts, [](Value part) { return part.shape() == Shape{0}; });
  return parts.empty() ? first : concat(parts, dim);
}

/// Concatenates after `raise` has given each part enough dimensions.
Value catRaised(Values parts, Value (*raise)(Value), int64_t dim) {
  std::ranges::transform(parts, parts.begin(), raise);
  return cat(parts, dim);
}

Value blockDiagonal(const Values &tensors) {
  Values blocks = promoteAll(tensors);
  int64_t width = 0;
  for (Value block : blocks)
    width += atLeast2d(block).size(1);
  for (int64_t left = 0; Value &block : blocks) {
    const int64_t own = atLeast2d(block).size(1);
    block = pad(atLeast2d(block), {left}, {width - left - own}, 0);
    left += own;
  }
  return concat(blocks, 0);
}

Value repeat(Value x, Shape times) {
  while (std::ssize(times) < x.rank())
    times.insert(times.begin(), 1);
  x = reshape(x, joined(Shape(times.size() - x.rank(), 1), x.shape()));
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (times[dim] == 1)
      continue;
    const Value row = unsqueeze(x, dim);
    Shape shape = row.shape();
    shape[dim] = times[dim];
    x = mergeDims(broadcast(row, shape), dim, dim + 1);
  }
  return x;
}

Value repeatInterleave(Value x, int64_t times, std::optional<int64_t> dim,
                       std::optional<int64_t> /*outputSize*/) {
  return repeatEach(dim ? x : flatten(x), dim.value_or(0), times);
}

/// Each number below the length of `times`, as often as that says.
Value repeatedNumbers(Value times, std::optional<int64_t> total) {
  require(total.has_value(), "it needs output_size, as shapes cannot depend on data");
  checkEach(times, [](Expr e) { return e >= 0; }, "a number of repeats is negative");
  checkEach(
      sumAll(times), [&](Expr e) { return e == *total; },
      "the repeats do not add up to output_size");
  const Value ends = scan(flatten(times), 0, Reduction::Sum);
  const Value passed = elementwise({times.scope().iota({*total, 1}, 0), ends},
                                   [](Expr place, Expr end) { return place >= end; });
  return cast(sum(passed, {1}), times.type());
}

Value repeatUnevenly(Value x, Value times, std::optional<int64_t> dim,
                     std::optional<int64_t> total) {
  x = dim ? x : flatten(x);
  return take(x, dim.value_or(0),
              repeatedNumbers(broadcast(times, {x.size(dim.value_or(0))}), total));
}

Value flipDims(Value x, const Shape &dims) {
  for (int64_t dim : wrapDims(dims, x.rank()))
    x = flip(x, dim);
  return x;
}

Value roll(Value x, const Shape &shifts, const Shape &dims) {
  if (dims.empty())
    return reshape(roll(flatten(x), shifts, {0}), x.shape());
  require(shifts.size() == dims.size(), "it needs one shift per dimension");
  for (size_t index = 0; index < dims.size() && x.count() > 0; ++index) {
    const int64_t dim = dims[index];
    const int64_t size = x.size(dim);
    const int64_t wrapped = (shifts[index] % size + size) % size;
    x = rotateLeft(x, dim, size - wrapped);
  }
  return x;
}

Value rot90(Value x, int64_t turns, const std::optional<Shape> &dims) {
  const Shape plane = dims.value_or(Shape{0, 1});
  require(plane.size() == 2, "it needs two dimensions");
  for (int64_t turn = 0; turn < (turns & 3); ++turn)
    x = swapDims(flip(x, plane[1]), plane[0], plane[1]);
  return x;
}

Value pixelShuffle(Value x, int64_t factor) {
  const Value cells = moveDims(splitDim(x, -3, {-1, factor, factor}), {-4, -3}, {-3, -1});
  return mergeDims(mergeDims(cells, -4, -3), -2, -1);
}

Value pixelUnshuffle(Value x, int64_t factor) {
  const Value cells = splitDim(splitDim(x, -2, {-1, factor}), -1, {-1, factor});
  return mergeDims(moveDims(cells, {-3, -1}, {-4, -3}), -5, -3);
}

Value diagEmbed(Value x, int64_t offset, int64_t dim1, int64_t dim2) {
  offset = std::clamp(offset, -maxElements, maxElements);
  const Shape plane = {x.size(-1), x.size(-1)};
  const Value matrix =
      elementwise(x.type(), {unsqueeze(x, -1), x.scope().iota(plane, 0), x.scope().iota(plane, 1)},
                  [](Expr e, Expr row, Expr column) { return where(row == column, e, false); });
  const int64_t right = std::max<int64_t>(offset, 0);
  const int64_t down = std::max<int64_t>(-offset, 0);
  return moveDims(pad(matrix, {down, right}, {right, down}, 0), {-2, -1}, {dim1, dim2});
}

Values broadcastAll(Values tensors) {
  Shape shape;
  for (Value tensor : tensors)
    shape = broadcastShapes(shape, tensor.shape());
  for (Value &tensor : tensors)
    tensor = broadcast(tensor, shape);
  return tensors;
}

Values meshgrid(Values vectors, const std::string &indexing) {
  const int64_t rank = std::ssize(vectors);
  for (int64_t dim = 0; dim < rank; ++dim) {
    const bool swapped = indexing == "xy" && rank > 1 && dim < 2;
    vectors[dim] = alongDim(vectors[dim], swapped ? 1 - dim : dim, rank);
  }
  return broadcastAll(vectors);
}

Value cartesianProduct(const Values &vectors) {
  if (vectors.size() == 1)
    return vectors[0];
  return mergeDims(stack(meshgrid(vectors, "ij"), -1), 0, -2).copy();
}

Value diff(Value x, int64_t order, int64_t dim, const OptionalValue &before,
           const OptionalValue &after) {
  if (order == 0)
    return x;
  require(order > 0 && order <= maxPieces, "the order must be from 0 to {}", maxPieces);
  Values parts = {x};
  if (before)
    parts.insert(parts.begin(), *before);
  if (after)
    parts.push_back(*after);
  x = cat(parts, dim);
  for (; order > 0 && x.size(dim) > 0; --order) {
    const int64_t size = x.size(dim) - 1;
    x = elementwise(x.type(), {slice(x, dim, 1, size), slice(x, dim, 0, size)}, minus);
  }
  return x;
}

Value padSequences(const Values &sequences, bool batchFirst, Number fill, const std::string &side) {
  int64_t longest = 0;
  for (const Value sequence : sequences)
    longest = std::max(longest, sequence.size(0));
  Values padded;
  for (const Value sequence : sequences) {
    const Value x = cast(sequence, sequences.front().type());
    const Shape none(x.rank(), 0);
    Shape lacking = none;
    lacking[0] = longest - x.size(0);
    padded.push_back(side == "left" ? pad(x, lacking, none, fill) : pad(x, none, lacking, fill));
  }
  return stack(padded, batchFirst ? 0 : 1);
}

} // namespace

void addCopies(Table &table) {
  table.add("clone|lift_fresh_copy|_to_copy(self, dtype=None)",
            [](Value x, std::optional<DType> type) { return convert(x, type.value_or(x.type())); });
  table.add("openrdu::unpack(self, type)", [](Value x, const std::string &name) {
    const std::optional<DType> type = parseDType(name);
    require(type.has_value(), "there is no type '{}'", name);
    x.scope().builder().note(unpacksNote, static_cast<int64_t>(*type));
    const DType ofIntegers = rangeOf(*type).least < 0 ? DType::I8 : DType::U8;
    return cast(unpack(x, *type), isFloat(*type) ? DType::F32 : ofIntegers);
  });
  // Python's numbers are not narrow.
  table.add("item(self)", [](Value x) { return cast(reshape(x, {}), computeType(x.type())); });
  table.add("copy(self, src)", [](Value x, Operand source) {
    return broadcast(asTensor(x.scope(), source, x.type()), x.shape());
  });

  table.add("cat|concat|concatenate(tensors, dim=0)", cat);
  table.add("stack(tensors, dim=0)",
            [](const Values &parts, int64_t dim) { return stack(promoteAll(parts), dim); });
  table.add("hstack(tensors)", [](const Values &parts) {
    return catRaised(parts, atLeast1d, parts.front().rank() > 1 ? 1 : 0);
  });
  table.add("vstack|row_stack(tensors)",
            [](const Values &parts) { return catRaised(parts, atLeast2d, 0); });
  table.add("dstack(tensors)", [](const Values &parts) { return catRaised(parts, atLeast3d, 2); });
  table.add("column_stack(tensors)", [](const Values &parts) {
    return catRaised(
        parts, [](Value x) { return x.rank() < 2 ? reshape(x, {x.count(), 1}) : x; }, 1);
  });
  table.add("block_diag(tensors)", blockDiagonal);
  table.add("diff(self, n=1, dim=-1, prepend=None, append=None)", diff);

  table.add("repeat(self, repeats)", repeat);
  table.add("tile(self, dims)", repeat);
  table.add("repeat_interleave.self_int(self, repeats, dim=None, output_size=None)",
            repeatInterleave);
  table.add("repeat_interleave.self_Tensor(self, repeats, dim=None, output_size=None)",
            repeatUnevenly);
  table.add("repeat_interleave.Tensor(repeats, output_size=None)", repeatedNumbers);
  table.add("cartesian_prod(tensors)", cartesianProduct, viewIfOnlyRearranged());
  table.add("pad_sequence(sequences, batch_first=False, padding_value=0.0, padding_side='right')",
            padSequences);
  table.add("broadcast_tensors(tensors)", broadcastAll, viewOfEach());
  table.add("meshgrid(tensors, indexing='ij')", meshgrid, viewOfEach());

  table.add("flip(self, dims)", flipDims);
  table.add("fliplr(self)", [](Value x) { return flip(x, 1); });
  table.add("flipud(self)", [](Value x) { return flip(x, 0); });
  table.add("roll(self, shifts, dims=None)", roll);
  table.add("rot90(self, k=1, dims=None)", rot90);
  table.add("pixel_shuffle(self, upscale_factor)", pixelShuffle);
  table.add("pixel_unshuffle(self, downscale_factor)", pixelUnshuffle);
  table.add("channel_shuffle(self, groups)", [](Value x, int64_t groups) {
    return mergeDims(swapDims(splitDim(x, 1, {groups, -1}), 1, 2), 1, 2);
  });
  table.add("diag_embed(self, offset=0, dim1=-2, dim2=-1)", diagEmbed);
  table.add("diagflat(self, offset=0)",
            [](Value x, int64_t offset) { return diagEmbed(flatten(x), offset, 0, 1); });
  table.add("diag(self, diagonal=0)", [](Value x, int64_t offset) {
    return x.rank() == 1 ? diagEmbed(x, offset, 0, 1) : diagonal(x, offset, 0, 1);
  });

  // The markers of lib/Autodiff/OwnGradients.h. Only `graph-differentiate` gives them a meaning.
  const auto marked = [](Value x, const char *note, int64_t site) {
    x.scope().builder().note(note, site);
    return x.copy();
  };
  table.add(
      "openrdu::pin(self, after=None)",
      [=](Value x, const std::optional<Values> & /*after*/) { return marked(x, pinNote, 0); });
  table.add("openrdu::gradient_of(self, site)",
            [=](Value x, int64_t site) { return marked(x, gradientOfNote, site); });
  table.add("openrdu::give_gradient(self, term, site)", [=](Value x, Value /*term*/, int64_t site) {
    return marked(x, giveGradientNote, site);
  });
}

} // namespace sn::catalog
