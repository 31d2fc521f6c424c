// Gathers and scatters go line by line along the innermost dimension. Where no index moves along a
// line, as in an embedding, the line is one copy.

#include "runtime/Base/Error.h"
#include "runtime/Kernels/KernelKinds.h"
#include "runtime/Kernels/LoopNest.h"
#include "runtime/Kernels/VectorProgram.h"

#include <algorithm>

namespace sn::kernels {
namespace {

class IndirectKernel final : public HostKernel {
public:
  explicit IndirectKernel(const Kernel &kernel)
      : nest(kernel), indirections(kernel.indirections),
        scatters(kernel.kind == KernelKind::Scatter) {
    if (scatters && !kernel.combiner.empty())
      combiner.emplace(kernel.combiner);
  }

  void run(const HostCall &call, Workers &workers) override;

private:
  class Runner;

  LoopNest nest;
  std::vector<Indirection> indirections;
  bool scatters;
  std::optional<VectorProgram> combiner;
};

/// One thread's state.
class IndirectKernel::Runner {
public:
  Runner(const IndirectKernel &kernel, Scratch &scratch)
      : kernel(kernel), source(kernel.nest.inputs[0]), target(kernel.nest.outputs[0]),
        indices(scratch.take<int64_t>(chunkElements)),
        offsets(scratch.take<int64_t>(chunkElements)), staged(scratch.take<std::byte>(chunkBytes)),
        movesWholeLines(std::ranges::none_of(std::span(kernel.nest.inputs).subspan(1),
                                             [](const Operand &index) { return index.uses(0); }) &&
                        target.address.coefficients[0] != 0) {
    if (kernel.combiner)
      combiner.emplace(*kernel.combiner, std::min(kernel.nest.box.sizes[0], chunkElements),
                       scratch);
  }

  /// An index is checked only where it is used, which is where no guard drops the off-chip access.
  void move(Box &line) {
    line.forEachPassing(target.guards, [&] {
      if (kernel.scatters)
        return scatter(line);
      if (line.coverage(source.guards) != Coverage::All)
        copyBox(line, target.place(), source.storedFill.everywhere(), source.copyStored);
      line.forEachPassing(source.guards, [&] { gather(line); });
    });
  }

private:
  /// Sets `offsets`, one per run of elements that move together. Returns the length of a run.
  int64_t findOffsets(Box &line) {
    const int64_t size = line.sizes[0];
    const int64_t runs = movesWholeLines ? 1 : size;
    line.sizes[0] = runs;
    line.layOut(layout, {0, 1});
    std::fill_n(offsets, runs, 0);
    for (size_t which = 0; which < kernel.indirections.size(); ++which) {
      const auto [limit, stride] = kernel.indirections[which];
      kernel.nest.inputs[which + 1].read(line, indices, layout);
      for (int64_t run = 0; run < runs; ++run) {
        if (indices[run] < 0 || indices[run] >= limit)
          fail("index {} is out of range for a dimension of size {}", indices[run], limit);
        offsets[run] += indices[run] * stride;
      }
    }
    line.sizes[0] = size;
    return size / runs;
  }

  void gather(Box &line) {
    const Plane plane{.columns = findOffsets(line),
                      .toColumn = target.address.coefficients[0],
                      .fromColumn = source.address.coefficients[0]};
    const int64_t to = line.first(target.address);
    const int64_t from = line.first(source.address);
    const int64_t bytes = source.storedBytes;
    for (int64_t run = 0; run * plane.columns < line.sizes[0]; ++run)
      source.copyStored(target.base + (to + run * plane.toColumn) * bytes,
                        source.base + (from + run * plane.fromColumn + offsets[run]) * bytes,
                        plane);
  }

  void scatter(Box &line) {
    const int64_t length = findOffsets(line);
    const int64_t bytes = source.storedBytes;
    source.readStored(line, {staged, bytes, &layout});

    const int64_t first = line.first(target.address);
    const int64_t stride = target.address.coefficients[0];
    const Plane outwards{.columns = length, .toColumn = stride};
    for (int64_t run = 0; run * length < line.sizes[0]; ++run) {
      std::byte *to = target.base + (first + run * stride + offsets[run]) * bytes;
      if (!combiner) {
        target.copyStored(to, staged + run * bytes, outwards);
        continue;
      }
      target.widen(combiner->argumentBuffer(0), to, {.columns = length, .fromColumn = stride});
      source.widen(combiner->argumentBuffer(1), staged + run * bytes, {.columns = length});
      combiner->run(1, length);
      target.narrow(to, combiner->result(0), outwards);
    }
  }

  const IndirectKernel &kernel;
  const Operand &source;
  const Operand &target;
  int64_t *indices;
  int64_t *offsets;
  std::byte *staged;
  bool movesWholeLines;
  std::optional<Frame> combiner;
  LocalAffine layout;
};

void IndirectKernel::run(const HostCall &call, Workers &workers) {
  nest.load(call);
  // A scatter keeps its order and one thread, because indices may repeat.
  if (!scatters)
    nest.sort(std::array<const Operand *, 1>{nest.outputs.data()});
  nest.coalesce();
  Tiling lines(nest.box);
  lines.grow({0, 1}, chunkElements);
  Workers::State &pool = workers.state();
  const int64_t parts = scatters ? 1 : nest.partsFor(nest.box.volume(), pool.threads());
  pool.run(lines.count(nest.box.dims()), parts, [&](Range numbers, Scratch &scratch) {
    Runner runner(*this, scratch);
    Box line;
    for (int64_t number = numbers.begin; number < numbers.end; ++number) {
      lines.seek(line, nest.box.dims(), number);
      runner.move(line);
    }
  });
}

} // namespace

std::unique_ptr<HostKernel> makeIndirectKernel(const Kernel &kernel) {
  return std::make_unique<IndirectKernel>(kernel);
}

} // namespace sn::kernels
