// Pointwise operators and reductions.

#include "lib/Import/Onnx/Node.h"

namespace sn::onnx {
namespace {

using Pairs = std::initializer_list<std::pair<const char *, const char *>>;

/// The catalogue's operator takes the node's inputs as they are.
void addDirect(Conversions &table, size_t arity, Pairs pairs) {
  for (const auto &pair : pairs)
    table[pair.first] = {pair.second, [arity, name = pair.second](Node &node) {
                           std::vector<Given> operands;
                           while (operands.size() < arity)
                             operands.emplace_back(node.input(operands.size()));
                           return node.call(name, operands);
                         }};
}

Value foldInputs(Node &node, std::string_view name) {
  const Values operands = node.inputs();
  Value result = operands.front();
  for (const Value operand : std::span(operands).subspan(1))
    result = node.call(name, {result, operand});
  return result;
}

Value divide(Node &node) {
  const Value x = node.input(0);
  return node.call("div", {x, node.input(1), isFloat(x.type()) ? Given(std::nullopt) : "trunc"});
}

Value power(Node &node) {
  const Value x = node.input(0);
  const Item &exponent = node.item(1);
  // A literal exponent becomes products and roots.
  if (isFloat(x.type()) && exponent.isConstant() && exponent.shape.empty())
    return node.call("pow", {x, exponent.reals().front()});
  return cast(node.call("pow", {x, node.input(1)}), x.type());
}

Value clip(Node &node) {
  auto bound = [&](size_t index, std::string_view name) -> Given {
    return node.attribute(name) != nullptr ? Given(node.real(name, 0)) : node.optionalInput(index);
  };
  const Given low = bound(1, "min");
  const Given high = bound(2, "max");
  if (low.argument == Argument() && high.argument == Argument())
    return node.input(0);
  return node.call("clamp", {node.input(0), low, high});
}

Value isInfinite(Node &node) {
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  return elementwise({node.input(0)}, [&](Expr x) {
    return (x == infinity && positive) || (x == -infinity && negative);
  });
}

/// An activation whose `formula` also takes these attributes.
Conversion activation(const char *name, std::vector<std::pair<const char *, double>> attributes,
                      Expr (*formula)(Expr, std::span<const double>)) {
  return {name, [attributes = std::move(attributes), formula](Node &node) {
            std::vector<double> values;
            values.reserve(attributes.size());
            for (const auto &[key, fallback] : attributes)
              values.push_back(node.real(key, fallback));
            const Value x = node.input(0);
            return elementwise(x.type(), {x}, [&](Expr e) { return formula(e, values); });
          }};
}

Conversion withAlpha(const char *name, double fallback) {
  return {name, [=](Node &node) {
            return node.call(name, {node.input(0), node.real("alpha", fallback)});
          }};
}

Conversion softmaxLike(const char *name, Value (*along)(Value, int64_t)) {
  return {name, [along](Node &node) {
            const Value x = node.input(0);
            if (node.opset >= 13)
              return along(x, x.dim(node.integer("axis", -1)));
            // Before opset 13, all dimensions from the axis on count as one.
            return reshape(along(mergeDims(x, node.integer("axis", 1), -1), -1), x.shape());
          }};
}

Value hardMax(Value x, int64_t dim) {
  const Value positions = x.scope().iota(x.shape(), x.dim(dim));
  const Value best = extremeWithPosition(x, positions, {dim}, Reduction::Max, Keep::Yes)[1];
  return elementwise(x.type(), {positions, best}, [](Expr a, Expr b) { return a == b; });
}

void addActivations(Conversions &table) {
  using Values = std::span<const double>;
  table["LeakyRelu"] = withAlpha("leaky_relu", 0.01);
  table["Elu"] = withAlpha("elu", 1);
  table["Celu"] = withAlpha("celu", 1);
  table["Selu"] = {"selu", [](Node &node) {
                     return node.call("elu", {node.input(0), node.real("alpha", 1.6732632423543772),
                                              node.real("gamma", 1.0507009873554805)});
                   }};
  table["Gelu"] = {"gelu", [](Node &node) {
                     return node.call(
                         "gelu", {node.input(0), node.choice("approximate", {"none", "tanh"})});
                   }};
  table["PRelu"] = {"prelu", [](Node &node) {
                      return elementwise(node.item(0).type, {node.input(0), node.input(1)},
                                         [](Expr x, Expr a) { return where(x < 0, x * a, x); });
                    }};
  table["HardSigmoid"] = activation("hardsigmoid", {{"alpha", 0.2}, {"beta", 0.5}},
                                    [](Expr x, Values a) { return clamp(x * a[0] + a[1], 0, 1); });
  table["ThresholdedRelu"] = activation("threshold", {{"alpha", 1}},
                                        [](Expr x, Values a) { return where(x > a[0], x, 0); });
  table["Softsign"] = activation("softsign", {}, [](Expr x, Values) { return x / (1 + abs(x)); });
  table["Swish"] =
      activation("silu", {{"alpha", 1}}, [](Expr x, Values a) { return x * sigmoid(x * a[0]); });
  table["Shrink"] = activation("softshrink", {{"lambd", 0.5}, {"bias", 0}}, [](Expr x, Values a) {
    return where(x < -a[0], x + a[1], where(x > a[0], x - a[1], 0));
  });
  table["Softmax"] = softmaxLike(
      "softmax", [](Value x, int64_t dim) { return softmax(x, dim, x.type(), MaskedRows::Nan); });
  table["LogSoftmax"] =
      softmaxLike("log_softmax", [](Value x, int64_t dim) { return logSoftmax(x, dim, x.type()); });
  table["Hardmax"] = softmaxLike("hardmax", hardMax);
}

/// `combine` gives the compute type, and keeps the dimensions.
Conversion reduction(const char *name, Value (*combine)(Node &, Value, const Shape &)) {
  return {name, [combine](Node &node) {
            const Value x = node.input(0);
            Shape dims = wrapDims(node.integers(1, "axes"), x.rank());
            if (!node.flag("noop_with_empty_axes") && dims.empty())
              dims = dimRange(0, x.rank());
            const Value result = cast(combine(node, x, dims), x.type());
            return node.flag("keepdims", true) ? result : squeeze(result, dims);
          }};
}

template <Reduction Kind>
Value reduceBy(Node & /*node*/, Value x, const Shape &dims) {
  if (countOver(x, dims) == 0 && (Kind == Reduction::Max || Kind == Reduction::Min)) {
    const Value empty = sum(x, dims, Keep::Yes);
    return x.scope().full(x.type(), empty.shape(), identityOf(Kind, x.type()));
  }
  return reduce(x, dims, Kind, Keep::Yes);
}

Value sumOf(Value x, const Shape &dims, Expr (*term)(Expr)) {
  return sum(elementwise({x}, term), dims, Keep::Yes);
}

Conversion positionOfExtreme(const char *name) {
  return {name, [name](Node &node) {
            const Value x = node.input(0);
            const int64_t dim = x.dim(node.integer("axis", 0));
            const bool keep = node.flag("keepdims", true);
            if (!node.flag("select_last_index"))
              return node.call(name, {x, dim, keep});
            return node.call("rsub", {node.call(name, {flip(x, dim), dim, keep}), x.size(dim) - 1});
          }};
}

Conversion running(const char *name, Reduction kind) {
  return {name, [kind](Node &node) {
            Value x = node.input(0);
            const int64_t dim = x.dim(node.item(1).integer());
            const bool reverse = node.flag("reverse");
            x = reverse ? flip(x, dim) : x;
            if (node.flag("exclusive")) {
              Shape low(x.rank(), 0);
              low[dim] = 1;
              const Value shifted = pad(x, low, Shape(x.rank(), 0), identityOf(kind, x.type()));
              x = slice(shifted, dim, 0, x.size(dim));
            }
            const Value result = cast(scan(x, dim, kind), x.type());
            return reverse ? flip(result, dim) : result;
          }};
}

Values topK(Node &node) {
  const Shape count = node.integers(1, "k");
  require(count.size() == 1, "K must be one number");
  node.ignore({"sorted"});
  return node.callForAll(
      "topk", {node.input(0), count[0], node.integer("axis", -1), node.flag("largest", true)});
}

void addReductions(Conversions &table) {
  table["ReduceSum"] = reduction("sum", reduceBy<Reduction::Sum>);
  table["ReduceProd"] = reduction("prod", reduceBy<Reduction::Product>);
  table["ReduceMax"] = reduction("amax", reduceBy<Reduction::Max>);
  table["ReduceMin"] = reduction("amin", reduceBy<Reduction::Min>);
  table["ReduceMean"] = reduction("mean", [](Node &, Value x, const Shape &dims) {
    return isFloat(x.type()) ? mean(x, dims, Keep::Yes)
                             : elementwise({sum(x, dims, Keep::Yes), countOver(x, dims)},
                                           [](Expr total, Expr count) { return total / count; });
  });
  table["ReduceL1"] =
      reduction("norm", [](Node &, Value x, const Shape &dims) { return sumOf(x, dims, abs); });
  table["ReduceSumSquare"] = reduction(
      "sum_of_squares", [](Node &, Value x, const Shape &dims) { return sumOf(x, dims, square); });
  table["ReduceL2"] = reduction("norm", [](Node &node, Value x, const Shape &dims) {
    return node.call("sqrt", {sumOf(x, dims, square)});
  });
  table["ReduceLogSum"] = reduction("log_sum", [](Node &node, Value x, const Shape &dims) {
    return node.call("log", {sum(x, dims, Keep::Yes)});
  });
  table["ReduceLogSumExp"] = reduction("logsumexp", [](Node &node, Value x, const Shape &dims) {
    if (countOver(x, dims) == 0)
      return reduceBy<Reduction::Max>(node, x, dims);
    return dims.empty() ? x : node.call("logsumexp", {x, dims, true});
  });
  table["ArgMax"] = positionOfExtreme("argmax");
  table["ArgMin"] = positionOfExtreme("argmin");
  table["CumSum"] = running("cumsum", Reduction::Sum);
  table["CumProd"] = running("cumprod", Reduction::Product);
  table["TopK"] = {"topk", topK};
}

Value convert(Node &node, DType type) {
  // Both are about 8-bit floats.
  node.ignore({"saturate", "round_mode"});
  return cast(node.input(0), type);
}

} // namespace

void addMath(Conversions &table) {
  // clang-format off
  addDirect(table, 1, {
      {"Abs", "abs"}, {"Acos", "acos"}, {"Acosh", "acosh"}, {"Asin", "asin"}, {"Asinh", "asinh"},
      {"Atan", "atan"}, {"Atanh", "atanh"}, {"BitwiseNot", "bitwise_not"}, {"Ceil", "ceil"},
      {"Cos", "cos"}, {"Cosh", "cosh"}, {"Erf", "erf"}, {"Exp", "exp"}, {"Expm1", "expm1"},
      {"Floor", "floor"}, {"HardSwish", "hardswish"}, {"IsNaN", "isnan"}, {"Log", "log"},
      {"Log1p", "log1p"}, {"Mish", "mish"}, {"Neg", "neg"}, {"Not", "logical_not"},
      {"Reciprocal", "reciprocal"}, {"Relu", "relu"}, {"Round", "round"}, {"Sigmoid", "sigmoid"},
      {"Sign", "sign"}, {"Sin", "sin"}, {"Sinh", "sinh"}, {"Softplus", "softplus"},
      {"Sqrt", "sqrt"}, {"Tan", "tan"}, {"Tanh", "tanh"}});
  addDirect(table, 2, {
      {"Add", "add"}, {"And", "logical_and"}, {"BitwiseAnd", "bitwise_and"},
      {"BitwiseOr", "bitwise_or"}, {"BitwiseXor", "bitwise_xor"}, {"Equal", "eq"},
      {"Greater", "gt"}, {"GreaterOrEqual", "ge"}, {"Less", "lt"}, {"LessOrEqual", "le"},
      {"MatMul", "matmul"}, {"Mul", "mul"}, {"Or", "logical_or"}, {"Sub", "sub"},
      {"Xor", "logical_xor"}});
  // clang-format on
  addDirect(table, 3, {{"Where", "where"}});
  table["Max"] = {"maximum", [](Node &node) { return foldInputs(node, "maximum"); }};
  table["Min"] = {"minimum", [](Node &node) { return foldInputs(node, "minimum"); }};
  table["Sum"] = {"add", [](Node &node) { return foldInputs(node, "add"); }};
  table["Mean"] = {"mean", [](Node &node) {
                     return node.call("div", {foldInputs(node, "add"), std::ssize(node.inputs())});
                   }};
  table["Div"] = {"div", divide};
  table["Pow"] = {"pow", power};
  table["Mod"] = {"remainder", [](Node &node) {
                    return node.call(node.flag("fmod") ? "fmod" : "remainder",
                                     {node.input(0), node.input(1)});
                  }};
  table["BitShift"] = {"bitwise_shift", [](Node &node) {
                         const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
                         return node.call(left ? "bitwise_left_shift" : "bitwise_right_shift",
                                          {node.input(0), node.input(1)});
                       }};
  table["Clip"] = {"clamp", clip};
  table["IsInf"] = {"isinf", isInfinite};
  table["Cast"] = {"to", [](Node &node) { return convert(node, typeOfCode(node.integer("to"))); }};
  table["CastLike"] = {"to", [](Node &node) { return convert(node, node.item(1).type); }};
  addActivations(table);
  addReductions(table);
}

} // namespace sn::onnx
