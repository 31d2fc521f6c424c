// What holds of a section whatever its schedule: who shares which tensor, and along which axes.

#include "lib/Mapping/Schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace sn {
namespace {

class DisjointSets {
public:
  explicit DisjointSets(size_t count) : parents(count) {
    std::iota(parents.begin(), parents.end(), size_t{0});
  }

  size_t find(size_t element) {
    while (parents[element] != element)
      element = parents[element] = parents[parents[element]];
    return element;
  }
  void unite(size_t first, size_t second) {
    const size_t root = find(first);
    parents[find(second)] = root;
  }

private:
  std::vector<size_t> parents;
};

bool haveEqualExtents(const Kernel &firstKernel, const Access &first, const Kernel &secondKernel,
                      const Access &second) {
  for (size_t dim = 0; dim < first.shape.size(); ++dim)
    if (extentAlong(firstKernel, first, dim) != extentAlong(secondKernel, second, dim))
      return false;
  return true;
}

/// Longer searches for a load to share would make a section's cost quadratic in its readers.
constexpr size_t mostTwins = 8;

} // namespace

ScheduleProblem::ScheduleProblem(const NestGraph &whole, NestRange section, const Machine &machine)
    : relayed(addRelays(whole, section, machine.arch.pmu.readers)),
      graph(relayed ? relayed->graph : whole), range(relayed ? graph.all() : section),
      chip(machine) {
  stages.reserve(range.size());
  layout.stages.reserve(range.size());
  for (size_t stage = 0; stage < range.size(); ++stage)
    addStage(nest(stage).kernel);
  findLinks();
  findAxes();
  gatherHints();
}

void ScheduleProblem::addStage(const Kernel &kernel) {
  std::pmr::vector<Input> inputs(&arena);
  inputs.reserve(kernel.inputs.size());
  for (const Access &access : kernel.inputs) {
    inputs.push_back({.twins = std::pmr::vector<Link>(&arena)});
    for (size_t loop = 0; loop < kernel.loops.size(); ++loop)
      for (const Affine &index : access.indices)
        if (index.coefficients[loop] != 0)
          inputs.back().usedLoops |= uint64_t{1} << loop;
  }
  const std::vector<LoopRole> roles = loopRolesOf(kernel);
  stages.push_back({std::move(inputs), std::pmr::vector<size_t>(&arena),
                    std::pmr::vector<LoopRole>(roles.begin(), roles.end(), &arena),
                    UnitSpeed(kernel, chip.arch)});
  layout.stages.emplace_back(&arena);
}

ScheduleProblem::Link ScheduleProblem::link(size_t fromStage, size_t fromPort, const Access &from,
                                            size_t toStage, const Access &to) {
  const Kernel &fromKernel = nest(fromStage).kernel;
  Link result{fromStage, fromPort,
              std::pmr::vector<std::optional<size_t>>(fromKernel.loops.size(), &arena)};
  const Shape fromStrides = rowMajorStrides(from.shape);
  const Shape toStrides = rowMajorStrides(to.shape);
  for (size_t fromDim = 0; fromDim < from.shape.size(); ++fromDim)
    for (size_t toDim = 0; toDim < to.shape.size(); ++toDim)
      // Loops of different extents would not count the same tokens.
      if (fromStrides[fromDim] == toStrides[toDim] && from.shape[fromDim] == to.shape[toDim] &&
          extentAlong(fromKernel, from, fromDim) == extentAlong(nest(toStage).kernel, to, toDim))
        if (const std::optional<size_t> loop = loopThrough(fromKernel, from, fromDim))
          result.loops[*loop] = loopThrough(nest(toStage).kernel, to, toDim);
  return result;
}

void ScheduleProblem::findLinks() {
  std::pmr::unordered_map<size_t, std::pmr::vector<std::pair<size_t, size_t>>> loads(&arena);
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    const Kernel &kernel = nest(stage).kernel;
    for (size_t port = 0; port < kernel.inputs.size(); ++port) {
      const size_t tensor = nest(stage).inputs[port];
      const Access &access = kernel.inputs[port];
      Input &input = stages[stage].inputs[port];
      if (const std::optional<size_t> producer = graph.tensors[tensor].producer;
          producer && range.contains(*producer)) {
        const Nest &writer = graph.nests[*producer];
        const size_t output = writer.outputPortOf(tensor);
        input.producer =
            link(*producer - range.begin, output, writer.kernel.outputs[output], stage, access);
      } else if (!kernel.readsOffChip(port) && coversOnce(kernel, access)) {
        for (auto [twinStage, twinPort] : loads[tensor]) {
          const Access &twin = nest(twinStage).kernel.inputs[twinPort];
          if (twin.shape == access.shape &&
              haveEqualExtents(nest(twinStage).kernel, twin, kernel, access))
            input.twins.push_back(link(twinStage, twinPort, twin, stage, access));
        }
        if (loads[tensor].size() < mostTwins)
          loads[tensor].emplace_back(stage, port);
      }
    }
  }
}

void ScheduleProblem::findAxes() {
  std::vector<size_t> firstLoop{0};
  for (size_t stage = 0; stage < stages.size(); ++stage)
    firstLoop.push_back(firstLoop.back() + nest(stage).kernel.loops.size());
  DisjointSets sets(firstLoop.back());
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    auto unite = [&](const Link &link) {
      // A lone stage must be free to tile each of its loops, or it might never fit.
      if (link.stage == stage)
        return;
      for (size_t loop = 0; loop < link.loops.size(); ++loop)
        if (const std::optional<size_t> ours = link.loops[loop])
          sets.unite(firstLoop[link.stage] + loop, firstLoop[stage] + *ours);
    };
    for (const Input &input : stages[stage].inputs) {
      if (input.producer)
        unite(*input.producer);
      std::ranges::for_each(input.twins, unite);
    }
  }
  std::pmr::unordered_map<size_t, size_t> axisOfSet(&arena);
  for (size_t stage = 0; stage < stages.size(); ++stage)
    for (const Loop &loop : nest(stage).kernel.loops) {
      const size_t set = sets.find(firstLoop[stage] + stages[stage].axes.size());
      const auto [entry, isNew] = axisOfSet.try_emplace(set, sizes.size());
      if (isNew)
        sizes.push_back(loop.size);
      stages[stage].axes.push_back(entry->second);
    }
}

void ScheduleProblem::gatherHints() {
  pins.resize(sizes.size());
  keptWhole.resize(sizes.size());
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    const NestHints &hints = nest(stage).hints;
    for (size_t loop = 0; loop < hints.blocks.size(); ++loop) {
      const size_t axis = stages[stage].axes[loop];
      keptWhole[axis] = keptWhole[axis] || (hints.wholeLoops >> loop & 1) != 0;
      if (hints.blocks[loop] == 0)
        continue;
      if (pins[axis] != 0 && pins[axis] != hints.blocks[loop])
        pinConflict = fmt::format(
            "a dimension of {} that its stages share is pinned to tiles of both {} and {}",
            sizes[axis], pins[axis], hints.blocks[loop]);
      pins[axis] = hints.blocks[loop];
    }
  }
}

int64_t ScheduleProblem::pmuBudget() const {
  constexpr int64_t smallChip = 64;
  return chip.pmus < smallChip || stages.size() == 1 ? chip.pmus : chip.pmus - chip.pmus / 8;
}

std::string ScheduleProblem::findShortage() const {
  int64_t pcus = 0;
  int64_t buffers = 0;
  int64_t transfers = 0;
  std::pmr::monotonic_buffer_resource nodes;
  std::pmr::unordered_map<size_t, int64_t> readers(&nodes);
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    const Kernel &kernel = nest(stage).kernel;
    if (runsOnPcu(kernel.kind))
      pcus += std::max<int64_t>(1, nest(stage).hints.units.pcus);
    else
      ++transfers;
    for (size_t port = 0; port < kernel.inputs.size(); ++port) {
      const bool isLoaded = !stages[stage].inputs[port].producer && !kernel.readsOffChip(port);
      buffers += isLoaded ? 1 : 0;
      transfers += isLoaded ? 1 : 0;
      readers[nest(stage).inputs[port]] += stages[stage].inputs[port].producer ? 1 : 0;
    }
    if (kernel.writesOffChip())
      continue;
    for (size_t tensor : nest(stage).outputs) {
      ++buffers;
      readers[tensor] = graph.leaves(tensor, range) ? 1 : 0;
      transfers += readers[tensor];
    }
  }
  if (pcus > chip.pcus)
    return fmt::format("its stages need {} PCUs, and there are {}", pcus, chip.pcus);
  if (buffers > pmuBudget())
    return fmt::format("{} buffers need more than the {} PMUs", buffers, pmuBudget());
  if (transfers > chip.addressGenerators)
    return fmt::format("{} transfers need more than the {} address generators", transfers,
                       chip.addressGenerators);
  for (auto [tensor, count] : readers)
    if (count > chip.arch.pmu.readers)
      return fmt::format("a buffer would have more than {} readers", chip.arch.pmu.readers);
  return pinConflict;
}

} // namespace sn
