#include "lib/Mapping/Evaluator/TransferSplit.h"

#include "lib/Mapping/Evaluator/Divisions.h"
#include "runtime/Base/Real.h"

#include <algorithm>
#include <cmath>

namespace sn {
namespace {

/// Memory's time is everyone's, so wasting it counts this many times more than a slow port.
constexpr double weightOfWaste = 8;
/// A split that follows the addresses off chip, and so crosses the buffer, must be this much
/// better.
constexpr double costOfCrossing = 1.25;

/// A gather reads an element once for all the indices of such a loop in one unit's share.
bool repeatsElements(const Kernel &transfer, size_t loop) {
  return transfer.kind == KernelKind::Gather &&
         std::ranges::none_of(transfer.inputs,
                              [&](const Access &access) { return access.usesLoop(loop); });
}

/// The loops that can be divided, from the longest stride of `access` down.
std::vector<size_t> inAddressOrder(const Kernel &transfer, const Access &access) {
  const Affine address = access.address(transfer.loops.size());
  std::vector<size_t> loops;
  for (size_t loop = 0; loop < transfer.loops.size(); ++loop)
    if (transfer.loops[loop].block > 1 && !transfer.loops[loop].reduced &&
        !repeatsElements(transfer, loop))
      loops.push_back(loop);
  std::ranges::stable_sort(loops, std::greater{},
                           [&](size_t loop) { return std::abs(address.coefficients[loop]); });
  return loops;
}

} // namespace

double contiguousBytes(const Kernel &transfer, std::span<const int64_t> extents) {
  const Access &offChip = transfer.offChipAccess();
  int64_t run = 1;
  for (size_t dim = offChip.shape.size(), stride = 1; dim-- > 0;
       stride *= static_cast<size_t>(offChip.shape[dim]))
    for (size_t loop = extents.size(); loop-- > 0;) {
      const int64_t step =
          std::abs(offChip.indices[dim].coefficients[loop]) * static_cast<int64_t>(stride);
      const auto choosesRow = [&](const Access &indices) { return indices.usesLoop(loop); };
      if (step != 0 && step <= run &&
          std::ranges::none_of(std::span(transfer.inputs).subspan(1), choosesRow))
        run += step * (extents[loop] - 1);
    }
  return real(run) * packedWidth(offChip.type);
}

double offChipBytes(const Kernel &transfer, std::span<const int64_t> blocks) {
  double bytes = packedWidth(transfer.offChipAccess().type) * (transfer.combiner.empty() ? 1 : 2);
  for (size_t loop = 0; loop < blocks.size(); ++loop) {
    const int64_t size = transfer.loops[loop].size;
    bytes *= real(repeatsElements(transfer, loop) ? ceilDiv(size, blocks[loop]) : size);
  }
  return bytes;
}

double bytesThrough(const Kernel &transfer, const Access &access, std::span<const int64_t> blocks) {
  double bytes = packedWidth(access.type);
  for (size_t loop = 0; loop < blocks.size(); ++loop) {
    const int64_t size = transfer.loops[loop].size;
    bytes *= real(access.usesLoop(loop) ? size : ceilDiv(size, blocks[loop]));
  }
  return bytes;
}

Shape splitTransfer(const Kernel &transfer, const Machine &machine, int64_t units) {
  const Access &nearSide = transfer.writesOffChip() ? transfer.inputs[0] : transfer.outputs[0];
  Shape best(transfer.loops.size(), 1);
  double leastCost = HUGE_VAL;
  for (const Access *followed : {&nearSide, &transfer.offChipAccess()}) {
    const std::vector<size_t> loops = inAddressOrder(transfer, *followed);
    Shape box;
    for (const size_t loop : loops)
      box.push_back(transfer.loops[loop].block);
    for (const Division &division : findDivisions(box, units)) {
      Shape parts(transfer.loops.size(), 1);
      for (size_t position = 0; position < loops.size(); ++position)
        parts[loops[position]] = division.perLoop[position];
      Shape share;
      for (size_t loop = 0; loop < parts.size(); ++loop)
        share.push_back(ceilDiv(transfer.loops[loop].block, parts[loop]));
      double cost = real(division.volume) * (followed == &nearSide ? 1 : costOfCrossing);
      if (usesMemory(transfer.kind)) {
        const double waste = machine.memoryCycles(machine.nearBytesPerCycle,
                                                  contiguousBytes(transfer, share), false);
        cost *= 1 + weightOfWaste * (waste - 1);
      }
      if (cost < leastCost) {
        leastCost = cost;
        best = std::move(parts);
      }
    }
  }
  return best;
}

} // namespace sn
