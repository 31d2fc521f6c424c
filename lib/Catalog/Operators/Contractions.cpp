// Matrix products in their many spellings.

#include "lib/Catalog/Table.h"
#include "runtime/Base/Text.h"

#include <algorithm>
#include <numeric>

namespace sn::catalog {
namespace {

/// Not by `orZero`, which would take a product of integers through floats.
Value withBias(DType type, Value product, const OptionalValue &bias) {
  return bias ? elementwise(type, {product, *bias}, plus) : cast(product, type);
}

Value linear(Value x, Value weight, const OptionalValue &bias) {
  const Value product = weight.rank() == 1 ? multiplyMatrices(x, weight) : project(x, weight);
  return withBias(x.type(), product, bias);
}

Value matmul(Value a, Value b) { return cast(multiplyMatrices(a, b), a.type()); }

Value addProduct(Value addend, Value product, Number beta, Number alpha) {
  // With a beta of 0 the addend is ignored, NaNs included.
  if (beta.real() == 0)
    return elementwise(addend.type(), {product, alpha}, times);
  return elementwise(addend.type(), {product, addend},
                     [&](Expr p, Expr e) { return p * alpha + e * beta; });
}

/// As in BLAS, an alpha of 0 ignores a product of matrices, NaNs included.
Value unlessIgnored(Value product, Number alpha) {
  return alpha.real() == 0 ? product.scope().full(product.type(), product.shape(), 0) : product;
}

Value addMatmul(Value addend, Value a, Value b, Number beta, Number alpha) {
  return addProduct(addend, unlessIgnored(multiplyMatrices(a, b), alpha), beta, alpha);
}

Value outer(Value a, Value b) { return elementwise(promote({a, b}), {unsqueeze(a, 1), b}, times); }

Value kronecker(Value a, Value b) {
  const int64_t rank = std::max(a.rank(), b.rank());
  const DType type = promote({a, b});
  Shape left;
  Shape right;
  for (int64_t dim = -rank; dim < 0; ++dim) {
    auto size = [&](Value x) { return -dim <= x.rank() ? x.size(dim) : 1; };
    left = joined(left, {size(a), 1});
    right = joined(right, {1, size(b)});
  }
  Value product = elementwise(type, {reshape(a, left), reshape(b, right)}, times);
  for (int64_t dim = 0; dim < rank; ++dim)
    product = mergeDims(product, dim, dim + 1);
  return product;
}

/// By squaring.
Value matrixPower(Value x, int64_t exponent) {
  require(exponent >= 0, "a negative power needs an inverse, which is not supported");
  if (exponent == 0) {
    const Shape shape = x.shape();
    return elementwise(x.type(),
                       {x.scope().iota(shape, x.dim(-2)), x.scope().iota(shape, x.dim(-1))},
                       [](Expr row, Expr column) { return row == column; });
  }
  if (exponent == 1)
    return x;
  const Value half = matrixPower(matmul(x, x), exponent / 2);
  return exponent % 2 == 0 ? half : matmul(half, x);
}

Value tensordot(Value a, Value b, const Shape &summedOfA, const Shape &summedOfB) {
  const Shape left = wrapDims(summedOfA, a.rank());
  const Shape right = wrapDims(summedOfB, b.rank());
  require(left.size() == right.size(), "it needs as many dimensions of each tensor");
  Shape rightLabels = dimRange(a.rank(), a.rank() + b.rank());
  for (size_t index = 0; index < left.size(); ++index)
    rightLabels[right[index]] = left[index];
  Shape result = joined(dimRange(0, a.rank()), rightLabels);
  std::erase_if(result, [&](int64_t label) { return contains(left, label); });
  return cast(contract(a, dimRange(0, a.rank()), b, rightLabels, result), a.type());
}

Value bilinear(Value a, Value b, Value weight, const OptionalValue &bias) {
  const int64_t left = a.dim(-1);
  const int64_t right = left + 1;
  const int64_t feature = left + 2;
  const Shape rows = dimRange(0, left);
  const Shape partial = joined(rows, {feature, right});
  const Value half = contract(a, joined(rows, {left}), weight, {feature, left, right}, partial);
  const Value product = contract(half, partial, b, joined(rows, {right}), joined(rows, {feature}));
  return withBias(a.type(), product, bias);
}

/// A mixture of experts: the rows before `ends[g]`, and after the last group's, are multiplied by
/// `matrices[g]`. Rows past the last end give zeros.
Value groupedMatmul(Value rows, Value matrices, Value ends) {
  require(rows.rank() == 2 && matrices.rank() == 3,
          "it supports only a matrix times a stack of matrices");
  Scope &scope = rows.scope();
  const int64_t groups = matrices.size(0);
  const Value numbers = scope.iota({rows.size(0), 1}, 0);
  const Value group = sum(
      elementwise({numbers, ends}, [](Expr row, Expr end) { return row >= end; }), {1}, Keep::Yes);
  // Written as if each row fetched its matrix; `graph-group-rows` lets rows share one.
  const Value own = gather(matrices, {elementwise({flatten(group), groups - 1}, min)});
  return elementwise(rows.type(), {group, contract(rows, {0, 2}, own, {0, 2, 3}, {0, 3})},
                     [&](Expr at, Expr product) { return where(at < groups, product, 0); });
}

Value cross(Value a, Value b, int64_t dim) {
  require(a.size(dim) == 3 && b.size(dim) == 3, "it needs vectors of 3 elements");
  auto rotated = [&](Value x, int64_t by) { return rotateLeft(x, dim, by); };
  return elementwise(a.type(), {rotated(a, 1), rotated(b, 2), rotated(a, 2), rotated(b, 1)},
                     [](Expr p, Expr q, Expr r, Expr s) { return p * q - r * s; });
}

/// One operand of an einsum. Letters are their own labels; an ellipsis has those below `maxRank`.
struct Term {
  Value value;
  Shape labels;
};

Shape parseSubscripts(std::string_view text, int64_t ellipsisRank) {
  Shape labels;
  while (!text.empty()) {
    const bool isEllipsis = text.starts_with("...");
    require(isEllipsis || (text[0] >= 'A' && text[0] <= 'z'), "a subscript must be a letter");
    labels =
        joined(labels, isEllipsis ? dimRange(maxRank - ellipsisRank, maxRank) : Shape{text[0]});
    text.remove_prefix(isEllipsis ? 3 : 1);
  }
  return labels;
}

/// A letter that appears twice takes a diagonal.
Term parseTerm(std::string_view text, Value value) {
  Shape labels = parseSubscripts(text, value.rank() - (std::ssize(text) - 3));
  require(std::ssize(labels) == value.rank(), "the subscripts {} do not fit a tensor of rank {}",
          quote(text), value.rank());
  for (auto first = labels.begin(); first != labels.end();) {
    const int64_t label = *first;
    const auto second = std::find(first + 1, labels.end(), label);
    if (second == labels.end()) {
      ++first;
      continue;
    }
    value = diagonal(value, 0, first - labels.begin(), second - labels.begin());
    labels.erase(second);
    labels.erase(first);
    labels.push_back(label);
    first = labels.begin();
  }
  return {value, labels};
}

Shape resultLabelsOf(std::optional<std::string_view> text, std::string_view inputs,
                     const std::vector<Term> &terms) {
  std::map<int64_t, int> used;
  for (const Term &term : terms)
    for (int64_t label : term.labels)
      used[label] = static_cast<int>(std::ranges::count(inputs, label));
  Shape implicit;
  int64_t ellipsisRank = 0;
  for (const auto &[label, count] : used) {
    ellipsisRank += label < maxRank ? 1 : 0;
    if (count <= 1)
      implicit.push_back(label);
  }
  const Shape labels = text ? parseSubscripts(*text, ellipsisRank) : implicit;
  for (int64_t label : labels)
    require(used.erase(label) == 1, "each subscript of the result must be new, and in an operand");
  return labels;
}

Value einsum(std::string equation, const Values &operands, const Shape & /*path*/) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string_view inputs = std::string_view(equation).substr(0, arrow);
  require(std::ranges::count(inputs, ',') + 1 == std::ssize(operands),
          "the equation does not have {} operands", operands.size());
  std::vector<Term> terms;
  for (size_t start = 0; Value operand : operands) {
    const size_t end = inputs.find(',', start);
    terms.push_back(parseTerm(inputs.substr(start, end - start), operand));
    start = end + 1;
  }
  const Shape result = resultLabelsOf(
      arrow == std::string::npos ? std::nullopt
                                 : std::optional(std::string_view(equation).substr(arrow + 2)),
      inputs, terms);

  // From left to right, keeping the labels that the result or a later operand needs.
  Term product = terms.front();
  for (size_t next = 1; next < terms.size(); ++next) {
    const Shape present = joined(product.labels, terms[next].labels);
    Shape needed = result;
    for (const Term &later : std::span(terms).subspan(next + 1))
      needed = joined(needed, later.labels);
    Shape kept;
    for (int64_t label : needed)
      if (contains(present, label) && !contains(kept, label))
        kept.push_back(label);
    product = {contract(product.value, product.labels, terms[next].value, terms[next].labels, kept),
               kept};
  }
  Shape places;
  for (int64_t label : result)
    places.push_back(std::ranges::find(product.labels, label) - product.labels.begin());
  const Value ordered = moveDims(product.value, places, dimRange(0, std::ssize(places)));
  const Shape rest = dimRange(std::ssize(places), ordered.rank());
  if (operands.size() == 1 && rest.empty())
    return ordered;
  const DType type = promote({operands.begin(), operands.end()});
  return cast(rest.empty() ? ordered : sum(ordered, rest), type).copy();
}

} // namespace

void addContractions(Table &table) {
  table.add("linear(input, weight, bias=None)", linear);
  table.add("bilinear(input1, input2, weight, bias=None)", bilinear);
  table.add("matmul|linalg_matmul|vdot(self, other)", matmul);
  table.add("mm|bmm(self, mat2)", matmul);
  table.add("mv(self, vec)", matmul);
  table.add("dot(self, tensor)", matmul);
  table.add("addmm(self, mat1, mat2, beta=1, alpha=1)", addMatmul);
  table.add("addmv(self, mat, vec, beta=1, alpha=1)", addMatmul);
  table.add("baddbmm(self, batch1, batch2, beta=1, alpha=1)", addMatmul);
  table.add("addbmm(self, batch1, batch2, beta=1, alpha=1)",
            [](Value addend, Value a, Value b, Number beta, Number alpha) {
              const Value product = contract(a, {0, 1, 2}, b, {0, 2, 3}, {1, 3});
              return addProduct(addend, unlessIgnored(product, alpha), beta, alpha);
            });
  table.add("_grouped_mm(self, mat2, offs)", groupedMatmul);
  table.add("transformers::grouped_mm_fallback(input, weight, offs)", groupedMatmul);
  table.add("outer|ger(self, vec2)", outer);
  table.add("addr(self, vec1, vec2, beta=1, alpha=1)",
            [](Value addend, Value a, Value b, Number beta, Number alpha) {
              return addProduct(addend, elementwise({unsqueeze(a, 1), b}, times), beta, alpha);
            });
  table.add("kron(self, other)", kronecker);
  table.add("linalg_matrix_power|matrix_power(self, n)", matrixPower);
  table.add("linalg_multi_dot(tensors)", [](const Values &factors) {
    return std::accumulate(factors.begin() + 1, factors.end(), factors.front(), matmul);
  });
  table.add("inner(self, other)", [](Value a, Value b) {
    const Shape summed = a.rank() > 0 && b.rank() > 0 ? Shape{-1} : Shape{};
    return tensordot(a, b, summed, summed);
  });
  table.add("linalg_vecdot(x, y, dim=-1)", [](Value a, Value b, int64_t dim) {
    return cast(sum(elementwise({a, b}, times), {dim}), a.type());
  });
  table.add("linalg_cross(self, other, dim=-1)", cross);
  table.add("cross(self, other, dim=None)", [](Value a, Value b, std::optional<int64_t> dim) {
    const Shape shape = a.shape();
    return cross(a, b, dim.value_or(std::ranges::find(shape, 3) - shape.begin()));
  });
  table.add("tensordot(self, other, dims_self, dims_other)", tensordot);
  table.add("einsum(equation, tensors, path=None)", einsum, viewIfOnlyRearranged());
}

} // namespace sn::catalog
