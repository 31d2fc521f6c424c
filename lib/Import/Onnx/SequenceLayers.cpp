// Attention, rotary embeddings and recurrent layers.

#include "lib/Import/Onnx/Node.h"

#include <algorithm>
#include <cmath>

namespace sn::onnx {
namespace {

/// As `[batch, heads, positions, features]`.
Value splitHeads(Node &node, size_t index, std::string_view countName) {
  const Value x = node.input(index);
  require(x.rank() == 3 || x.rank() == 4, "its input {} needs 3 or 4 dimensions", index);
  const int64_t heads = node.integer(countName, 0);
  require(x.rank() == 4 || heads > 0, "its attribute '{}' is missing", countName);
  return x.rank() == 4 ? x : swapDims(splitDim(x, 2, {heads, -1}), 1, 2);
}

/// Back to the layout of the node's first input.
Value mergeHeads(Node &node, Value x) {
  return node.item(0).shape.size() == 4 ? x : mergeDims(swapDims(x, 1, 2), 2, 3);
}

/// What is added to the scores: the mask, and `-inf` at the keys that a query may not see.
OptionalValue attentionBias(Node &node, int64_t queries, int64_t keys) {
  OptionalValue bias = node.optionalInput(3);
  if (bias && bias->type() == DType::Bool)
    bias = elementwise({*bias}, [](Expr keeps) { return where(keeps, 0.0, -infinity); });
  if (bias)
    bias = pad(*bias, {0}, {std::max<int64_t>(keys - bias->size(-1), 0)}, -infinity);
  const int64_t behind = node.integer("left_window_size", -1);
  const int64_t window = node.integer("right_window_size", -1);
  const int64_t ahead = node.flag("is_causal") ? 0 : window;
  if (behind < 0 && ahead < 0 && !node.has(6))
    return bias;
  const Operand lengths = node.has(6) ? Operand(alongDim(node.input(6), 0, 4)) : keys;
  const int64_t past = node.has(4) ? node.input(4).size(2) : 0;
  const Shape shape = {queries, keys};
  return elementwise({node.scope.iota(shape, 0), node.scope.iota(shape, 1), lengths, orZero(bias)},
                     [&](Expr query, Expr key, Expr length, Expr added) {
                       const Expr place = node.has(6) ? query + length - queries : query + past;
                       Expr sees = key < length;
                       if (behind >= 0)
                         sees = sees && place - key <= behind;
                       if (ahead >= 0)
                         sees = sees && key - place <= ahead;
                       return where(sees, added, -infinity);
                     });
}

Values attention(Node &node) {
  const Value query = splitHeads(node, 0, "q_num_heads");
  auto withPast = [&](size_t index) {
    const Value fresh = splitHeads(node, index, "kv_num_heads");
    return node.has(index + 3) ? concat({node.input(index + 3), fresh}, 2) : fresh;
  };
  const Value key = withPast(1);
  const Value value = withPast(2);
  const OptionalValue bias = attentionBias(node, query.size(2), key.size(2));
  const double scale = node.real("scale", 1 / std::sqrt(static_cast<double>(query.size(3))));
  const double cap = node.real("softcap", 0);
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  node.ignore({"softmax_precision"});
  if (cap <= 0 && !node.wants(3))
    return {mergeHeads(node, node.call("scaled_dot_product_attention",
                                       {query, key, value, bias, 0.0, false, scale, true})),
            key, value};

  auto perQuery = [&](Value x) {
    return repeatEach(x, 1, query.size(1) / std::max<int64_t>(x.size(1), 1));
  };
  Values stages = {
      elementwise({multiplyMatrices(query, swapDims(perQuery(key), 2, 3)), scale}, times)};
  stages.push_back(
      cap <= 0 ? stages[0] : elementwise({stages[0]}, [&](Expr e) { return tanh(e / cap) * cap; }));
  stages.push_back(elementwise({stages[1], orZero(bias)}, plus));
  stages.push_back(softmax(stages[2], -1, query.type(), MaskedRows::Zero));
  require(shown >= 0 && shown < std::ssize(stages), "'qk_matmul_output_mode' must be from 0 to 3");
  return {mergeHeads(node, cast(multiplyMatrices(stages[3], perQuery(value)), query.type())), key,
          value, cast(stages[shown], query.type())};
}

Value rotaryEmbedding(Node &node) {
  const Value x = splitHeads(node, 0, "num_heads");
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  const int64_t half = (stated > 0 ? stated : x.size(3)) / 2;
  auto table = [&](size_t index) {
    const Value rows = node.has(3) ? take(node.input(index), 0, node.input(3)) : node.input(index);
    return unsqueeze(slice(rows, -1, 0, half), 1);
  };
  const bool interleaved = node.flag("interleaved");
  const int64_t step = interleaved ? 2 : 1;
  const Operand operands[] = {slice(x, 3, 0, half, step),
                              slice(x, 3, interleaved ? 1 : half, half, step), table(1), table(2)};
  const Values parts = {
      elementwise(x.type(), operands, [](Expr a, Expr b, Expr c, Expr s) { return a * c - b * s; }),
      elementwise(x.type(), operands,
                  [](Expr a, Expr b, Expr c, Expr s) { return a * s + b * c; })};
  const Value turned = mergeDims(stack(parts, interleaved ? 4 : 3), 3, 4);
  return mergeHeads(node, concat({turned, slice(x, 3, 2 * half, x.size(3) - 2 * half)}, 3));
}

/// One direction of a recurrent layer. ONNX orders its gates differently from PyTorch, and has
/// peepholes, clipping and a second form of GRU.
struct Cell {
  Node &node;
  int64_t direction;
  /// The activation functions' names.
  Names functions;
  /// The first is the hidden state.
  Values state;

  Value weight(size_t index) const { return select(node.input(index), 0, direction); }
  Value part(Value gates, int64_t gate) const {
    return slice(gates, -1, gate * state[0].size(-1), state[0].size(-1));
  }
  Value affine(Value x, size_t weightIndex) const {
    const Value matrix = weight(weightIndex);
    const auto start = static_cast<int64_t>(weightIndex - 1) * matrix.size(0);
    return elementwise(
        {project(x, matrix), node.has(3) ? Operand(slice(weight(3), 0, start, matrix.size(0))) : 0},
        plus);
  }
  Expr apply(size_t function, Expr x) const {
    const std::string_view name = functions[function];
    require(name == "Sigmoid" || name == "Tanh" || name == "Relu",
            "only the activations Sigmoid, Tanh and Relu are supported");
    if (name == "Relu")
      return max(x, 0.0);
    return name == "Tanh" ? tanh(x) : sigmoid(x);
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
  return {cell.activate(0, input, cell.affine(cell.state[0], 2))};
}

Values gruStep(const Cell &cell, Value input) {
  const Value hidden = cell.state[0];
  const Value recurrent = cell.affine(hidden, 2);
  const Value update = cell.activate(0, cell.part(input, 0), cell.part(recurrent, 0));
  const Value reset = cell.activate(0, cell.part(input, 1), cell.part(recurrent, 1));
  const Value candidate =
      cell.node.flag("linear_before_reset")
          ? cell.activate(1, cell.part(input, 2), cell.part(recurrent, 2), reset)
          : cell.activate(1, cell.part(input, 2),
                          cell.part(cell.affine(elementwise({hidden, reset}, times), 2), 2));
  return {elementwise({update, candidate, hidden},
                      [](Expr z, Expr fresh, Expr old) { return (1 - z) * fresh + z * old; })};
}

Values lstmStep(const Cell &cell, Value input) {
  enum Gate : uint8_t { Input, Output, Forget, Candidate };
  require(!cell.node.flag("input_forget"), "'input_forget' is not supported");
  const Value gates = elementwise({input, cell.affine(cell.state[0], 2)}, plus);
  auto gate = [&](Gate which, Value memory) {
    return cell.node.has(7)
               ? cell.activate(0, cell.part(gates, which), memory, cell.part(cell.weight(7), which))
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
Value unroll(Cell &cell, Advance advance, Value x, bool backwards) {
  const int64_t steps = x.size(0);
  require(steps > 0 && steps <= maxPieces, "it takes from 1 to {} steps", maxPieces);
  const Value inputs = cell.affine(x, 1);
  Values outputs;
  for (int64_t count = 0; count < steps; ++count) {
    const int64_t time = backwards ? steps - 1 - count : count;
    auto ifRunning = [&](Value fresh, const Operand &otherwise) {
      if (!cell.node.has(4))
        return fresh;
      return elementwise({unsqueeze(cell.node.input(4), 1), fresh, otherwise},
                         [&](Expr length, Expr a, Expr b) { return where(time < length, a, b); });
    };
    const Values next = advance(cell, select(inputs, 0, time));
    outputs.push_back(ifRunning(next[0], 0));
    for (size_t index = 0; index < next.size(); ++index)
      cell.state[index] = ifRunning(next[index], cell.state[index]);
  }
  if (backwards)
    std::ranges::reverse(outputs);
  return stack(outputs, 0);
}

Values recurrent(Node &node, Advance advance, const Names &defaults, size_t stateCount) {
  const bool batchFirst = node.flag("layout");
  auto relayout = [&](Value x) { return batchFirst ? swapDims(x, 0, 1) : x; };
  const Value x = relayout(node.input(0));
  const std::string way = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const Attribute *named = node.attribute("activations");
  node.ignore({"hidden_size", "activation_alpha", "activation_beta"});
  std::vector<Values> byDirection(1 + stateCount);
  for (int64_t direction = 0; direction < (way == "bidirectional" ? 2 : 1); ++direction) {
    Cell cell{node, direction, defaults, {}};
    if (named != nullptr) {
      const int64_t count = std::ssize(defaults);
      require(std::ssize(named->texts) >= count * (direction + 1), "it has too few activations");
      std::copy_n(named->texts.begin() + count * direction, count, cell.functions.begin());
    }
    for (size_t index = 5; index < 5 + stateCount; ++index)
      cell.state.push_back(
          node.has(index) ? cast(select(relayout(node.input(index)), 0, direction), DType::F32)
                          : node.scope.full(DType::F32, {x.size(1), node.input(2).size(2)}, 0));
    byDirection[0].push_back(unroll(cell, advance, x, way == "reverse" || direction == 1));
    for (size_t index = 0; index < stateCount; ++index)
      byDirection[index + 1].push_back(cell.state[index]);
  }
  const Value hidden = cast(stack(byDirection[0], 1), x.type());
  Values results = {batchFirst ? moveDims(hidden, {2}, {0}) : hidden};
  for (const Values &states : std::span(byDirection).subspan(1))
    results.push_back(relayout(cast(stack(states, 0), x.type())));
  return results;
}

} // namespace

void addSequenceLayers(Conversions &table) {
  table["Attention"] = {"scaled_dot_product_attention", attention};
  table["RotaryEmbedding"] = {"rotary_embedding", rotaryEmbedding};
  table["RNN"] = {"rnn_tanh", [](Node &node) { return recurrent(node, rnnStep, {"Tanh"}, 1); }};
  table["GRU"] = {"gru",
                  [](Node &node) { return recurrent(node, gruStep, {"Sigmoid", "Tanh"}, 1); }};
  table["LSTM"] = {
      "lstm", [](Node &node) { return recurrent(node, lstmStep, {"Sigmoid", "Tanh", "Tanh"}, 2); }};
}

} // namespace sn::onnx
