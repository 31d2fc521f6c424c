// Linear systems, inverses and determinants, by an elimination that is unrolled over the columns.

#include "lib/Catalog/Table.h"

namespace sn::catalog {
namespace {

struct Elimination {
  /// Infinite or NaN for a singular matrix.
  Value solution;
  /// Along the last dimension. Their product is the determinant.
  Value pivots;
};

/// Gauss-Jordan with partial pivoting. Rows are picked with masks, so every access is regular.
Elimination eliminate(Value matrix, Value sides) {
  const int64_t size = matrix.size(-1);
  require(matrix.size(-2) == size && sides.size(-2) == size, "it needs a square matrix");
  require(size <= maxPieces, "it can unroll up to {} columns, not {}", maxPieces, size);
  Scope &scope = matrix.scope();
  const Shape batch =
      broadcastShapes(sizesOf(matrix, 0, matrix.rank() - 2), sizesOf(sides, 0, sides.rank() - 2));
  const DType type = realComputeType(matrix.type());
  auto batched = [&](Value x) {
    return broadcast(cast(x, type), joined(batch, {size, x.size(-1)}));
  };
  const Value rows = scope.iota({size, 1}, 0);
  Value system = concat({batched(matrix), batched(sides)}, -1);
  Values pivots = {scope.full(type, joined(batch, {1, 0}), 0)};
  for (int64_t step = 0; step < size; ++step) {
    const Value sizes = elementwise({slice(system, -1, 0, 1), rows}, [&](Expr e, Expr row) {
      return where(row < step, -1.0, abs(e));
    });
    const Value best = extremeWithPosition(sizes, rows, {-2}, Reduction::Max, Keep::Yes)[1];
    auto inBestRow = [&](Operand inside, Operand outside) {
      return elementwise({rows, best, inside, outside},
                         [](Expr row, Expr at, Expr a, Expr b) { return where(row == at, a, b); });
    };
    const Value pivotRow = sum(inBestRow(system, 0.0), {-2}, Keep::Yes);
    const Value pivot = slice(pivotRow, -1, 0, 1);
    pivots.push_back(
        elementwise({pivot, best}, [&](Expr e, Expr at) { return where(at == step, e, -e); }));

    // The finished column is dropped.
    auto rest = [](Value x) { return slice(x, -1, 1, x.size(-1) - 1); };
    // Where only the pivots are wanted, a zero must not make NaN of the others and of the gradient.
    const Value unit = elementwise({rest(pivotRow), pivot}, [&](Expr e, Expr divisor) {
      return e / (sides.size(-1) == 0 ? where(divisor == 0, 1.0, divisor) : divisor);
    });
    const Value swapped = inBestRow(slice(system, -2, step, 1), system);
    system = elementwise({rest(swapped), slice(swapped, -1, 0, 1), unit, rows},
                         [&](Expr e, Expr factor, Expr u, Expr row) {
                           return where(row == step, u, e - factor * u);
                         });
  }
  return {cast(system, matrix.type()), squeeze(concat(pivots, -1), {-2})};
}

Value transposed(Value x) { return swapDims(x, -2, -1); }

/// Of `A X = B`, or else of `X A = B`.
Elimination solveMatrices(Value a, Value b, bool left) {
  if (left)
    return eliminate(a, b);
  const auto [solution, pivots] = eliminate(transposed(a), transposed(b));
  return {transposed(solution), pivots};
}

void checkRegular(Value info) {
  checkEach(info, [](Expr e) { return e == 0; }, "the matrix is singular");
}

/// The solution, and LAPACK's `info`: the place of the first pivot that is zero, from 1, or else 0.
Values withInfo(const Elimination &done, Value matrix, bool checks) {
  // Where the sides add to the batch, each matrix was eliminated several times.
  Value pivots = done.pivots;
  for (int64_t dim = 2; dim <= pivots.rank(); ++dim)
    if (dim >= matrix.rank() || matrix.size(-dim - 1) == 1)
      pivots = slice(pivots, -dim, 0, std::min<int64_t>(pivots.size(-dim), 1));
  const int64_t none = pivots.size(-1) + 1;
  const Value places = elementwise({pivots, matrix.scope().arange(pivots.size(-1))},
                                   [&](Expr e, Expr at) { return where(e == 0, at + 1, none); });
  const Value info = elementwise(DType::I32, {reduce(places, {-1}, Reduction::Min)},
                                 [&](Expr first) { return where(first < none, first, 0); });
  if (checks)
    checkRegular(info);
  const Shape batch = sizesOf(matrix, 0, matrix.rank() - 2);
  return {done.solution,
          info.count() == 0 ? matrix.scope().full(DType::I32, batch, 0) : reshape(info, batch)};
}

Values solve(Value a, Value b, bool left, bool checks) {
  if (b.rank() != 1 && b.shape() != sizesOf(a, 0, a.rank() - 1))
    return withInfo(solveMatrices(a, b, left), a, checks);
  const int64_t dim = left ? -1 : -2;
  const auto [solution, pivots] = solveMatrices(a, unsqueeze(b, dim), left);
  return withInfo({squeeze(solution, {dim}), pivots}, a, checks);
}

/// `pick` gets an element, and how far it lies above the diagonal.
template <typename Pick>
Value byDiagonal(Value x, const Pick &pick) {
  const Shape plane = {x.size(-2), x.size(-1)};
  return elementwise(x.type(), {x, x.scope().iota(plane, 0), x.scope().iota(plane, 1)},
                     [&](Expr e, Expr row, Expr column) { return pick(e, column - row); });
}

Value solveTriangular(Value a, Value b, bool upper, bool left, bool unitDiagonal) {
  const Value triangle = byDiagonal(a, [&](Expr e, Expr above) {
    const Expr kept = where(upper ? above >= 0 : above <= 0, e, 0.0);
    return unitDiagonal ? where(above == 0, 1.0, kept) : kept;
  });
  return solveMatrices(triangle, b, left).solution;
}

Values invert(Value a, bool checks) {
  return withInfo(eliminate(a, byDiagonal(a, [](Expr, Expr above) { return above == 0; })), a,
                  checks);
}

Value pivotsOf(Value a) { return eliminate(a, slice(a, -1, 0, 0)).pivots; }

/// As in PyTorch, a singular matrix of several rows gets no gradient.
Value determinant(Value a) {
  return elementwise(a.type(), {reduce(pivotsOf(a), {-1}, Reduction::Product)},
                     [&](Expr e) { return a.size(-1) > 1 ? where(e == 0, 0.0, e) : e; });
}

Values signAndLogDeterminant(Value a) {
  const Value pivots = pivotsOf(a);
  const Value signs = elementwise({pivots}, [](Expr e) { return toReal(e > 0) - toReal(e < 0); });
  return {cast(reduce(signs, {-1}, Reduction::Product), a.type()),
          cast(sum(elementwise({pivots}, [](Expr e) { return log(abs(e)); }), {-1}), a.type())};
}

} // namespace

void addSolvers(Table &table) {
  table.add("linalg_solve(A, B, left=True)",
            [](Value a, Value b, bool left) { return solve(a, b, left, true).front(); });
  table.add("linalg_solve_ex(A, B, left=True, check_errors=False)", solve);
  table.add("linalg_inv_ex(A, check_errors=False)", invert);
  table.add("_linalg_check_errors(info, api_name, is_matrix)",
            [](Value info, const std::string &, bool) {
              checkRegular(info);
              return Values();
            });
  auto inverse = [](Value a) { return invert(a, true).front(); };
  table.add("linalg_solve_triangular(self, B, upper, left=True, unitriangular=False)",
            solveTriangular);
  table.add("linalg_inv(A)", inverse);
  table.add("inverse(self)", inverse);
  table.add("linalg_det(A)", determinant);
  table.add("det(self)", determinant);
  table.add("linalg_slogdet(A)", signAndLogDeterminant);
  table.add("slogdet(self)", signAndLogDeterminant);
  table.add("logdet(self)", [](Value a) {
    const Values both = signAndLogDeterminant(a);
    return elementwise(a.type(), {both[0], both[1]},
                       [](Expr sign, Expr e) { return where(sign < 0, notANumber, e); });
  });
}

} // namespace sn::catalog
