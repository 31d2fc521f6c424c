#include "lib/Catalog/Table.h"

#include <numbers>

namespace sn::catalog {
namespace {

/// An operator of one tensor, which keeps its type, and of any number of scalars.
template <typename... Scalars>
auto activation(Expr (*function)(Expr, Scalars...)) {
  return [function](Value x, Scalars... scalars) {
    return elementwise(x.type(), {x}, [&](Expr e) { return function(e, scalars...); });
  };
}

/// The limit is rounded first, so that a BF16 0.1 is within a limit of 0.1.
auto shrinking(Expr (*function)(Expr, double)) {
  return [function](Value x, Number limit) {
    return activation(function)(x, limit.as(realType(x.type())).real);
  };
}

Expr relu(Expr x) { return max(x, 0); }
Expr relu6(Expr x) { return clamp(x, 0, 6); }
Expr leakyRelu(Expr x, Expr slope) { return where(x > 0, x, x * slope); }
Expr hardSigmoid(Expr x) { return relu6(x + 3) / 6; }
Expr hardSwish(Expr x) { return x * hardSigmoid(x); }
Expr hardTanh(Expr x, Number low, Number high) {
  return clamp(x, Expr(low).to(x.type()), Expr(high).to(x.type()));
}
Expr hardShrink(Expr x, double limit) { return where(abs(x) <= limit, 0, x); }
Expr softShrink(Expr x, double limit) { return x - clamp(x, -limit, limit); }
Expr silu(Expr x) { return x / (1 + exp(-x)); }
Expr mish(Expr x) { return x * tanh(log1p(exp(x))); }

Expr threshold(Expr x, Number limit, Number value) {
  return where(x <= limit, Expr(value).to(x.type()), x);
}

Expr elu(Expr x, double alpha, double scale, double inputScale) {
  return where(x > 0, x * scale, expm1(x * inputScale) * (alpha * scale));
}

Expr celu(Expr x, double alpha) { return elu(x, alpha, 1, 1 / alpha); }

/// The constants of Klambauer et al., "Self-Normalizing Neural Networks".
Expr selu(Expr x) { return elu(x, 1.6732632423543772, 1.0507009873554805, 1); }

Expr softplus(Expr x, double beta, double linearFrom) {
  const Expr scaled = x * beta;
  return where(scaled > linearFrom, x, log1p(exp(scaled)) / beta);
}

/// Both forms are from Hendrycks and Gimpel, "Gaussian Error Linear Units".
Value gelu(Value input, const std::string &approximate) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  require(approximate == "none" || approximate == "tanh", "'approximate' must be 'none' or 'tanh'");
  return elementwise(input.type(), {input}, [&](Expr x) {
    const Expr gate = approximate == "none"
                          ? erf(x * (1 / sqrt2))
                          : tanh((x + pow(x, 3) * 0.044715) * (sqrt2 * inv_sqrtpi));
    return x * 0.5 * (1 + gate);
  });
}

Value prelu(Value x, Value weight) {
  const Value slope = x.rank() < 2 ? reshape(weight, {}) : alongDim(weight, 1, x.rank());
  return elementwise(x.type(), {x, slope}, leakyRelu);
}

Value glu(Value x, int64_t dim) {
  const int64_t half = x.size(dim) / 2;
  return elementwise(x.type(), {slice(x, dim, 0, half), slice(x, dim, half, half)},
                     [](Expr value, Expr gate) { return value * sigmoid(gate); });
}

auto softmaxWith(MaskedRows maskedRows) {
  return [maskedRows](Value x, int64_t dim, std::optional<DType> dtype) {
    const DType type = dtype.value_or(x.type());
    return softmax(cast(x, type), dim, type, maskedRows);
  };
}

} // namespace

void addActivations(Table &table) {
  table.add("relu(self)", activation(relu));
  table.add("relu6(self)", activation(relu6));
  table.add("leaky_relu(self, negative_slope=0.01)",
            [](Value x, double slope) { return elementwise(x.type(), {x, slope}, leakyRelu); });
  table.add("prelu(self, weight)", prelu);
  table.add("threshold(self, threshold, value)", activation(threshold));
  table.add("hardtanh(self, min_val=-1, max_val=1)", activation(hardTanh));
  table.add("hardsigmoid(self)", activation(hardSigmoid));
  table.add("hardswish(self)", activation(hardSwish));
  table.add("hardshrink(self, lambd=0.5)", shrinking(hardShrink));
  table.add("softshrink(self, lambd=0.5)", shrinking(softShrink));
  table.add("elu(self, alpha=1, scale=1, input_scale=1)", activation(elu));
  table.add("celu(self, alpha=1)", activation(celu));
  table.add("selu(self)", activation(selu));
  table.add("gelu(self, approximate='none')", gelu);
  table.add("silu(self)", activation(silu));
  table.add("mish(self)", activation(mish));
  table.add("softplus(self, beta=1, threshold=20)", activation(softplus));
  table.add("log_sigmoid(self)", activation(logSigmoid));
  table.add("glu(self, dim=-1)", glu);

  table.add("softmax|special_softmax(self, dim, dtype=None)", softmaxWith(MaskedRows::Nan));
  table.add("_safe_softmax(self, dim, dtype=None)", softmaxWith(MaskedRows::Zero));
  table.add("_softmax(self, dim, half_to_float)", [](Value x, int64_t dim, bool widen) {
    return softmax(x, dim, widen ? DType::F32 : x.type(), MaskedRows::Nan);
  });
  table.add("log_softmax|special_log_softmax(self, dim, dtype=None)",
            [](Value x, int64_t dim, std::optional<DType> dtype) {
              const DType type = dtype.value_or(x.type());
              return logSoftmax(cast(x, type), dim, type);
            });
  table.add("_log_softmax(self, dim, half_to_float)", [](Value x, int64_t dim, bool widen) {
    return logSoftmax(x, dim, widen ? DType::F32 : x.type());
  });
}

} // namespace sn::catalog
