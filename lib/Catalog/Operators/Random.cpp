// Operators that draw random numbers. The distributions are PyTorch's, but not the sequences.

#include "lib/Catalog/Table.h"

#include <cmath>
#include <numbers>

namespace sn::catalog {
namespace {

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
  const Operand chances = probability.value_or(x);
  checkEach(asTensor(x.scope(), chances, DType::F32), isProbability,
            "a probability is not from 0 to 1");
  return elementwise(x.type(), {x.scope().random(x.shape()), chances},
                     [](Expr draw, Expr chance) { return draw < chance; });
}

Value normalAround(Scope &scope, Operand center, Operand deviation,
                   const std::optional<Shape> &size, OptionalType dtype) {
  const DType type = dtype.value_or(realType(promote({center, deviation})));
  checkEach(
      asTensor(scope, deviation, DType::F32), [](Expr e) { return e >= 0; },
      "a standard deviation is negative or NaN");
  Shape shape = size.value_or(Shape());
  for (const Operand &operand : {center, deviation})
    shape = operand.tensor() != nullptr ? broadcastShapes(shape, operand.tensor()->shape()) : shape;
  return elementwise(type, {normal(scope, shape, DType::F32, 0, 1), center, deviation},
                     [](Expr draw, Expr mid, Expr scale) { return draw * scale + mid; });
}

/// Never 0, so that its logarithm is finite.
Value exponential(Scope &scope, const Shape &shape, DType type, double rate) {
  return elementwise(type, {scope.random(shape)},
                     [&](Expr draw) { return max(-log1p(-draw), 0x1p-25) / rate; });
}

/// The positions that would sort the last dimension.
Value orderOf(Value keys) {
  Scope &scope = keys.scope();
  if (keys.count() == 0 || keys.size(-1) == 1)
    return scope.full(DType::I64, keys.shape(), 0);
  return scope.wrap(scope.builder().sort(keys.tensor(), keys.dim(-1), false)[1]);
}

/// A race of exponential clocks: the first to ring is drawn in proportion to its rate.
Value multinomial(Value weights, int64_t count, bool replacement) {
  Scope &scope = weights.scope();
  const Value valid =
      elementwise({weights}, [](Expr e) { return where(e >= 0 && e < infinity, e, notANumber); });
  checkEach(
      sum(valid, {-1}), [](Expr total) { return total > 0; },
      "a weight is negative, infinite or NaN, or a row has only zeros");
  const Value rates = replacement ? repeatEach(unsqueeze(weights, -2), -2, count) : weights;
  const Value rings = elementwise({exponential(scope, rates.shape(), DType::F32, 1), rates}, over);
  if (!replacement)
    return slice(orderOf(rings), -1, 0, count);
  return extremeWithPosition(rings, scope.arange(rates.size(-1)), {-1}, Reduction::Min,
                             Keep::No)[1];
}

Value randomRelu(Value x, double low, double high, bool training) {
  const Operand slope = training ? Operand(uniform(x.scope(), x.shape(), DType::F32, low, high))
                                 : Operand((low + high) / 2);
  return elementwise(x.type(), {x, slope},
                     [](Expr e, Expr factor) { return where(e > 0, e, e * factor); });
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

Shape elementShape(Value x) { return x.shape(); }
Shape channelShape(Value x) { return joined(sizesOf(x, 0, 2), Shape(x.rank() - 2, 1)); }

/// Dropped elements take SELU's least value, and an affine map restores the mean and the variance.
Value alphaDropout(Value x, double probability, const Shape &maskShape) {
  require(probability >= 0 && probability <= 1, "the probability {} is not from 0 to 1",
          probability);
  constexpr double least = -1.7580993408473766;
  const double variance = (1 + least * least * probability) * (1 - probability);
  const double scale = probability == 1 ? 0 : 1 / std::sqrt(variance);
  return elementwise(x.type(), {x, x.scope().random(maskShape)}, [&](Expr e, Expr draw) {
    return (where(draw < probability, least, e) - least * probability) * scale;
  });
}

void addDropout(Table &table, std::string_view name, Value (*drop)(Value, double, const Shape &),
                Shape (*maskShape)(Value)) {
  auto function = [=](Value x, double probability, bool training) {
    return training && probability != 0 ? drop(x, probability, maskShape(x)) : x;
  };
  // In evaluation mode it returns its argument itself.
  const Traits traits = {.aliasing = Aliasing::IfStridesAllow,
                         .drawsIf = std::vector<std::string>{"train", "p"}};
  table.add(fmt::format("{}(input, p, train)", name), function, traits);
  // The in-place form calls its argument `self`.
  table.add(fmt::format("{}_(self, p, train)", name), function, traits);
}

Values dropoutWithMask(Value x, double probability, std::optional<bool> training) {
  const Value ones = x.scope().full(realComputeType(x.type()), x.shape(), 1);
  const Value scale = dropout(ones, training.value_or(true) ? probability : 0, x.shape());
  return {elementwise(x.type(), {x, scale}, times), cast(scale, DType::Bool)};
}

} // namespace

void addRandom(Table &table) {
  addDropout(table, "dropout", dropout, elementShape);
  addDropout(table, "feature_dropout", dropout, channelShape);
  addDropout(table, "alpha_dropout", alphaDropout, elementShape);
  addDropout(table, "feature_alpha_dropout", alphaDropout, channelShape);
  table.add("native_dropout(input, p, train)", dropoutWithMask, draws({"train", "p"}));
  table.add("rrelu(self, lower=0.125, upper=0.3333333333333333, training=False)", randomRelu,
            draws({"training"}));

  addSampler(table, "rand", "uniform(self, from=0, to=1)", uniform);
  addSampler(table, "randn", "normal_|normal_functional(self, mean=0, std=1)", normal);
  table.add(
      "randint(low=0, high, size, dtype=None)",
      [](Scope &scope, int64_t low, int64_t high, const Shape &shape, OptionalType type) {
        return integers(scope, shape, type.value_or(DType::I64), low, high);
      },
      draws());
  table.add(
      "randint_like(self, low=0, high, dtype=None)",
      [](Value x, int64_t low, int64_t high, OptionalType type) {
        return integers(x.scope(), x.shape(), type.value_or(x.type()), low, high);
      },
      draws());
  table.add(
      "randperm(n, dtype=None)",
      [](Scope &scope, int64_t count, OptionalType type) {
        const Value keys = integers(scope, {count}, DType::I64, 0, int64_t{1} << 32);
        return cast(orderOf(keys), type.value_or(DType::I64));
      },
      draws());
  table.add("normal(mean, std=1, size=None, dtype=None)", normalAround, draws());
  table.add(
      "exponential(self, lambd=1)",
      [](Value x, double rate) { return exponential(x.scope(), x.shape(), x.type(), rate); },
      draws());
  table.add("multinomial(self, num_samples, replacement=False)", multinomial, draws());
  table.add("bernoulli(self, p=None)", bernoulli, draws());
  table.add("bernoulli.float(self, p=0.5)", bernoulli, draws());
}

} // namespace sn::catalog
