#include "runtime/Program/Kernel.h"

#include "runtime/Base/Text.h"
#include "runtime/Program/Widening.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace sn {
namespace {

using Defect = std::optional<std::string>;

constexpr std::array<std::string_view, 8> kindNames = {"map",   "reduce", "contract", "load",
                                                       "store", "gather", "scatter",  "exchange"};

/// Sizes, counts and addresses stay below this, so that sums of them cannot overflow.
constexpr double largest = 0x1p56;

Defect findAffineDefect(const Kernel &kernel, const Affine &affine, double scale = 1) {
  if (affine.coefficients.size() != kernel.loops.size())
    return fmt::format("an index has {} coefficients for {} loops", affine.coefficients.size(),
                       kernel.loops.size());
  double reach = std::abs(static_cast<double>(affine.offset));
  for (size_t loop = 0; loop < kernel.loops.size(); ++loop)
    reach += std::abs(static_cast<double>(affine.coefficients[loop])) *
             static_cast<double>(kernel.loops[loop].size);
  if (reach * scale > largest)
    return "an index is too large";
  return std::nullopt;
}

Defect findAccessDefect(const Kernel &kernel, const Access &access) {
  if (access.indices.size() != access.shape.size())
    return fmt::format("an access has {} indices for {} dimensions", access.indices.size(),
                       access.shape.size());
  if (access.level < 0 || access.level > std::ssize(kernel.loops))
    return fmt::format("an access has level {} in {} loops", access.level, kernel.loops.size());
  double stride = 1;
  for (size_t dim = access.shape.size(); dim-- > 0;) {
    if (Defect defect = findAffineDefect(kernel, access.indices[dim], stride))
      return defect;
    stride *= static_cast<double>(access.shape[dim]);
    if (access.shape[dim] < 1 || stride > largest)
      return fmt::format("an access has a dimension of size {}", access.shape[dim]);
  }
  for (const Guard &guard : access.guards) {
    if (Defect defect = findAffineDefect(kernel, guard.index))
      return defect;
    if (std::abs(static_cast<double>(guard.size)) > largest)
      return fmt::format("a guard has size {}", guard.size);
  }
  return std::nullopt;
}

std::vector<DType> computeTypes(std::span<const Access> accesses) {
  std::vector<DType> types;
  for (const Access &access : accesses)
    types.push_back(computeType(access.type));
  return types;
}

Defect findSignatureDefect(std::string_view name, const ScalarProgram &program,
                           const std::vector<DType> &arguments, const std::vector<DType> &results) {
  if (program.arguments != arguments)
    return fmt::format("the {}'s arguments do not match what it is given", name);
  if (!std::ranges::equal(program.results, results, {},
                          [&](int reg) { return program.typeOf(reg); }))
    return fmt::format("the {}'s results do not match the outputs", name);
  return std::nullopt;
}

Defect findCombinerDefect(const Kernel &kernel) {
  const std::vector<DType> results = computeTypes(kernel.outputs);
  std::vector<DType> arguments = results;
  arguments.insert(arguments.end(), results.begin(), results.end());
  return findSignatureDefect("combiner", kernel.combiner, arguments, results);
}

Defect findSimdDefect(const Kernel &kernel) {
  std::vector<DType> arguments = computeTypes(kernel.inputs);
  arguments.insert(arguments.end(), kernel.counters.size(), DType::I64);
  if (Defect defect =
          findSignatureDefect("body", kernel.body, arguments, computeTypes(kernel.outputs)))
    return defect;
  if (kernel.kind == KernelKind::Map)
    return std::nullopt;
  if (kernel.initial.size() != kernel.outputs.size())
    return "a reduction needs one initial value per output";
  for (const Access &output : kernel.outputs)
    if (output.type != computeType(output.type))
      return fmt::format("a reduction cannot accumulate in {}", nameOf(output.type));
  return findCombinerDefect(kernel);
}

/// How many values a counter takes, if it starts from 0 and never falls; otherwise 0.
int64_t countValues(const Kernel &kernel, const Affine &counter) {
  int64_t count = 1;
  for (size_t loop = 0; loop < kernel.loops.size(); ++loop) {
    if (counter.coefficients[loop] < 0)
      return 0;
    count += counter.coefficients[loop] * (kernel.loops[loop].size - 1);
  }
  return counter.offset == 0 ? count : 0;
}

Defect findExchangeDefect(const Kernel &kernel) {
  if (kernel.counters.empty() || kernel.counters.size() > 2 || chipsOf(kernel) < 2 ||
      countValues(kernel, kernel.counters.back()) != chipsOf(kernel))
    return "an exchange needs one or two counters, which run through the same chips";
  return std::nullopt;
}

Defect findTransferDefect(const Kernel &kernel) {
  const bool indirect = kernel.kind == KernelKind::Gather || kernel.kind == KernelKind::Scatter;
  if (kernel.outputs.size() != 1 || kernel.inputs.size() != 1 + kernel.indirections.size() ||
      (!indirect && !kernel.indirections.empty()))
    return fmt::format("a {} has the wrong number of inputs or outputs", nameOf(kernel.kind));
  if (kernel.inputs[0].type != kernel.outputs[0].type)
    return fmt::format("a {} cannot change the type", nameOf(kernel.kind));
  for (size_t index = 0; index < kernel.indirections.size(); ++index) {
    const auto [size, stride] = kernel.indirections[index];
    if (computeType(kernel.inputs[index + 1].type) != DType::I64)
      return "an index must be an integer";
    if (size < 0 || std::abs(static_cast<double>(size) * static_cast<double>(stride)) > largest)
      return "an indirection is out of range";
  }
  if (kernel.kind == KernelKind::Scatter && !kernel.combiner.empty())
    return findCombinerDefect(kernel);
  return kernel.kind == KernelKind::Exchange ? findExchangeDefect(kernel) : std::nullopt;
}

Defect findLoopDefect(const Kernel &kernel) {
  if (kernel.loops.size() > maxLoops)
    return fmt::format("it has {} loops, and the limit is {}", kernel.loops.size(), maxLoops);
  const bool reduces = kernel.kind == KernelKind::Reduce || kernel.kind == KernelKind::Contract ||
                       kernel.kind == KernelKind::Exchange;
  double volume = 1;
  for (size_t index = 0; index < kernel.loops.size(); ++index) {
    const Loop &loop = kernel.loops[index];
    if (loop.block < 1 || loop.block > loop.size)
      return fmt::format("a loop of size {} has blocks of {}", loop.size, loop.block);
    if (loop.extentUnit < 1 ||
        static_cast<double>(loop.extentUnit) * static_cast<double>(loop.size) > largest)
      return fmt::format("a loop counts its extent in units of {}", loop.extentUnit);
    if (loop.reduced && !reduces)
      return fmt::format("a {} has no reduced loops", nameOf(kernel.kind));
    volume *= static_cast<double>(loop.size);
    if (volume > largest)
      return "the loops have too many iterations";
  }
  return std::nullopt;
}

Defect findGroupingDefect(const Kernel &kernel) {
  const auto [rows, groups, tileRows, parts] = kernel.sets;
  constexpr int64_t most = int64_t{1} << 31;
  if (std::min({rows, groups, tileRows, parts}) < 1 || std::max({rows, groups, tileRows}) > most ||
      groups % parts != 0)
    return "its grouping has sizes that are out of range";
  if (kernel.kind != KernelKind::Map || kernel.outputs.size() != 1 ||
      kernel.outputs[0].type != DType::I64)
    return "only a map with one int64 output sets extents";
  return std::nullopt;
}

} // namespace

int64_t Grouping::tiles() const {
  const int64_t begun = std::min(rows, groups / parts);
  return begun + (rows - begun) / tileRows;
}

bool Kernel::followsGroups() const {
  return std::ranges::any_of(loops, isSetOnChip, &Loop::extent);
}

std::string_view nameOf(KernelKind kind) { return kindNames[static_cast<size_t>(kind)]; }

std::optional<KernelKind> parseKernelKind(std::string_view name) {
  return enumNamed<KernelKind>(name, kindNames);
}

Affine Access::address(size_t loopCount) const {
  Affine flat{0, std::vector<int64_t>(loopCount)};
  int64_t stride = 1;
  for (size_t dim = shape.size(); dim-- > 0; stride *= shape[dim]) {
    flat.offset += indices[dim].offset * stride;
    for (size_t loop = 0; loop < loopCount; ++loop)
      flat.coefficients[loop] += indices[dim].coefficients[loop] * stride;
  }
  return flat;
}

bool Access::usesLoop(size_t loop) const {
  return std::ranges::any_of(indices,
                             [&](const Affine &index) { return index.coefficients[loop] != 0; }) ||
         std::ranges::any_of(
             guards, [&](const Guard &guard) { return guard.index.coefficients[loop] != 0; });
}

int64_t Kernel::tokens(int64_t level) const {
  int64_t count = 1;
  for (const Loop &loop : std::span(loops).first(static_cast<size_t>(level)))
    count *= loop.trips();
  return count;
}

Range touchedAddresses(const Kernel &kernel, const Access &access, std::span<const Range> share) {
  const Affine address = access.address(kernel.loops.size());
  int64_t lowest = address.offset;
  int64_t highest = address.offset;
  for (size_t index = 0; index < kernel.loops.size(); ++index) {
    const Loop &loop = kernel.loops[index];
    if (share[index].size() == 0)
      return {};
    int64_t last = share[index].end - 1;
    if (static_cast<int64_t>(index) >= access.level)
      last = std::min(last + (loop.trips() - 1) * loop.block, loop.size - 1);
    const int64_t atFirst = address.coefficients[index] * share[index].begin;
    const int64_t atLast = address.coefficients[index] * last;
    lowest += std::min(atFirst, atLast);
    highest += std::max(atFirst, atLast);
  }
  return {std::max<int64_t>(lowest, 0), std::min(highest + 1, elementCount(access.shape))};
}

int64_t chipsOf(const Kernel &exchange) { return countValues(exchange, exchange.counters.front()); }

double linkBytesPerIteration(const Kernel &exchange) {
  const auto chips = static_cast<double>(chipsOf(exchange));
  const double addressedToIt = exchange.counters.size() == 1 ? 1 : 1 / chips;
  return packedWidth(exchange.outputs[0].type) * addressedToIt * (1 - 1 / chips);
}

std::optional<std::string> findDefect(const Kernel &kernel) {
  if (Defect defect = findLoopDefect(kernel))
    return defect;
  if (kernel.outputs.empty())
    return "it has no output";
  if (Defect defect = kernel.sets.empty() ? std::nullopt : findGroupingDefect(kernel))
    return defect;
  for (const auto *accesses : {&kernel.inputs, &kernel.outputs})
    for (const Access &access : *accesses)
      if (Defect defect = findAccessDefect(kernel, access))
        return defect;
  for (const Affine &counter : kernel.counters)
    if (Defect defect = findAffineDefect(kernel, counter))
      return defect;
  for (size_t loop = 0; loop < kernel.loops.size(); ++loop)
    for (const Access &output : kernel.outputs)
      if (kernel.loops[loop].reduced && output.usesLoop(loop))
        return "an output is indexed by a reduced loop";
  // A program that this kind of kernel never runs is still read, for the kernel's rate.
  if (Defect defect = findDefect(kernel.body))
    return "in the body, " + *defect;
  if (Defect defect = findDefect(kernel.combiner))
    return "in the combiner, " + *defect;
  if (!runsOnPcu(kernel.kind))
    return findTransferDefect(kernel);
  if (kernel.kind != KernelKind::Contract)
    return findSimdDefect(kernel);
  if (!kernel.body.empty())
    if (Defect defect = findSignatureDefect("body", kernel.body, computeTypes(kernel.inputs),
                                            std::vector(2, kernel.outputs[0].type)))
      return defect;
  return findContractionDefect(kernel);
}

} // namespace sn
