// mutation-probe PEF INPUTS COUNT: changes one unit or switch at a time, runs each mutant without
// the legality check, and prints a line per mutant: what was changed, and how that showed.

#include "runtime/Base/Random.h"
#include "runtime/Base/TensorFiles.h"
#include "runtime/Program/Pef.h"
#include "runtime/Session/Session.h"
#include "runtime/Sim/Errors.h"

#include <algorithm>
#include <cmath>
#include <utility>

using namespace sn;

namespace {

template <typename Item>
Item &pick(std::vector<Item> &items, Random &random) {
  return items[static_cast<size_t>(random.below(std::ssize(items)))];
}

/// Moves one end of the range, by up to its length, in or out.
void nudge(Range &range, Random &random) {
  const int64_t amount = random.between(1, std::max<int64_t>(1, range.size()));
  const int64_t inwards = random.below(4) == 0 ? -amount : amount;
  if (random.below(2) == 0)
    range.begin += inwards;
  else
    range.end -= inwards;
}

const Kernel &kernelOf(const Section &section, const StageUnit &unit) {
  return section.kernels[static_cast<size_t>(unit.kernel)];
}

/// Null if it has picked a unit of another kind.
StageUnit *pickUnit(Section &section, Random &random, bool (*isWanted)(KernelKind)) {
  StageUnit &unit = pick(section.units, random);
  return isWanted(kernelOf(section, unit).kind) ? &unit : nullptr;
}

/// Gives the unit a kernel of its own, unless that is ill-formed.
bool replaceKernel(Section &section, StageUnit &unit, Kernel kernel) {
  if (findDefect(kernel))
    return false;
  unit.kernel = std::ssize(section.kernels);
  section.kernels.push_back(std::move(kernel));
  return true;
}

template <bool (*IsWanted)(KernelKind)>
bool mutateCounter(Section &section, Random &random) {
  StageUnit *unit = pickUnit(section, random, IsWanted);
  if (unit == nullptr || unit->share.empty())
    return false;
  nudge(pick(unit->share, random), random);
  return true;
}

/// Changes how one index follows a loop: it stands still, takes longer steps, runs
/// backwards, or starts one further on.
template <bool (*IsWanted)(KernelKind)>
bool mutatePattern(Section &section, Random &random) {
  StageUnit *unit = pickUnit(section, random, IsWanted);
  if (unit == nullptr || unit->share.empty())
    return false;
  Kernel kernel = kernelOf(section, *unit);
  std::vector<Access> &side =
      kernel.inputs.empty() || random.below(2) == 0 ? kernel.outputs : kernel.inputs;
  std::vector<Affine> &indices = pick(side, random).indices;
  if (indices.empty())
    return false;
  Affine &index = pick(indices, random);
  const auto loop = static_cast<size_t>(random.below(std::ssize(kernel.loops)));
  const Range counted = unit->share[loop];
  int64_t &step = index.coefficients[loop];
  if (step == 0 || counted.size() < 2)
    return false;
  switch (random.below(4)) {
  case 0:
    step = 0;
    break;
  case 1:
    ++step;
    break;
  case 2:
    index.offset += step * (counted.begin + counted.end - 1);
    step = -step;
    break;
  default:
    ++index.offset;
  }
  // The loader refuses most stages whose units disagree, so half of the time all of them change.
  if (random.below(2) == 0 || findDefect(kernel))
    return replaceKernel(section, *unit, std::move(kernel));
  section.kernels[static_cast<size_t>(unit->kernel)] = std::move(kernel);
  return true;
}

/// Points one address generator at another of the launch's tensors.
bool mutateArgument(Section &section, Random &random) {
  StageUnit *generator = pickUnit(section, random, usesMemory);
  const int64_t other = random.below(section.argumentCount);
  return generator != nullptr && std::exchange(generator->argument, other) != other;
}

/// Makes one instruction of one PCU another of the same signature.
bool mutateOperation(Section &section, Random &random) {
  StageUnit *pcu = pickUnit(section, random, runsOnPcu);
  if (pcu == nullptr)
    return false;
  Kernel kernel = kernelOf(section, *pcu);
  ScalarProgram &program = kernel.body.instructions.empty() ? kernel.combiner : kernel.body;
  if (program.instructions.empty())
    return false;
  Opcode &opcode = pick(program.instructions, random).opcode;
  const auto other = static_cast<Opcode>(random.below(opcodeCount));
  if (other == opcode || operandCount(other) != operandCount(opcode))
    return false;
  opcode = other;
  return replaceKernel(section, *pcu, std::move(kernel));
}

bool mutateAddresses(Section &section, Random &random) {
  nudge(pick(section.pmus, random).addresses, random);
  return true;
}

bool mutateDepth(Section &section, Random &random) {
  int64_t &depth = pick(section.pmus, random).depth;
  depth = random.below(depth);
  return true;
}

bool mutateSwitch(Section &section, Random &random) {
  SwitchSetting &setting = pick(section.switches, random);
  const SwitchSetting before = setting;
  const SwitchPort link{static_cast<Direction>(random.below(4))};
  switch (random.below(3)) {
  case 0:
    pick(setting.to, random) = link;
    break;
  case 1:
    setting.from = link;
    break;
  default:
    ++setting.flow;
  }
  return setting != before;
}

struct Mutation {
  std::string_view name;
  /// False if it found nothing to change, and changed nothing.
  bool (*apply)(Section &, Random &);
};

constexpr std::array<Mutation, 9> mutations = {{{"counter", mutateCounter<runsOnPcu>},
                                                {"pattern", mutatePattern<runsOnPcu>},
                                                {"generator-counter", mutateCounter<usesMemory>},
                                                {"generator-pattern", mutatePattern<usesMemory>},
                                                {"generator-argument", mutateArgument},
                                                {"operation", mutateOperation},
                                                {"addresses", mutateAddresses},
                                                {"depth", mutateDepth},
                                                {"switch", mutateSwitch}}};

struct Behaviour {
  std::vector<Scalar> outputs;
  int64_t cycles = 0;
};

Behaviour observe(const Path &pef, const TensorFile &inputs) {
  Session session(pef, {.threads = 1, .checkLegality = false});
  for (const auto &[name, tensor] : inputs.tensors)
    session.setInput(name, {tensor.type(), tensor.shape(), tensor.bytes()});
  session.run();
  Behaviour behaviour{.cycles = session.report().cycles};
  for (const DeviceTensor &output : session.graph().outputs) {
    const std::span<const std::byte> bytes = session.output(output.name).bytes;
    for (size_t offset = 0; offset < bytes.size(); offset += byteWidth(output.type))
      behaviour.outputs.push_back(loadScalar(output.type, &bytes[offset]));
  }
  return behaviour;
}

/// A mutant is computed in other blocks than the original, so its sums round differently.
bool areClose(Scalar left, Scalar right) {
  return left.integer == right.integer &&
         std::abs(left.real - right.real) <= 1e-5 * (1 + std::abs(right.real));
}

std::string_view classify(const Path &pef, const TensorFile &inputs, const Behaviour &original) {
  try {
    const Behaviour mutant = observe(pef, inputs);
    if (!std::ranges::equal(mutant.outputs, original.outputs, areClose))
      return "values";
    return mutant.cycles != original.cycles ? "cycles" : "unnoticed";
  } catch (const Deadlock &) {
    return "deadlock";
  } catch (const Error &) {
    return "refused";
  }
}

void probe(const Path &path, const Path &inputFile, int count) {
  const Pef pef = Pef::open(path);
  const TensorFile inputs = readTensorFile(inputFile);
  const Behaviour original = observe(path, inputs);
  const Path mutantPath = Path(path).replace_extension("mutant.pef");
  for (int seed = 0; seed < count; ++seed) {
    Random random(static_cast<uint64_t>(seed));
    const Mutation &mutation = mutations[static_cast<size_t>(seed) % mutations.size()];
    Program program = pef.program();
    while (!mutation.apply(pick(program.sections, random), random)) {
    }
    writePef(mutantPath, program,
             [&](size_t resident, const ByteSink &sink) { sink(pef.values(resident)); });
    fmt::print("{} {}\n", mutation.name, classify(mutantPath, inputs, original));
  }
}

} // namespace

int main(int argc, char **argv) {
  try {
    if (argc != 4)
      fail("usage: mutation-probe PEF INPUTS COUNT");
    probe(argv[1], argv[2], std::stoi(argv[3]));
    return 0;
  } catch (const std::exception &error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
