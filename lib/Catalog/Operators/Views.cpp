// Operators whose results may share memory with their first argument.

#include "lib/Catalog/Table.h"
#include "sn/Catalog/Notes.h"

#include <algorithm>
#include <numbers>

namespace sn::catalog {
namespace {

Value view(Value x, Shape shape) {
  return reshape(x, withInferredSize(std::move(shape), x.count()));
}

Value convertOrCopy(Value x, std::optional<DType> type, bool copy) {
  const Value converted = convert(x, type.value_or(x.type()));
  return copy ? converted.copy() : converted;
}

/// `x.to(device)` is traced with the type that `x` has, and must not pass for `x.float()`.
Value moveToDevice(Value x, std::optional<DType> type, bool copy) {
  if (type.value_or(x.type()) == x.type())
    x.scope().builder().note(keepsTypeNote, 1);
  return convertOrCopy(x, type, copy);
}

/// No instruction shows a float's bits, but those of `F8E8M0` are its logarithm.
Value reinterpret(Value x, DType type) {
  constexpr int bias = 127;
  if (x.type() == DType::U8 && type == DType::F8E8M0)
    return elementwise(type, {x}, [](Expr code) { return pow(2.0, toReal(code - bias)); });
  if (x.type() == DType::F8E8M0 && type == DType::U8)
    return elementwise(type, {x}, [](Expr e) {
      return where(isNan(e), 2 * bias + 1, roundEven(log(e) * std::numbers::log2e) + bias);
    });
  require(type == x.type() || (computeType(type) == DType::I64 && areOfOneKind(type, x.type()) &&
                               bitWidth(type) == bitWidth(x.type())),
          "viewing {} as {} is not supported, but only integers as others of their width",
          nameOf(x.type()), nameOf(type));
  return cast(x, type);
}

Value squeezeOnes(Value x, const std::optional<Shape> &dims) {
  Shape ones = dims ? wrapDims(*dims, x.rank()) : dimRange(0, x.rank());
  std::erase_if(ones, [&](int64_t dim) { return x.size(dim) != 1; });
  return squeeze(x, ones);
}

Value reverseDims(Value x) {
  Shape dims = dimRange(0, x.rank());
  std::ranges::reverse(dims);
  return permute(x, dims);
}

Value expand(Value x, Shape shape, bool /*implicit*/) {
  for (int64_t back = 1; back <= std::min(x.rank(), std::ssize(shape)); ++back)
    if (int64_t &size = shape[shape.size() - back]; size == -1)
      size = x.size(-back);
  return broadcast(x, shape);
}

/// As Python's `x[start:end:step]`.
Value sliceRange(Value x, int64_t dim, std::optional<int64_t> start, std::optional<int64_t> end,
                 int64_t step) {
  require(step > 0, "the step must be positive");
  const int64_t size = x.size(dim);
  auto bound = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  const int64_t first = bound(start.value_or(0));
  const int64_t span = bound(end.value_or(size)) - first;
  return slice(x, dim, first, span > 0 ? (span - 1) / step + 1 : 0, step);
}

Value selectAt(Value x, int64_t dim, Operand index) {
  if (const Value *position = index.tensor())
    return take(x, dim, wrapNegative(*position, x.size(dim)));
  return select(x, dim, index.number()->integer());
}

Value narrow(Value x, int64_t dim, int64_t start, int64_t length) {
  return slice(x, dim, start < 0 ? start + x.size(dim) : start, length);
}

void checkPieces(int64_t count) {
  require(count >= 0 && count <= maxPieces, "it can make up to {} pieces, not {}", maxPieces,
          count);
}

Values splitBySizes(Value x, const Shape &sizes, int64_t dim) {
  Values pieces;
  int64_t start = 0;
  for (int64_t size : sizes) {
    pieces.push_back(slice(x, dim, start, size));
    start += size;
  }
  return pieces;
}

Values splitEvery(Value x, int64_t length, int64_t dim) {
  const int64_t size = x.size(dim);
  if (length >= size)
    return {x};
  require(length > 0, "the size of a piece must be positive");
  checkPieces(ceilDiv(size, length));
  Shape sizes(size / length, length);
  if (size % length != 0)
    sizes.push_back(size % length);
  return splitBySizes(x, sizes, dim);
}

Values splitEvenly(Value x, int64_t count, int64_t dim) {
  checkPieces(count);
  Shape sizes;
  for (int64_t index = 0; index < count; ++index)
    sizes.push_back(x.size(dim) / count + (index < x.size(dim) % count ? 1 : 0));
  return splitBySizes(x, sizes, dim);
}

Values chunk(Value x, int64_t count, int64_t dim) {
  require(count > 0, "the number of chunks must be positive");
  if (x.size(dim) == 0)
    return splitEvenly(x, count, dim);
  return splitEvery(x, (x.size(dim) - 1) / count + 1, dim);
}

Values splitAt(Value x, const Shape &cuts, int64_t dim) {
  Values pieces;
  int64_t start = 0;
  for (int64_t end : joined(cuts, {x.size(dim)}))
    pieces.push_back(sliceRange(x, dim, std::exchange(start, end), end, 1));
  return pieces;
}

Values unbind(Value x, int64_t dim) {
  checkPieces(x.size(dim));
  Values pieces;
  for (int64_t index = 0; index < x.size(dim); ++index)
    pieces.push_back(select(x, dim, index));
  return pieces;
}

Value unfold(Value x, int64_t dim, int64_t size, int64_t step) {
  const Value windows = window(atLeast1d(x), dim, size, step);
  return x.rank() == 0 ? flatten(windows) : windows;
}

/// Of a contiguous tensor. Each dimension is a dilated window of its memory.
Value asStrided(Value x, const Shape &shape, const Shape &strides, std::optional<int64_t> offset) {
  require(shape.size() == strides.size(), "it needs one stride per dimension");
  checkShape(shape);
  if (contains(shape, 0))
    return x.scope().full(x.type(), shape, 0);
  Value result = sliceRange(flatten(x), 0, offset, std::nullopt, 1);
  for (size_t dim = 0; dim < shape.size(); ++dim)
    result = strides[dim] == 0 || shape[dim] == 1 ? unsqueeze(result, -1)
                                                  : window(result, 0, shape[dim], 1, strides[dim]);
  return broadcast(select(result, 0, 0), shape);
}

/// Of a contiguous tensor. New elements are uninitialised in PyTorch, and zeros here.
Value resize(Value x, const Shape &shape) {
  checkShape(shape);
  return reshape(pad(flatten(x), {0}, {elementCount(shape) - x.count()}, 0), shape);
}

/// Each view has a twin that copies, which exporting without aliases uses.
template <typename Function>
void addView(Table &table, std::string_view name, std::string_view parameters, Function function) {
  const size_t dot = std::min(name.find('.'), name.size());
  table.add(fmt::format("{}{}", name, parameters), function, alwaysView());
  table.add(fmt::format("{}_copy{}{}", name.substr(0, dot), name.substr(dot), parameters),
            function);
}

void addRaising(Table &table, std::string_view name, Value (*raise)(Value)) {
  table.add(fmt::format("{}(self)", name), raise, alwaysView());
  auto raiseEach = [raise](Values tensors) {
    std::ranges::transform(tensors, tensors.begin(), raise);
    return tensors;
  };
  table.add(fmt::format("{}.Sequence(tensors)", name), raiseEach, viewOfEach());
}

void addReshapes(Table &table) {
  auto same = [](Value x) { return x; };
  auto reshapeAs = [](Value x, Value other) { return reshape(x, other.shape()); };
  addView(table, "alias", "(self)", same);
  addView(table, "detach", "(self)", same);
  table.add("lift_fresh|positive|real|conj|conj_physical|resolve_conj|resolve_neg(self)", same,
            alwaysView());
  table.add("contiguous(self)", same, viewIfStridesAllow());
  table.add("to(self, dtype=None, copy=False)", convertOrCopy, viewIfStridesAllow());
  table.add("to.dtype_layout(self, dtype=None, copy=False)", moveToDevice, viewIfStridesAllow());
  table.add(
      "to.other|type_as(self, other, copy=False)",
      [](Value x, Value other, bool copy) { return convertOrCopy(x, other.type(), copy); },
      viewIfStridesAllow());

  addView(table, "view", "(self, size)", view);
  table.add("view.dtype(self, dtype)", reinterpret, alwaysView());
  table.add("_unsafe_view(self, size)", view, alwaysView());
  table.add("view_as(self, other)", reshapeAs, alwaysView());
  table.add("reshape(self, shape)", view, viewIfStridesAllow());
  table.add("reshape_as(self, other)", reshapeAs, viewIfStridesAllow());
  table.add(
      "flatten|ravel(self, start_dim=0, end_dim=-1)",
      [](Value x, int64_t first, int64_t last) { return mergeDims(atLeast1d(x), first, last); },
      viewIfStridesAllow());
  table.add("unflatten(self, dim, sizes)", splitDim, alwaysView());
  addRaising(table, "atleast_1d", atLeast1d);
  addRaising(table, "atleast_2d", atLeast2d);
  addRaising(table, "atleast_3d", atLeast3d);
  table.add("resize(self, size)", resize, alwaysView());
  addView(table, "squeeze", "(self, dim=None)", squeezeOnes);
  addView(table, "unsqueeze", "(self, dim)", unsqueeze);
  addView(table, "expand", "(self, size, implicit=False)", expand);
  table.add("broadcast_to(self, size, implicit=False)", expand, alwaysView());
  table.add(
      "expand_as(self, other)", [](Value x, Value other) { return broadcast(x, other.shape()); },
      alwaysView());
}

void addTransposes(Table &table) {
  addView(table, "permute", "(self, dims)", permute);
  addView(table, "transpose", "(self, dim0, dim1)", swapDims);
  addView(table, "t", "(self)", reverseDims);
  table.add("numpy_T|matrix_H(self)", reverseDims, alwaysView());
  table.add("mT|mH|adjoint(self)", [](Value x) { return swapDims(x, -2, -1); }, alwaysView());
  table.add("swapdims(self, dim0, dim1)", swapDims, alwaysView());
  table.add("swapaxes(self, axis0, axis1)", swapDims, alwaysView());
  table.add("movedim|moveaxis(self, source, destination)", moveDims, alwaysView());
}

void addSlices(Table &table) {
  addView(table, "slice", "(self, dim=0, start=None, end=None, step=1)", sliceRange);
  addView(table, "select", "(self, dim, index)", selectAt);
  addView(table, "narrow", "(self, dim, start, length)", narrow);
  addView(table, "diagonal", "(self, offset=0, dim1=0, dim2=1)", diagonal);
  table.add("linalg_diagonal(A, offset=0, dim1=-2, dim2=-1)", diagonal, alwaysView());
  addView(table, "unfold", "(self, dimension, size, step)", unfold);
  addView(table, "as_strided", "(self, size, stride, storage_offset=None)", asStrided);
  addView(table, "unbind", "(self, dim=0)", unbind);
  addView(table, "split.Tensor", "(self, split_size, dim=0)", splitEvery);
  addView(table, "split_with_sizes", "(self, split_sizes, dim=0)", splitBySizes);
  table.add("unsafe_split(self, split_size, dim=0)", splitEvery, alwaysView());
  table.add("split.sizes(self, split_size, dim=0)", splitBySizes, alwaysView());
  table.add("chunk|unsafe_chunk(self, chunks, dim=0)", chunk, alwaysView());
  table.add("tensor_split.sections(self, sections, dim=0)", splitEvenly, alwaysView());
  table.add("tensor_split.indices(self, indices, dim=0)", splitAt, alwaysView());
  for (const auto &[name, dim] : {std::pair("vsplit", 0), {"hsplit", 1}, {"dsplit", 2}}) {
    auto dimOf = [dim](Value x) { return x.rank() == 1 ? 0 : dim; };
    table.add(
        fmt::format("{}.int(self, sections)", name),
        [=](Value x, int64_t count) { return splitEvenly(x, count, dimOf(x)); }, alwaysView());
    table.add(
        fmt::format("{}.array(self, indices)", name),
        [=](Value x, const Shape &cuts) { return splitAt(x, cuts, dimOf(x)); }, alwaysView());
  }
}

/// Copies of a tensor with another in place of one of its views.
void addReplacements(Table &table) {
  table.add("slice_scatter(self, src, dim=0, start=None, end=None, step=1)",
            [](Value x, Value part, int64_t dim, std::optional<int64_t> start,
               std::optional<int64_t> end, int64_t step) {
              return replacePart(
                  x, [&](Value e) { return sliceRange(e, dim, start, end, step); }, part);
            });
  table.add("select_scatter(self, src, dim, index)",
            [](Value x, Value part, int64_t dim, int64_t index) {
              return replacePart(x, [&](Value e) { return select(e, dim, index); }, part);
            });
  table.add("as_strided_scatter(self, src, size, stride, storage_offset=None)",
            [](Value x, Value part, const Shape &shape, const Shape &strides,
               std::optional<int64_t> offset) {
              if (part.count() == 0)
                return x;
              const Value positions =
                  asStrided(x.scope().arange(x.count()), shape, strides, offset);
              return reshape(scatter(flatten(x), {positions}, cast(part, x.type())), x.shape());
            });
  table.add("diagonal_scatter(self, src, offset=0, dim1=0, dim2=1)",
            [](Value x, Value part, int64_t offset, int64_t dim1, int64_t dim2) {
              return replacePart(x, [&](Value e) { return diagonal(e, offset, dim1, dim2); }, part);
            });
}

} // namespace

void addViews(Table &table) {
  addReshapes(table);
  addTransposes(table);
  addSlices(table);
  addReplacements(table);
}

} // namespace sn::catalog
