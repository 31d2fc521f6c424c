// A concatenation chooses among its parts by comparing a counter with a constant. On a box where
// that comparison cannot change, only the chosen side needs to be read and computed.

#include "runtime/Kernels/KernelKinds.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace sn::kernels {
namespace {

/// Cutting a smaller box costs more than computing both sides.
constexpr int64_t leastVolumeToCut = 256;

/// The register `reg` holds `counter < limit`.
struct Threshold {
  int reg = 0;
  size_t counter = 0;
  int64_t limit = 0;
};

/// That of the last selection which has one, as it rules out the most.
std::optional<Threshold> findThreshold(const Kernel &kernel) {
  const ScalarProgram &body = kernel.body;
  const auto definitionOf = [&](int reg, Opcode opcode) -> const Instruction * {
    const int64_t index = reg - std::ssize(body.arguments);
    return index >= 0 && body.instructions[index].opcode == opcode ? &body.instructions[index]
                                                                   : nullptr;
  };
  for (auto select = body.instructions.rbegin(); select != body.instructions.rend(); ++select) {
    const Instruction *less = select->opcode == Opcode::Select
                                  ? definitionOf(select->operands[0], Opcode::Less)
                                  : nullptr;
    const Instruction *limit = less ? definitionOf(less->operands[1], Opcode::Constant) : nullptr;
    // A counter is within 2^56, so that differences from such a limit cannot overflow.
    constexpr int64_t beyondCounters = int64_t{1} << 60;
    if (limit != nullptr && less->operands[0] >= std::ssize(kernel.inputs) &&
        less->operands[0] < std::ssize(body.arguments))
      return Threshold{select->operands[0], less->operands[0] - kernel.inputs.size(),
                       std::clamp(limit->constant.integer, -beyondCounters, beyondCounters)};
  }
  return std::nullopt;
}

/// The map where a condition is known, without what it then does not need.
class Side {
public:
  Side(const Kernel &whole, int condition, bool holds) : kernel(whole) {
    ScalarProgram body = whole.body;
    const auto first = static_cast<int>(body.arguments.size());
    std::vector<int> same(first + body.instructions.size());
    std::iota(same.begin(), same.end(), 0);
    for (int reg = first; Instruction &instruction : body.instructions) {
      for (int &operand : operandsOf(instruction))
        operand = same[operand];
      if (instruction.opcode == Opcode::Select && instruction.operands[0] == condition)
        same[reg] = instruction.operands[holds ? 1 : 2];
      ++reg;
    }
    for (int &result : body.results)
      result = same[result];
    keepWhatIsUsed(whole, std::move(body));
  }

  void run(const HostCall &whole, Workers &workers) {
    if (!prepared)
      prepared = makeMapKernel(kernel);
    call.sizes = whole.sizes;
    call.outputs = whole.outputs;
    for (size_t index = 0; index < inputs.size(); ++index)
      call.inputs[index] = whole.inputs[inputs[index]];
    for (size_t index = 0; index < counters.size(); ++index)
      call.counters[index] = whole.counters[counters[index]];
    prepared->run(call, workers);
  }

private:
  static std::span<int> operandsOf(Instruction &instruction) {
    return std::span(instruction.operands).first(operandCount(instruction.opcode));
  }

  void keepWhatIsUsed(const Kernel &whole, ScalarProgram body) {
    const size_t first = body.arguments.size();
    std::vector<bool> isUsed(first + body.instructions.size());
    for (const int result : body.results)
      isUsed[result] = true;
    for (size_t reg = isUsed.size(); reg-- > first;)
      for (const int operand : operandsOf(body.instructions[reg - first]))
        isUsed[operand] = isUsed[operand] || isUsed[reg];

    kernel.inputs.clear();
    kernel.counters.clear();
    kernel.body = {};
    std::vector<int> renumbered(isUsed.size());
    for (size_t reg = 0; reg < isUsed.size(); ++reg) {
      if (!isUsed[reg])
        continue;
      if (reg >= first) {
        for (int &operand : operandsOf(body.instructions[reg - first]))
          operand = renumbered[operand];
        renumbered[reg] = kernel.body.append(body.instructions[reg - first]);
        continue;
      }
      renumbered[reg] = static_cast<int>(kernel.body.arguments.size());
      kernel.body.arguments.push_back(body.arguments[reg]);
      if (reg < whole.inputs.size())
        kernel.inputs.push_back(whole.inputs[inputs.emplace_back(reg)]);
      else
        kernel.counters.push_back(whole.counters[counters.emplace_back(reg - whole.inputs.size())]);
    }
    for (const int result : body.results)
      kernel.body.results.push_back(renumbered[result]);
    call.inputs.resize(inputs.size());
    call.counters.resize(counters.size());
  }

  Kernel kernel;
  /// Their numbers in the whole map.
  std::vector<size_t> inputs;
  std::vector<size_t> counters;
  std::unique_ptr<HostKernel> prepared;
  HostCall call;
};

class PiecewiseKernel final : public HostKernel {
public:
  PiecewiseKernel(const Kernel &kernel, Threshold threshold)
      : loopCount(kernel.loops.size()), threshold(threshold), below(kernel, threshold.reg, true),
        above(kernel, threshold.reg, false), both(makeUncutMapKernel(kernel)) {}

  void run(const HostCall &call, Workers &workers) override {
    piece = call;
    runPiece(workers);
  }

private:
  /// Cuts `piece` along the loop that moves the counter most, and then restores it.
  void runPiece(Workers &workers) {
    const LocalAffine &counter = piece.counters[threshold.counter];
    int64_t lowest = counter.offset;
    int64_t highest = lowest;
    size_t loop = 0;
    int64_t step = 0;
    for (size_t each = 0; each < loopCount; ++each) {
      const int64_t reach = counter.coefficients[each] * (piece.sizes[each] - 1);
      (reach < 0 ? lowest : highest) += reach;
      if (reach != 0 && std::abs(counter.coefficients[each]) > step) {
        loop = each;
        step = std::abs(counter.coefficients[each]);
      }
    }
    if (highest < threshold.limit || lowest >= threshold.limit)
      return (highest < threshold.limit ? below : above).run(piece, workers);

    // Counting from the end at which the counter is lowest.
    const int64_t size = piece.sizes[loop];
    const int64_t allBelow = std::max<int64_t>(size - (highest - threshold.limit) / step - 1, 0);
    const int64_t someBelow = std::min(ceilDiv(threshold.limit - lowest, step), size);
    if (someBelow - allBelow == size ||
        elementCount(std::span(piece.sizes).first(loopCount)) < leastVolumeToCut)
      return both->run(piece, workers);
    const bool rises = counter.coefficients[loop] > 0;
    for (const Range part : {Range{0, allBelow}, {allBelow, someBelow}, {someBelow, size}}) {
      if (part.size() == 0)
        continue;
      const int64_t start = rises ? part.begin : size - part.end;
      piece.advance(loop, start);
      piece.sizes[loop] = part.size();
      runPiece(workers);
      piece.advance(loop, -start);
    }
    piece.sizes[loop] = size;
  }

  size_t loopCount;
  Threshold threshold;
  Side below;
  Side above;
  std::unique_ptr<HostKernel> both;
  HostCall piece;
};

} // namespace

std::unique_ptr<HostKernel> makeMapKernel(const Kernel &kernel) {
  if (const std::optional<Threshold> threshold = findThreshold(kernel))
    return std::make_unique<PiecewiseKernel>(kernel, *threshold);
  return makeUncutMapKernel(kernel);
}

} // namespace sn::kernels
