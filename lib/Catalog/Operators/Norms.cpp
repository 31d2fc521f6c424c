// Normalisation layers, and distances.

#include "lib/Catalog/Table.h"

namespace sn::catalog {
namespace {

/// Statistics keep the reduced dimensions, with size 1.
struct Moments {
  Value mean;
  Value centered;
  /// The sum of the squares of `centered`.
  Value squares;
  double count;

  Value inverseDeviation(double eps) const {
    return elementwise({squares}, [&](Expr e) { return rsqrt(e / count + eps); });
  }
};

/// Two passes, since `E[x^2] - E[x]^2` cancels far from zero.
Moments momentsOf(Value x, const Shape &dims) {
  const Value center = mean(x, dims, Keep::Yes);
  const Value centered = elementwise({x, center}, minus);
  return {center, centered, sum(elementwise({centered}, square), dims, Keep::Yes),
          static_cast<double>(countOver(x, dims))};
}

Value affine(DType type, Value x, Value scale, const OptionalValue &weight,
             const OptionalValue &bias) {
  return elementwise(
      type, {x, scale, orOne(weight), orZero(bias)},
      [](Expr e, Expr factor, Expr gain, Expr shift) { return e * factor * gain + shift; });
}

Shape lastDims(Value x, const Shape &sizes) {
  return dimRange(x.rank() - std::ssize(sizes), x.rank());
}

/// Also gives the mean and the inverse deviation.
Values layerNorm(Value x, const Shape &sizes, const OptionalValue &weight,
                 const OptionalValue &bias, double eps) {
  const Moments moments = momentsOf(x, lastDims(x, sizes));
  const Value scale = moments.inverseDeviation(eps);
  return {affine(x.type(), moments.centered, scale, weight, bias), moments.mean, scale};
}

Value rmsNorm(Value x, const Shape &sizes, const OptionalValue &weight, std::optional<double> eps) {
  // The default is the epsilon of the type that PyTorch computes in.
  const double guard = eps.value_or(x.type() == DType::F64 ? 0x1p-52 : 0x1p-23);
  const Value power = mean(elementwise({x}, square), lastDims(x, sizes), Keep::Yes);
  return affine(x.type(), x, elementwise({power}, [&](Expr e) { return rsqrt(e + guard); }), weight,
                {});
}

OptionalValue perChannel(const OptionalValue &vector, int64_t rank) {
  return vector ? OptionalValue(alongDim(*vector, 1, rank)) : std::nullopt;
}

/// Also gives the mean and the inverse deviation.
Values groupNorm(Value x, int64_t groups, const OptionalValue &weight, const OptionalValue &bias,
                 double eps) {
  const Value grouped = splitDim(x, 1, {groups, -1});
  auto byGroup = [&](const OptionalValue &vector) {
    return vector ? OptionalValue(splitDim(*perChannel(vector, x.rank()), 1, {groups, -1}))
                  : vector;
  };
  const Moments moments = momentsOf(grouped, dimRange(2, grouped.rank()));
  const Value scale = moments.inverseDeviation(eps);
  const Value factor = elementwise({scale, orOne(byGroup(weight))}, times);
  const Value result = affine(x.type(), moments.centered, factor, {}, byGroup(bias));
  const Shape perGroup = {x.size(0), groups};
  return {reshape(result, x.shape()), reshape(moments.mean, perGroup), reshape(scale, perGroup)};
}

/// What batch and instance norms share. All four tensors are vectors over the channels.
struct ChannelNorm {
  OptionalValue weight;
  OptionalValue bias;
  OptionalValue runningMean;
  OptionalValue runningVariance;
  double momentum = 0;
  double eps = 0;

  Value withRunningStatistics(Value x) const {
    require(runningMean && runningVariance, "it needs running statistics in evaluation mode");
    const Value scale =
        elementwise({*runningVariance, orOne(weight)},
                    [&](Expr variance, Expr gain) { return rsqrt(variance + eps) * gain; });
    const Value shift =
        elementwise({orZero(bias), *runningMean, scale},
                    [](Expr offset, Expr mid, Expr factor) { return offset - mid * factor; });
    return affine(x.type(), x, alongDim(scale, 1, x.rank()), {}, perChannel(shift, x.rank()));
  }

  Value withOwnStatistics(Value x, const Shape &dims) const {
    const Moments moments = momentsOf(x, dims);
    if (runningMean)
      track(*runningMean, moments.mean, 1);
    if (runningVariance)
      track(*runningVariance, moments.squares, moments.count - 1);
    const Value factor =
        elementwise({moments.inverseDeviation(eps), orOne(perChannel(weight, x.rank()))}, times);
    return affine(x.type(), moments.centered, factor, {}, perChannel(bias, x.rank()));
  }

  /// Moves `running` towards `statistic / divisor`, averaged over the instances.
  void track(Value running, Value statistic, double divisor) const {
    const Value observed = flatten(mean(statistic, {0}, Keep::No));
    running.scope().update(
        running, elementwise(running.type(), {running, observed}, [&](Expr old, Expr now) {
          return old * (1 - momentum) + now * (momentum / divisor);
        }));
  }
};

auto channelNorm(bool overBatch) {
  return [overBatch](Value x, const OptionalValue &weight, const OptionalValue &bias,
                     const OptionalValue &runningMean, const OptionalValue &runningVariance,
                     bool training, double momentum, double eps) {
    const ChannelNorm norm{weight, bias, runningMean, runningVariance, momentum, eps};
    if (x.count() == 0)
      return x;
    if (!training)
      return norm.withRunningStatistics(x);
    return norm.withOwnStatistics(x, joined(overBatch ? Shape{0} : Shape{}, dimRange(2, x.rank())));
  };
}

Value weightNorm(Value direction, Value length, int64_t dim) {
  Shape dims = dimRange(0, direction.rank());
  // -1 stands for the whole tensor.
  if (dim != -1)
    std::erase(dims, direction.dim(dim));
  const Value scale = elementwise({length, vectorNorm(direction, 2, dims, Keep::Yes)}, over);
  return elementwise(direction.type(), {direction, scale}, times);
}

Value cosineSimilarity(Value a, Value b, int64_t dim, double eps) {
  const Shape shape = broadcastShapes(a.shape(), b.shape());
  auto unit = [&](Value x) {
    x = broadcast(x, shape);
    return elementwise({x, vectorNorm(x, 2, {dim}, Keep::Yes)},
                       [&](Expr e, Expr length) { return e / max(length, eps); });
  };
  return cast(sum(elementwise({unit(a), unit(b)}, times), {dim}), promote({a, b}));
}

Value pairwiseDistance(Value a, Value b, double order, double eps, Keep keep) {
  const Value gap = elementwise({a, b}, [&](Expr x, Expr y) { return x - y + eps; });
  return cast(vectorNorm(gap, order, {-1}, keep), promote({a, b}));
}

} // namespace

void addNorms(Table &table) {
  table.add("layer_norm(input, normalized_shape, weight=None, bias=None, eps=1e-5)",
            [](Value x, const Shape &sizes, const OptionalValue &weight, const OptionalValue &bias,
               double eps) { return layerNorm(x, sizes, weight, bias, eps).front(); });
  table.add("native_layer_norm(input, normalized_shape, weight, bias, eps)", layerNorm);
  table.add("rms_norm(input, normalized_shape, weight=None, eps=None)", rmsNorm);
  table.add("group_norm(input, num_groups, weight=None, bias=None, eps=1e-5)",
            [](Value x, int64_t groups, const OptionalValue &weight, const OptionalValue &bias,
               double eps) { return groupNorm(x, groups, weight, bias, eps).front(); });
  table.add("native_group_norm(input, weight, bias, N, C, HxW, group, eps)",
            [](Value x, const OptionalValue &weight, const OptionalValue &bias, int64_t, int64_t,
               int64_t, int64_t groups,
               double eps) { return groupNorm(x, groups, weight, bias, eps); });
  table.add(
      "batch_norm|native_batch_norm|_native_batch_norm_legit|_native_batch_norm_legit_no_training("
      "input, weight, bias, running_mean=None, running_var=None, training=False, momentum, eps)",
      channelNorm(true));
  table.add("instance_norm(input, weight, bias, running_mean, running_var, use_input_stats, "
            "momentum, eps)",
            channelNorm(false));
  table.add("_weight_norm(v, g, dim=0)", weightNorm);

  table.add("cosine_similarity(x1, x2, dim=1, eps=1e-8)", cosineSimilarity);
  table.add("pairwise_distance(x1, x2, p=2, eps=1e-6, keepdim=False)", pairwiseDistance);
  table.add("cdist|_cdist_forward(x1, x2, p=2, compute_mode=None)",
            [](Value a, Value b, double order, std::optional<int64_t> /*computeMode*/) {
              return pairwiseDistance(unsqueeze(a, -2), unsqueeze(b, -3), order, -0.0, Keep::No);
            });
}

} // namespace sn::catalog
