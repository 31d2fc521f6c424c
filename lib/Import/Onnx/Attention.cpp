// Attention and rotary embeddings.

#include "lib/Import/Onnx/Step.h"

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
  enum Input : uint8_t { Mask = 3, PastKeys, KeyCounts = 6 };
  OptionalValue bias = node.optionalInput(Mask);
  if (bias && bias->type() == DType::Bool)
    bias = elementwise({*bias}, [](Expr keeps) { return where(keeps, 0.0, -infinity); });
  if (bias)
    bias = pad(*bias, {0}, {std::max<int64_t>(keys - bias->size(-1), 0)}, -infinity);
  const int64_t behind = node.integer("left_window_size", -1);
  const int64_t window = node.integer("right_window_size", -1);
  const int64_t ahead = node.flag("is_causal") ? 0 : window;
  if (behind < 0 && ahead < 0 && !node.has(KeyCounts))
    return bias;
  const Operand lengths =
      node.has(KeyCounts) ? Operand(alongDim(node.input(KeyCounts), 0, 4)) : keys;
  const int64_t past = node.has(PastKeys) ? node.input(PastKeys).size(2) : 0;
  const Shape shape = {queries, keys};
  return elementwise({node.scope.iota(shape, 0), node.scope.iota(shape, 1), lengths, orZero(bias)},
                     [&](Expr query, Expr key, Expr length, Expr added) {
                       const Expr place =
                           node.has(KeyCounts) ? query + length - queries : query + past;
                       Expr sees = key < length;
                       if (behind >= 0)
                         sees = sees && place - key <= behind;
                       if (ahead >= 0)
                         sees = sees && key - place <= ahead;
                       return where(sees, added, -infinity);
                     });
}

/// Gives each head of `queries` its own head of `x`.
Value perQuery(Value x, Value queries) {
  return repeatEach(x, 1, queries.size(1) / std::max<int64_t>(x.size(1), 1));
}

double scaleFor(Node &node, Value query) {
  return node.real("scale", 1 / std::sqrt(static_cast<double>(query.size(3))));
}

Value scoresOf(Value query, Value key, double scale) {
  return elementwise({multiplyMatrices(query, swapDims(perQuery(key, query), 2, 3)), scale}, times);
}

Value mix(Value weights, Value value) {
  return cast(multiplyMatrices(weights, perQuery(value, weights)), value.type());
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
  const double scale = scaleFor(node, query);
  const double cap = node.real("softcap", 0);
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  node.ignore({"softmax_precision"});
  if (cap <= 0 && !node.wants(3))
    return {mergeHeads(node, node.call("scaled_dot_product_attention",
                                       {query, key, value, bias, 0.0, false, scale, true})),
            key, value};

  Values stages = {scoresOf(query, key, scale)};
  stages.push_back(
      cap <= 0 ? stages[0] : elementwise({stages[0]}, [&](Expr e) { return tanh(e / cap) * cap; }));
  stages.push_back(elementwise({stages[1], orZero(bias)}, plus));
  stages.push_back(softmax(stages[2], -1, query.type(), MaskedRows::Zero));
  require(shown >= 0 && shown < std::ssize(stages), "'qk_matmul_output_mode' must be from 0 to 3");
  return {mergeHeads(node, cast(mix(stages[3], value), query.type())), key, value,
          cast(stages[shown], query.type())};
}

/// The node's graphs may change the scores before the softmax and after it.
Items flexAttention(const Step &step) {
  static const Conversion score = {"matmul", [](Node &node) {
                                     const Value query = node.input(0);
                                     node.ignore({"score_mod", "prob_mod"});
                                     const int64_t stated = node.integer("softmax_precision", 0);
                                     const DType wide = computeType(query.type());
                                     return cast(
                                         scoresOf(query, node.input(1), scaleFor(node, query)),
                                         stated == 0 ? wide : typeOfCode(stated));
                                   }};
  static const Conversion weigh = {"matmul",
                                   [](Node &node) { return mix(node.input(0), node.input(1)); }};
  auto modify = [&](std::string_view graph, const Items &scores) {
    return step.attribute(graph) == nullptr ? scores : step.enter(graph, scores, 1);
  };
  const Items scores = step.apply(score, {step.input(0), step.input(1)}, step.operation.attributes);
  const Items weights = modify("prob_mod", step.derive("Softmax", modify("score_mod", scores)));
  return step.apply(weigh, {weights.front(), step.input(2)});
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

} // namespace

void addAttention(Conversions &table) {
  table["Attention"] = {"scaled_dot_product_attention", attention};
  table["RotaryEmbedding"] = {"rotary_embedding", rotaryEmbedding};
}

void addFlexAttention(Resolvers &table) { table["ai.onnx.preview::FlexAttention"] = flexAttention; }

} // namespace sn::onnx
