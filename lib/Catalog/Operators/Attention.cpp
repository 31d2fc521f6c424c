#include "lib/Catalog/Table.h"

#include <algorithm>
#include <cmath>

namespace sn::catalog {
namespace {

Value maskScores(Value scores, double scale, const OptionalValue &mask, bool causal) {
  scores = elementwise({scores, orZero(mask)}, [&](Expr score, Expr bias) {
    return bias.type() == DType::Bool ? where(bias, score * scale, -infinity)
                                      : score * scale + bias;
  });
  if (!causal)
    return scores;
  Scope &scope = scores.scope();
  const Value queries = scope.iota(scores.shape(), scores.dim(-2));
  const Value keys = scope.iota(scores.shape(), scores.dim(-1));
  return elementwise({scores, queries, keys}, [](Expr score, Expr query, Expr key) {
    return where(key <= query, score, -infinity);
  });
}

Value attention(Value query, Value key, Value value, OptionalValue mask, double dropProbability,
                bool causal, std::optional<double> scale, bool groupedQueries) {
  // Each group of query heads gets a dimension of its own, along which keys and values broadcast.
  const bool grouped =
      groupedQueries && (key.size(-3) != query.size(-3) || value.size(-3) != query.size(-3));
  if (grouped) {
    if (key.size(-3) != value.size(-3))
      for (Value *shared : {&key, &value})
        *shared = repeatEach(*shared, -3, query.size(-3) / std::max<int64_t>(shared->size(-3), 1));
    const int64_t groups = key.size(-3);
    query = splitDim(query, -3, {groups, -1});
    if (mask && mask->rank() >= 3)
      mask = splitDim(*mask, -3, {mask->size(-3) == 1 ? 1 : groups, -1});
  }

  const int64_t rank = query.rank();
  const int64_t batchRank = std::max({rank - (grouped ? 1 : 0), key.rank(), value.rank()}) - 2;
  enum Label : int64_t { Group = maxRank, Query, Key, Feature };
  const Shape rows = grouped ? Shape{Group, Query} : Shape{Query};
  auto labels = [&](int64_t ofRank, const Shape &last) {
    return joined(dimRange(batchRank - (ofRank - std::ssize(last)), batchRank), last);
  };
  const Shape scoreLabels = joined(dimRange(0, batchRank), joined(rows, {Key}));
  const Shape resultLabels = joined(dimRange(0, batchRank), joined(rows, {Feature}));

  const Value scores = contract(query, labels(rank, joined(rows, {Feature})), key,
                                labels(key.rank(), {Key, Feature}), scoreLabels);
  const double factor = scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
  const Value weights = softmax(maskScores(scores, factor, mask, causal), -1, value.type(),
                                mask ? MaskedRows::Zero : MaskedRows::Nan);
  const Value mixed = contract(dropout(weights, dropProbability, weights.shape()), scoreLabels,
                               value, labels(value.rank(), {Key, Feature}), resultLabels);
  const Value result = cast(mixed, query.type());
  return grouped ? mergeDims(result, -4, -3) : result;
}

} // namespace

void addAttention(Table &table) {
  table.add("scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0, "
            "is_causal=False, scale=None, enable_gqa=False)",
            attention, draws({"dropout_p"}));
}

} // namespace sn::catalog
