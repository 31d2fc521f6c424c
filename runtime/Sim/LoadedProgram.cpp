#include "runtime/Sim/LoadedProgram.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"

#include <bit>
#include <utility>

namespace sn {
namespace {

std::vector<Memory> memoriesOf(std::span<const Region> arguments) {
  std::vector<Memory> memories(arguments.size());
  std::ranges::transform(arguments, memories.begin(), &Region::memory);
  return memories;
}

Aliases findAliases(const Netlist &netlist, std::span<const Region> arguments) {
  Aliases aliases(arguments.size());
  const auto note = [&](size_t argument, size_t other) {
    Alias &alias = aliases[argument];
    const bool isSame = arguments[argument] == arguments[other] && (!alias.isShared || alias.first);
    alias = {true, std::nullopt};
    if (isSame)
      alias.first = std::ranges::find(arguments, arguments[other]) - arguments.begin();
  };
  for (size_t written = 0; written < arguments.size(); ++written)
    for (size_t other = 0; netlist.arguments[written].writers > 0 && other < arguments.size();
         ++other)
      if (other != written && overlap(arguments[written], arguments[other])) {
        note(written, other);
        note(other, written);
      }
  return aliases;
}

bool usesExtent(const Kernel &kernel, std::string_view name) {
  return std::ranges::find(kernel.loops, name, &Loop::extent) != kernel.loops.end();
}

bool usesExtent(const Section &section, std::string_view name) {
  return std::ranges::any_of(section.kernels,
                             [&](const Kernel &kernel) { return usesExtent(kernel, name); });
}

/// The most sequences that any stage has a length of the extent for.
int64_t countSequences(const Program &program, std::string_view name) {
  int64_t most = 0;
  for (const Section &section : program.sections)
    for (const Kernel &kernel : section.kernels)
      for (const Loop &loop : kernel.loops)
        if (loop.selects && loop.extent != name && usesExtent(kernel, name))
          most = std::max(most, loop.size);
  return most;
}

/// Chips and microbatches each work on a part of the sequences, so only the shape of a buffer tells
/// how many there are in all.
void requireLengthPerSequence(const Program &program, std::string_view name, int64_t fullSize,
                              int64_t lengths) {
  const int64_t sequences = countSequences(program, name);
  if (sequences == 0 || (lengths == sequences && program.allChips() == 1))
    return;
  const auto hasBothSizes = [&](const Resident &resident) {
    const Shape &shape = resident.tensor.shape;
    return std::ranges::count(shape, fullSize) > 0 &&
           std::ranges::count(shape, lengths) > (lengths == fullSize ? 1 : 0);
  };
  if (lengths < sequences || std::ranges::none_of(program.residents, hasBothSizes))
    fail("extent {} has {} lengths for {} sequences{}; give one for each{}, or one for all",
         quote(name), lengths, sequences, program.allChips() > 1 ? " on a chip" : "",
         program.allChips() > 1 ? " of the whole batch" : "");
}

/// The groupings that a section sets, each with the argument that gets its sizes.
std::vector<Routing> findSetters(const Netlist &netlist) {
  std::vector<Routing> setters;
  for (size_t index = 0; index < netlist.stages.size(); ++index) {
    const Stage &stage = netlist.stages[index];
    if (stage.kernel->sets.empty())
      continue;
    const size_t before = setters.size();
    if (const std::optional<size_t> buffer = stage.ports.back().buffer)
      for (const PortId reader : netlist.buffers[*buffer].readers)
        if (const Stage &store = netlist.stages[reader.stage];
            store.kernel->kind == KernelKind::Store &&
            netlist.arguments[store.argument].bytes >=
                stage.kernel->sets.groups * int64_t{sizeof(int64_t)})
          setters.push_back({stage.kernel->sets, store.argument});
    if (setters.size() == before)
      fail("{} sets extents, but nothing stores them; compile the model again",
           netlist.describeStage(index));
  }
  return setters;
}

/// Up to one of eight steps between two powers of two, so that few plans serve all routings.
int64_t coarsen(int64_t extent) {
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(extent)));
  return roundUp(extent, std::max<int64_t>(power / 8, 1));
}

} // namespace

LoadedProgram::LoadedProgram(const Program &program)
    : source(&program), mesh(program.fabric()), currentExtents(program.extents) {
  sections.reserve(program.sections.size());
  for (const Section &section : program.sections)
    sections.push_back(
        {loadSection(section, mesh), std::ranges::any_of(section.kernels, &Kernel::followsGroups)});
  for (const Graph &graph : program.graphs)
    for (const Launch &launch : graph.launches)
      for (const std::vector<Region> &arguments : launch.iterations)
        checkArguments(netlist(launch.section), arguments);
  for (size_t graph = 0; graph < program.graphs.size(); ++graph)
    findRoutings(graph);
}

void LoadedProgram::findRoutings(size_t graph) {
  const size_t first = allRoutings.size();
  // By pipeline stage.
  std::map<int64_t, size_t> latest;
  for (const Launch &launch : source->graphs[graph].launches) {
    const LoadedSection &loaded = sections[static_cast<size_t>(launch.section)];
    const std::vector<Routing> setters = findSetters(loaded.netlist);
    if (setters.empty() && !loaded.followsGroups)
      continue;
    if (loaded.followsGroups && !latest.contains(launch.pipelineStage))
      fail("section '{}' follows extents that no earlier launch sets; compile the model again",
           loaded.netlist.section->name);
    std::vector<IterationRoutings> &iterations = routingsOfLaunches[&launch];
    iterations.resize(launch.iterations.size());
    for (auto &[set, followed] : iterations) {
      if (loaded.followsGroups)
        followed = latest[launch.pipelineStage];
      set = {std::ssize(allRoutings), std::ssize(allRoutings) + std::ssize(setters)};
      for (const Routing &setter : setters) {
        latest[launch.pipelineStage] = allRoutings.size();
        allRoutings.push_back(
            {setter.grouping, setter.argument, graph, allRoutings.size() - first});
      }
    }
  }
}

Range LoadedProgram::routingsSetBy(const Launch &launch, size_t iteration) const {
  const auto found = routingsOfLaunches.find(&launch);
  return found == routingsOfLaunches.end() ? Range() : found->second[iteration].set;
}

std::optional<size_t> LoadedProgram::routingOf(const Launch &launch, size_t iteration) const {
  const auto found = routingsOfLaunches.find(&launch);
  return found == routingsOfLaunches.end() ? std::nullopt : found->second[iteration].followed;
}

void LoadedProgram::setLoad(GroupLoad load) {
  currentLoad = std::move(load);
  for (Routing &routing : allRoutings)
    routing.sizes.clear();
  forgetRoutedTimings();
}

const GroupSizes &LoadedProgram::sizesOf(size_t routing) {
  Routing &its = allRoutings[routing];
  if (its.sizes.empty())
    its.sizes = currentLoad.sizesOf(its.grouping, its.number);
  return its.sizes;
}

void LoadedProgram::record(size_t routing, GroupSizes sizes) {
  if (allRoutings[routing].sizes == sizes)
    return;
  allRoutings[routing].sizes = std::move(sizes);
  forgetRoutedTimings();
}

/// Keeping the timings of earlier routings would let memory grow with each step.
void LoadedProgram::forgetRoutedTimings() {
  for (LoadedSection &section : sections)
    if (section.followsGroups)
      section.timings.clear();
}

LoadedProgram::Routed LoadedProgram::routedOf(const Execution &execution) {
  if (!execution.routing)
    return {};
  const Grouping &grouping = allRoutings[*execution.routing].grouping;
  const GroupSizes &sizes = sizesOf(*execution.routing);
  return {extentsOf(grouping, sizes), rowsOfTiles(grouping, sizes)};
}

template <typename Use>
auto LoadedProgram::withProblem(const Execution &execution, const Speedups &speedups,
                                const Use &use) {
  auto [extents, rows] = routedOf(execution);
  extents.insert(currentExtents.begin(), currentExtents.end());
  Lengths lengths = currentLengths;
  lengths[std::string(rowsExtent)] = std::move(rows);
  return use(TimingProblem{netlist(execution.section), mesh, extents, execution.memories, speedups,
                           execution.overlap, std::move(lengths)});
}

void LoadedProgram::checkArguments(const Netlist &netlist,
                                   std::span<const Region> arguments) const {
  for (size_t index = 0; index < arguments.size(); ++index) {
    const Region &region = arguments[index];
    const ArgumentUse &use = netlist.arguments[index];
    if (use.bytes > region.bytes || region.address % use.alignment != 0 ||
        (use.bytes > 0 && mesh.bytesPerCycle(region.memory) <= 0))
      fail("argument {} of section '{}' needs {} bytes of memory aligned to {}, but gets {} at "
           "address {}; compile the model again",
           index, netlist.section->name, use.bytes, use.alignment, region.bytes, region.address);
  }
}

void LoadedProgram::setExtent(std::string_view name, std::span<const int64_t> values) {
  const auto full = source->extents.find(std::string(name));
  if (full == source->extents.end()) {
    std::vector<std::string> names;
    for (const auto &[known, size] : source->extents)
      names.push_back(known);
    fail("the program has no extent {}; it has {}", quote(name),
         names.empty() ? "none" : join(names));
  }
  if (values.empty())
    fail("extent {} needs a value", quote(name));
  for (const int64_t value : values)
    if (value < 1 || value > full->second)
      fail("extent {} must be from 1 to {}, not {}", quote(name), full->second, value);
  const auto [least, most] = std::ranges::minmax(values);
  if (least < most)
    requireLengthPerSequence(*source, name, full->second, std::ssize(values));
  const Lengths before = currentLengths;
  currentLengths.erase(full->first);
  if (least < most)
    currentLengths[full->first].assign(values.begin(), values.end());
  const bool isResized = std::exchange(currentExtents[full->first], most) != most;
  if (!isResized && currentLengths == before)
    return;
  // Keeping every value's results would let memory grow with each token that is generated.
  for (LoadedSection &section : sections) {
    if (!usesExtent(*section.netlist.section, name))
      continue;
    section.timings.clear();
    if (isResized) {
      section.executors.clear();
      section.isFreeOfDeadlock = false;
    }
  }
}

std::span<const Execution> LoadedProgram::executionsOf(const Launch &launch) {
  const auto [entry, isNew] = executions.try_emplace(&launch);
  const Netlist &loaded = netlist(launch.section);
  for (size_t first = 0, end = 0; isNew && first < launch.iterations.size(); first = end) {
    std::vector<Memory> memories = memoriesOf(launch.iterations[first]);
    const std::optional<size_t> routing = routingOf(launch, first);
    for (end = first + 1; loaded.section->overlapsIterations && !routing &&
                          end < launch.iterations.size() &&
                          memoriesOf(launch.iterations[end]) == memories;)
      ++end;
    const auto iterations = std::span(launch.iterations).subspan(first, end - first);
    entry->second.push_back({launch.section, first, iterations, std::move(memories),
                             iterations.size() > 1 ? findOverlap(loaded, iterations) : Overlap(),
                             routing});
  }
  return entry->second;
}

const SectionTiming &LoadedProgram::timing(const Execution &execution, const Poll &poll,
                                           const Speedups &speedups) {
  LoadedSection &loaded = sections[static_cast<size_t>(execution.section)];
  const Routed routed = routedOf(execution);
  const auto situation = std::tie(execution.memories, speedups, execution.overlap, routed);
  if (const auto known = loaded.timings.find(situation); known != loaded.timings.end())
    return known->second;
  SectionTiming timing = withProblem(execution, speedups, [&](const TimingProblem &problem) {
    return simulateTime(problem, true, poll);
  });
  loaded.isFreeOfDeadlock = true;
  return loaded.timings.emplace(situation, std::move(timing)).first->second;
}

std::vector<FiringReport> LoadedProgram::firings(const Execution &execution, int64_t count) {
  return withProblem(execution, {},
                     [&](const TimingProblem &problem) { return traceFirings(problem, count); });
}

Executor &LoadedProgram::executor(const Launch &launch, size_t iteration, const Poll &poll) {
  LoadedSection &loaded = sections[static_cast<size_t>(launch.section)];
  const std::span<const Region> arguments = launch.iterations[iteration];
  const Execution alone{.section = launch.section,
                        .memories = memoriesOf(arguments),
                        .routing = routingOf(launch, iteration)};
  // The plan for values leaves out transfers, so it would miss a deadlock that involves them.
  if (!loaded.isFreeOfDeadlock)
    timing(alone, poll);
  // What lies past a length changes no result, so the host may work on a rectangle around them.
  Extents extents = routedOf(alone).first;
  for (auto &[name, extent] : extents)
    extent = coarsen(extent);
  const Aliases aliases = findAliases(loaded.netlist, arguments);
  std::unique_ptr<Executor> &executor = loaded.executors[{aliases, extents}];
  if (!executor) {
    extents.insert(currentExtents.begin(), currentExtents.end());
    executor = makeExecutor(loaded.netlist, extents, aliases, poll);
  }
  return *executor;
}

} // namespace sn
