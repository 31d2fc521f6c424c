#include "runtime/Profile/Comparison.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <limits>

namespace sn {
namespace {

double realDistance(double left, double right) {
  if (left == right || (std::isnan(left) && std::isnan(right)))
    return 0;
  double distance = std::abs(left - right);
  return std::isnan(distance) ? std::numeric_limits<double>::infinity() : distance;
}

/// Subtracts before converting, as neighbouring integers above 2^53 are the same double.
double integerDistance(int64_t left, int64_t right) {
  return static_cast<double>(static_cast<uint64_t>(std::max(left, right)) -
                             static_cast<uint64_t>(std::min(left, right)));
}

} // namespace

Comparison compareTensors(const Tensor &actual, const Tensor &expected, double tolerance) {
  assert(actual.shape() == expected.shape());
  assert(computeType(actual.type()) == computeType(expected.type()));
  const bool real = isFloat(expected.type());
  Comparison comparison;
  for (int64_t index = 0, count = expected.elementCount(); index < count; ++index) {
    Scalar got = actual.at(index);
    Scalar want = expected.at(index);
    double error =
        real ? realDistance(got.real, want.real) : integerDistance(got.integer, want.integer);
    if (error > comparison.largestError) {
      comparison.largestError = error;
      comparison.position = index;
    }
    if (real && std::isfinite(want.real))
      comparison.allowedError = std::max(comparison.allowedError, tolerance * std::abs(want.real));
  }
  return comparison;
}

} // namespace sn
