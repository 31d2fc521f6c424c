// Norms of vectors and matrices, and the distances made of them.

#include "lib/Catalog/Table.h"

#include <cmath>

namespace sn::catalog {
namespace {

Value norm(Value x, std::optional<double> order, const Shape &dims, Keep keep, OptionalType dtype) {
  const DType type = dtype.value_or(x.type());
  return cast(vectorNorm(cast(x, type), order.value_or(2), orAll(x, dims), keep), type);
}

constexpr std::string_view needsSingularValues =
    "matrix norms that need singular values are not supported";

Shape orLastTwo(const Shape &dims) {
  require(dims.empty() || dims.size() == 2, "a matrix has two dimensions");
  return dims.empty() ? Shape{-2, -1} : dims;
}

Value namedMatrixNorm(Value x, const std::string &order, const Shape &dims, Keep keep,
                      OptionalType type) {
  require(order == "fro", needsSingularValues);
  return norm(x, 2, orLastTwo(dims), keep, type);
}

/// The greatest or least sum of a column or of a row.
Value matrixNorm(Value x, double order, const Shape &listed, Keep keep, OptionalType type) {
  require(std::abs(order) == 1 || std::isinf(order), needsSingularValues);
  const Shape dims = orLastTwo(listed);
  const Value sums = norm(x, 1, {dims[std::isinf(order) ? 1 : 0]}, Keep::Yes, type);
  return norm(sums, std::copysign(infinity, order), dims, keep, type);
}

Value linalgNorm(Value x, std::optional<double> order, const Shape &dims, Keep keep,
                 OptionalType type) {
  return order && orAll(x, dims).size() == 2 ? matrixNorm(x, *order, dims, keep, type)
                                             : norm(x, order, dims, keep, type);
}

Value cosineSimilarity(Value a, Value b, int64_t dim, double eps) {
  const Shape shape = broadcastShapes(a.shape(), b.shape());
  auto unit = [&](Value x) {
    x = broadcast(x, shape);
    return elementwise({x, vectorNorm(x, 2, {dim}, Keep::Yes)},
                       [&](Expr e, Expr length) { return e / max(length, eps); });
  };
  return cast(sum(elementwise({unit(a), unit(b)}, times), {dim}), promote({a, b}));
}

Value pairwiseDistance(Value a, Value b, double order, double eps, Keep keep) {
  const Value gap = elementwise({a, b}, [&](Expr x, Expr y) { return x - y + eps; });
  return cast(vectorNorm(gap, order, {-1}, keep), promote({a, b}));
}

/// Between each row of `a` and each of `b`. Where PyTorch gives up digits for a product of
/// matrices, so does this.
Value crossDistances(Value a, Value b, double order, std::optional<int64_t> computeMode) {
  enum Mode : int64_t { ProductIfLarge, Product };
  constexpr int64_t mostSmallRows = 25;
  const int64_t mode = computeMode.value_or(ProductIfLarge);
  const bool isLarge = std::max(a.size(-2), b.size(-2)) > mostSmallRows;
  if (order != 2 || !(mode == Product || (mode == ProductIfLarge && isLarge)))
    return pairwiseDistance(unsqueeze(a, -2), unsqueeze(b, -3), order, -0.0, Keep::No);
  const auto squaresOf = [](Value x) { return sum(elementwise({x}, square), {-1}, Keep::Yes); };
  return elementwise(
      promote({a, b}),
      {squaresOf(a), swapDims(squaresOf(b), -2, -1), multiplyMatrices(a, swapDims(b, -2, -1))},
      [](Expr own, Expr other, Expr product) { return sqrt(max(own + other - product * 2, 0.0)); });
}

/// Between each row and every later one.
Value rowDistances(Value x, double order) {
  require(x.rank() == 2, "it needs a matrix");
  const int64_t rows = x.size(0);
  require(rows <= maxPieces, "it can take up to {} rows, not {}", maxPieces, rows);
  const Value all = pairwiseDistance(unsqueeze(x, 1), x, order, -0.0, Keep::No);
  Values parts = {x.scope().full(x.type(), {0}, 0)};
  for (int64_t row = 0; row < rows; ++row)
    parts.push_back(slice(select(all, 0, row), 0, row + 1, rows - row - 1));
  return concat(parts, 0);
}

} // namespace

void addDistances(Table &table) {
  table.add("norm|frobenius_norm(self, p=None, dim=None, keepdim=False, dtype=None)", norm);
  table.add("linalg_vector_norm(self, ord=2, dim=None, keepdim=False, dtype=None)", norm);
  table.add("linalg_norm(self, ord=None, dim=None, keepdim=False, dtype=None)", linalgNorm);
  table.add("linalg_matrix_norm(self, ord, dim=None, keepdim=False, dtype=None)", matrixNorm);
  table.add("linalg_norm.ord_str|linalg_matrix_norm.str_ord(self, ord='fro', dim=None, "
            "keepdim=False, dtype=None)",
            namedMatrixNorm);
  table.add("renorm(self, p, dim, maxnorm)", limitNorms);

  table.add("cosine_similarity(x1, x2, dim=1, eps=1e-8)", cosineSimilarity);
  table.add("pairwise_distance(x1, x2, p=2, eps=1e-6, keepdim=False)", pairwiseDistance);
  table.add("cdist|_cdist_forward(x1, x2, p=2, compute_mode=None)", crossDistances);
  table.add("dist(self, other, p=2)", [](Value a, Value b, double order) {
    return cast(norm(elementwise({a, b}, minus), order, {}, Keep::No, {}), promote({a, b}));
  });
  table.add("pdist|_pdist_forward(self, p=2)", rowDistances);
}

} // namespace sn::catalog
