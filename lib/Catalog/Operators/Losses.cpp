#include "lib/Catalog/Table.h"

#include <numbers>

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

Value hingeEmbedding(Value x, Value target, double margin, int64_t reduction) {
  const Value terms = elementwise({x, target}, [&](Expr e, Expr y) {
    return where(y != 1, max(margin - e, 0), 0.0) + where(y != -1, e, 0.0);
  });
  return reduceLoss(terms, reduction, x.type());
}

Value marginRanking(Value a, Value b, Value target, double margin, int64_t reduction) {
  const Value terms = elementwise(
      {a, b, target}, [&](Expr p, Expr q, Expr y) { return max(margin - y * (p - q), 0); });
  return reduceLoss(terms, reduction, promote({a, b, target}));
}

Value cosineEmbedding(Value a, Value b, Value target, double margin, int64_t reduction) {
  constexpr double eps = 1e-12;
  auto dot = [](Value p, Value q) { return sum(elementwise({p, q}, times), {-1}); };
  const Value terms = elementwise(
      {dot(a, b), dot(a, a), dot(b, b), target}, [&](Expr both, Expr p, Expr q, Expr y) {
        const Expr cosine = both / sqrt((p + eps) * (q + eps));
        return where(y == 1, 1 - cosine, where(y == -1, max(cosine - margin, 0), 0.0));
      });
  return reduceLoss(terms, reduction, promote({a, b}));
}

Value tripletMargin(Value anchor, Value positive, Value negative, double margin, double order,
                    double eps, bool swap, int64_t reduction) {
  auto distance = [&](Value a, Value b) {
    return vectorNorm(elementwise({a, b}, [&](Expr p, Expr q) { return p - q + eps; }), order, {-1},
                      Keep::No);
  };
  Value far = distance(anchor, negative);
  if (swap)
    far = elementwise({far, distance(positive, negative)}, min);
  const Value terms = elementwise({distance(anchor, positive), far},
                                  [&](Expr p, Expr q) { return max(p - q + margin, 0); });
  return reduceLoss(terms, reduction, promote({anchor, positive, negative}));
}

Value poisson(Value x, Value target, bool logInput, bool full, double eps, int64_t reduction) {
  const Value terms = elementwise({x, target}, [&](Expr e, Expr y) {
    const Expr term = logInput ? exp(e) - y * e : e - y * log(e + eps);
    if (!full)
      return term;
    const Expr stirling = y * log(y) - y + log(y * (2 * std::numbers::pi)) * 0.5;
    return term + where(y > 1, stirling, 0.0);
  });
  return reduceLoss(terms, reduction, promote({x, target}));
}

Value binaryCrossEntropy(Value x, Value target, const OptionalValue &weight, int64_t reduction) {
  // PyTorch cuts the logarithms off here, to keep the loss finite.
  constexpr double leastLog = -100;
  checkAll(
      elementwise({x, target}, [](Expr p, Expr y) { return isProbability(p) && isProbability(y); }),
      "an input or a target is not from 0 to 1");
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
  // A gather would need all of `logs` in off-chip memory, and its gradient as much again.
  Scope &scope = logs.scope();
  const Value picked =
      sum(elementwise({logs, scope.iota(logs.shape(), dim), unsqueeze(label, dim)},
                      [](Expr e, Expr each, Expr wanted) { return where(each == wanted, e, 0.0); }),
          {dim});
  // This gather is what refuses a label that is no class.
  const Value classWeight =
      gather(weight ? *weight : scope.full(DType::F32, {logs.size(dim)}, 1), {label});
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

Value multiMargin(Value x, Value target, double power, double margin, const OptionalValue &weight,
                  int64_t reduction) {
  const Value scores = atLeast2d(x);
  const Value label = reshape(target, {scores.size(0), 1});
  const Value hinges =
      elementwise({scores, takeAlong(scores, 1, label), label, x.scope().arange(scores.size(1))},
                  [&](Expr e, Expr own, Expr wanted, Expr each) {
                    return where(each == wanted, 0.0, pow(max(e - own + margin, 0), power));
                  });
  const Value terms = elementwise(
      {mean(hinges, {1}, Keep::Yes), weight ? Operand(gather(*weight, {label})) : Operand(1)},
      times);
  return reduceLoss(reshape(terms, x.rank() == 2 ? Shape{x.size(0)} : Shape{}), reduction,
                    x.type());
}

} // namespace

void addLosses(Table &table) {
  table.add("mse_loss(self, target, reduction=1)", pointwiseLoss(squaredError));
  table.add("l1_loss(self, target, reduction=1)", pointwiseLoss(absoluteError));
  table.add("smooth_l1_loss(self, target, reduction=1, beta=1)", pointwiseLoss(smoothL1));
  table.add("huber_loss(self, target, reduction=1, delta=1)", pointwiseLoss(huber));
  table.add("soft_margin_loss(self, target, reduction=1)", pointwiseLoss(softMargin));
  table.add("kl_div(self, target, reduction=1, log_target=False)", pointwiseLoss(divergence));
  table.add("hinge_embedding_loss(self, target, margin=1, reduction=1)", hingeEmbedding);
  table.add("margin_ranking_loss(input1, input2, target, margin=0, reduction=1)", marginRanking);
  table.add("cosine_embedding_loss(input1, input2, target, margin=0, reduction=1)",
            cosineEmbedding);
  table.add("triplet_margin_loss(anchor, positive, negative, margin=1, p=2, eps=1e-6, swap=False, "
            "reduction=1)",
            tripletMargin);
  table.add("multi_margin_loss(self, target, p=1, margin=1, weight=None, reduction=1)",
            multiMargin);
  table.add("poisson_nll_loss(input, target, log_input, full, eps, reduction)", poisson);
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
