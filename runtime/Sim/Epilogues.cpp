#include "runtime/Sim/Epilogues.h"

#include "runtime/Sim/Calls.h"

#include <algorithm>
#include <utility>

namespace sn::host {
namespace {

/// Carries a map's accesses over to the loops of the contraction whose sums it reads.
class LoopMatch {
public:
  /// Nothing unless the map reads each sum once, and each loop of the contraction lies within one
  /// of the map's.
  static std::optional<LoopMatch> find(const Nest &contraction, const Nest &map, size_t input) {
    const std::vector<Loop> &own = contraction.kernel.loops;
    const std::vector<Loop> &others = map.kernel.loops;
    const Affine written = contraction.kernel.outputs[0].address(own.size());
    const Affine read = map.access(input).address(others.size());
    if (read.offset != written.offset || !map.access(input).guards.empty() ||
        !contraction.kernel.outputs[0].guards.empty())
      return std::nullopt;
    LoopMatch match;
    match.places.resize(own.size());
    for (size_t other = 0; other < others.size(); ++other) {
      // The loops that make up this one, from the innermost.
      int64_t covered = 1;
      while (covered < others[other].size) {
        size_t loop = 0;
        while (loop < own.size() &&
               (own[loop].reduced || own[loop].size == 1 || match.places[loop].step != 0 ||
                written.coefficients[loop] != covered * read.coefficients[other]))
          ++loop;
        if (loop == own.size())
          return std::nullopt;
        match.places[loop] = {other, covered};
        covered *= own[loop].size;
      }
      if (covered != others[other].size)
        return std::nullopt;
    }
    for (size_t loop = 0; loop < own.size(); ++loop)
      if (!own[loop].reduced && own[loop].size > 1 && match.places[loop].step == 0)
        return std::nullopt;
    return match;
  }

  /// `access` has no guards.
  Access translate(Access access) const {
    for (Affine &index : access.indices) {
      Shape coefficients;
      for (const auto [loop, step] : places)
        coefficients.push_back(step != 0 ? index.coefficients[loop] * step : 0);
      index.coefficients = std::move(coefficients);
    }
    return access;
  }

private:
  /// A step of the contraction's loop is `step` steps of the map's `loop`.
  struct Place {
    size_t loop = 0;
    int64_t step = 0;
  };

  std::vector<Place> places;
};

/// The first instructions that a map applies to one input, each to the result of the last.
struct Chain {
  /// Their inputs are the map's.
  Epilogue steps;
  /// The register with the last result.
  int end = 0;
};

bool isPlainFloat(const Access &access) {
  return access.type == DType::F32 && access.guards.empty();
}

Chain findChain(const Kernel &map, size_t input) {
  const ScalarProgram &body = map.body;
  const auto arguments = static_cast<int>(body.arguments.size());
  Chain chain{.end = static_cast<int>(input)};
  for (;;) {
    int64_t reads = std::ranges::count(body.results, chain.end);
    const Instruction *reader = nullptr;
    for (const Instruction &instruction : body.instructions) {
      const int64_t own = std::ranges::count(instruction.usedOperands(), chain.end);
      reads += own;
      reader = own > 0 ? &instruction : reader;
    }
    if (reads != 1 || reader == nullptr || !suitsEpilogue(reader->opcode))
      return chain;
    EpilogueStep step{reader->opcode, reader->operands[1] == chain.end};
    const int other = reader->operands[step.isReversed ? 0 : 1];
    if (other < std::ssize(map.inputs) && isPlainFloat(map.inputs[other]))
      step.input = other;
    else if (other >= arguments && body.instructions[other - arguments].opcode == Opcode::Constant)
      step.constant = body.instructions[other - arguments].constant.asFloat();
    else
      return chain;
    chain.steps.push_back(step);
    chain.end = arguments + static_cast<int>(reader - body.instructions.data());
  }
}

/// Whether the map does nothing but write the chain's result, to an element of its own each time.
bool endsWith(const Kernel &map, const Chain &chain) {
  if (map.body.results != std::vector{chain.end} || !isPlainFloat(map.outputs[0]))
    return false;
  for (size_t loop = 0; loop < map.loops.size(); ++loop)
    if (map.loops[loop].size > 1 && !dimWalkedBy(map.outputs[0], loop))
      return false;
  return true;
}

/// Lets `input` stand for the register `end`, and drops the instructions and inputs that are then
/// needless.
void startFrom(Nest &map, size_t input, int end) {
  const ScalarProgram old = std::exchange(map.kernel.body, {});
  const size_t arguments = old.arguments.size();
  std::vector<bool> isLive(arguments + old.instructions.size());
  for (const int result : old.results)
    isLive[result] = true;
  for (size_t reg = isLive.size(); reg-- > arguments;)
    if (isLive[reg] && std::cmp_not_equal(reg, end))
      for (const int operand : old.instructions[reg - arguments].usedOperands())
        isLive[operand] = true;
  isLive[input] = true;

  ScalarProgram &body = map.kernel.body;
  std::vector<int> renamed(isLive.size());
  const size_t inputs = map.kernel.inputs.size();
  for (size_t reg = 0; reg < arguments; ++reg) {
    renamed[reg] = static_cast<int>(body.arguments.size());
    if (isLive[reg] || reg >= inputs) {
      body.arguments.push_back(old.arguments[reg]);
    } else {
      map.kernel.inputs.erase(map.kernel.inputs.begin() + renamed[reg]);
      map.arrays.erase(map.arrays.begin() + renamed[reg]);
    }
  }
  for (size_t reg = arguments; reg < isLive.size(); ++reg) {
    Instruction instruction = old.instructions[reg - arguments];
    for (int &operand : instruction.usedOperands())
      operand = renamed[operand];
    if (isLive[reg])
      renamed[reg] = std::cmp_equal(reg, end) ? renamed[input] : body.append(instruction);
  }
  for (const int result : old.results)
    body.results.push_back(renamed[result]);
}

class Fuser {
public:
  explicit Fuser(MergedSection &section)
      : section(section), uses(findUses(section)), producers(uses.size()) {}

  void run() {
    for (Nest &nest : std::exchange(section.nests, {})) {
      bool isAbsorbed = false;
      // A chain that ends at another contraction's may go on once that one has been fused.
      for (const size_t array : std::vector(nest.arrays))
        isAbsorbed = isAbsorbed || (nest.kernel.kind == KernelKind::Map && absorb(array, nest));
      if (!isAbsorbed)
        append(std::move(nest));
    }
    for (std::optional<Nest> &nest : nests)
      if (nest)
        section.nests.push_back(std::move(*nest));
  }

private:
  void append(Nest nest) {
    const size_t output = nest.arrays.back();
    if (nest.kernel.kind == KernelKind::Contract && !section.arrays[output].argument &&
        section.arrays[output].type == DType::F32 && uses[output].readers.size() == 1)
      producers[output] = nests.size();
    nests.emplace_back(std::move(nest));
  }

  /// Fuses what it can of `map` into the writer of `array`, and says whether that was all of it.
  bool absorb(size_t array, Nest &map) {
    const size_t input = std::ranges::find(map.arrays, array) - map.arrays.begin();
    if (!producers[array] || map.writes(input))
      return false;
    std::optional<Nest> &producer = nests[*producers[array]];
    const Chain chain = findChain(map.kernel, input);
    const std::optional<LoopMatch> match = LoopMatch::find(*producer, map, input);
    if (chain.steps.empty() || !match || !runsInTiles(producer->kernel, wholeCallOf(*producer)))
      return false;

    // It moves to the map's place, where the epilogue's inputs are ready.
    Nest fused = *std::exchange(producer, std::nullopt);
    for (EpilogueStep step : chain.steps) {
      if (step.input) {
        // The map is no longer the only reader.
        producers[map.arrays[*step.input]].reset();
        fused.kernel.inputs.push_back(match->translate(map.access(*step.input)));
        fused.arrays.insert(fused.arrays.end() - 1, map.arrays[*step.input]);
        step.input = fused.kernel.inputs.size() - 1;
      }
      fused.epilogue.push_back(step);
    }
    const bool isAll = endsWith(map.kernel, chain);
    if (isAll) {
      fused.kernel.outputs[0] = match->translate(map.kernel.outputs[0]);
      fused.arrays.back() = map.arrays.back();
    } else {
      startFrom(map, input, chain.end);
    }
    append(std::move(fused));
    return isAll;
  }

  MergedSection &section;
  /// As before any fusion.
  std::vector<ArrayUses> uses;
  /// Empty where one has moved on.
  std::vector<std::optional<Nest>> nests;
  /// Per array that has a single reader, the contraction that writes it.
  std::vector<std::optional<size_t>> producers;
};

} // namespace

void fuseEpilogues(MergedSection &section) { Fuser(section).run(); }

} // namespace sn::host
