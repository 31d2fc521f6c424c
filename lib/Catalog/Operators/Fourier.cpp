// Fourier transforms, and their windows and frequencies.

#include "lib/Catalog/Dft.h"
#include "lib/Catalog/Table.h"
#include "lib/Catalog/Windows.h"

#include <cmath>
#include <numbers>

namespace sn::catalog {
namespace {

using std::numbers::pi;

/// Its last dimension has the real and the imaginary part, or only the real one.
struct Signal {
  Value parts;

  int64_t rank() const { return parts.rank() - 1; }
  int64_t size(int64_t dim) const { return parts.size(wrapDim(dim, rank())); }
};

Signal realSignal(Value x) { return {unsqueeze(cast(x, realType(x.type())), -1)}; }
Signal complexSignal(Value pairs) { return {pairs}; }

enum class Direction : bool { Forward, Inverse };
/// Which side of a transform holds only the frequencies up to Nyquist's. The other side is real.
enum class Half : uint8_t { Neither, Result, Operand };

/// Along one dimension, which is cut or padded with zeros to suit `length`.
Signal transformDim(Signal x, int64_t dim, int64_t length, Direction direction, Half half,
                    double scale) {
  require(length > 0 && length <= maxDftLength, "a transform can have from 1 to {} points, not {}",
          maxDftLength, length);
  const int64_t bins = length / 2 + 1;
  const int64_t points = std::min(x.size(dim), half == Half::Operand ? bins : length);
  const Shape places = {x.rank(), wrapDim(dim, x.rank())};
  Value z = slice(moveDims(x.parts, places, {-2, -1}), -1, 0, points);
  // A bin of a half spectrum also stands for its mirror image, unless it is its own.
  if (half == Half::Operand)
    z = elementwise(
        {z, elementwise({z.scope().arange(points)},
                        [&](Expr bin) { return where(bin == 0 || bin * 2 == length, 1.0, 2.0); })},
        times);
  const Dft dft{length, direction == Direction::Forward ? -1 : 1, scale,
                half == Half::Result ? bins : length, half == Half::Operand ? 1 : 2};
  const Shape others = sizesOf(z, 0, z.rank() - 2);
  z = dft.of(reshape(z, {elementCount(others), z.size(-2), points}));
  return {moveDims(reshape(z, joined(others, {dft.parts, dft.bins})), {-2, -1}, places)};
}

/// PyTorch's `fft_norm_mode`.
enum Scaling : int64_t { Unscaled, ByRoot, ByLength };

/// `half` is about the last of `dims`. A length of -1, or none, is the one that fits the signal.
Value transform(Signal x, const Shape &dims, Shape lengths, Direction direction, Half half,
                int64_t scaling) {
  if (lengths.empty())
    lengths.assign(dims.size(), -1);
  require(!dims.empty() && lengths.size() == dims.size(), "it needs a length per dimension");
  const DType type = x.parts.type();
  require(x.rank() > 0, "it needs at least one dimension");
  Shape order = dimRange(0, std::ssize(dims));
  // A real signal is halved first, and a half spectrum becomes real last.
  if (half == Half::Result)
    std::swap(order.front(), order.back());
  for (int64_t index : order) {
    const Half own = index + 1 == std::ssize(dims) ? half : Half::Neither;
    const int64_t size = x.size(dims[index]);
    const int64_t fitting = own == Half::Operand ? 2 * (size - 1) : size;
    const int64_t length = lengths[index] == -1 ? fitting : lengths[index];
    x = transformDim(x, dims[index], length, direction, own,
                     std::pow(static_cast<double>(length), -0.5 * static_cast<double>(scaling)));
  }
  return cast(half == Half::Operand ? squeeze(x.parts, {-1}) : x.parts, type).copy();
}

int64_t scalingOf(const std::optional<std::string> &norm, Direction direction) {
  if (norm == "ortho")
    return ByRoot;
  require(!norm || norm == "forward" || norm == "backward",
          "the norm must be 'forward', 'backward' or 'ortho'");
  return (norm == "forward") == (direction == Direction::Forward) ? ByLength : Unscaled;
}

/// The forms of `torch.fft` for one, two and any dimensions.
void addTransform(Table &table, const std::string &name, Signal (*read)(Value), Direction direction,
                  Half half) {
  auto over = [=](std::optional<int64_t> defaultRank) {
    return [=](Value operand, const Shape &lengths, Shape dims,
               const std::optional<std::string> &norm) {
      const Signal x = read(operand);
      if (dims.empty())
        dims = dimRange(-defaultRank.value_or(lengths.empty() ? x.rank() : std::ssize(lengths)), 0);
      return transform(x, dims, lengths, direction, half, scalingOf(norm, direction));
    };
  };
  table.add(name + "(self, n=None, dim=None, norm=None)", over(1));
  table.add(name + "2(self, s=None, dim=None, norm=None)", over(2));
  table.add(name + "n(self, s=None, dim=None, norm=None)", over({}));
}

/// The window function of a short-time transform, in the middle of a frame of this `length`.
Value centredTaper(Value x, const OptionalValue &taper, std::optional<int64_t> taperLength,
                   int64_t length) {
  const Value bell = taper ? *taper : x.scope().full(x.type(), {taperLength.value_or(length)}, 1);
  const int64_t margin = length - bell.count();
  return pad(bell, {margin / 2}, {margin - margin / 2}, 0);
}

/// `torch.stft` has centred the signal already. Complex or not, the result holds pairs.
Value shortTimeTransform(Value x, int64_t length, std::optional<int64_t> hop,
                         std::optional<int64_t> taperLength, const OptionalValue &taper,
                         bool normalized, std::optional<bool> onesided,
                         std::optional<bool> /*returnComplex*/, std::optional<bool> alignToTaper) {
  require(!alignToTaper.value_or(false), "align_to_window is not supported");
  const Value frames = window(x, -1, length, hop.value_or(length / 4));
  const Value tapered =
      elementwise(x.type(), {frames, centredTaper(x, taper, taperLength, length)}, times);
  return transform(realSignal(swapDims(tapered, -2, -1)), {-2}, {}, Direction::Forward,
                   onesided.value_or(true) ? Half::Result : Half::Neither,
                   normalized ? ByRoot : Unscaled);
}

/// Adds up the tapered frames, and divides by what the squared tapers add up to.
Value inverseShortTimeTransform(Value pairs, int64_t length, std::optional<int64_t> hop,
                                std::optional<int64_t> taperLength, OptionalValue taper,
                                bool centred, bool normalized, std::optional<bool> /*onesided*/,
                                std::optional<int64_t> samples, bool returnComplex) {
  require(!returnComplex, "it supports only real signals");
  const Value frames = swapDims(transform(complexSignal(pairs), {-2}, {length}, Direction::Inverse,
                                          Half::Operand, normalized ? ByRoot : ByLength),
                                -2, -1);
  const Value bell =
      centredTaper(frames, taper ? select(*taper, -1, 0) : taper, taperLength, length);
  const Windows windows =
      Windows::of(1, {length}, {hop.value_or(length / 4)}, {centred ? length / 2 : 0}, {1});
  const Shape size = {
      samples.value_or((frames.size(-2) - 1) * windows.stride[0] + length - 2 * windows.low[0])};
  const Value squares = broadcast(elementwise({bell}, square), {frames.size(-2), length});
  return elementwise(
      pairs.type(),
      {windows.accumulate(elementwise({frames, bell}, times), size),
       windows.accumulate(squares, size)},
      [](Expr total, Expr weight) { return where(weight == 0, 0.0, total / weight); });
}

auto frequencies(bool half) {
  return [half](Scope &scope, int64_t length, double spacing, std::optional<DType> type) {
    return elementwise(type.value_or(DType::F32), {scope.arange(half ? length / 2 + 1 : length)},
                       [&](Expr bin) {
                         return (half ? bin : where(bin * 2 < length, bin, bin - length)) *
                                (1 / (static_cast<double>(length) * spacing));
                       });
  };
}

auto shifting(Direction direction) {
  return [direction](Value x, const Shape &dims) {
    for (int64_t dim : dims.empty() ? dimRange(0, x.rank()) : dims) {
      const int64_t cut = (x.size(dim) + (direction == Direction::Forward ? 1 : 0)) / 2;
      x = rotateLeft(x, dim, cut);
    }
    return x;
  };
}

/// `a - b cos(t) + c cos(2 t)`, for `t` from 0 to one turn.
Value cosineWindow(Scope &scope, int64_t length, bool periodic, std::optional<DType> type, double a,
                   double b, double c) {
  if (length == 1)
    return scope.full(type.value_or(DType::F32), {1}, 1);
  return elementwise(type.value_or(DType::F32), {scope.arange(length)}, [&](Expr index) {
    const Expr angle = index * (2 * pi / (static_cast<double>(length) - (periodic ? 0 : 1)));
    const Expr bell = a - cos(angle) * b;
    return c == 0 ? bell : bell + cos(angle * 2) * c;
  });
}

Value triangularWindow(Scope &scope, int64_t length, bool periodic, std::optional<DType> type) {
  if (length == 1)
    return scope.full(type.value_or(DType::F32), {1}, 1);
  return elementwise(type.value_or(DType::F32), {scope.arange(length)}, [&](Expr index) {
    const Expr rise = index * (2 / (static_cast<double>(length) - (periodic ? 0 : 1)));
    return min(rise, 2 - rise);
  });
}

} // namespace

void addFourier(Table &table) {
  using enum Direction;
  for (const auto &[prefix, read] : {std::pair("", &realSignal), {"complex::", &complexSignal}}) {
    addTransform(table, fmt::format("{}fft_fft", prefix), read, Forward, Half::Neither);
    addTransform(table, fmt::format("{}fft_ifft", prefix), read, Inverse, Half::Neither);
    addTransform(table, fmt::format("{}fft_irfft", prefix), read, Inverse, Half::Operand);
  }
  addTransform(table, "fft_rfft", realSignal, Forward, Half::Result);
  table.add("_fft_r2c(self, dim, normalization, onesided)",
            [](Value x, const Shape &dims, int64_t scaling, bool onesided) {
              return transform(realSignal(x), dims, {}, Forward,
                               onesided ? Half::Result : Half::Neither, scaling);
            });
  table.add("complex::_fft_c2c(self, dim, normalization, forward)",
            [](Value z, const Shape &dims, int64_t scaling, bool forward) {
              return transform(complexSignal(z), dims, {}, forward ? Forward : Inverse,
                               Half::Neither, scaling);
            });
  table.add("complex::_fft_c2r(self, dim, normalization, last_dim_size)",
            [](Value z, const Shape &dims, int64_t scaling, int64_t length) {
              const Shape fitting(std::max<size_t>(dims.size(), 1) - 1, -1);
              return transform(complexSignal(z), dims, joined(fitting, {length}), Inverse,
                               Half::Operand, scaling);
            });
  table.add("stft(self, n_fft, hop_length=None, win_length=None, window=None, normalized=False, "
            "onesided=None, return_complex=None, align_to_window=None)",
            shortTimeTransform);
  table.add(
      "complex::istft(self, n_fft, hop_length=None, win_length=None, window=None, center=True, "
      "normalized=False, onesided=None, length=None, return_complex=False)",
      inverseShortTimeTransform);

  table.add("fft_fftfreq(n, d=1, dtype=None)", frequencies(false));
  table.add("fft_rfftfreq(n, d=1, dtype=None)", frequencies(true));
  table.add("fft_fftshift(self, dim=None)", shifting(Forward));
  table.add("fft_ifftshift(self, dim=None)", shifting(Inverse));
  table.add("bartlett_window(window_length, periodic=True, dtype=None)", triangularWindow);
  table.add("hann_window(window_length, periodic=True, dtype=None)",
            [](Scope &scope, int64_t length, bool periodic, std::optional<DType> type) {
              return cosineWindow(scope, length, periodic, type, 0.5, 0.5, 0);
            });
  table.add("hamming_window(window_length, periodic=True, dtype=None, alpha=0.54, beta=0.46)",
            [](Scope &scope, int64_t length, bool periodic, std::optional<DType> type, double a,
               double b) { return cosineWindow(scope, length, periodic, type, a, b, 0); });
  table.add("blackman_window(window_length, periodic=True, dtype=None)",
            [](Scope &scope, int64_t length, bool periodic, std::optional<DType> type) {
              return cosineWindow(scope, length, periodic, type, 0.42, 0.5, 0.08);
            });
}

} // namespace sn::catalog
