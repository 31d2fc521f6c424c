#include "runtime/Kernels/Chain.h"

#include <algorithm>
#include <map>

namespace sn::kernels {
namespace {

using Kind = Action::Kind;

/// How far ahead an operation may lie that is taken early, because it reads the registers.
constexpr int64_t lookAhead = 8;

class Linker {
public:
  Linker(std::span<const Operation> operations, const ChainValues &values)
      : pending(operations.begin(), operations.end()), values(values) {
    for (const Operation &operation : operations) {
      states[operation.result].isDue = true;
      for (const int operand : operation.instruction.usedOperands())
        ++states[operand].readsLeft;
    }
  }

  std::vector<Link> link() {
    for (auto next = pending.begin(); next != pending.end(); ++next) {
      const auto end = next + std::min(pending.end() - next, lookAhead);
      const auto reader = std::find_if(next, end, [&](const Operation &operation) {
        return std::ranges::count(operation.instruction.usedOperands(), held) > 0 &&
               std::ranges::none_of(operation.instruction.usedOperands(),
                                    [&](int v) { return states[v].isDue; });
      });
      if (reader != end)
        std::rotate(next, reader, reader + 1);
      add(*next);
    }
    return std::move(links);
  }

private:
  struct State {
    /// The chain has yet to compute it.
    bool isDue = false;
    int64_t readsLeft = 0;
    /// Where the chain has put it, as floats or masks.
    std::optional<Link::Operand> place;
  };

  void move(Kind kind, Link::Operand operand = {}, Source source = Source::Array) {
    links.push_back(Link({.kind = kind, .sources = {source}}, {operand}));
  }

  /// Of a value that the chain has not put anywhere.
  Link::Operand homeOf(int value) const {
    return {value, values.sourceOf(value) == Source::Array ? -1 : 0};
  }

  Link::Operand placeOf(int value) { return states[value].place.value_or(homeOf(value)); }
  Source sourceOf(int value) {
    return states[value].place ? Source::Array : values.sourceOf(value);
  }
  bool isInBytes(int value) { return values.typeOf(value) == DType::Bool && !states[value].place; }

  /// Saves the registers, unless links can find their value elsewhere or so few read it.
  void release(int64_t readsOfRegisters = 0) {
    if (!isOnlyCopy || states[held].readsLeft <= readsOfRegisters)
      return;
    states[held].place = {values.addStrip(), 0};
    move(Kind::Store, *states[held].place);
    isOnlyCopy = false;
  }

  void hold(int value) {
    release();
    isOnlyCopy = isInBytes(value);
    move(isOnlyCopy ? Kind::LoadBytes : Kind::Load, placeOf(value), sourceOf(value));
    held = value;
  }

  void add(const Operation &operation) {
    const std::span<const int> operands = operation.instruction.usedOperands();
    // Bytes become masks on their way through the registers.
    const int entering = held;
    for (const int operand : operands)
      if (operand != entering && operand != held && isInBytes(operand))
        hold(operand);
    if (std::ranges::count(operands, held) == 0)
      hold(operands[0]);

    if (operation.instruction.opcode == Opcode::Mul && operands[0] == operands[1]) {
      release(2);
      move(Kind::Square);
    } else {
      release(1);
      addInstruction(operation.instruction, operands);
    }
    for (const int operand : operands)
      --states[operand].readsLeft;

    held = operation.result;
    states[held].isDue = false;
    isOnlyCopy = true;
    if (!values.escapes(held))
      return;
    const bool isMask = values.typeOf(held) == DType::Bool;
    move(isMask ? Kind::StoreBytes : Kind::Store, {held, -1});
    isOnlyCopy = isMask;
    if (!isMask)
      states[held].place = {held, -1};
  }

  void addInstruction(const Instruction &instruction, std::span<const int> operands) {
    Action action{values.typeOf(operands.back()) == DType::F32 ? Kind::OnFloats : Kind::OnMasks,
                  instruction.opcode,
                  static_cast<int>(std::ranges::find(operands, held) - operands.begin())};
    std::array<Link::Operand, 2> places{};
    for (int index = 0, other = 0; index < std::ssize(operands); ++index) {
      if (index == action.held)
        continue;
      action.sources[other] = sourceOf(operands[index]);
      places[other++] = placeOf(operands[index]);
    }
    links.emplace_back(action, places, instruction);
  }

  std::vector<Operation> pending;
  const ChainValues &values;
  std::map<int, State> states;
  std::vector<Link> links;
  /// The value in the registers.
  int held = -1;
  /// No array has it in the form that the registers do.
  bool isOnlyCopy = false;
};

} // namespace

std::vector<Link> linkChain(std::span<const Operation> operations, const ChainValues &values) {
  return Linker(operations, values).link();
}

} // namespace sn::kernels
