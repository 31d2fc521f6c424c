// Times the host kernels on one thread, and the matrix products against OpenBLAS if it was found.
// An argument keeps only the cases whose name contains it.

#include "runtime/Kernels/HostKernel.h"

#include <fmt/core.h>

#ifdef SN_HAVE_OPENBLAS
#include <cblas.h>
#endif

#include <algorithm>
#include <ctime>
#include <functional>

namespace {

using namespace sn;

/// Weights rotate through this much memory, so that they come from DRAM as a model's do.
constexpr int64_t coldBytes = int64_t{128} << 20;

/// The least CPU time of several tries, which other processes disturb the least.
double bestSeconds(const std::function<void()> &work) {
  auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
  };
  double best = 1e9;
  for (int tries = 0; tries < 5; ++tries) {
    const double start = now();
    int runs = 0;
    for (int batch = 1; now() - start < 0.004; runs += batch, batch *= 2)
      for (int run = 0; run < batch; ++run)
        work();
    best = std::min(best, (now() - start) / runs);
  }
  return best;
}

LocalAffine affine(const Shape &coefficients, int64_t offset = 0) {
  LocalAffine result{offset};
  std::ranges::copy(coefficients, result.coefficients.begin());
  return result;
}

/// One kernel and one call of it. The last `reducedLoops` of `sizes` are reduced.
class Case {
public:
  Case(KernelKind kind, const Shape &sizes, size_t reducedLoops) {
    kernel.kind = kind;
    for (size_t loop = 0; loop < sizes.size(); ++loop) {
      kernel.loops.push_back({sizes[loop], sizes[loop], loop + reducedLoops >= sizes.size()});
      call.sizes[loop] = sizes[loop];
    }
  }

  Case &input(const Shape &strides, DType type = DType::F32) {
    kernel.inputs.push_back({.type = type});
    call.inputs.push_back({allocate(strides), affine(strides)});
    return *this;
  }

  /// Only one per case.
  Case &weight(const Shape &strides, DType type = DType::F32) {
    kernel.inputs.push_back({.type = type});
    call.inputs.push_back({nullptr, affine(strides)});
    weightBytes = roundUp(span(strides) * byteWidth(type), 64);
    return *this;
  }

  Case &guard(const Shape &coefficients, int64_t offset, int64_t size) {
    kernel.inputs.back().guards.push_back({.size = size});
    call.inputs.back().guards.push_back(affine(coefficients, offset));
    return *this;
  }

  Case &output(const Shape &strides, DType type = DType::F32) {
    kernel.outputs.push_back({.type = type});
    call.outputs.push_back({allocate(strides), affine(strides)});
    return *this;
  }

  /// Applies these in turn, the binary ones with the next input, or else the first again.
  Case &body(std::initializer_list<Opcode> opcodes) {
    kernel.body.arguments.assign(kernel.inputs.size(), DType::F32);
    int value = 0;
    int next = 0;
    for (const Opcode opcode : opcodes) {
      const int other = operandCount(opcode) == 2 ? ++next % int(kernel.inputs.size()) : 0;
      value = kernel.body.append({opcode, DType::F32, {value, other}});
    }
    kernel.body.results = {value};
    return *this;
  }

  Case &combiner(Opcode opcode) {
    kernel.combiner = {{DType::F32, DType::F32}, {{opcode, DType::F32, {0, 1}}}, {2}};
    kernel.initial = {Scalar()};
    return *this;
  }

  /// Times `work`, which finds a fresh weight in `call` each time.
  double seconds(const std::function<void()> &work) {
    static std::vector<std::byte> cold(coldBytes, someByte);
    static int64_t position = 0;
    return bestSeconds([&] {
      if (weightBytes > 0) {
        position = position + weightBytes > coldBytes ? 0 : position;
        call.inputs.back().base = &cold[position];
        position += weightBytes;
      }
      work();
    });
  }

  double seconds() {
    static Workers workers(1);
    const std::unique_ptr<HostKernel> host = makeHostKernel(kernel);
    return seconds([&] { host->run(call, workers); });
  }

  double iterations() const {
    return static_cast<double>(elementCount(std::span(call.sizes).first(kernel.loops.size())));
  }

  Kernel kernel;
  HostCall call;

private:
  /// Repeated, it is an ordinary number in every float type.
  static constexpr std::byte someByte{0x3C};

  int64_t span(const Shape &strides) const {
    int64_t elements = 1;
    for (size_t loop = 0; loop < strides.size(); ++loop)
      elements += strides[loop] * (call.sizes[loop] - 1);
    return elements;
  }

  std::byte *allocate(const Shape &strides) {
    return arrays.emplace_back(span(strides) * sizeof(float), someByte).data();
  }

  std::vector<std::vector<std::byte>> arrays;
  int64_t weightBytes = 0;
};

std::string_view filter;

void report(std::string_view name, Case &timed, const std::function<void()> &openBlas = {}) {
  if (name.find(filter) == std::string_view::npos)
    return;
  const double seconds = timed.seconds();
  fmt::print("{:<44}{:>10.2f} us", name, seconds * 1e6);
  if (timed.kernel.kind == KernelKind::Contract)
    fmt::print("{:>8.1f} GFLOP/s", 2e-9 * timed.iterations() / seconds);
  else
    fmt::print("{:>8.2f} ns per element", 1e9 * seconds / timed.iterations());
  if (openBlas)
    fmt::print("{:>7.2f}x OpenBLAS's speed", timed.seconds(openBlas) / seconds);
  fmt::print("\n");
}

void linear(int m, int n, int k, bool weightByRows, DType type) {
  Case product(KernelKind::Contract, {m, n, k}, 1);
  product.input({k, 0, 1}, type)
      .weight(weightByRows ? Shape{0, k, 1} : Shape{0, 1, n}, type)
      .output({n, 1, 0});
  std::function<void()> openBlas;
#ifdef SN_HAVE_OPENBLAS
  auto floats = [](const HostOperand &operand) { return reinterpret_cast<float *>(operand.base); };
  if (type == DType::F32)
    openBlas = [&] {
      const HostCall &call = product.call;
      cblas_sgemm(CblasRowMajor, CblasNoTrans, weightByRows ? CblasTrans : CblasNoTrans, m, n, k, 1,
                  floats(call.inputs[0]), k, floats(call.inputs[1]), weightByRows ? k : n, 0,
                  floats(call.outputs[0]), n);
    };
#endif
  report(
      fmt::format("linear {}x{}x{} {} {}", m, n, k, weightByRows ? "[N,K]" : "[K,N]", nameOf(type)),
      product, openBlas);
}

void convolution(int64_t groups, int64_t from, int64_t to, int64_t side, int64_t taps,
                 int64_t stride) {
  const int64_t out = side / stride;
  const int64_t plane = side * side;
  const int64_t window = taps * taps;
  report(fmt::format("conv {}x{}/{} {}x({}->{}) on 4x{}x{}", taps, taps, stride, groups, from, to,
                     side, side),
         Case(KernelKind::Contract, {4, groups, to, out, out, from, taps, taps}, 3)
             .input({groups * from * plane, from * plane, 0, stride * side, stride, plane, side, 1})
             .guard({0, 0, 0, stride, 0, 0, 1, 0}, -taps / 2, side)
             .guard({0, 0, 0, 0, stride, 0, 0, 1}, -taps / 2, side)
             .weight({0, to * from * window, from * window, 0, 0, window, taps, 1})
             .output({groups * to * out * out, to * out * out, out * out, out, 1}));
}

void contractions() {
  for (const auto [m, n, k] : {std::array{512, 768, 768},
                               {512, 768, 3072},
                               {128, 3072, 768},
                               {32, 3072, 768},
                               {32, 768, 3072},
                               {8, 3072, 768},
                               {1, 3072, 768}})
    for (const bool weightByRows : {true, false})
      for (const DType type : {DType::F32, DType::BF16})
        linear(m, n, k, weightByRows, type);
  report("attention scores 12x128x128x64", Case(KernelKind::Contract, {12, 128, 128, 64}, 1)
                                               .input({64, 768, 0, 1})
                                               .input({64, 0, 768, 1})
                                               .output({16384, 128, 1}));
  report("attention values 12x128x64x128", Case(KernelKind::Contract, {12, 128, 64, 128}, 1)
                                               .input({16384, 128, 0, 1})
                                               .input({64, 0, 1, 768})
                                               .output({64, 768, 1}));
  convolution(1, 3, 64, 224, 7, 2);
  convolution(1, 64, 64, 56, 3, 1);
  convolution(1, 64, 256, 56, 1, 1);
  convolution(1, 256, 256, 28, 3, 2);
  convolution(1, 1024, 256, 14, 1, 1);
  convolution(1, 512, 512, 7, 3, 1);
  convolution(144, 1, 1, 56, 3, 1);
  convolution(576, 1, 1, 14, 3, 1);
}

/// A softmax's maximum and sum in one pass: the combiner rescales both sums to the larger maximum.
void coupledReduction() {
  Case softmax(KernelKind::Reduce, {768, 128}, 1);
  softmax.input({128, 1}).output({1}).output({1});
  softmax.kernel.body = {{DType::F32}, {{.constant = Scalar::ofReal(1)}}, {0, 1}};
  softmax.kernel.initial = {Scalar::ofReal(-1e30F), Scalar()};
  ScalarProgram &combiner = softmax.kernel.combiner;
  combiner.arguments.assign(4, DType::F32);
  auto apply = [&](Opcode opcode, int first, int second = 0) {
    return combiner.append({opcode, DType::F32, {first, second}});
  };
  const int peak = apply(Opcode::Max, 0, 2);
  auto rescaled = [&](int own) {
    return apply(Opcode::Mul, own + 1, apply(Opcode::Exp, apply(Opcode::Sub, own, peak)));
  };
  combiner.results = {peak, apply(Opcode::Add, rescaled(0), rescaled(2))};
  report("reduce maximum and sum of exp, rows of 128", softmax);
}

void mapsAndReductions() {
  using enum Opcode;
  const Shape rows = {768, 1};
  auto map = [](const Shape &sizes) { return Case(KernelKind::Map, sizes, 0); };
  for (const Opcode opcode : {Add, Max, Exp, Erf, Tanh, Log, Rsqrt})
    report(fmt::format("map {}", nameOf(opcode)),
           map({128, 768}).input(rows).body({opcode}).output(rows));
  report("map add bfloat16",
         map({128, 768}).input(rows, DType::BF16).body({Add}).output(rows, DType::BF16));
  report("map add, 256 elements", map({4, 64}).input(rows).input(rows).body({Add}).output(rows));
  report("map scale and shift, rows of 49",
         map({2048, 49}).input({49, 1}).input({1}).input({1}).body({Mul, Add}).output({49, 1}));
  report("load transposed", Case(KernelKind::Load, {512, 768}, 0).input({1, 512}).output(rows));
  for (const Opcode opcode : {Add, Max})
    report(fmt::format("reduce {}, rows of 128", nameOf(opcode)),
           Case(KernelKind::Reduce, {768, 128}, 1)
               .input({128, 1})
               .body({})
               .combiner(opcode)
               .output({1}));
  report(
      "reduce add, columns",
      Case(KernelKind::Reduce, {768, 128}, 1).input({1, 768}).body({}).combiner(Add).output({1}));
  report("reduce max pool 3x3/2", Case(KernelKind::Reduce, {64, 56, 56, 3, 3}, 2)
                                      .input({12544, 224, 2, 112, 1})
                                      .guard({0, 2, 0, 1, 0}, -1, 112)
                                      .guard({0, 0, 2, 0, 1}, -1, 112)
                                      .body({})
                                      .combiner(Max)
                                      .output({3136, 56, 1}));
}

} // namespace

int main(int argc, char **argv) {
  filter = argc > 1 ? argv[1] : "";
#ifdef SN_HAVE_OPENBLAS
  fmt::print("OpenBLAS uses its {} kernels\n", openblas_get_corename());
#endif
  contractions();
  mapsAndReductions();
  coupledReduction();
}
