// Layers that carry a state along a sequence.

#include "lib/Catalog/Steps.h"
#include "lib/Import/Onnx/Quantization.h"
#include "lib/Import/Onnx/Spatial.h"
#include "runtime/Base/Text.h"

#include <algorithm>
#include <cmath>

namespace sn::onnx {
namespace {

/// The inputs of `RNN`, `GRU` and `LSTM`. Those of `DynamicQuantizeLSTM` go on with a scale and a
/// zero point for each of the two matrices.
enum LayerInput : uint8_t {
  InputMatrix = 1,
  HiddenMatrix,
  Biases,
  Lengths,
  FirstState,
  Peepholes = 7,
  FirstScale
};

struct Activation {
  /// Takes the argument and the `parameters`.
  Expr (*formula)(Expr, std::span<const double>);
  /// Alpha and beta, as far as it has them.
  std::vector<double> parameters;
};

Activation activationNamed(std::string_view name) {
  using P = std::span<const double>;
  static const std::map<std::string_view, Activation> all = {
      {"Affine", {[](Expr x, P p) { return x * p[0] + p[1]; }, {1, 0}}},
      {"Elu", {[](Expr x, P p) { return where(x < 0, expm1(min(x, 0.0)) * p[0], x); }, {1}}},
      {"HardSigmoid", {[](Expr x, P p) { return clamp(x * p[0] + p[1], 0, 1); }, {0.2, 0.5}}},
      {"LeakyRelu", {[](Expr x, P p) { return where(x < 0, x * p[0], x); }, {0.01}}},
      {"Relu", {[](Expr x, P) { return max(x, 0.0); }, {}}},
      {"ScaledTanh", {[](Expr x, P p) { return tanh(x * p[1]) * p[0]; }, {1, 1}}},
      {"Sigmoid", {[](Expr x, P) { return sigmoid(x); }, {}}},
      {"Softplus", {[](Expr x, P) { return -logSigmoid(-x); }, {}}},
      {"Softsign", {[](Expr x, P) { return x / (1 + abs(x)); }, {}}},
      {"Tanh", {[](Expr x, P) { return tanh(x); }, {}}},
      {"ThresholdedRelu", {[](Expr x, P p) { return where(x > p[0], x, 0.0); }, {1}}}};
  const auto found = all.find(name);
  require(found != all.end(), "its activation {} is not supported", quote(name));
  return found->second;
}

/// Those of all directions. Each takes the next alpha and the next beta, if it has such a
/// parameter.
std::vector<Activation> activationsOf(Node &node, const Names &defaults, size_t directions) {
  const Attribute *named = node.attribute("activations");
  const size_t count = directions * defaults.size();
  require(named == nullptr || named->texts.size() >= count, "it has too few activations");
  std::vector<Activation> activations;
  while (activations.size() < count) {
    const size_t index = activations.size();
    activations.push_back(activationNamed(named != nullptr ? named->texts[index]
                                                           : defaults[index % defaults.size()]));
  }
  for (const size_t which : {0, 1}) {
    const Attribute *given = node.attribute(which == 0 ? "activation_alpha" : "activation_beta");
    for (size_t next = 0; Activation &activation : activations)
      if (given != nullptr && next < given->reals.size() && which < activation.parameters.size())
        activation.parameters[which] = given->reals[next++];
  }
  return activations;
}

/// As in `DynamicQuantizeLSTM`, whose matrices are transposed.
bool hasCodes(Node &node) { return !isFloat(node.item(InputMatrix).type); }

/// One direction of a recurrent layer. ONNX orders its gates differently from PyTorch, and has
/// peepholes, clipping and a second form of GRU.
struct Cell {
  Node &node;
  int64_t direction;
  std::span<const Activation> functions;
  /// The first is the hidden state.
  Values state;

  Value weight(size_t index) const { return select(node.input(index), 0, direction); }
  Value part(Value gates, int64_t gate) const {
    return slice(gates, -1, gate * state[0].size(-1), state[0].size(-1));
  }
  Value affine(Value x, LayerInput matrix) const {
    const int64_t which = matrix == InputMatrix ? 0 : 1;
    const size_t scale = FirstScale + 2 * which;
    const Value product = hasCodes(node)
                              ? multiplyAsCodes(x, weight(matrix), weight(scale), weight(scale + 1))
                              : project(x, weight(matrix));
    const int64_t width = product.size(-1);
    return elementwise(
        {product, node.has(Biases) ? Operand(slice(weight(Biases), 0, which * width, width)) : 0},
        plus);
  }
  Expr apply(size_t function, Expr x) const {
    return functions[function].formula(x, functions[function].parameters);
  }
  Value activate(size_t function, Value a, const Operand &b, const Operand &factor = 1) const {
    const double bound = node.real("clip", infinity);
    return elementwise({a, b, factor}, [&](Expr first, Expr second, Expr scale) {
      const Expr total = first + second * scale;
      return apply(function, bound == infinity ? total : clamp(total, -bound, bound));
    });
  }
};

Values rnnStep(const Cell &cell, Value input) {
  return {cell.activate(0, input, cell.affine(cell.state[0], HiddenMatrix))};
}

Values gruStep(const Cell &cell, Value input) {
  const Value hidden = cell.state[0];
  const Value recurrent = cell.affine(hidden, HiddenMatrix);
  const Value update = cell.activate(0, cell.part(input, 0), cell.part(recurrent, 0));
  const Value reset = cell.activate(0, cell.part(input, 1), cell.part(recurrent, 1));
  const Value candidate =
      cell.node.flag("linear_before_reset")
          ? cell.activate(1, cell.part(input, 2), cell.part(recurrent, 2), reset)
          : cell.activate(
                1, cell.part(input, 2),
                cell.part(cell.affine(elementwise({hidden, reset}, times), HiddenMatrix), 2));
  return {elementwise({update, candidate, hidden},
                      [](Expr z, Expr fresh, Expr old) { return (1 - z) * fresh + z * old; })};
}

Values lstmStep(const Cell &cell, Value input) {
  enum Gate : uint8_t { Input, Output, Forget, Candidate };
  require(!cell.node.flag("input_forget"), "'input_forget' is not supported");
  const Value gates = elementwise({input, cell.affine(cell.state[0], HiddenMatrix)}, plus);
  auto gate = [&](Gate which, Value memory) {
    return cell.node.has(Peepholes) ? cell.activate(0, cell.part(gates, which), memory,
                                                    cell.part(cell.weight(Peepholes), which))
                                    : cell.activate(0, cell.part(gates, which), 0);
  };
  const Value old = cell.state[1];
  const Value memory = elementwise(
      {gate(Forget, old), old, gate(Input, old), cell.activate(1, cell.part(gates, Candidate), 0)},
      [](Expr f, Expr c, Expr i, Expr g) { return f * c + i * g; });
  return {elementwise({gate(Output, memory), memory},
                      [&](Expr o, Expr c) { return o * cell.apply(2, c); }),
          memory};
}

using Advance = Values (*)(const Cell &, Value);

/// The hidden states of all steps. Past its length, a sequence keeps its state and gives zeros.
Value runAlong(Cell &cell, Advance advance, Value x, bool backwards) {
  const auto step = [&](const Values &state, const Values &slices) {
    const auto ifRunning = [&](Value fresh, const Operand &otherwise) {
      if (!cell.node.has(Lengths))
        return fresh;
      return elementwise(
          {slices[1], unsqueeze(cell.node.input(Lengths), 1), fresh, otherwise},
          [](Expr time, Expr length, Expr a, Expr b) { return where(time < length, a, b); });
    };
    cell.state = state;
    Values next = advance(cell, slices[0]);
    const Value output = ifRunning(next[0], 0);
    for (size_t index = 0; index < next.size(); ++index)
      next[index] = ifRunning(next[index], state[index]);
    return Steps{next, {output}};
  };
  const Steps all =
      recur(Values(cell.state), {cell.affine(x, InputMatrix), x.scope().arange(x.size(0))},
            backwards, step);
  cell.state = all.state;
  // As in ONNX Runtime, an empty sequence ends with zeros, not with its initial state.
  if (cell.node.has(Lengths))
    for (Value &state : cell.state)
      state = elementwise({unsqueeze(cell.node.input(Lengths), 1), state},
                          [](Expr length, Expr e) { return where(length > 0, e, 0.0); });
  return all.outputs[0];
}

Values recurrent(Node &node, Advance advance, const Names &defaults, size_t stateCount) {
  const bool batchFirst = node.flag("layout");
  auto relayout = [&](Value x) { return batchFirst ? swapDims(x, 0, 1) : x; };
  const Value x = relayout(node.input(0));
  const std::string way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const std::vector<Activation> activations = activationsOf(node, defaults, directions);
  node.ignore({"hidden_size"});
  const DType wide = computeType(x.type());
  const int64_t hiddenSize = node.input(HiddenMatrix).size(hasCodes(node) ? 1 : 2);
  std::vector<Values> byDirection(1 + stateCount);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const size_t count = defaults.size();
    Cell cell{node, direction, std::span(activations).subspan(direction * count, count), {}};
    for (size_t index = FirstState; index < FirstState + stateCount; ++index)
      cell.state.push_back(node.has(index)
                               ? cast(select(relayout(node.input(index)), 0, direction), wide)
                               : node.scope.full(wide, {x.size(1), hiddenSize}, 0));
    byDirection[0].push_back(runAlong(cell, advance, x, way == "reverse" || direction == 1));
    for (size_t index = 0; index < stateCount; ++index)
      byDirection[index + 1].push_back(cell.state[index]);
  }
  const Value hidden = cast(stack(byDirection[0], 1), x.type());
  Values results = {batchFirst ? moveDims(hidden, {2}, {0}) : hidden};
  for (const Values &states : std::span(byDirection).subspan(1))
    results.push_back(relayout(cast(stack(states, 0), x.type())));
  return results;
}

/// Its state is `[batch, heads, key features, value features]`.
Values linearAttention(Node &node) {
  node.ignore({"chunk_size"});
  const std::string rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t keyHeads = node.integer("kv_num_heads");
  const int64_t queryHeads = node.integer("q_num_heads");
  const int64_t heads = std::max(node.integer("v_num_heads", 0), keyHeads);
  require(keyHeads > 0 && heads % keyHeads == 0 && queryHeads % keyHeads == 0,
          "its counts of heads must be multiples of 'kv_num_heads'");
  auto perHead = [&](size_t index, int64_t count) {
    return splitDim(node.input(index), 2, {count, -1});
  };
  const Value keys = repeatEach(perHead(1, keyHeads), 2, heads / keyHeads);
  const Value queries =
      splitDim(repeatEach(perHead(0, queryHeads), 2, heads / keyHeads), 2, {heads, -1});
  const Value values = perHead(2, heads);
  const OptionalValue decays = rule.starts_with("gated")
                                   ? OptionalValue(elementwise({perHead(4, heads)}, exp))
                                   : std::nullopt;
  const OptionalValue rates =
      rule.ends_with("delta") ? OptionalValue(unsqueeze(node.input(5), -1)) : std::nullopt;
  const int64_t steps = keys.size(1);

  const DType stateType = node.item(node.has(3) ? 3 : 0).type;
  const Shape stateShape = {keys.size(0), heads, keys.size(3), values.size(3)};
  const Value initial =
      node.has(3) ? cast(node.input(3), DType::F32) : node.scope.full(DType::F32, stateShape, 0);
  Values sequences;
  for (const Value each : {queries, keys, values, decays.value_or(keys), rates.value_or(keys)})
    sequences.push_back(swapDims(each, 0, 1));
  const auto step = [&](const Values &last, const Values &slices) {
    enum Sequence : uint8_t { Query, Key, Update, Decay, Rate };
    const auto column = [&](Sequence which) { return unsqueeze(slices[which], -1); };
    Value state = decays ? elementwise({last[0], column(Decay)}, times) : last[0];
    Value update = unsqueeze(slices[Update], -2);
    if (rates)
      update = elementwise(
          {column(Rate), update, multiplyMatrices(swapDims(column(Key), -2, -1), state)},
          [](Expr rate, Expr value, Expr recalled) { return rate * (value - recalled); });
    state = elementwise({state, column(Key), update},
                        [](Expr old, Expr key, Expr value) { return old + key * value; });
    return Steps{{state}, {mergeDims(multiplyMatrices(slices[Query], state), 1, 3), state}};
  };
  const Steps all = steps > 0 ? recur({initial}, sequences, false, step) : Steps{{initial}};
  const Value state = all.state[0];
  auto overTime = [&](size_t output, const Shape &rest) {
    return steps > 0 ? swapDims(all.outputs[output], 0, 1)
                     : node.scope.full(DType::F32, joined({keys.size(0), 0}, rest), 0);
  };
  const double stated = node.real("scale", 0);
  const double scale = stated != 0 ? stated : 1 / std::sqrt(static_cast<double>(keys.size(3)));
  const Value mixed = overTime(0, {heads * queries.size(3) * values.size(3)});
  Values results = {elementwise(queries.type(), {mixed, scale}, times), cast(state, stateType)};
  if (node.wants(2))
    results.push_back(cast(overTime(1, sizesOf(state, 1, 4)), stateType));
  return results;
}

Values causalConvolution(Node &node) {
  const Value x = node.input(0);
  const Value weight = node.input(1);
  require(x.rank() == 3 && weight.rank() == 3, "its input and its weight need 3 dimensions");
  const Windows windows = Windows::of(1, {weight.size(2)}, {1}, {0}, {node.integer("dilation", 1)});
  const int64_t history = windows.span(0) - 1;
  const Value whole = node.has(3) ? concat({node.input(3), x}, 2) : pad(x, {history}, {0}, 0);
  const Value state = slice(whole, 2, x.size(2), history);
  const OptionalValue bias = node.optionalInput(2);
  const bool isLinear = node.choice("activation", {"none", "silu", "swish"}) == "none";
  if (x.count() == 0)
    return {x, state};
  const Value result =
      node.call("conv1d", {whole, weight, bias, 1, 0, windows.dilation, x.size(1)});
  return {isLinear ? result : node.call("silu", {result}), state};
}

} // namespace

void addRecurrent(Conversions &table) {
  table["RNN"] = {"rnn_tanh", [](Node &node) { return recurrent(node, rnnStep, {"Tanh"}, 1); }};
  table["GRU"] = {"gru",
                  [](Node &node) { return recurrent(node, gruStep, {"Sigmoid", "Tanh"}, 1); }};
  table["LSTM"] = table[ofRuntime("DynamicQuantizeLSTM")] = {
      "lstm", [](Node &node) { return recurrent(node, lstmStep, {"Sigmoid", "Tanh", "Tanh"}, 2); }};
  table["LinearAttention"] = {"linear_attention", linearAttention};
  table["CausalConvWithState"] = {"conv1d", causalConvolution};
}

} // namespace sn::onnx
