#include "dialects/Graph/ResultShapes.h"

#include "dialects/Graph/Types.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace sn::graph {
namespace {

int64_t saturatedSum(int64_t lhs, int64_t rhs) {
  return llvm::checkedAdd(lhs, rhs).value_or(std::numeric_limits<int64_t>::max());
}

int64_t sizeOrOne(Sizes shape, int64_t dim) { return hasDim(shape, dim) ? shape[dim] : 1; }

} // namespace

Shape firstDims(int64_t count) {
  const auto dims = llvm::seq(count);
  return {dims.begin(), dims.end()};
}

int64_t windowCount(int64_t length, int64_t size, int64_t stride, int64_t dilation) {
  if (std::min({length, size, stride, dilation}) < 1 || size - 1 > (length - 1) / dilation)
    return 0;
  return (length - 1 - (size - 1) * dilation) / stride + 1;
}

Shape withSize(Sizes shape, int64_t dim, int64_t size) {
  Shape result = shape.vec();
  if (hasDim(shape, dim))
    result[dim] = size;
  return result;
}

Shape reducedShape(Sizes shape, Sizes dims) {
  Shape result;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim)
    if (!llvm::is_contained(dims, dim))
      result.push_back(shape[dim]);
  return result;
}

Shape contractedShape(Sizes lhs, Sizes lhsLabels, Sizes rhs, Sizes rhsLabels, Sizes resultLabels) {
  Shape result;
  for (int64_t label : resultLabels) {
    const bool inLhs = llvm::is_contained(lhsLabels, label);
    const Sizes labels = inLhs ? lhsLabels : rhsLabels;
    result.push_back(sizeOrOne(inLhs ? lhs : rhs, llvm::find(labels, label) - labels.begin()));
  }
  return result;
}

Shape transposedShape(Sizes shape, Sizes permutation) {
  Shape result;
  for (int64_t dim : permutation)
    result.push_back(sizeOrOne(shape, dim));
  return result;
}

Shape paddedShape(Sizes shape, Sizes low, Sizes high) {
  Shape result = shape.vec();
  for (auto [size, before, after] : llvm::zip(result, low, high))
    if (before >= 0 && after >= 0)
      size = saturatedSum(size, saturatedSum(before, after));
  return result;
}

Shape concatenatedShape(ValueRange inputs, int64_t dim) {
  if (inputs.empty())
    return {};
  int64_t total = 0;
  for (Value input : inputs)
    total = saturatedSum(total, sizeOrOne(sizesOf(input), dim));
  return withSize(sizesOf(inputs.front()), dim, total);
}

Shape windowedShape(Sizes shape, int64_t dim, int64_t size, int64_t stride, int64_t dilation) {
  Shape result = withSize(shape, dim, windowCount(sizeOrOne(shape, dim), size, stride, dilation));
  result.push_back(size);
  return result;
}

Shape unwindowedShape(Sizes shape, int64_t dim, int64_t length) {
  return withSize(shape.empty() ? shape : shape.drop_back(), dim, length);
}

Shape gatheredShape(Sizes table, ValueRange indices) {
  Shape result = indices.empty() ? Shape() : shapeOf(indices.front());
  llvm::append_range(result, table.drop_front(std::min(indices.size(), table.size())));
  return result;
}

} // namespace sn::graph
