// From a schedule to the buffers that it needs.

#include "lib/Mapping/Schedule.h"

#include "runtime/Base/Real.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace sn {
namespace {

double pmusFilledBy(const Arch &arch, DType type, const Layout::Buffer &buffer) {
  return buffer.slotElements * real(buffer.depth * byteWidth(type)) /
         real(arch.pmu.capacityBytes());
}

} // namespace

Span spanOf(const Affine &index, std::span<const int64_t> extents) {
  int64_t step = 0;
  int64_t reach = 0;
  for (size_t loop = 0; loop < index.coefficients.size(); ++loop)
    if (index.coefficients[loop] != 0 && extents[loop] > 1) {
      step =
          step == 0 ? std::abs(index.coefficients[loop]) : std::gcd(step, index.coefficients[loop]);
      reach += std::abs(index.coefficients[loop]) * (extents[loop] - 1);
    }
  return step <= 1 ? Span{reach + 1, 1} : Span{reach / step + 1, step};
}

int64_t pmusToHold(const Arch &arch, DType type, int64_t slotElements, int64_t depth) {
  const int64_t addresses = arch.pmu.capacityBytes() / byteWidth(type) / depth;
  constexpr int64_t moreThanAnyChip = int64_t{1} << 40;
  return addresses == 0 ? moreThanAnyChip
                        : std::min(moreThanAnyChip, ceilDiv(slotElements, addresses));
}

void ScheduleProblem::tileStages(const Schedule &schedule) {
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    const std::vector<Loop> &loops = nest(stage).kernel.loops;
    Layout::Stage &tiled = layout.stages[stage];
    tiled.tiledLoops.clear();
    tiled.blocks.clear();
    for (const Loop &loop : loops)
      tiled.blocks.push_back(loop.size);
    // Where an axis meets a stage twice, as the sequence does in attention, the sum goes inside.
    for (const auto [axis, block] : schedule)
      for (const bool reduced : {false, true})
        for (size_t loop = 0; loop < loops.size(); ++loop)
          if (stages[stage].axes[loop] == axis && loops[loop].reduced == reduced) {
            tiled.tiledLoops.push_back(loop);
            tiled.blocks[loop] = block;
          }
  }
}

size_t ScheduleProblem::agreedLevel(const Link &link, size_t stage) const {
  const std::span<const size_t> theirs = layout.stages[link.stage].tiledLoops;
  const std::span<const size_t> ours = layout.stages[stage].tiledLoops;
  size_t level = 0;
  while (level < std::min(theirs.size(), ours.size()) && link.loops[theirs[level]] == ours[level] &&
         layout.stages[link.stage].blocks[theirs[level]] ==
             layout.stages[stage].blocks[ours[level]])
    ++level;
  return level;
}

void ScheduleProblem::planOutputs(size_t stage) {
  const Kernel &kernel = nest(stage).kernel;
  Layout::Stage &tiled = layout.stages[stage];
  tiled.outputs.clear();
  if (kernel.writesOffChip())
    return;
  // Partial sums stay in their slot until the last reduced loop is through.
  const auto firstReduced = std::ranges::find_if(
      tiled.tiledLoops, [&](size_t loop) { return kernel.loops[loop].reduced; });
  for (size_t port = 0; port < kernel.outputs.size(); ++port) {
    tiled.outputs.push_back(layout.buffers.size());
    layout.buffers.push_back(
        {.stage = stage,
         .port = port,
         .isStored = graph.leaves(nest(stage).outputs[port], range),
         .level = static_cast<size_t>(firstReduced - tiled.tiledLoops.begin())});
  }
}

void ScheduleProblem::planInput(size_t stage, size_t port) {
  const Input &input = stages[stage].inputs[port];
  Layout::Stage &tiled = layout.stages[stage];
  if (input.producer) {
    tiled.inputs[port] = layout.stages[input.producer->stage].outputs[input.producer->port];
    size_t &level = layout.buffers[tiled.inputs[port]].level;
    level = std::min(level, agreedLevel(*input.producer, stage));
    return;
  }
  auto isUsed = [&](size_t position) {
    return (input.usedLoops >> tiled.tiledLoops[position] & 1) != 0;
  };
  size_t kept = 0;
  while (kept < tiled.tiledLoops.size() && isUsed(kept))
    ++kept;
  // A transfer cannot count the trips of a run-time extent along which it moves nothing.
  size_t streamed = kept;
  while (streamed < tiled.tiledLoops.size() &&
         (isUsed(streamed) || nest(stage).kernel.loops[tiled.tiledLoops[streamed]].extent.empty()))
    ++streamed;
  while (streamed > kept && !isUsed(streamed - 1))
    --streamed;

  // Only loads that need no refetching are shared, so that each stays free to choose it.
  for (const Link &twin : input.twins) {
    const size_t index = layout.stages[twin.stage].inputs[twin.port];
    Layout::Buffer &buffer = layout.buffers[index];
    if (kept == streamed && buffer.level == kept && buffer.readers < chip.arch.pmu.readers &&
        agreedLevel(twin, stage) >= kept && buffer.stage == twin.stage &&
        buffer.port == twin.port &&
        std::ranges::find(refetches, index, &Refetch::buffer) == refetches.end()) {
      tiled.inputs[port] = index;
      ++buffer.readers;
      return;
    }
  }
  tiled.inputs[port] = layout.buffers.size();
  layout.buffers.push_back(
      {.stage = stage, .port = port, .isLoaded = true, .level = kept, .readers = 1});
  if (kept != streamed) {
    refetches.push_back({tiled.inputs[port], layout.buffers.back()});
    refetches.back().streamed.level = streamed;
  }
}

const Access &ScheduleProblem::accessOf(const Layout::Buffer &buffer) const {
  const Kernel &kernel = nest(buffer.stage).kernel;
  return buffer.isLoaded ? kernel.inputs[buffer.port] : kernel.outputs[buffer.port];
}

void ScheduleProblem::measure(Layout::Buffer &buffer) const {
  const std::vector<Loop> &loops = nest(buffer.stage).kernel.loops;
  const Layout::Stage &tiled = layout.stages[buffer.stage];
  const Access &access = accessOf(buffer);
  std::array<int64_t, maxLoops> extents;
  for (size_t loop = 0; loop < loops.size(); ++loop)
    extents[loop] = loops[loop].size;
  const uint64_t usedLoops =
      buffer.isLoaded ? stages[buffer.stage].inputs[buffer.port].usedLoops : ~uint64_t{0};
  buffer.tokens = 1;
  double fullBlocks = 1;
  for (size_t loop : std::span(tiled.tiledLoops).first(buffer.level)) {
    extents[loop] = tiled.blocks[loop];
    const double trips = real(ceilDiv(loops[loop].size, extents[loop]));
    buffer.tokens *= trips;
    fullBlocks *=
        (usedLoops >> loop & 1) != 0 ? real(loops[loop].size) / real(extents[loop]) : trips;
  }
  buffer.slotElements = 1;
  double moved = 1;
  double run = 1;
  bool runGoesOn = true;
  for (size_t dim = access.shape.size(); dim-- > 0;) {
    const Span span = spanOf(access.indices[dim], extents);
    buffer.slotElements *= real(span.count);
    moved *= real(std::min(span.count, access.shape[dim]));
    if (runGoesOn && span.step == 1)
      run = moved;
    runGoesOn &= span.count >= access.shape[dim] && span.step == 1;
  }
  const double width = real(byteWidth(access.type));
  if (buffer.isLoaded || buffer.isStored)
    buffer.memoryCycles = memoryCycles(chip, fullBlocks * moved * width, run * width);
}

void ScheduleProblem::sizeBuffers() {
  buildTasks();
  taskGraph.findDepths(depths);
  for (Layout::Buffer &buffer : layout.buffers)
    buffer.depth = 1;
  for (size_t channel = 0; channel < depths.size(); ++channel) {
    int64_t &depth = layout.buffers[channelBuffers[channel]].depth;
    depth = std::max(depth, depths[channel]);
  }
  bool isShallow = false;
  for (Layout::Buffer &buffer : layout.buffers)
    if (const int64_t pinned = nest(buffer.stage).hints.bufferDepth;
        pinned != 0 && !buffer.isLoaded) {
      isShallow |= pinned < buffer.depth;
      buffer.depth = pinned;
    }
  for (size_t channel = 0; isShallow && channel < depths.size(); ++channel)
    depths[channel] = layout.buffers[channelBuffers[channel]].depth;
  layout.deadlocks = isShallow && !taskGraph.canFinish(depths);
  layout.pmus = 0;
  layout.pmuDemand = 0;
  for (Layout::Buffer &buffer : layout.buffers) {
    const DType type = accessOf(buffer).type;
    buffer.pmus = pmusToHold(
        chip.arch, type, static_cast<int64_t>(std::min(buffer.slotElements, 0x1p60)), buffer.depth);
    layout.pmus += buffer.pmus;
    layout.pmuDemand += 0.5 + pmusFilledBy(chip.arch, type, buffer);
  }
}

bool ScheduleProblem::refetchUntilItFits() {
  for (Refetch &refetch : refetches) {
    const Layout::Buffer &kept = layout.buffers[refetch.buffer];
    const DType type = accessOf(kept).type;
    refetch.streamed.depth = 2;
    measure(refetch.streamed);
    const double saved =
        pmusFilledBy(chip.arch, type, kept) - pmusFilledBy(chip.arch, type, refetch.streamed);
    refetch.pmusSavedPerCycle =
        saved / std::max(1.0, refetch.streamed.memoryCycles - kept.memoryCycles);
  }
  std::ranges::stable_sort(refetches, std::greater{}, &Refetch::pmusSavedPerCycle);
  int64_t excess = layout.pmus - pmuBudget();
  bool changed = false;
  for (const Refetch &refetch : refetches) {
    Layout::Buffer &buffer = layout.buffers[refetch.buffer];
    if (excess <= 0 || refetch.pmusSavedPerCycle <= 0 || buffer.pmus == 1)
      continue;
    excess -= buffer.pmus - pmusToHold(chip.arch, accessOf(buffer).type,
                                       static_cast<int64_t>(refetch.streamed.slotElements), 2);
    buffer = refetch.streamed;
    changed = true;
  }
  return changed;
}

const Layout &ScheduleProblem::evaluate(const Schedule &schedule) {
  tileStages(schedule);
  layout.buffers.clear();
  refetches.clear();
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    layout.stages[stage].inputs.resize(stages[stage].inputs.size());
    for (size_t port = 0; port < stages[stage].inputs.size(); ++port)
      if (!nest(stage).kernel.readsOffChip(port))
        planInput(stage, port);
    planOutputs(stage);
  }
  for (Layout::Buffer &buffer : layout.buffers)
    measure(buffer);
  sizeBuffers();
  if (layout.pmus > pmuBudget() && refetchUntilItFits())
    sizeBuffers();
  taskGraph.sharePcus(chip.pcus);
  layout.cycles = taskGraph.estimateCycles(chip);

  layout.pressure.assign(sizes.size(), 0);
  for (const Layout::Buffer &buffer : layout.buffers) {
    const Kernel &kernel = nest(buffer.stage).kernel;
    const double filled = pmusFilledBy(chip.arch, accessOf(buffer).type, buffer);
    for (size_t loop = 0; loop < kernel.loops.size(); ++loop)
      if (buffer.isLoaded ? (stages[buffer.stage].inputs[buffer.port].usedLoops >> loop & 1) != 0
                          : !kernel.loops[loop].reduced)
        layout.pressure[stages[buffer.stage].axes[loop]] += filled;
  }
  return layout;
}

} // namespace sn
