// A length is factored into radices (Cooley and Tukey, 1965), and each radix is one contraction, as
// in a Monarch matrix (Dao et al., ICML 2022). The stages are in Stockham's order, which needs no
// permutation at the end. A length with a large prime factor becomes a convolution of a better one
// (Bluestein, 1970).

#include "lib/Catalog/Dft.h"

#include <cmath>
#include <complex>
#include <map>
#include <numbers>

namespace sn::catalog {
namespace {

constexpr int64_t maxRadix = 128;
/// A stage's twiddles and passes through memory take about as long as this much more radix.
constexpr int64_t costPerStage = 48;
constexpr int64_t partDim = 1;

/// `exp(2 pi i * step / steps)`, with exact zeros.
std::complex<double> rootOfUnity(int64_t step, int64_t steps) {
  step %= steps;
  const std::complex<double> root = std::polar(
      1.0, 2 * std::numbers::pi * static_cast<double>(step) / static_cast<double>(steps));
  return step * 4 % steps == 0 ? std::complex(std::round(root.real()), std::round(root.imag()))
                               : root;
}

/// The cheapest radices, or none if the length has a prime factor that is too large.
Shape radicesOf(int64_t length) {
  const auto costOf = [](const Shape &radices) {
    int64_t cost = 0;
    for (const int64_t radix : radices)
      cost += radix + costPerStage;
    return cost;
  };
  if (length == 1)
    return {1};
  // For each divisor of the length; those that are added on the way are visited in their turn.
  std::map<int64_t, Shape> best = {{1, {}}};
  for (const auto &[product, radices] : best)
    for (int64_t radix = 2; radix <= maxRadix; ++radix) {
      if (length / product % radix != 0)
        continue;
      const Shape longer = joined(radices, {radix});
      Shape &known = best.try_emplace(product * radix, longer).first->second;
      if (costOf(longer) < costOf(known))
        known = longer;
    }
  return best[length];
}

/// `[1, parts, count]`, from a function of the position.
template <typename Function>
Value tabulate(Scope &scope, int64_t count, const Function &entryAt) {
  std::vector<float> entries(2 * count);
  for (int64_t at = 0; at < count; ++at) {
    const std::complex<double> entry = entryAt(at);
    entries[at] = static_cast<float>(entry.real());
    entries[count + at] = static_cast<float>(entry.imag());
  }
  return scope.constant({1, 2, count}, entries);
}

Value multiply(Value z, Value factors) {
  if (z.size(partDim) == 1)
    return elementwise({z, factors}, times);
  return elementwise({z, flip(z, partDim), slice(factors, partDim, 0, 1),
                      slice(factors, partDim, 1, 1), z.scope().iota(z.shape(), partDim)},
                     [](Expr own, Expr other, Expr real, Expr imaginary, Expr part) {
                       const Expr straight = own * real;
                       const Expr crossed = other * imaginary;
                       return where(part < 1, straight - crossed, straight + crossed);
                     });
}

/// The transform as a real matrix, `[dft.parts, dft.bins, parts, points]`.
Value matrixOf(Scope &scope, const Dft &dft, int64_t parts, int64_t points) {
  std::vector<float> entries;
  for (int64_t toPart = 0; toPart < dft.parts; ++toPart)
    for (int64_t bin = 0; bin < dft.bins; ++bin)
      for (int64_t fromPart = 0; fromPart < parts; ++fromPart)
        for (int64_t point = 0; point < points; ++point) {
          const std::complex<double> image = rootOfUnity(dft.sign * bin * point, dft.length) *
                                             (fromPart == 0 ? 1.0 : std::complex(0.0, 1.0));
          entries.push_back(
              static_cast<float>(dft.scale * (toPart == 0 ? image.real() : image.imag())));
        }
  return scope.constant({dft.parts, dft.bins, parts, points}, entries);
}

/// Before a stage, `z` holds a transform of `done` points for each subsequence that takes every
/// `length / done`th point. The stage merges them in sets of its radix.
Value inStages(const Dft &dft, Value z, const Shape &radices) {
  enum Label : int64_t { Signal, FromPart, Point, Subsequence, Known, ToPart, Bin };
  Scope &scope = z.scope();
  z = pad(z, {0}, {roundUp(z.size(2), dft.length / radices[0]) - z.size(2)}, 0);
  for (int64_t done = 1; const int64_t radix : radices) {
    const int64_t merged = done * radix;
    z = splitDim(z, 2, {-1, dft.length / merged, done});
    if (done > 1) {
      const Value twiddles = tabulate(scope, merged, [&](int64_t at) {
        return rootOfUnity(dft.sign * (at / done) * (at % done), merged);
      });
      z = multiply(z, splitDim(twiddles, 2, {radix, 1, done}));
    }
    const Dft stage = merged < dft.length
                          ? Dft{radix, dft.sign, 1, radix, 2}
                          : Dft{radix, dft.sign, dft.scale, ceilDiv(dft.bins, done), dft.parts};
    z = contract(z, {Signal, FromPart, Point, Subsequence, Known},
                 matrixOf(scope, stage, z.size(partDim), z.size(2)), {ToPart, Bin, FromPart, Point},
                 {Signal, ToPart, Subsequence, Bin, Known});
    z = mergeDims(z, 2, 4);
    done = merged;
  }
  return slice(z, 2, 0, dft.bins);
}

/// The least length from `least` on that has no prime factor but 2, 3 and 5.
int64_t smoothLength(int64_t least) {
  for (int64_t length = least;; ++length) {
    int64_t rest = length;
    for (const int64_t prime : {2, 3, 5})
      while (rest % prime == 0)
        rest /= prime;
    if (rest == 1)
      return length;
  }
}

/// By `2 n k = n^2 + k^2 - (k - n)^2`.
Value byConvolution(const Dft &dft, Value z) {
  Scope &scope = z.scope();
  const auto chirp = [&](int64_t at) { return rootOfUnity(dft.sign * at * at, 2 * dft.length); };
  const int64_t length = smoothLength(z.size(2) + dft.bins - 1);
  const Value filter = tabulate(scope, length, [&](int64_t at) {
    return std::conj(chirp(at < dft.bins ? at : length - at));
  });
  const Dft forward{.length = length, .bins = length};
  const Dft back{length, 1, dft.scale / static_cast<double>(length), dft.bins};
  const Value spectrum = forward.of(multiply(z, tabulate(scope, z.size(2), chirp)));
  const Value convolved = back.of(multiply(spectrum, forward.of(filter)));
  return slice(multiply(convolved, tabulate(scope, dft.bins, chirp)), partDim, 0, dft.parts);
}

} // namespace

Value Dft::of(Value z) const {
  if (z.count() == 0)
    return z.scope().full(DType::F32, {z.size(0), parts, bins}, 0);
  const Shape radices = radicesOf(length);
  return radices.empty() ? byConvolution(*this, z) : inStages(*this, z, radices);
}

} // namespace sn::catalog
