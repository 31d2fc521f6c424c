// A concatenation or a triangular mask selects by comparing counters and constants. On a box where
// that comparison cannot change, only the chosen side needs to be read and computed.

#include "runtime/Kernels/Arithmetic.h"
#include "runtime/Kernels/KernelKinds.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>
#include <utility>

namespace sn::kernels {
namespace {

/// Cutting a smaller box costs more than computing both sides.
constexpr int64_t leastVolumeToCut = 256;

/// A box that a diagonal crosses is halved down to this volume.
constexpr int64_t leastVolumeToHalve = 32 * 1024;

/// So many elements stay in a core's own cache.
constexpr int64_t cachedVolume = 192 * 1024;
/// The parts of a longer run of the output share few cache lines.
constexpr int64_t shortRun = 256;
/// Those of one up to this length fill no vectors.
constexpr int64_t shreddedRun = 16;

/// A constant plus a multiple of each of the kernel's counters.
struct CounterSum {
  int64_t constant = 0;
  Shape factors;

  /// A counter stays within 2^56, so such a sum cannot overflow.
  bool isSmall() const {
    int64_t weight = 0;
    for (const int64_t factor : factors)
      weight += std::abs(factor);
    return weight <= 8 && constant > -(int64_t{1} << 58) && constant < int64_t{1} << 58;
  }

  CounterSum plus(int64_t factor, const CounterSum &other) const {
    CounterSum sum{constant + factor * other.constant, factors};
    for (size_t counter = 0; counter < factors.size(); ++counter)
      sum.factors[counter] += factor * other.factors[counter];
    return sum;
  }
};

/// The register `reg` holds `sum < 0`.
struct Threshold {
  int reg = 0;
  CounterSum sum;
};

/// That of the last selection which has one, as it rules out the most.
std::optional<Threshold> findThreshold(const Kernel &kernel) {
  const size_t counters = kernel.counters.size();
  // Per register: its value, or for a comparison what is negative if it holds.
  std::vector<std::optional<CounterSum>> sums(kernel.inputs.size());
  for (size_t counter = 0; counter < counters; ++counter)
    sums.emplace_back(CounterSum{0, Shape(counters)})->factors[counter] = 1;
  std::optional<Threshold> found;
  for (const Instruction &instruction : kernel.body.instructions) {
    const Opcode opcode = instruction.opcode;
    const auto [first, second, third] = instruction.operands;
    std::optional<CounterSum> sum;
    if (opcode == Opcode::Constant) {
      if (instruction.type == DType::I64)
        sum = {instruction.constant.integer, Shape(counters)};
    } else if (opcode == Opcode::Select && sums[first]) {
      found = {first, *sums[first]};
    } else if (sums[first] && sums[second] && kernel.body.typeOf(first) == DType::I64 &&
               (opcode == Opcode::Add || opcode == Opcode::Sub || opcode == Opcode::Less ||
                opcode == Opcode::LessEqual)) {
      sum = sums[first]->plus(opcode == Opcode::Add ? 1 : -1, *sums[second]);
      sum->constant -= opcode == Opcode::LessEqual ? 1 : 0;
    }
    sums.push_back(sum && sum->isSmall() ? sum : std::nullopt);
  }
  return found;
}

/// The body where a condition is known. No result depends on the selections that it decides.
ScalarProgram decide(ScalarProgram body, int condition, bool holds) {
  const auto first = static_cast<int>(body.arguments.size());
  std::vector<int> same(first + body.instructions.size());
  std::iota(same.begin(), same.end(), 0);
  for (int reg = first; Instruction &instruction : body.instructions) {
    for (int &operand : instruction.usedOperands())
      operand = same[operand];
    if (instruction.opcode == Opcode::Select && instruction.operands[0] == condition)
      same[reg] = instruction.operands[holds ? 1 : 2];
    ++reg;
  }
  for (int &result : body.results)
    result = same[result];
  return body;
}

/// A box within a call of the whole map.
struct Piece {
  const HostCall &whole;
  size_t loopCount;
  std::array<int64_t, maxLoops> sizes = whole.sizes;
  std::array<int64_t, maxLoops> starts{};

  int64_t volume() const { return elementCount(std::span(sizes).first(loopCount)); }
  int64_t outputStride(size_t loop) const {
    return sizes[loop] > 1 ? std::abs(whole.outputs[0].address.coefficients[loop]) : 0;
  }
};

template <typename T>
void join(std::vector<T> &joined, const std::vector<T> &first, const std::vector<T> &second) {
  joined.resize(first.size() + second.size());
  std::ranges::copy(second, std::ranges::copy(first, joined.begin()).out);
}

/// The map where some conditions are known, without what it then does not need.
class Branch {
public:
  explicit Branch(const Kernel &whole)
      : kernel(whole), inputs(whole.inputs.size()), counters(whole.counters.size()) {
    std::iota(inputs.begin(), inputs.end(), 0);
    std::iota(counters.begin(), counters.end(), 0);
    threshold = findThreshold(kernel);
  }

  Branch(const Branch &parent, bool isBelow) : kernel(parent.kernel) {
    keepWhatIsUsed(parent, decide(kernel.body, parent.threshold->reg, isBelow));
    threshold = findThreshold(kernel);
  }

  /// Cuts `piece` along the loop that moves the threshold's sum most, and then restores it.
  void run(Piece &piece, Workers &workers);

private:
  void keepWhatIsUsed(const Branch &parent, ScalarProgram body) {
    kernel.inputs.clear();
    kernel.counters.clear();
    kernel.body = std::move(body);
    for (const size_t reg : kernel.body.eraseDeadRegisters()) {
      if (reg < parent.inputs.size()) {
        kernel.inputs.push_back(parent.kernel.inputs[reg]);
        inputs.push_back(parent.inputs[reg]);
      } else {
        kernel.counters.push_back(parent.kernel.counters[reg - parent.inputs.size()]);
        counters.push_back(parent.counters[reg - parent.inputs.size()]);
      }
    }
  }

  Branch &side(bool isBelow) {
    std::unique_ptr<Branch> &known = sides[isBelow ? 0 : 1];
    if (!known)
      known = std::make_unique<Branch>(*this, isBelow);
    return *known;
  }

  HostCall &callFor(const Piece &piece) {
    call.sizes = piece.sizes;
    call.outputs = piece.whole.outputs;
    call.inputs.resize(inputs.size());
    call.counters.resize(counters.size());
    for (size_t index = 0; index < inputs.size(); ++index)
      call.inputs[index] = piece.whole.inputs[inputs[index]];
    for (size_t index = 0; index < counters.size(); ++index)
      call.counters[index] = piece.whole.counters[counters[index]];
    for (size_t loop = 0; loop < piece.loopCount; ++loop)
      if (piece.starts[loop] != 0)
        call.advance(loop, piece.starts[loop]);
    return call;
  }

  void runUncut(const Piece &piece, Workers &workers) {
    if (!uncut)
      uncut = makeUncutMapKernel(kernel);
    uncut->run(callFor(piece), workers);
  }

  void runPart(Piece &piece, size_t loop, Range part, Workers &workers) {
    const int64_t size = std::exchange(piece.sizes[loop], part.size());
    piece.starts[loop] += part.begin;
    run(piece, workers);
    piece.starts[loop] -= part.begin;
    piece.sizes[loop] = size;
  }

  Kernel joinSides();
  void runPairs(Piece piece, size_t loop, Workers &workers);

  Kernel kernel;
  /// Their numbers in the whole map.
  std::vector<size_t> inputs;
  std::vector<size_t> counters;
  std::optional<Threshold> threshold;

  // These are made when they are first needed.
  std::array<std::unique_ptr<Branch>, 2> sides;
  std::unique_ptr<HostKernel> uncut;
  std::unique_ptr<HostKernel> paired;
  HostCall call;
  HostCall pairedCall;
};

/// One map with the outputs of both sides.
Kernel Branch::joinSides() {
  const Kernel &first = side(true).kernel;
  const Kernel &second = side(false).kernel;
  Kernel both{.loops = kernel.loops};
  join(both.inputs, first.inputs, second.inputs);
  join(both.counters, first.counters, second.counters);
  join(both.outputs, first.outputs, second.outputs);
  for (const Access &input : both.inputs)
    both.body.arguments.push_back(computeType(input.type));
  both.body.arguments.resize(both.inputs.size() + both.counters.size(), DType::I64);
  int input = 0;
  auto counter = static_cast<int>(both.inputs.size());
  for (const Kernel *each : {&first, &second}) {
    std::vector<int> arguments(each->body.arguments.size());
    for (size_t index = 0; index < arguments.size(); ++index)
      arguments[index] = index < each->inputs.size() ? input++ : counter++;
    both.body.results.push_back(appendProgram(both.body, each->body, arguments));
  }
  return both;
}

/// For a loop of two steps that take one side each, whose results then fill whole vectors.
void Branch::runPairs(Piece piece, size_t loop, Workers &workers) {
  if (!paired)
    paired = makeUncutMapKernel(joinSides());
  piece.sizes[loop] = 1;
  const HostCall &first = side(true).callFor(piece);
  ++piece.starts[loop];
  const HostCall &second = side(false).callFor(piece);
  pairedCall.sizes = piece.sizes;
  join(pairedCall.inputs, first.inputs, second.inputs);
  join(pairedCall.counters, first.counters, second.counters);
  join(pairedCall.outputs, first.outputs, second.outputs);
  paired->run(pairedCall, workers);
}

bool writesPairs(const Piece &piece, size_t loop) {
  const HostCall &whole = piece.whole;
  return piece.sizes[loop] == 2 && whole.outputs.size() == 1 && piece.outputStride(loop) == 1 &&
         std::ranges::count(whole.inputs, whole.outputs[0].base, &HostOperand::base) == 0;
}

/// If the parts of a cut along `loop` would share cache lines that do not last: the loop to halve
/// first.
std::optional<size_t> findOuterLoop(const Piece &piece, size_t loop) {
  const auto strideOf = [&](size_t each) { return piece.outputStride(each); };
  const size_t outer = std::ranges::max(std::views::iota(size_t{0}, piece.loopCount), {}, strideOf);
  if (piece.volume() <= cachedVolume || outer == loop || strideOf(outer) == 0 ||
      strideOf(loop) * piece.sizes[loop] > shortRun)
    return std::nullopt;
  return outer;
}

void Branch::run(Piece &piece, Workers &workers) {
  if (!threshold)
    return runUncut(piece, workers);
  const CounterSum &sum = threshold->sum;
  LocalAffine total;
  total.offset = sum.constant;
  for (size_t index = 0; index < counters.size(); ++index) {
    const LocalAffine &counter = piece.whole.counters[counters[index]];
    total.offset += sum.factors[index] * counter.offset;
    for (size_t each = 0; each < piece.loopCount && sum.factors[index] != 0; ++each)
      total.coefficients[each] += sum.factors[index] * counter.coefficients[each];
  }
  for (size_t each = 0; each < piece.loopCount; ++each)
    total.advance(each, piece.starts[each]);
  int64_t lowest = total.offset;
  int64_t highest = lowest;
  size_t loop = 0;
  int64_t longest = 0;
  for (size_t each = 0; each < piece.loopCount; ++each) {
    const int64_t reach = (piece.sizes[each] - 1) * total.coefficients[each];
    (reach < 0 ? lowest : highest) += reach;
    if (std::abs(reach) > std::abs(longest)) {
      loop = each;
      longest = reach;
    }
  }
  if (highest < 0 || lowest >= 0)
    return side(highest < 0).run(piece, workers);

  const int64_t volume = piece.volume();
  if (highest - lowest == longest && volume >= leastVolumeToCut && writesPairs(piece, loop))
    return runPairs(piece, loop, workers);
  // Without guards, reading both sides costs less than writing each in shreds.
  const bool hasGuards =
      std::ranges::any_of(kernel.inputs, [](const Access &input) { return !input.guards.empty(); });
  if (!hasGuards && piece.outputStride(loop) * piece.sizes[loop] <= shreddedRun)
    return runUncut(piece, workers);
  if (const std::optional<size_t> outer = findOuterLoop(piece, loop)) {
    const int64_t half = piece.sizes[*outer] / 2;
    runPart(piece, *outer, {0, half}, workers);
    return runPart(piece, *outer, {half, piece.sizes[*outer]}, workers);
  }

  // Counting from the end at which the sum is lowest.
  const int64_t size = piece.sizes[loop];
  const int64_t step = std::abs(longest) / (size - 1);
  Range mixed{std::max<int64_t>(size - highest / step - 1, 0),
              std::min(ceilDiv(-lowest, step), size)};
  const bool isCrossed = mixed.size() > std::max<int64_t>(size / 2, 1);
  if (volume < (isCrossed ? leastVolumeToHalve : leastVolumeToCut))
    return runUncut(piece, workers);
  if (isCrossed)
    mixed = {size / 2, size / 2};
  // A thin part then finds its cache lines fetched by its neighbour.
  std::array parts = {Range{0, mixed.begin}, mixed, Range{mixed.end, size}};
  std::ranges::sort(parts, std::greater(), &Range::size);
  for (const Range part : parts) {
    if (part.size() == 0)
      continue;
    const int64_t start = longest > 0 ? part.begin : size - part.end;
    runPart(piece, loop, {start, start + part.size()}, workers);
  }
}

class PiecewiseKernel final : public HostKernel {
public:
  explicit PiecewiseKernel(const Kernel &kernel) : loopCount(kernel.loops.size()), root(kernel) {}

  void run(const HostCall &call, Workers &workers) override {
    Piece piece{call, loopCount};
    root.run(piece, workers);
  }

private:
  size_t loopCount;
  Branch root;
};

} // namespace

std::unique_ptr<HostKernel> makeMapKernel(const Kernel &kernel) {
  if (findThreshold(kernel))
    return std::make_unique<PiecewiseKernel>(kernel);
  return makeUncutMapKernel(kernel);
}

} // namespace sn::kernels
