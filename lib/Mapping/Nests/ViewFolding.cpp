#include "lib/Mapping/Nests/ViewFolding.h"

#include "dialects/Graph/GraphOps.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace sn {
namespace {

/// Each run of dimensions with the same number of elements on both sides is flattened and divided
/// up again by itself.
std::optional<Point> reshapePoint(const Point &point, ArrayRef<int64_t> from, ArrayRef<int64_t> to,
                                  LoopSpace &space) {
  Point result(to.size());
  size_t fromDim = 0;
  for (size_t first = 0, toDim = 0; toDim < to.size(); first = toDim) {
    Affine flat;
    int64_t fromCount = 1;
    int64_t toCount = to[toDim++];
    while (fromCount != toCount) {
      if (fromCount > toCount) {
        toCount *= to[toDim++];
        continue;
      }
      if (from[fromDim] != 1)
        flat = flat * from[fromDim] + point[fromDim];
      fromCount *= from[fromDim++];
    }
    for (size_t dim = toDim; --dim > first;) {
      const std::optional<LoopSpace::Digits> digits =
          space.divide(flat, to[dim], /*maySplit=*/true);
      if (!digits)
        return std::nullopt;
      result[dim] = digits->remainder;
      flat = digits->quotient;
    }
    result[first] = flat;
  }
  return result;
}

bool pullBackPad(graph::PadOp pad, Element &element, const LoopSpace &space) {
  const Scalar fill = graph::scalarOf(pad.getFill());
  if (element.fill && *element.fill != fill)
    return false;
  element.fill = fill;
  for (auto [dim, size] : llvm::enumerate(graph::sizesOf(pad.getInput()))) {
    element.point[dim].offset -= pad.getLow()[dim];
    if (pad.getLow()[dim] != 0 || pad.getHigh()[dim] != 0)
      element.guard(space, element.point[dim], size);
  }
  return true;
}

} // namespace

void Element::guard(const LoopSpace &space, const Affine &index, int64_t size) {
  auto isSame = [&](const Guard &known) {
    return known.size == size && space.rangeOf(known.index + index * -1) == Range{0, 1};
  };
  if (!space.staysWithin(index, size) && llvm::none_of(guards, isSame))
    guards.push_back({index, size});
}

bool foldView(Element &element, LoopSpace &space) {
  Operation *view = element.value.getDefiningOp();
  const ArrayRef<int64_t> inputSizes = graph::sizesOf(view->getOperand(0));
  Point &point = element.point;
  bool succeeded = true;
  TypeSwitch<Operation *>(view)
      .Case([&](graph::TransposeOp transpose) {
        const Point before = point;
        for (auto [dim, source] : llvm::enumerate(transpose.getPermutation()))
          point[source] = before[dim];
      })
      .Case([&](graph::BroadcastOp) {
        for (auto [dim, size] : llvm::enumerate(inputSizes))
          if (size == 1)
            point[dim] = {};
      })
      .Case([&](graph::SliceOp slice) {
        point[slice.getDim()] = point[slice.getDim()] * slice.getStep() + slice.getStart();
      })
      .Case([&](graph::WindowOp window) {
        point[window.getDim()] =
            point[window.getDim()] * window.getStride() + point.back() * window.getDilation();
        point.pop_back();
      })
      .Case([&](graph::PadOp pad) { succeeded = pullBackPad(pad, element, space); })
      .Case([&](graph::ReshapeOp) {
        const std::optional<Point> reshaped =
            reshapePoint(point, graph::sizesOf(element.value), inputSizes, space);
        succeeded = reshaped.has_value();
        point = reshaped.value_or(point);
      });
  if (succeeded)
    element.value = view->getOperand(0);
  return succeeded;
}

} // namespace sn
