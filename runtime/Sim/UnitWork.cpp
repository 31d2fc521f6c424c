#include "runtime/Sim/UnitWork.h"

#include "runtime/Base/Real.h"
#include "runtime/Program/Widening.h"

#include <algorithm>
#include <numeric>

namespace sn {
namespace {

int64_t volumeOf(std::span<const Range> box) {
  int64_t volume = 1;
  for (const Range range : box)
    volume *= range.size();
  return volume;
}

/// An operand is sent once, however many loops it is broadcast along.
double bytesOf(const Access &access, std::span<const Range> box) {
  double bytes = packedWidth(access.type);
  for (size_t loop = 0; loop < box.size(); ++loop)
    if (access.usesLoop(loop))
      bytes *= real(box[loop].size());
  return bytes;
}

/// The systolic array holds a tile of outputs while both operands stream through it.
void addContraction(UnitWork &work, const Kernel &kernel, std::span<const Range> box,
                    const Arch::Pcu &pcu) {
  int64_t batch = 1;
  int64_t depth = 1;
  std::array<int64_t, 2> own{1, 1};
  for (size_t loop = 0; loop < box.size(); ++loop) {
    const bool left = kernel.inputs[0].usesLoop(loop);
    const bool right = kernel.inputs[1].usesLoop(loop);
    int64_t &volume = kernel.loops[loop].reduced ? depth
                      : left == right            ? batch
                                                 : own[left ? 0 : 1];
    volume *= box[loop].size();
  }
  // Per operand, the tiles along its own dimension, with operand `onLanes` across the lanes.
  const auto tilesFor = [&](size_t onLanes) {
    std::array<int64_t, 2> tiles{};
    tiles[onLanes] = ceilDiv(own[onLanes], 2 * pcu.lanes);
    tiles[1 - onLanes] = ceilDiv(own[1 - onLanes], pcu.stages);
    return tiles;
  };
  const auto streamedBytes = [&](const std::array<int64_t, 2> &tiles, size_t input) {
    return real(batch * own[input] * depth) * real(tiles[1 - input]) *
           packedWidth(kernel.inputs[input].type);
  };
  const std::array<int64_t, 2> tiles =
      std::ranges::min(tilesFor(0), tilesFor(1), {}, [&](const std::array<int64_t, 2> &choice) {
        return std::pair(choice[0] * choice[1],
                         std::max(streamedBytes(choice, 0), streamedBytes(choice, 1)));
      });
  const double rate = rateOf(kernel, pcu);
  work.computeCycles = real(batch * tiles[0] * tiles[1]) * real(std::max(depth, pcu.stages)) / rate;
  work.peakCycles =
      real(volumeOf(box)) / (real(2 * pcu.lanes * pcu.stages) * rate * pcu.efficiency);
  work.flops = 2 * real(volumeOf(box));
  work.portBytes[0] = streamedBytes(tiles, 0);
  work.portBytes[1] = streamedBytes(tiles, 1);
  // Zeros and scales come as often as their codes.
  for (size_t input = 2; input < kernel.inputs.size(); ++input)
    work.portBytes[input] *= real(tiles[1 - factorOfInput(factorsOf(kernel), input)]);
}

/// Shrinks the box to the smallest that holds every point at which the guard holds.
void shrinkToGuard(std::vector<Range> &box, const Guard &guard, int64_t offset) {
  for (size_t loop = 0; loop < box.size() && volumeOf(box) > 0; ++loop) {
    const int64_t step = guard.index.coefficients[loop];
    if (step == 0)
      continue;
    const Range values = valuesInBox(offset, guard.index.coefficients, box);
    const int64_t span = std::abs(step) * (box[loop].size() - 1);
    // The guard's greatest value at the loop's low end, and its least at the high end.
    const int64_t atLowEnd = values.end - 1 - span;
    const int64_t atHighEnd = values.begin + span;
    const int64_t below = ceilDiv(std::max<int64_t>(-atLowEnd, 0), std::abs(step));
    const int64_t above = ceilDiv(std::max<int64_t>(atHighEnd + 1 - guard.size, 0), std::abs(step));
    box[loop].begin += step > 0 ? below : above;
    box[loop].end -= step > 0 ? above : below;
  }
}

/// Bisects the box until the guard holds, or fails, throughout each part.
int64_t countPassing(std::vector<Range> &box, const Guard &guard, int64_t offset) {
  const Range values = valuesInBox(offset, guard.index.coefficients, box);
  if (!values.overlaps({0, guard.size}))
    return 0;
  if (values.begin >= 0 && values.end <= guard.size)
    return volumeOf(box);
  const auto spanOf = [&](size_t loop) {
    return std::abs(guard.index.coefficients[loop]) * (box[loop].size() - 1);
  };
  size_t widest = 0;
  for (size_t loop = 1; loop < box.size(); ++loop)
    if (spanOf(loop) > spanOf(widest))
      widest = loop;
  const Range whole = box[widest];
  const int64_t middle = std::midpoint(whole.begin, whole.end);
  int64_t count = 0;
  for (const Range half : {Range{whole.begin, middle}, Range{middle, whole.end}}) {
    box[widest] = half;
    count += countPassing(box, guard, offset);
  }
  box[widest] = whole;
  return count;
}

/// Joins loops into contiguous runs, from the smallest stride up.
void addTransfer(UnitWork &work, const Kernel &kernel, std::span<const Range> box,
                 int64_t burstBytes) {
  const Access &access = kernel.offChipAccess();
  const Affine address = access.address(box.size());
  std::vector<std::pair<int64_t, int64_t>> stridesAndCounts;
  int64_t runs = 1;
  for (size_t loop = 0; loop < box.size(); ++loop) {
    const bool indirect = std::ranges::any_of(std::span(kernel.inputs).subspan(1),
                                              [&](const Access &a) { return a.usesLoop(loop); });
    if (indirect)
      runs *= box[loop].size();
    else
      stridesAndCounts.emplace_back(std::abs(address.coefficients[loop]), box[loop].size());
  }
  std::ranges::sort(stridesAndCounts);
  int64_t runElements = 1;
  for (const auto &[stride, count] : stridesAndCounts) {
    if (stride <= runElements)
      runElements += stride * (count - 1);
    else
      runs *= count;
  }
  work.offChipBytes = real(runs) * real(runElements) * packedWidth(access.type);
  work.burstBytes = real(runs) * real(roundUp(packedBytes(access.type, runElements), burstBytes));
}

} // namespace

UnitWork &UnitWork::operator+=(const UnitWork &other) {
  for (double UnitWork::*figure :
       {&UnitWork::computeCycles, &UnitWork::peakCycles, &UnitWork::flops, &UnitWork::offChipBytes,
        &UnitWork::burstBytes, &UnitWork::linkBytes})
    this->*figure += other.*figure;
  std::ranges::transform(portBytes, other.portBytes, portBytes.begin(), std::plus());
  return *this;
}

Range valuesInBox(int64_t offset, std::span<const int64_t> coefficients,
                  std::span<const Range> box) {
  Range values{offset, offset + 1};
  for (size_t loop = 0; loop < box.size(); ++loop) {
    const int64_t first = coefficients[loop] * box[loop].begin;
    const int64_t last = coefficients[loop] * (box[loop].end - 1);
    values.begin += std::min(first, last);
    values.end += std::max(first, last);
  }
  return values;
}

int64_t pipelinePasses(const Kernel &kernel, const Arch &arch) {
  return std::max<int64_t>(1, ceilDiv(kernel.operationCount(), arch.pcu.stages));
}

UnitWork workOf(const Stage &stage, const Kernel &kernel, std::vector<Range> box,
                std::span<const std::optional<int64_t>> guardOffsets, const Arch &arch,
                int64_t burstBytes) {
  UnitWork work{.portBytes = std::vector<double>(stage.ports.size())};
  if (volumeOf(box) == 0)
    return work;
  // Off-chip guards spare only the memory: a load still writes their fill.
  for (size_t port = 0; port < stage.ports.size(); ++port)
    if (!stage.ports[port].offChip)
      work.portBytes[port] = bytesOf(*stage.ports[port].access, box);
  double moved = 1;
  for (size_t index = 0; index < guardOffsets.size(); ++index) {
    const std::optional<int64_t> offset = guardOffsets[index];
    if (!offset)
      continue;
    const Guard &guard = kernel.offChipAccess().guards[index];
    shrinkToGuard(box, guard, *offset);
    if (volumeOf(box) > 0)
      moved *= real(countPassing(box, guard, *offset)) / real(volumeOf(box));
  }
  if (volumeOf(box) == 0)
    return work;
  if (kernel.kind == KernelKind::Contract) {
    addContraction(work, kernel, box, arch.pcu);
  } else if (runsOnPcu(kernel.kind)) {
    work.computeCycles = real(ceilDiv(volumeOf(box), arch.pcu.lanes)) *
                         real(pipelinePasses(kernel, arch)) / rateOf(kernel, arch.pcu);
  } else if (kernel.kind == KernelKind::Exchange) {
    work.linkBytes = real(volumeOf(box)) * linkBytesPerIteration(kernel);
  } else {
    addTransfer(work, kernel, box, burstBytes);
    work.offChipBytes *= moved;
    work.burstBytes *= moved;
  }
  work.computeCycles /= arch.pcu.efficiency;
  return work;
}

} // namespace sn
