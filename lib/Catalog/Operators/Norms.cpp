// Normalisation layers.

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

  /// Also gives the mean, the inverse deviation, and the next value of each running statistic.
  Values withOwnStatistics(Value x, const Shape &dims) const {
    const Moments moments = momentsOf(x, dims);
    const Value scale = moments.inverseDeviation(eps);
    const Value factor = elementwise({scale, orOne(perChannel(weight, x.rank()))}, times);
    Values results = {affine(x.type(), moments.centered, factor, {}, perChannel(bias, x.rank())),
                      flatten(moments.mean), flatten(scale)};
    if (runningMean)
      results.push_back(track(*runningMean, moments.mean, 1));
    if (runningVariance)
      results.push_back(track(*runningVariance, moments.squares, moments.count - 1));
    return results;
  }

  /// `running`, moved towards `statistic / divisor` as averaged over the instances.
  Value track(Value running, Value statistic, double divisor) const {
    const Value observed = flatten(mean(statistic, {0}, Keep::No));
    return elementwise(running.type(), {running, observed}, [&](Expr old, Expr now) {
      return old * (1 - momentum) + now * (momentum / divisor);
    });
  }
};

/// How many of `withOwnStatistics`' results an operator gives. Short of all, it updates the running
/// statistics in place.
enum Results : size_t { Output = 1, AndMoments = 3, AndRunningStatistics = 5 };

auto channelNorm(bool overBatch, Results count) {
  return [=](Value x, const OptionalValue &weight, const OptionalValue &bias,
             const OptionalValue &runningMean, const OptionalValue &runningVariance, bool training,
             double momentum, double eps) {
    const ChannelNorm norm{weight, bias, runningMean, runningVariance, momentum, eps};
    if (x.count() == 0)
      return Values{x};
    if (!training) {
      const Value output = norm.withRunningStatistics(x);
      const Value none = x.scope().full(x.type(), {0}, 0);
      const Values results{output, none, none, *runningMean, *runningVariance};
      return Values(results.begin(), results.begin() + count);
    }
    Values results =
        norm.withOwnStatistics(x, joined(overBatch ? Shape{0} : Shape{}, dimRange(2, x.rank())));
    if (count == AndRunningStatistics)
      return results;
    for (size_t next = AndMoments; const OptionalValue &running : {runningMean, runningVariance})
      if (running)
        x.scope().update(*running, results[next++]);
    return Values(results.begin(), results.begin() + count);
  };
}

/// The gradients of the input, the weight and the bias. The statistics are over `normalized`, and
/// the weight is the same along `shared`.
Values normBackward(Value g, Value x, Value center, Value scale, const OptionalValue &weight,
                    const Shape &normalized, const Shape &shared) {
  const Value unit = elementwise({x, center, scale},
                                 [](Expr e, Expr mid, Expr factor) { return (e - mid) * factor; });
  const Value ofUnit = elementwise({g, orOne(weight)}, times);
  const Value along = mean(elementwise({ofUnit, unit}, times), normalized, Keep::Yes);
  const Value rest =
      elementwise({ofUnit, mean(ofUnit, normalized, Keep::Yes), unit, along},
                  [](Expr e, Expr mid, Expr u, Expr part) { return e - mid - u * part; });
  const DType type = weight.value_or(x).type();
  return {elementwise(x.type(), {rest, scale}, times),
          cast(sum(elementwise({g, unit}, times), shared), type), cast(sum(g, shared), type)};
}

Values layerNormBackward(Value g, Value x, const Shape &sizes, Value center, Value scale,
                         const OptionalValue &weight, const OptionalValue & /*bias*/,
                         const Shape & /*wanted*/) {
  return normBackward(g, x, center, scale, weight, lastDims(x, sizes),
                      dimRange(0, x.rank() - std::ssize(sizes)));
}

Values groupNormBackward(Value g, Value x, Value center, Value scale, const OptionalValue &weight,
                         int64_t batch, int64_t /*channels*/, int64_t pixels, int64_t groups,
                         const Shape & /*wanted*/) {
  const Shape shape = {batch, groups, splitDim(x, 1, {groups, -1}).size(2), pixels};
  const Shape perGroup = {batch, groups, 1, 1};
  const Values all = normBackward(
      reshape(g, shape), reshape(x, shape), reshape(center, perGroup), reshape(scale, perGroup),
      weight ? OptionalValue(reshape(*weight, {groups, shape[2], 1})) : weight, {2, 3}, {0, 3});
  return {reshape(all[0], x.shape()), flatten(all[1]), flatten(all[2])};
}

Value weightNorm(Value direction, Value length, int64_t dim) {
  Shape dims = dimRange(0, direction.rank());
  // -1 stands for the whole tensor.
  if (dim != -1)
    std::erase(dims, direction.dim(dim));
  const Value scale = elementwise({length, vectorNorm(direction, 2, dims, Keep::Yes)}, over);
  return elementwise(direction.type(), {direction, scale}, times);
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
  const std::string batch =
      "(input, weight, bias, running_mean=None, running_var=None, training=False, momentum, eps)";
  table.add("batch_norm" + batch, channelNorm(true, Output));
  table.add("native_batch_norm|_native_batch_norm_legit|_native_batch_norm_legit_no_training" +
                batch,
            channelNorm(true, AndMoments));
  table.add("_native_batch_norm_legit_functional" + batch, channelNorm(true, AndRunningStatistics));
  table.add("instance_norm(input, weight, bias, running_mean, running_var, use_input_stats, "
            "momentum, eps)",
            channelNorm(false, Output));
  table.add("_weight_norm(v, g, dim=0)", weightNorm);
  table.add("native_layer_norm_backward(grad_out, input, normalized_shape, mean, rstd, weight, "
            "bias, output_mask)",
            layerNormBackward);
  table.add("native_group_norm_backward(grad_out, input, mean, rstd, weight, N, C, HxW, group, "
            "output_mask)",
            groupNormBackward);
}

} // namespace sn::catalog
