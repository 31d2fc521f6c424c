#include "lib/Autodiff/Rules.h"

#include "lib/Autodiff/ScalarDerivative.h"
#include "lib/Catalog/Compute.h"

#include <algorithm>

namespace sn::autodiff {
namespace {

using catalog::dimRange;
using catalog::Expr;
using catalog::Keep;
using catalog::Reduction;

Tensor filledLike(Tensor x, double value) {
  return x.scope().full(catalog::realComputeType(x.type()), x.shape(), value);
}

Tensors joined(Tensors head, const Tensors &tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

/// What a combiner of two values does, if it is one instruction on them.
std::optional<Opcode> soleOpcode(const ScalarProgram &combiner) {
  if (combiner.arguments.size() != 2 || combiner.instructions.size() != 1 ||
      combiner.results != std::vector{2})
    return std::nullopt;
  const Instruction &only = combiner.instructions.front();
  return only.operands[0] + only.operands[1] == 1 ? std::optional(only.opcode) : std::nullopt;
}

/// `x` one place later along `dim`, after `first`.
Tensor delayed(Tensor x, int64_t dim, Scalar first) {
  Shape low(x.rank(), 0);
  low[dim] = 1;
  const catalog::Tensor padded =
      x.scope().builder().pad(x.tensor(), low, Shape(x.rank(), 0), first);
  return slice(x.scope().wrap(padded), dim, 0, x.size(dim));
}

Tensors delayed(Tensors tensors, int64_t dim, const std::vector<Scalar> &first) {
  for (size_t index = 0; index < tensors.size(); ++index)
    tensors[index] = delayed(tensors[index], dim, first[index]);
  return tensors;
}

Tensors flipped(Tensors tensors, int64_t dim) {
  for (Tensor &tensor : tensors)
    tensor = flip(tensor, dim);
  return tensors;
}

Tensors scanWith(const ScalarProgram &combiner, const Tensors &operands, int64_t dim,
                 const std::vector<Scalar> &initial) {
  catalog::Scope &scope = operands.front().scope();
  return scope.wrapAll(scope.builder().scan(tensorsOf(operands), dim, combiner, initial));
}

Tensors combine(const ScalarProgram &combiner, const Tensors &left, const Tensors &right) {
  std::vector<DType> types;
  for (int result : combiner.results)
    types.push_back(combiner.typeOf(result));
  catalog::Scope &scope = left.front().scope();
  return scope.wrapAll(scope.builder().map(tensorsOf(joined(left, right)), combiner, types));
}

/// The shape of a reduction's result, with its reduced dimensions kept.
Shape keptShape(Shape shape, const Shape &dims) {
  for (int64_t dim : dims)
    shape[dim] = 1;
  return shape;
}

/// The extreme is computed again, since a saved one might be rounded and then equal no element.
Tensor extremeGradient(Tensor g, Tensor x, const Shape &dims, Reduction reduction, bool firstWins) {
  if (firstWins) {
    Shape spanned(x.rank(), 1);
    for (int64_t dim : dims)
      spanned[dim] = x.size(dim);
    const Tensor positions = reshape(x.scope().arange(elementCount(spanned)), spanned);
    const Tensor winner = extremeWithPosition(x, positions, dims, reduction, Keep::Yes)[1];
    return catalog::elementwise({g, positions, winner}, [](Expr share, Expr at, Expr best) {
      return where(at == best, share, 0.0);
    });
  }
  const Tensor wins = catalog::elementwise(
      DType::F32, {x, reduce(x, dims, reduction, Keep::Yes)},
      [](Expr element, Expr best) { return element == best || isNan(element); });
  const Tensor share = catalog::elementwise({g, sum(wins, dims, Keep::Yes)}, catalog::over);
  return catalog::elementwise({wins, share}, catalog::times);
}

/// Any reduction is `combiner(all the other elements, this one)`. The others come from a scan in
/// each direction, so a product needs no division and may have zeros.
Gradient combinerGradient(const Application &reduce, size_t operand, const Shape &dims,
                          const std::vector<Scalar> &initial) {
  const int64_t rank = reduce.operands.front().rank();
  const int64_t last = rank - std::ssize(dims);
  const Shape tail = dimRange(last, rank);
  Tensors rows;
  for (Tensor x : reduce.operands)
    rows.push_back(mergeDims(moveDims(x, dims, tail), last, -1));
  const auto before = [&](const Tensors &elements) {
    return delayed(scanWith(reduce.program, elements, last, initial), last, initial);
  };
  const Tensors others =
      combine(reduce.program, before(rows), flipped(before(flipped(rows, last)), last));

  const auto spread = [&](Tensor x) { return broadcast(unsqueeze(x, last), rows.front().shape()); };
  Application step{reduce.program, joined(others, rows), {}, {}, reduce.conventions};
  for (size_t index = 0; index < rows.size(); ++index) {
    step.results.push_back(spread(reduce.results[index]));
    const Gradient &g = reduce.resultGradients[index];
    step.resultGradients.push_back(g ? Gradient(spread(*g)) : std::nullopt);
  }
  const Gradient g = mapGradient(step, rows.size() + operand);
  if (!g)
    return std::nullopt;
  return moveDims(reshape(*g, moveDims(reduce.operands[operand], dims, tail).shape()), tail, dims);
}

/// `y[i] = factors[i] * y[i - 1] + terms[i]`, as a scan that composes affine functions.
Tensor solveRecurrence(Tensor factors, Tensor terms, int64_t dim) {
  const DType type = terms.type();
  ScalarProgram compose{.arguments = std::vector(4, type)};
  const auto argument = [&](int index) { return Expr::argument(compose, index); };
  compose.results = {(argument(0) * argument(2)).materialize(compose, type),
                     (argument(1) * argument(2) + argument(3)).materialize(compose, type)};
  return scanWith(compose, {factors, terms}, dim, {Scalar::ofReal(1), Scalar::ofReal(0)})[1];
}

struct Scatter {
  Tensor table;
  Tensors indices;
  Tensor updates;
  Tensor result;
  Tensor g;
};

/// As in PyTorch, the table's element and the updates that equal the extreme share its gradient.
Tensor scatteredExtremeGradient(const Scatter &op, bool ofTable) {
  const auto equals = [](Tensor x, Tensor best) {
    return catalog::elementwise(DType::F32, {x, best}, [](Expr a, Expr b) { return a == b; });
  };
  const Tensor tableWins = equals(op.table, op.result);
  const Tensor updateWins = equals(op.updates, gather(op.result, op.indices));
  const Tensor share = catalog::elementwise(
      {op.g, scatter(tableWins, op.indices, updateWins, catalog::plus)}, catalog::over);
  return ofTable ? catalog::elementwise({tableWins, share}, catalog::times)
                 : catalog::elementwise({updateWins, gather(share, op.indices)}, catalog::times);
}

Tensor scatteredProductGradient(const Scatter &op, bool ofTable) {
  const Tensor updates = cast(op.updates, op.g.type());
  if (ofTable)
    return scatter(op.g, op.indices, updates, catalog::times);
  // Zeros are counted instead of multiplied in, since they could not be divided out again.
  const Tensor isZero =
      catalog::elementwise(updates.type(), {updates}, [](Expr x) { return x == 0.0; });
  const Tensor factors = catalog::elementwise({updates, isZero}, catalog::plus);
  const Tensor zeros = scatter(filledLike(op.g, 0), op.indices, isZero, catalog::plus);
  const Tensor product = scatter(catalog::elementwise({op.g, op.table}, catalog::times), op.indices,
                                 factors, catalog::times);
  return catalog::elementwise(
      {gather(product, op.indices), factors, gather(zeros, op.indices), isZero},
      [](Expr all, Expr own, Expr count, Expr ownCount) {
        return where(count > ownCount, 0.0, all / own);
      });
}

} // namespace

Tensor accumulate(const Gradient &total, Tensor term) {
  return total ? catalog::elementwise({*total, term}, catalog::plus) : term;
}

Gradient mapGradient(const Application &map, size_t operand) {
  std::vector<bool> hasGradient;
  for (const Gradient &g : map.resultGradients)
    hasGradient.push_back(g.has_value());
  const std::optional<ScalarDerivative> derivative =
      differentiate(map.program, operand, hasGradient, map.conventions);
  if (!derivative)
    return std::nullopt;

  using Kind = ScalarDerivative::Source::Kind;
  Tensors inputs;
  for (const auto [kind, index] : derivative->sources) {
    if (kind != Kind::ResultGradient)
      inputs.push_back((kind == Kind::Argument ? map.operands : map.results)[index]);
    else if (const Gradient &g = map.resultGradients[index])
      inputs.push_back(*g);
  }
  if (derivative->program.instructions.empty())
    return inputs.front();
  catalog::Scope &scope = inputs.front().scope();
  return scope.wrap(scope.builder().map(tensorsOf(inputs), derivative->program,
                                        {computeType(map.operands[operand].type())})[0]);
}

Gradient reduceGradient(const Application &reduce, size_t operand, const Shape &dims,
                        const std::vector<Scalar> &initial) {
  const Gradient &first = reduce.resultGradients.front();
  if (dims.empty())
    return reduce.resultGradients[operand];
  const std::optional<Opcode> opcode = soleOpcode(reduce.program);
  if (!first || (opcode != Opcode::Add && opcode != Opcode::Max && opcode != Opcode::Min))
    return combinerGradient(reduce, operand, dims, initial);

  const Tensor x = reduce.operands.front();
  const Tensor g = reshape(*first, keptShape(x.shape(), dims));
  if (opcode == Opcode::Add)
    return broadcast(g, x.shape());
  if (opcode == Opcode::Max && reduce.conventions.maxOnlyShifts)
    return std::nullopt;
  return extremeGradient(g, x, dims, opcode == Opcode::Max ? Reduction::Max : Reduction::Min,
                         reduce.conventions.firstElementWins);
}

Gradient scanGradient(const Application &scan, size_t operand, int64_t dim,
                      const std::vector<Scalar> &initial) {
  if (std::ranges::count_if(scan.operands, [](Tensor x) { return isFloat(x.type()); }) > 1)
    fail("a scan of more than one tensor of floats has no gradient");
  const Gradient &g = scan.resultGradients[operand];
  if (!g)
    return std::nullopt;
  if (soleOpcode(scan.program) == Opcode::Add)
    return flip(catalog::scan(flip(*g, dim), dim, Reduction::Sum), dim);

  // Each result is `combiner(the result before, the element)`, and so also feeds the next.
  Application step{scan.program, joined(delayed(scan.results, dim, initial), scan.operands),
                   scan.results, Gradients(scan.results.size()), scan.conventions};
  step.resultGradients[operand] = filledLike(*g, 1);
  Tensor total = *g;
  if (const Gradient feeds = mapGradient(step, operand))
    total = flip(solveRecurrence(delayed(flip(*feeds, dim), dim, {}), flip(*g, dim), dim), dim);
  step.resultGradients[operand] = total;
  return mapGradient(step, scan.operands.size() + operand);
}

Gradient scatterGradient(const Application &scatter, size_t operand) {
  const Gradient &g = scatter.resultGradients.front();
  if (!g)
    return std::nullopt;
  const Scatter op{scatter.operands.front(),
                   {scatter.operands.begin() + 1, scatter.operands.end() - 1},
                   scatter.operands.back(),
                   scatter.results.front(),
                   *g};
  const bool ofTable = operand == 0;
  const std::optional<Opcode> opcode = soleOpcode(scatter.program);
  if (scatter.program.empty() && ofTable)
    return catalog::scatter(op.g, op.indices, filledLike(op.updates, 0));
  if (scatter.program.empty() || opcode == Opcode::Add)
    return ofTable ? op.g : gather(op.g, op.indices);
  if (opcode == Opcode::Max || opcode == Opcode::Min)
    return scatteredExtremeGradient(op, ofTable);
  if (opcode == Opcode::Mul)
    return scatteredProductGradient(op, ofTable);
  fail("a scatter has a gradient only if it replaces, adds, multiplies or takes an extreme");
}

Tensor sharedAmongEquals(Tensor g, Tensor x) {
  const Shape dims = dimRange(0, x.rank());
  const Tensor marked = catalog::elementwise(
      {g, x}, [](Expr share, Expr element) { return where(share != 0.0, element, 0.0); });
  const Tensor ties = catalog::elementwise(
      DType::F32, {x, sum(marked, dims, Keep::Yes)}, [](Expr element, Expr chosen) {
        return element == chosen || (isNan(element) && isNan(chosen));
      });
  return catalog::elementwise(
      {ties, sum(g, dims, Keep::Yes), sum(ties, dims, Keep::Yes)},
      [](Expr isTied, Expr whole, Expr count) { return where(isTied != 0.0, whole / count, 0.0); });
}

Tensor contractGradient(Tensor g, const Shape &resultLabels, Tensor other, const Shape &otherLabels,
                        const Shape &labels) {
  // A narrow product keeps its speed backwards too. It still accumulates in FP32.
  return contract(cast(g, other.type()), resultLabels, other, otherLabels, labels);
}

Tensor sortGradient(Tensor g, int64_t dim, Tensor positions) {
  return scatterAlong(filledLike(g, 0), dim, positions, g);
}

Tensor gatherGradient(Tensor g, const Shape &tableShape, const Tensors &indices,
                      const Gradient &total, const Conventions &conventions) {
  catalog::Scope &scope = g.scope();
  const Tensor rows = indices.front();
  const Shape perRow = catalog::joined(rows.shape(), Shape(g.rank() - rows.rank(), 1));
  if (conventions.averagesRows) {
    const Tensor counts = scatter(scope.full(DType::F32, {tableShape.front()}, 0), {rows},
                                  filledLike(rows, 1), catalog::plus);
    g = catalog::elementwise({g, reshape(gather(counts, {rows}), perRow)}, catalog::over);
  }
  if (const std::optional<int64_t> padding = conventions.paddingRow)
    g = catalog::elementwise({g, reshape(rows, perRow)}, [&](Expr term, Expr row) {
      return where(row == *padding, 0.0, term);
    });
  return scatter(total ? *total : scope.full(g.type(), tableShape, 0), indices, g, catalog::plus);
}

Tensor transposeGradient(Tensor g, const Shape &permutation) {
  return moveDims(g, dimRange(0, g.rank()), permutation);
}

Tensor broadcastGradient(Tensor g, const Shape &shape) {
  Shape grown;
  for (int64_t dim = 0; dim < g.rank(); ++dim)
    if (shape[dim] != g.size(dim))
      grown.push_back(dim);
  return sum(g, grown, Keep::Yes);
}

Tensor sliceGradient(Tensor g, const Shape &shape, int64_t dim, int64_t start, int64_t step) {
  const int64_t count = g.size(dim);
  const auto padAlong = [](Tensor x, int64_t along, int64_t before, int64_t after) {
    Shape low(x.rank(), 0);
    Shape high(x.rank(), 0);
    low[along] = before;
    high[along] = after;
    return pad(x, low, high, 0);
  };
  if (count > 1 && step < 0) {
    g = flip(g, dim);
    start += (count - 1) * step;
    step = -step;
  }
  if (count > 1 && step > 1)
    g = mergeDims(padAlong(unsqueeze(g, dim + 1), dim + 1, 0, step - 1), dim, dim + 1);
  // The zeros after the last element may reach past the end, which a negative amount crops.
  return padAlong(g, dim, start, shape[dim] - start - g.size(dim));
}

Tensor padGradient(Tensor g, const Shape &shape, const Shape &low) {
  for (int64_t dim = 0; dim < g.rank(); ++dim)
    g = slice(g, dim, low[dim], shape[dim]);
  return g;
}

Tensor windowGradient(Tensor g, const Shape &shape, int64_t dim, int64_t stride, int64_t dilation) {
  // Windows that tile their dimension, as pooling's usually do, have nothing to add up.
  if (dilation == 1 && stride == g.size(-1))
    return sliceGradient(mergeDims(moveDims(g, {-1}, {dim + 1}), dim, dim + 1), shape, dim, 0, 1);
  return g.scope().wrap(
      g.scope().builder().unwindow(g.tensor(), dim, shape[dim], stride, dilation));
}

Tensor unwindowGradient(Tensor g, const Shape &shape, int64_t dim, int64_t stride,
                        int64_t dilation) {
  return slice(window(g, dim, shape.back(), stride, dilation), dim, 0, shape[dim]);
}

} // namespace sn::autodiff
