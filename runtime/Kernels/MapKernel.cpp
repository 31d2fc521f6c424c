#include "runtime/Kernels/Body.h"
#include "runtime/Kernels/KernelKinds.h"

#include <algorithm>

namespace sn::kernels {
namespace {

/// Shorter rows are gathered into tiles, which costs less than running the program on each.
constexpr int64_t leastStreamedColumns = 128;
/// The addresses and guards of so many elements of long rows are worked out at once.
constexpr int64_t blockElements = 16 * chunkElements;

/// A smaller call is likely to find its operands in the cache.
constexpr int64_t leastPrefetchedElements = 128 * 1024;

/// One thread's state.
class MapRunner {
public:
  MapRunner(const LoopNest &nest, const VectorProgram &program, Scratch &scratch, bool isInPlace)
      : nest(nest), program(program),
        // A sole result is the last thing that is computed.
        copiesInputs(isInPlace && nest.outputs.size() > 1),
        body(nest, program, scratch, copiesInputs),
        rows(scratch.take<std::byte *>(std::ssize(nest.inputs) + std::ssize(nest.outputs))),
        upcoming(scratch.take<Upcoming>(std::ssize(nest.inputs) + std::ssize(nest.outputs))),
        isInPlace(isInPlace),
        prefetches(program.stepCount() > 2 && nest.box.volume() >= leastPrefetchedElements) {}

  void runTile(Box &tile) {
    const bool wholeGroups = tile.volume() % laneGroup == 0;
    for (size_t index = 0; index < nest.outputs.size(); ++index)
      body.frame.offerResultBuffer(index,
                                   wholeGroups ? nest.outputs[index].inPlace(tile) : nullptr);
    body.run(tile);
    for (size_t index = 0; index < nest.outputs.size(); ++index)
      if (std::byte *result = body.frame.result(index); result != nest.outputs[index].inPlace(tile))
        nest.outputs[index].write(tile, result, body.layout);
  }

  /// Row by row, and along each in chunks. The block extends over dimensions 0 and 1 only.
  void runBlock(Box &block) {
    const auto isGuarded = [&](const Operand &operand) {
      return block.coverage(operand.guards) != Coverage::All;
    };
    const int64_t columns = block.sizes[0];
    // A row's last group overlaps the one before, and so must not read what that one wrote.
    const bool isStreamed = columns >= laneGroup && (!isInPlace || columns % laneGroup == 0) &&
                            std::ranges::none_of(nest.inputs, isGuarded) &&
                            std::ranges::none_of(nest.outputs, isGuarded);
    const int64_t rowCount = block.volume() / columns;
    const int64_t grouped = columns / laneGroup * laneGroup;
    block.sizes[1] = 1;
    for (int64_t row = 0; row < rowCount; ++row, ++block.starts[1]) {
      if (!isStreamed) {
        runRowInTiles(block);
        continue;
      }
      aimAtRow(block, row == 0);
      for (int64_t column = 0; column < grouped; column += chunkElements)
        runChunk(block, column, std::min(grouped - column, chunkElements));
      if (grouped < columns)
        runChunk(block, columns - laneGroup, laneGroup);
    }
  }

private:
  static bool isDirect(const Operand &operand) {
    return operand.isStoredAsComputed() && operand.address.coefficients[0] == 1;
  }

  void runRowInTiles(const Box &row) {
    Box tile = row;
    for (const int64_t end = row.starts[0] + row.sizes[0]; tile.starts[0] < end;
         tile.starts[0] += chunkElements) {
      tile.sizes[0] = std::min(end - tile.starts[0], chunkElements);
      runTile(tile);
    }
  }

  void aimAtRow(const Box &row, bool isFirst) {
    std::byte **start = rows;
    for (const std::vector<Operand> *operands : {&nest.inputs, &nest.outputs})
      for (const Operand &operand : *operands) {
        *start = isFirst ? operand.place().first(row)
                         : *start + operand.address.coefficients[1] * operand.storedBytes;
        ++start;
      }
  }

  /// What follows each contiguous operand's chunk in memory, which is mostly its next chunk.
  std::span<const Upcoming> listUpcoming(int64_t column, int64_t count) {
    if (!prefetches)
      return {};
    size_t listed = 0;
    std::byte **start = rows;
    for (const std::vector<Operand> *operands : {&nest.inputs, &nest.outputs})
      for (const Operand &operand : *operands) {
        if (operand.address.coefficients[0] == 1)
          upcoming[listed++] = {*start + column * operand.storedBytes, count * operand.storedBytes};
        ++start;
      }
    return {upcoming, listed};
  }

  void runChunk(const Box &row, int64_t column, int64_t count) {
    Frame &frame = body.frame;
    const auto startOf = [&](size_t port, const Operand &operand) {
      return rows[port] + column * operand.address.coefficients[0] * operand.storedBytes;
    };
    size_t argument = 0;
    for (const Operand &input : nest.inputs) {
      if (isDirect(input) && !copiesInputs)
        frame.bindArgument(argument, startOf(argument, input));
      else
        input.widen(frame.argumentBuffer(argument), startOf(argument, input),
                    {.columns = program.isPerRow(argument) ? 1 : count,
                     .fromColumn = input.address.coefficients[0]});
      ++argument;
    }
    for (const LocalAffine &counter : nest.counters) {
      countUp(reinterpret_cast<int64_t *>(frame.argumentBuffer(argument)),
              row.first(counter) + column * counter.coefficients[0], counter.coefficients[0],
              program.isPerRow(argument) ? 1 : count);
      ++argument;
    }
    const size_t firstOutput = nest.inputs.size();
    for (size_t index = 0; const Operand &output : nest.outputs) {
      frame.offerResultBuffer(index,
                              isDirect(output) ? startOf(firstOutput + index, output) : nullptr);
      ++index;
    }
    frame.run(1, count, listUpcoming(column + count, count));
    for (size_t index = 0; const Operand &output : nest.outputs) {
      if (std::byte *to = startOf(firstOutput + index, output); to != frame.result(index))
        output.narrow(to, frame.result(index),
                      {.columns = count, .toColumn = output.address.coefficients[0]});
      ++index;
    }
  }

  const LoopNest &nest;
  const VectorProgram &program;
  bool copiesInputs;
  BodyRunner body;
  /// Where the current row starts, per input and then per output.
  std::byte **rows;
  Upcoming *upcoming;
  bool isInPlace;
  bool prefetches;
};

class MapKernel final : public HostKernel {
public:
  explicit MapKernel(const Kernel &kernel) : nest(kernel), body(kernel.body) {}

  void run(const HostCall &call, Workers &workers) override {
    nest.load(call);
    Tiling tiling = nest.tileForStreaming(chunkElements, laneGroup);
    const Range dims = nest.box.dims();
    const bool byRows = tiling.extent(0) >= leastStreamedColumns;
    if (byRows) {
      tiling = Tiling(nest.box);
      tiling.grow({0, std::min<int64_t>(dims.end, 2)}, blockElements, laneGroup);
    }
    const VectorProgram &program = body.specialise(nest, byRows);
    const bool isInPlace = std::ranges::any_of(nest.outputs, [&](const Operand &output) {
      return std::ranges::count(nest.inputs, output.base, &Operand::base) > 0;
    });
    Workers::State &pool = workers.state();
    const int64_t parts = nest.partsFor(estimateCycles(nest, program.stepCount()), pool.threads());
    pool.run(tiling.count(dims), parts, [&](Range tiles, Scratch &scratch) {
      MapRunner runner(nest, program, scratch, isInPlace);
      Box tile;
      tile.starts[1] = 0;
      for (int64_t number = tiles.begin; number < tiles.end; ++number) {
        tiling.seek(tile, dims, number);
        byRows ? runner.runBlock(tile) : runner.runTile(tile);
      }
    });
  }

private:
  LoopNest nest;
  Body body;
};

/// Widening and narrowing again would change a stored `F64`, or a boolean other than 0 and 1.
bool copiesBits(const Kernel &kernel) {
  const DType type = kernel.outputs[0].type;
  return kernel.inputs.size() == 1 && kernel.body.results == std::vector{0} &&
         kernel.inputs[0].type == type && type != DType::F64 && type != DType::Bool;
}

} // namespace

std::unique_ptr<HostKernel> makeUncutMapKernel(const Kernel &kernel) {
  if (copiesBits(kernel))
    return makeCopyKernel(kernel);
  return std::make_unique<MapKernel>(kernel);
}

} // namespace sn::kernels
