#include "lib/Catalog/Table.h"

namespace sn::catalog {
namespace {

/// PyTorch's `at::Reduction`.
enum LossReduction : int64_t { None, Mean, Sum };

/// A mean divides by `weight`, which by default is the number of terms.
Value reduceLoss(Value terms, int64_t reduction, DType type,
                 const std::optional<Operand> &weight = {}) {
  if (reduction == None)
    return cast(terms, type);
  require(reduction == Mean || reduction == Sum, "the reduction must be none, mean or sum");
  return elementwise(
      type, {sumAll(terms), reduction == Sum ? Operand(1) : weight.value_or(terms.count())}, over);
}

/// An operator of a prediction, a target, the reduction and any further scalars.
template <typename... Scalars>
auto pointwiseLoss(Expr (*term)(Expr, Expr, Scalars...)) {
  return [term](Value x, Value target, int64_t reduction, Scalars... scalars) {
    const Value terms =
        elementwise({x, target}, [&](Expr e, Expr wanted) { return term(e, wanted, scalars...); });
    return reduceLoss(terms, reduction, promote({x, target}));
  };
}

Expr squaredError(Expr x, Expr target) { return square(x - target); }
Expr absoluteError(Expr x, Expr target) { return abs(x - target); }
Expr softMargin(Expr x, Expr target) { return -logSigmoid(x * target); }

Expr huber(Expr x, Expr target, double delta) {
  const Expr error = absoluteError(x, target);
  return where(error < delta, square(error) * 0.5, (error - delta / 2) * delta);
}

Expr smoothL1(Expr x, Expr target, double beta) {
  return beta == 0 ? absoluteError(x, target) : huber(x, target, beta) / beta;
}

Expr divergence(Expr x, Expr target, bool logTarget) {
  return logTarget ? exp(target) * (target - x) : xLogY(target, target) - target * x;
}

Value binaryCrossEntropy(Value x, Value target, const OptionalValue &weight, int64_t reduction) {
  // PyTorch cuts the logarithms off here, to keep the loss finite.
  constexpr double leastLog = -100;
  const Value terms = elementwise({x, target, orOne(weight)}, [](Expr p, Expr y, Expr scale) {
    return ((y - 1) * max(log1p(-p), leastLog) - y * max(log(p), leastLog)) * scale;
  });
  return reduceLoss(terms, reduction, x.type());
}

Value binaryCrossEntropyWithLogits(Value x, Value target, const OptionalValue &weight,
                                   const OptionalValue &positiveWeight, int64_t reduction) {
  const Value terms = elementwise({x, target, orOne(weight), orOne(positiveWeight)},
                                  [&](Expr logit, Expr y, Expr scale, Expr positive) {
                                    const Expr emphasis =
                                        positiveWeight ? (positive - 1) * y + 1 : Expr(1);
                                    return ((1 - y) * logit - logSigmoid(logit) * emphasis) * scale;
                                  });
  return reduceLoss(terms, reduction, target.type());
}

int64_t classDimOf(Value x) { return x.rank() > 1 ? 1 : 0; }

/// The sum over the classes of `values`, each times its class's weight.
Value sumOverClasses(Value values, const OptionalValue &weight) {
  const int64_t dim = classDimOf(values);
  return sum(weight ? elementwise({values, alongDim(*weight, dim, values.rank())}, times) : values,
             {dim});
}

Value negativeLogLikelihood(Value logs, Value target, const OptionalValue &weight,
                            int64_t reduction, int64_t ignored, double smoothing, DType type) {
  const int64_t dim = classDimOf(logs);
  if (logs.rank() == 1)
    target = reshape(target, {});
  const Value label = elementwise({target}, [&](Expr e) { return where(e == ignored, 0, e); });
  const Operand classWeight = weight ? Operand(gather(*weight, {label})) : Operand(1.0);
  const Value picked = squeeze(takeAlong(logs, dim, unsqueeze(label, dim)), {dim});
  const Operand spread = smoothing == 0 ? Operand(0) : Operand(sumOverClasses(logs, weight));
  const double share = smoothing / static_cast<double>(logs.size(dim));
  const Value terms = elementwise(
      {target, picked, classWeight, spread}, [&](Expr e, Expr own, Expr scale, Expr all) {
        const Expr likelihood = own * scale * (1 - smoothing);
        return where(e == ignored, 0.0, -(smoothing == 0 ? likelihood : likelihood + all * share));
      });
  if (reduction != Mean)
    return reduceLoss(terms, reduction, type);
  const Value weights = elementwise(
      {target, classWeight}, [&](Expr e, Expr scale) { return where(e == ignored, 0.0, scale); });
  return reduceLoss(terms, reduction, type, sumAll(weights));
}

Value crossEntropy(Value x, Value target, const OptionalValue &weight, int64_t reduction,
                   int64_t ignored, double smoothing) {
  const Value logs = logSoftmax(x, classDimOf(x));
  if (!isFloat(target.type()))
    return negativeLogLikelihood(logs, target, weight, reduction, ignored, smoothing, x.type());
  const double share = smoothing / static_cast<double>(x.size(classDimOf(x)));
  const Value terms = elementwise(
      {logs, target}, [&](Expr e, Expr p) { return -e * (p * (1 - smoothing) + share); });
  return reduceLoss(sumOverClasses(terms, weight), reduction, promote({x, target}));
}

} // namespace

void addLosses(Table &table) {
  table.add("mse_loss(self, target, reduction=1)", pointwiseLoss(squaredError));
  table.add("l1_loss(self, target, reduction=1)", pointwiseLoss(absoluteError));
  table.add("smooth_l1_loss(self, target, reduction=1, beta=1)", pointwiseLoss(smoothL1));
  table.add("huber_loss(self, target, reduction=1, delta=1)", pointwiseLoss(huber));
  table.add("soft_margin_loss(self, target, reduction=1)", pointwiseLoss(softMargin));
  table.add("kl_div(self, target, reduction=1, log_target=False)", pointwiseLoss(divergence));
  table.add("binary_cross_entropy(self, target, weight=None, reduction=1)", binaryCrossEntropy);
  table.add(
      "binary_cross_entropy_with_logits(self, target, weight=None, pos_weight=None, reduction=1)",
      binaryCrossEntropyWithLogits);
  table.add(
      "nll_loss|nll_loss2d|nll_loss_nd(self, target, weight=None, reduction=1, ignore_index=-100)",
      [](Value logs, Value target, const OptionalValue &weight, int64_t reduction,
         int64_t ignored) {
        return negativeLogLikelihood(logs, target, weight, reduction, ignored, 0, logs.type());
      });
  table.add("cross_entropy_loss(self, target, weight=None, reduction=1, ignore_index=-100, "
            "label_smoothing=0)",
            crossEntropy);
}

} // namespace sn::catalog
