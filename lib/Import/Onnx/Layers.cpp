// Linear layers, norms and losses.

#include "lib/Import/Onnx/Reductions.h"

namespace sn::onnx {
namespace {

/// FP32 would lose the digits of an integer above 2^24.
Expr scaleInteger(Expr x, double factor) {
  const int64_t whole = Number(factor).integer();
  return static_cast<double>(whole) == factor ? x * whole : x.to(DType::F64) * factor;
}

Value gemm(Node &node) {
  require(node.item(1).shape.size() == 2, "B must be a matrix; use MatMul");
  const Value a = node.input(0);
  const Value x = node.flag("transA") && a.rank() > 1 ? swapDims(a, -2, -1) : a;
  const Value weight = node.flag("transB") ? node.input(1) : swapDims(node.input(1), 0, 1);
  const OptionalValue bias = node.optionalInput(2);
  const double alpha = node.real("alpha", 1);
  const double beta = node.real("beta", 1);
  if (alpha == 1 && beta == 1)
    return node.call("linear", {x, weight, bias});
  if (!isFloat(x.type()))
    return elementwise(x.type(), {project(x, weight), bias ? Operand(*bias) : Operand(0)},
                       [&](Expr product, Expr added) {
                         const Expr scaled = scaleInteger(product, alpha);
                         return bias ? scaled + scaleInteger(added, beta) : scaled;
                       });
  return elementwise(x.type(), {project(x, weight), orZero(beta == 0 ? std::nullopt : bias)},
                     [&](Expr product, Expr added) { return product * alpha + added * beta; });
}

Value groupedProduct(Node &node) {
  enum Label : uint8_t { Row, Group, Inner, Column };
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Value chosen = node.input(2);
  require(chosen.rank() == 2, "its group indices must be a matrix");
  const Shape matrix = node.flag("transB") ? Shape{Column, Inner} : Shape{Inner, Column};
  auto product = [&](Value matrices, const Shape &labels) {
    return contract(x, {Row, Inner}, matrices, joined(labels, matrix), {Row, Group, Column});
  };
  // Shapes are static, so either each row fetches its matrices or every matrix sees every row.
  const Value products =
      chosen.count() < weights.size(0)
          ? product(take(weights, 0, chosen), {Row, Group})
          : gather(product(weights, {Group}), {node.scope.iota(chosen.shape(), 0), chosen});
  const Operand bias = node.has(3) ? Operand(take(node.input(3), 0, chosen)) : orZero({});
  return elementwise(x.type(), {products, bias}, plus);
}

Value einsum(Node &node) {
  const Attribute *equation = node.attribute("equation");
  require(equation != nullptr && !equation->texts.empty(), "its equation is missing");
  const Values operands = node.inputs();
  return cast(node.call("einsum", {std::string(equation->texts.front()), operands}),
              operands.front().type());
}

/// Statistics are always taken in FP32.
double epsilonOf(Node &node) {
  node.ignore({"stash_type"});
  return node.real("epsilon", 1e-5);
}

Shape normalizedSizes(Node &node, Value x) {
  return sizesOf(x, x.dim(node.integer("axis", -1)), x.rank());
}

Values layerNorm(Node &node) {
  const Value x = node.input(0);
  const std::vector<Given> arguments = {x, normalizedSizes(node, x), node.input(1),
                                        node.optionalInput(2), epsilonOf(node)};
  Values results = node.callForAll("native_layer_norm", arguments);
  for (Value &statistic : std::span(results).subspan(1))
    statistic = cast(statistic, DType::F32);
  return results;
}

Value rmsNorm(Node &node) {
  const Value x = node.input(0);
  return node.call("rms_norm", {x, normalizedSizes(node, x), node.input(1), epsilonOf(node)});
}

Value groupNorm(Node &node) {
  const Value x = node.input(0);
  const int64_t groups = node.integer("num_groups");
  require(groups > 0, "'num_groups' must be positive");
  // Before opset 21, a group has one scale and one bias.
  auto perChannel = [&](Value each) {
    return node.opset < 21 ? repeatEach(each, 0, x.size(1) / groups) : each;
  };
  return node.call("group_norm", {x, groups, perChannel(node.input(1)), perChannel(node.input(2)),
                                  epsilonOf(node)});
}

Values batchNorm(Node &node) {
  const Value x = node.input(0);
  const double momentum = node.real("momentum", 0.9);
  require(node.flag("spatial", true), "statistics per element are not supported");
  auto normalize = [&](Value center, Value variance) {
    return node.call("batch_norm", {x, node.input(1), node.input(2), center, variance, false, 0.0,
                                    epsilonOf(node)});
  };
  if (!node.flag("training_mode"))
    return {normalize(node.input(3), node.input(4))};
  const Values moments =
      node.callForAll("var_mean", {x, joined({0}, dimRange(2, x.rank())), false});
  return {normalize(moments[1], moments[0]),
          node.call("lerp", {moments[1], node.input(3), momentum}),
          node.call("lerp", {moments[0], node.input(4), momentum})};
}

Value instanceNorm(Node &node) {
  return node.call("instance_norm", {node.input(0), node.input(1), node.input(2), std::nullopt,
                                     std::nullopt, true, 0.0, epsilonOf(node)});
}

Value standardize(Node &node) {
  const Value x = node.input(0);
  const Values moments =
      node.callForAll("std_mean", {x, node.integers("axes", {0, 2, 3}), false, std::nullopt, true});
  const double epsilon = node.real("epsilon", 1e-9);
  return elementwise(x.type(), {x, moments[1], moments[0]}, [&](Expr e, Expr center, Expr spread) {
    return (e - center) / (spread + epsilon);
  });
}

Value normalize(Node &node) {
  const Value x = node.input(0);
  const Value norm = vectorNorm(x, static_cast<double>(node.integer("p", 2)),
                                {node.integer("axis", -1)}, Keep::Yes);
  return elementwise(x.type(), {x, norm}, [](Expr e, Expr n) { return where(n == 0, 0, e / n); });
}

Value localResponseNorm(Node &node) {
  const Value x = node.input(0);
  const int64_t size = perDim({node.integer("size")}, 1, "size", 1).front();
  const Value squares = moveDims(elementwise({x}, square), {1}, {-1});
  const Value sums = sum(window(pad(squares, {(size - 1) / 2}, {size / 2}, 0), -1, size, 1), {-1});
  return elementwise(x.type(), {x, moveDims(sums, {-1}, {1})}, [&](Expr e, Expr total) {
    const double scale = node.real("alpha", 1e-4) / static_cast<double>(size);
    return e / pow(total * scale + node.real("bias", 1), node.real("beta", 0.75));
  });
}

Values keepAll(Node &node) {
  node.ignore({"seed", "ratio"});
  const bool trains = node.has(2) && node.item(2).integer() != 0;
  const OptionalValue ratio = node.optionalInput(1);
  require(!trains || (ratio && node.item(1).reals() == std::vector{0.0}),
          "training mode is not supported; export the model in evaluation mode");
  const Value x = node.input(0);
  return {x, node.scope.full(node.opset < 10 ? x.type() : DType::Bool, x.shape(), true)};
}

Value likelihoodLoss(Node &node, Value logs) {
  const std::string name = node.choice("reduction", {"mean", "none", "sum"});
  const std::map<std::string, int64_t> codes = {{"none", 0}, {"mean", 1}, {"sum", 2}};
  return node.call("nll_loss_nd", {logs, node.input(1), node.optionalInput(2), codes.at(name),
                                   node.integer("ignore_index", -100)});
}

Values crossEntropy(Node &node) {
  const Value scores = node.input(0);
  const Value logs = logOfSoftmax(scores, 1, computeType(scores.type()));
  return {cast(likelihoodLoss(node, logs), scores.type()), cast(logs, scores.type())};
}

} // namespace

void addLayers(Conversions &table) {
  table["Gemm"] = {"linear", gemm};
  table["GroupedMatMul"] = {"_grouped_mm", groupedProduct};
  table["Einsum"] = {"einsum", einsum};
  table["LayerNormalization"] = {"layer_norm", layerNorm};
  table["RMSNormalization"] = {"rms_norm", rmsNorm};
  table["GroupNormalization"] = {"group_norm", groupNorm};
  table["BatchNormalization"] = {"batch_norm", batchNorm};
  table["InstanceNormalization"] = {"instance_norm", instanceNorm};
  table["MeanVarianceNormalization"] = {"standardize", standardize};
  table["LpNormalization"] = {"normalize", normalize};
  table["LRN"] = {"local_response_norm", localResponseNorm};
  table["Dropout"] = {"dropout", keepAll};
  table["NegativeLogLikelihoodLoss"] = {
      "nll_loss", [](Node &node) { return likelihoodLoss(node, node.input(0)); }};
  table["SoftmaxCrossEntropyLoss"] = {"cross_entropy_loss", crossEntropy};
}

} // namespace sn::onnx
