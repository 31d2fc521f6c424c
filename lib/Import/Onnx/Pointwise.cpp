// Pointwise operators.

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
    return node.call("pow", {x, exponent.real()});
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

Value gelu(Node &node, Value x) {
  return node.call("gelu", {x, node.choice("approximate", {"none", "tanh"})});
}

Value swish(Node &node, Value x) {
  const double alpha = node.real("alpha", 1);
  return elementwise(x.type(), {x}, [&](Expr e) { return e * sigmoid(e * alpha); });
}

Conversion gated(const char *name, Value (*gate)(Node &, Value)) {
  return {name, [gate](Node &node) {
            const Value x = node.input(0);
            return elementwise(x.type(),
                               {gate(node, cast(x, computeType(x.type()))), node.input(1)}, times);
          }};
}

void addActivations(Conversions &table) {
  using Parameters = std::span<const double>;
  table["LeakyRelu"] = withAlpha("leaky_relu", 0.01);
  table["Elu"] = withAlpha("elu", 1);
  table["Celu"] = withAlpha("celu", 1);
  table["Selu"] = {"selu", [](Node &node) {
                     return node.call("elu", {node.input(0), node.real("alpha", 1.6732632423543772),
                                              node.real("gamma", 1.0507009873554805)});
                   }};
  table["Gelu"] = {"gelu", [](Node &node) { return gelu(node, node.input(0)); }};
  table["GeGLU"] = gated("geglu", gelu);
  table["Swish"] = {"silu", [](Node &node) { return swish(node, node.input(0)); }};
  table["SwiGLU"] = gated("swiglu", swish);
  table["PRelu"] = {"prelu", [](Node &node) {
                      return elementwise(node.item(0).type, {node.input(0), node.input(1)},
                                         [](Expr x, Expr a) { return where(x < 0, x * a, x); });
                    }};
  table["HardSigmoid"] =
      activation("hardsigmoid", {{"alpha", 0.2}, {"beta", 0.5}},
                 [](Expr x, Parameters a) { return clamp(x * a[0] + a[1], 0, 1); });
  table["ThresholdedRelu"] = activation("threshold", {{"alpha", 1}},
                                        [](Expr x, Parameters a) { return where(x > a[0], x, 0); });
  table["Softsign"] =
      activation("softsign", {}, [](Expr x, Parameters) { return x / (1 + abs(x)); });
  table["Shrink"] =
      activation("softshrink", {{"lambd", 0.5}, {"bias", 0}}, [](Expr x, Parameters a) {
        return where(x < -a[0], x + a[1], where(x > a[0], x - a[1], 0));
      });
}

} // namespace

void addPointwise(Conversions &table) {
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
  table["Clip"] = {"clamp", clip};
  table["IsInf"] = {"isinf", isInfinite};
  addActivations(table);
}

} // namespace sn::onnx
