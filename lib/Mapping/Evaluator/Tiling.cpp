#include "lib/Mapping/Evaluator/Tiling.h"

#include "lib/Mapping/Evaluator/TransferSplit.h"
#include "lib/Mapping/Nests/LoopSpace.h"
#include "runtime/Base/Real.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace sn {
namespace {

/// A slot is put in another order only for a reader that takes this share of a link on average,
/// since the host then has to transpose it.
constexpr double leastLoadToArrange = 0.5;

/// Moves the entries of the tiled loops to the front.
template <typename Entry>
void putTiledFirst(std::vector<Entry> &perLoop, const Layout::Stage &stage) {
  std::vector<Entry> ordered;
  for (const size_t loop : stage.tiledLoops)
    ordered.push_back(perLoop[loop]);
  for (size_t loop = 0; loop < perLoop.size(); ++loop)
    if (std::ranges::find(stage.tiledLoops, loop) == stage.tiledLoops.end())
      ordered.push_back(perLoop[loop]);
  perLoop = std::move(ordered);
}

Kernel tile(Kernel kernel, const Layout::Stage &stage) {
  for (size_t loop = 0; loop < kernel.loops.size(); ++loop)
    kernel.loops[loop].block = stage.blocks[loop];
  putTiledFirst(kernel.loops, stage);
  forEachIndex(kernel, [&](Affine &index) { putTiledFirst(index.coefficients, stage); });
  return kernel;
}

int64_t asCount(double value) { return std::llround(std::min(value, 0x1p62)); }

/// How many values each loop runs over while an access of this level stays on one slot.
Shape extentsWithin(const Kernel &kernel, size_t level) {
  Shape extents;
  for (const Loop &loop : kernel.loops)
    extents.push_back(extents.size() < level ? loop.block : loop.size);
  return extents;
}

/// The least value of the index within a slot, relative to its value at the slot's first iteration.
int64_t lowestTerm(const Affine &index, std::span<const int64_t> extents) {
  int64_t lowest = 0;
  for (size_t loop = 0; loop < extents.size(); ++loop)
    lowest += std::min<int64_t>(0, index.coefficients[loop] * (extents[loop] - 1));
  return lowest;
}

/// The access to a slot that holds just the box which `access` touches.
Access withinBox(const Kernel &kernel, Access access, size_t level) {
  const Shape extents = extentsWithin(kernel, level);
  for (size_t dim = 0; dim < access.shape.size(); ++dim) {
    Affine &index = access.indices[dim];
    const Span span = spanOf(index, extents);
    access.shape[dim] = span.count;
    index.offset = -lowestTerm(index, extents) / span.step;
    for (size_t loop = 0; loop < extents.size(); ++loop)
      index.coefficients[loop] = extents[loop] > 1 ? index.coefficients[loop] / span.step : 0;
  }
  access.level = static_cast<int64_t>(level);
  return access;
}

/// The access to a slot that holds one block of the first `level` loops, and all of the rest.
Access withinSlab(const Kernel &kernel, Access access, size_t level) {
  for (size_t dim = 0; dim < access.shape.size(); ++dim)
    if (const std::optional<size_t> loop = loopThrough(kernel, access, dim); loop && *loop < level)
      access.shape[dim] = kernel.loops[*loop].block;
  access.level = static_cast<int64_t>(level);
  return access;
}

/// Moves the boxes that `access` touches between its tensor and a buffer.
Kernel makeTransfer(KernelKind kind, const Kernel &user, const Access &access, size_t level) {
  const Shape extents = extentsWithin(user, level);
  const size_t loopCount = level + access.shape.size();
  Kernel transfer{.kind = kind};
  // An extent counts elements and not trips, so its loop keeps its blocks, as one that selects
  // does.
  const auto keepsBlocks = [&](size_t loop) {
    const auto runsThrough = [&](size_t dim) { return loopThrough(user, access, dim) == loop; };
    return !user.loops[loop].extent.empty() ||
           (user.loops[loop].selects &&
            std::ranges::any_of(std::views::iota(size_t{0}, access.shape.size()), runsThrough));
  };
  for (size_t index = 0; index < level; ++index) {
    Loop &loop = transfer.loops.emplace_back(user.loops[index]);
    loop.reduced = false;
    if (!keepsBlocks(index))
      loop = {.size = loop.trips(), .block = 1};
  }
  Access offChip{.type = access.type, .shape = access.shape};
  Access onChip{.type = access.type, .level = static_cast<int64_t>(level)};
  for (size_t dim = 0; dim < access.shape.size(); ++dim) {
    const Affine &touched = access.indices[dim];
    const Span span = spanOf(touched, extents);
    onChip.shape.push_back(span.count);
    if (const std::optional<size_t> loop = loopThrough(user, access, dim);
        loop && *loop < level && keepsBlocks(*loop)) {
      transfer.loops.emplace_back();
      onChip.indices.push_back(unitIndex(loopCount, *loop));
      offChip.indices.push_back(onChip.indices.back());
      continue;
    }
    transfer.loops.push_back(loopLike(user, access, dim, span.count));
    onChip.indices.push_back(unitIndex(loopCount, level + dim));

    Affine index =
        onChip.indices.back() * span.step + (touched.offset + lowestTerm(touched, extents));
    Range reach{index.offset, index.offset + (span.count - 1) * span.step + 1};
    for (size_t loop = 0; loop < level; ++loop) {
      index.coefficients[loop] = touched.coefficients[loop] * user.loops[loop].block;
      const int64_t travel = index.coefficients[loop] * (user.loops[loop].trips() - 1);
      (travel < 0 ? reach.begin : reach.end) += travel;
    }
    if (reach.begin < 0 || reach.end > access.shape[dim])
      offChip.guards.push_back({index, access.shape[dim]});
    offChip.indices.push_back(std::move(index));
  }
  transfer.inputs = {kind == KernelKind::Load ? offChip : onChip};
  transfer.outputs = {kind == KernelKind::Load ? onChip : offChip};
  return transfer;
}

class PipelineWriter {
public:
  PipelineWriter(const SectionProblem &problem, const Layout &layout)
      : problem(problem), layout(layout) {}

  TiledSection write() {
    section.pipeline.buffers.resize(layout.buffers.size());
    for (size_t index = 0; index < layout.stages.size(); ++index)
      writeNest(index);
    section.pipeline.expectedCycles = std::max<int64_t>(1, asCount(layout.cycles));
    section.pipeline.overlapsIterations = problem.trips() > 1;
    for (size_t stage = 0; stage < layout.stages.size(); ++stage)
      for (size_t port = 0; const SectionProblem::Input &input : problem.stage(stage).inputs) {
        if (const auto from = input.carriedFrom)
          section.carried.emplace_back(tensorId(problem.nest(from->first).outputs[from->second]),
                                       tensorId(problem.nest(stage).inputs[port]));
        ++port;
      }
    return std::move(section);
  }

private:
  static int64_t id(size_t index) { return static_cast<int64_t>(index); }
  int64_t tensorId(size_t tensor) {
    const size_t whole = problem.wholeTensorOf(tensor);
    const auto argument = std::ranges::find(section.tensors, whole) - section.tensors.begin();
    if (argument == std::ssize(section.tensors))
      section.tensors.push_back(whole);
    return argument;
  }

  void recordChoice(const Layout::Stage &tiled) {
    NestChoice &choice = section.choices.emplace_back();
    choice.blocks.assign(tiled.blocks.begin(), tiled.blocks.end());
    choice.pcus = tiled.curve != nullptr ? layout.tasks[tiled.task].units : 0;
    choice.bufferDepth = tiled.outputs.size() == 1 ? layout.buffers[tiled.outputs[0]].depth : 0;
  }

  bool isArranged(const Layout::Buffer &buffer) const {
    if (!buffer.arrangedFor)
      return false;
    const Layout::Stage &reader = layout.stages[buffer.arrangedFor->stage];
    return reader.curve->vectorsThrough(reader.split, buffer.arrangedFor->port) >
           leastLoadToArrange * real(problem.machine().arch.network.vectorsPerLink) *
               layout.cycles / static_cast<double>(layout.interleaving.turns);
  }

  void arrange(Access &access, int64_t index) const {
    const Layout::Buffer &buffer = layout.buffers[static_cast<size_t>(index)];
    if (!isArranged(buffer))
      return;
    const Access before = access;
    for (size_t dim = 0; dim < access.shape.size(); ++dim) {
      access.shape[dim] = before.shape[buffer.dimOrder[dim]];
      access.indices[dim] = before.indices[buffer.dimOrder[dim]];
    }
  }

  void divideAmongPcus(SectionStage &stage, const Layout::Stage &tiled) const {
    stage.split = tiled.curve->partsOf(tiled.split);
    putTiledFirst(stage.split, tiled);
    stage.turn = tiled.turn;
    const double vectorBytes = real(problem.machine().arch.network.vectorBytes);
    for (size_t port = 0; port < stage.inputs.size() + stage.outputs.size(); ++port)
      (port < stage.inputs.size() ? stage.inputBytes : stage.outputBytes)
          .push_back(asCount(tiled.curve->vectorsThrough(tiled.split, port) * vectorBytes));
  }

  void divideAmongAddressGenerators(SectionStage &stage, int64_t units) const {
    const Kernel &kernel = stage.kernel;
    stage.split = splitTransfer(kernel, problem.machine(), units);
    Shape blocks;
    for (const Loop &loop : kernel.loops)
      blocks.push_back(loop.block);
    for (const Access &access : kernel.inputs)
      stage.inputBytes.push_back(asCount(bytesThrough(kernel, access, blocks)));
    stage.outputBytes = {asCount(bytesThrough(kernel, kernel.outputs[0], blocks))};
  }

  void append(size_t nest, SectionStage stage) {
    Kernel &kernel = stage.kernel;
    for (size_t port = kernel.readsOffChip(0) ? 1 : 0; port < stage.inputs.size(); ++port)
      arrange(kernel.inputs[port], stage.inputs[port]);
    for (size_t port = 0; port < stage.outputs.size() && !kernel.writesOffChip(); ++port) {
      arrange(kernel.outputs[port], stage.outputs[port]);
      const auto index = static_cast<size_t>(stage.outputs[port]);
      const int64_t elements = elementCount(kernel.outputs[port].shape);
      section.pipeline.buffers[index] = {
          kernel.outputs[port].type, elements, layout.buffers[index].depth,
          ceilDiv(elements, ceilDiv(elements, layout.buffers[index].pmus))};
    }
    const Layout::Task &task = layout.tasks[section.pipeline.stages.size()];
    stage.expectedCycles = std::max<int64_t>(1, asCount(task.cycles));
    if (runsOnPcu(kernel.kind))
      divideAmongPcus(stage, layout.stages[nest]);
    else
      divideAmongAddressGenerators(stage, task.units);
    StageOrigin &origin = section.origins.emplace_back(problem.originOf(nest));
    origin.runsIt &= kernel.kind == problem.nest(nest).kernel.kind;
    section.pipeline.stages.push_back(std::move(stage));
  }

  void writeNest(size_t index) {
    const Nest &nest = problem.nest(index);
    const Layout::Stage &tiled = layout.stages[index];
    if (problem.originOf(index).runsIt)
      recordChoice(tiled);
    const Kernel kernel = tile(nest.kernel, tiled);
    SectionStage stage{kernel};
    for (size_t port = 0; port < kernel.inputs.size(); ++port) {
      if (kernel.readsOffChip(port)) {
        stage.inputs.push_back(tensorId(nest.inputs[port]));
        continue;
      }
      const Layout::Buffer &buffer = layout.buffers[tiled.inputs[port]];
      const Access &access = kernel.inputs[port];
      stage.inputs.push_back(id(tiled.inputs[port]));
      stage.kernel.inputs[port] =
          (buffer.isLoaded ? withinBox : withinSlab)(kernel, access, buffer.level);
      if (buffer.isLoaded && buffer.stage == index && buffer.port == port)
        append(index, {makeTransfer(KernelKind::Load, kernel, access, buffer.level),
                       {tensorId(nest.inputs[port])},
                       {id(tiled.inputs[port])}});
    }
    if (kernel.writesOffChip())
      stage.outputs.push_back(tensorId(nest.outputs[0]));
    for (size_t port = 0; port < tiled.outputs.size(); ++port) {
      stage.outputs.push_back(id(tiled.outputs[port]));
      stage.kernel.outputs[port] =
          withinSlab(kernel, kernel.outputs[port], layout.buffers[tiled.outputs[port]].level);
    }
    append(index, std::move(stage));
    for (size_t port = 0; port < tiled.outputs.size(); ++port)
      if (const Layout::Buffer &buffer = layout.buffers[tiled.outputs[port]]; buffer.isStored)
        append(index, {makeTransfer(KernelKind::Store, kernel, kernel.outputs[port], buffer.level),
                       {id(tiled.outputs[port])},
                       {tensorId(nest.outputs[port])}});
  }

  const SectionProblem &problem;
  const Layout &layout;
  TiledSection section;
};

} // namespace

TiledSection writePipeline(const SectionProblem &problem, const Schedule &schedule,
                           const Layout &layout) {
  TiledSection section = PipelineWriter(problem, layout).write();
  for (const auto [axis, block] : schedule)
    section.axes.push_back({problem.axisSizes()[axis], block});
  return section;
}

} // namespace sn
