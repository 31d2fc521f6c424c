#include "lib/Mapping/Tiling.h"

#include "lib/Mapping/LoopSpace.h"

#include <algorithm>

namespace sn {
namespace {

/// Moves the tiled loops outermost, and gives them their blocks.
Kernel tile(Kernel kernel, const Layout::Stage &stage) {
  std::vector<size_t> order(stage.tiledLoops.begin(), stage.tiledLoops.end());
  for (size_t loop = 0; loop < kernel.loops.size(); ++loop) {
    kernel.loops[loop].block = stage.blocks[loop];
    if (std::ranges::find(order, loop) == order.end())
      order.push_back(loop);
  }
  auto permute = [&](auto &perLoop) {
    const auto before = perLoop;
    for (size_t position = 0; position < order.size(); ++position)
      perLoop[position] = before[order[position]];
  };
  permute(kernel.loops);
  forEachIndex(kernel, [&](Affine &index) { permute(index.coefficients); });
  return kernel;
}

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
  for (const Loop &loop : std::span(user.loops).first(level))
    // An extent counts elements and not trips, so its loop keeps its blocks.
    transfer.loops.push_back(
        loop.extent.empty() ? Loop{.size = loop.trips(), .block = 1}
                            : Loop{.size = loop.size, .block = loop.block, .extent = loop.extent});
  Access offChip{.type = access.type, .shape = access.shape};
  Access onChip{.type = access.type, .level = static_cast<int64_t>(level)};
  for (size_t dim = 0; dim < access.shape.size(); ++dim) {
    const Affine &touched = access.indices[dim];
    const Span span = spanOf(touched, extents);
    const std::string_view extent = extentAlong(user, access, dim);
    onChip.shape.push_back(span.count);
    if (const std::optional<size_t> loop = loopThrough(user, access, dim);
        !extent.empty() && loop && *loop < level) {
      transfer.loops.emplace_back();
      onChip.indices.push_back(unitIndex(loopCount, *loop));
      offChip.indices.push_back(onChip.indices.back());
      continue;
    }
    transfer.loops.push_back(
        {.size = span.count, .block = span.count, .extent = std::string(extent)});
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
  PipelineWriter(const ScheduleProblem &problem, const Layout &layout)
      : problem(problem), layout(layout) {}

  TiledSection write() {
    section.pipeline.buffers.resize(layout.buffers.size());
    for (size_t index = 0; index < layout.stages.size(); ++index)
      writeNest(index);
    return std::move(section);
  }

private:
  static int64_t id(size_t index) { return static_cast<int64_t>(index); }
  int64_t tensorId(size_t tensor) const { return id(problem.wholeTensorOf(tensor)); }

  void append(size_t nest, PipelineStage stage) {
    stage.split.assign(stage.kernel.loops.size(), 1);
    if (!stage.kernel.writesOffChip())
      for (size_t port = 0; port < stage.outputs.size(); ++port) {
        const auto index = static_cast<size_t>(stage.outputs[port]);
        const Access &access = stage.kernel.outputs[port];
        PipelineBuffer &buffer = section.pipeline.buffers[index];
        buffer = {access.type, elementCount(access.shape), layout.buffers[index].depth};
        const int64_t least =
            pmusToHold(problem.machine().arch, buffer.type, buffer.slotElements, buffer.depth);
        buffer.pmus = ceilDiv(buffer.slotElements, ceilDiv(buffer.slotElements, least));
      }
    StageOrigin &origin = section.origins.emplace_back(problem.originOf(nest));
    origin.runsIt &= stage.kernel.kind == problem.nest(nest).kernel.kind;
    section.pipeline.stages.push_back(std::move(stage));
  }

  void writeNest(size_t index) {
    const Nest &nest = problem.nest(index);
    const Layout::Stage &tiled = layout.stages[index];
    const Kernel kernel = tile(nest.kernel, tiled);
    PipelineStage stage{kernel};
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

  const ScheduleProblem &problem;
  const Layout &layout;
  TiledSection section;
};

} // namespace

TiledSection applySchedule(ScheduleProblem &problem, const Schedule &schedule) {
  return PipelineWriter(problem, problem.evaluate(schedule)).write();
}

} // namespace sn
