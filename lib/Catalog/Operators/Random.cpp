// Operators that draw random numbers. The distributions are PyTorch's, but not the sequences.

#include "lib/Catalog/Table.h"

#include <numbers>

namespace sn::catalog {
namespace {

using OptionalType = std::optional<DType>;
using Sampler = Value (*)(Scope &, const Shape &, DType, double, double);

Value uniform(Scope &scope, const Shape &shape, DType type, double low, double high) {
  return elementwise(type, {scope.random(shape)}, [&](Expr draw) {
    const Expr value = draw * (high - low) + low;
    // Rounding must not reach the upper end.
    return where(value.roundedTo(type) < high, value, low);
  });
}

/// By the Box-Muller transform.
Value normal(Scope &scope, const Shape &shape, DType type, double center, double deviation) {
  return elementwise(
      type, {scope.random(shape), scope.random(shape)}, [&](Expr radius, Expr angle) {
        return sqrt(log1p(-radius) * -2.0) * cos(angle * (2 * std::numbers::pi)) * deviation +
               center;
      });
}

Value integers(Scope &scope, const Shape &shape, DType type, int64_t low, int64_t high) {
  // A draw has 24 bits, and two keep the bias of the remainder under 2^-16.
  constexpr int drawBits = 24;
  const double range = static_cast<double>(high) - static_cast<double>(low);
  require(range > 0 && range <= 0x1p32, "the range must hold from 1 to 2^32 integers");
  return elementwise(type, {scope.random(shape), scope.random(shape)}, [&](Expr upper, Expr lower) {
    auto bits = [](Expr draw) { return (draw * (1 << drawBits)).to(DType::I64); };
    return ((bits(upper) << drawBits) | bits(lower)) % (high - low) + low;
  });
}

Value bernoulli(Value x, const std::optional<Operand> &probability) {
  return elementwise(x.type(), {x.scope().random(x.shape()), probability.value_or(x)},
                     [](Expr draw, Expr chance) { return draw < chance; });
}

void addSampler(Table &table, std::string_view name, std::string_view inPlaceSchema,
                Sampler sample) {
  table.add(
      fmt::format("{}(size, dtype=None)", name),
      [sample](Scope &scope, const Shape &shape, OptionalType type) {
        return sample(scope, shape, type.value_or(DType::F32), 0, 1);
      },
      draws());
  table.add(
      fmt::format("{}_like(self, dtype=None)", name),
      [sample](Value x, OptionalType type) {
        return sample(x.scope(), x.shape(), type.value_or(x.type()), 0, 1);
      },
      draws());
  table.add(
      inPlaceSchema,
      [sample](Value x, double a, double b) {
        return sample(x.scope(), x.shape(), x.type(), a, b);
      },
      draws());
}

/// Drops whole channels.
Value featureDropout(Value x, double probability, bool training) {
  return training ? dropout(x, probability, joined(sizesOf(x, 0, 2), Shape(x.rank() - 2, 1))) : x;
}

Values dropoutWithMask(Value x, double probability, std::optional<bool> training) {
  const Value ones = x.scope().full(DType::F32, x.shape(), 1);
  const Value scale = dropout(ones, training.value_or(true) ? probability : 0, x.shape());
  return {elementwise(x.type(), {x, scale}, times), cast(scale, DType::Bool)};
}

} // namespace

void addRandom(Table &table) {
  // In evaluation mode these return their argument itself.
  const Traits dropping = {.aliasing = Aliasing::IfStridesAllow,
                           .drawsIf = std::vector<std::string>{"train", "p"}};
  auto plainDropout = [](Value x, double probability, bool training) {
    return dropout(x, training ? probability : 0, x.shape());
  };
  table.add("dropout(input, p, train)", plainDropout, dropping);
  table.add("feature_dropout(input, p, train)", featureDropout, dropping);
  // The in-place forms call their argument `self`.
  table.add("dropout_(self, p, train)", plainDropout, dropping);
  table.add("feature_dropout_(self, p, train)", featureDropout, dropping);
  table.add("native_dropout(input, p, train)", dropoutWithMask, draws({"train", "p"}));
  table.add(
      "alpha_dropout|feature_alpha_dropout(input, p, train)",
      [](Value x, double probability, bool training) {
        require(!training || probability == 0, "it is supported only in evaluation mode");
        return x;
      },
      viewIfStridesAllow());

  addSampler(table, "rand", "uniform(self, from=0, to=1)", uniform);
  addSampler(table, "randn", "normal(self, mean=0, std=1)", normal);
  table.add(
      "randint(low=0, high, size, dtype=None)",
      [](Scope &scope, int64_t low, int64_t high, const Shape &shape, OptionalType type) {
        return integers(scope, shape, type.value_or(DType::I64), low, high);
      },
      draws());
  table.add("bernoulli(self, p=None)", bernoulli, draws());
  table.add("bernoulli.float(self, p=0.5)", bernoulli, draws());
}

} // namespace sn::catalog
