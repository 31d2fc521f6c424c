#include "lib/Import/Onnx/Doubles.h"

#include "lib/Catalog/Expr.h"

#include <algorithm>
#include <cmath>

namespace sn::onnx {
namespace {

struct Formula {
  size_t arity = 0;
  double (*apply)(double, double) = nullptr;
};

const std::map<std::string_view, Formula> &allFormulas() {
  static const std::map<std::string_view, Formula> formulas = {
      {"Cast", {1, [](double x, double) { return x; }}},
      {"Neg", {1, [](double x, double) { return -x; }}},
      {"Abs", {1, [](double x, double) { return std::abs(x); }}},
      {"Floor", {1, [](double x, double) { return std::floor(x); }}},
      {"Ceil", {1, [](double x, double) { return std::ceil(x); }}},
      {"Round", {1, [](double x, double) { return std::nearbyint(x); }}},
      {"Sqrt", {1, [](double x, double) { return std::sqrt(x); }}},
      {"Log", {1, [](double x, double) { return std::log(x); }}},
      {"Reciprocal", {1, [](double x, double) { return 1 / x; }}},
      {"Add", {2, [](double x, double y) { return x + y; }}},
      {"Sub", {2, [](double x, double y) { return x - y; }}},
      {"Mul", {2, [](double x, double y) { return x * y; }}},
      {"Div", {2, [](double x, double y) { return x / y; }}},
      {"Pow", {2, [](double x, double y) { return std::pow(x, y); }}},
      {"Min", {2, [](double x, double y) { return std::isnan(y) ? y : std::min(x, y); }}},
      {"Max", {2, [](double x, double y) { return std::isnan(y) ? y : std::max(x, y); }}},
      {"Equal", {2, [](double x, double y) { return x == y ? 1.0 : 0.0; }}},
      {"Less", {2, [](double x, double y) { return x < y ? 1.0 : 0.0; }}},
      {"LessOrEqual", {2, [](double x, double y) { return x <= y ? 1.0 : 0.0; }}},
      {"Greater", {2, [](double x, double y) { return x > y ? 1.0 : 0.0; }}},
      {"GreaterOrEqual", {2, [](double x, double y) { return x >= y ? 1.0 : 0.0; }}}};
  return formulas;
}

/// Which element of `operand` is broadcast to this element of a result.
int64_t sourceOf(int64_t position, const Shape &result, const Shape &operand) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= operand.size(); ++back) {
    const int64_t size = operand[operand.size() - back];
    source += position % size * stride;
    stride *= size;
    position /= result[result.size() - back];
  }
  return source;
}

std::string store(const std::vector<double> &values, DType type) {
  if (type == DType::F64)
    return std::string(asText(std::as_bytes(std::span(values))));
  Shape integers;
  for (const double value : values)
    integers.push_back(type == DType::Bool ? int64_t{value != 0}
                                           : catalog::Number(value).integer());
  return makeIntegers({}, integers, type)->known.value_or("");
}

} // namespace

void refoldInDouble(const Application &node, Item &result) {
  const auto formula = allFormulas().find(node.operation.type);
  if (formula == allFormulas().end() || node.inputs.size() != formula->second.arity ||
      !std::ranges::all_of(node.inputs, [](const ItemRef &item) { return item != nullptr; }))
    return;
  const Item &first = *node.inputs.front();
  const Item &last = *node.inputs.back();
  if (result.type != DType::F64 && (isFloat(result.type) || first.type != DType::F64))
    return;
  const std::vector<double> xs = first.reals();
  const std::vector<double> ys = last.reals();
  std::vector<double> values(elementCount(result.shape));
  for (int64_t at = 0; at < std::ssize(values); ++at)
    values[at] = formula->second.apply(xs[sourceOf(at, result.shape, first.shape)],
                                       ys[sourceOf(at, result.shape, last.shape)]);
  result.known = store(values, result.type);
}

} // namespace sn::onnx
