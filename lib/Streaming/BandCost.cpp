#include "lib/Streaming/BandCost.h"

#include "dialects/Graph/Sections.h"
#include "dialects/Graph/Widening.h"
#include "runtime/Arch/Rates.h"
#include "runtime/Base/Real.h"

#include <cmath>

using namespace mlir;

namespace sn::streaming {
namespace {

/// As `--max-stages` has it by default.
constexpr double mostStages = 128;
/// What each further band adds to the step's arithmetic, as more stages share the PCUs less evenly,
/// and to its section's fill, in launches. Both are fitted to the mappings of decoders and single
/// attentions of 1,024 to 32,768 tokens.
constexpr double lossPerBand = 0.005;
constexpr double fillPerBand = 1.0 / 200;

bool isStage(Operation *op) { return isa<graph::MapOp, graph::ReduceOp, graph::ContractOp>(op); }

/// The samples and heads.
double headsOf(const ScoreRegion &region) {
  const Value scores = region.members().front().first->getResult(0);
  return real(elementCount(graph::sizesOf(scores))) /
         (real(region.queryCount()) * real(region.keyCount()));
}

/// In several sections, each band loads its keys and values, and stores its results to be joined.
double addedBytesOf(const ScoreRegion &region, ArrayRef<Band> bands) {
  const double loads = shareOf(region, bands) * real(std::ssize(bands));
  double bytes = 0;
  for (const auto &[member, division] : region.members()) {
    if (!isa<graph::ContractOp>(member))
      continue;
    for (OpOperand &operand : member->getOpOperands())
      if (!division.ofOperand(operand).query)
        bytes += (loads - 1) * real(graph::sizeInBytes(operand.get()));
    if (!division.ofResult(member->getResult(0)).isSquare())
      bytes += 2 * real(graph::sizeInBytes(member->getResult(0)));
  }
  return bytes;
}

} // namespace

double shareOf(const ScoreRegion &region, ArrayRef<Band> bands) {
  double scores = 0;
  for (const Band &band : bands)
    scores += real(band.queries.size()) * real(band.keys.size());
  return scores / (real(region.queryCount()) * real(region.keyCount()));
}

BandCost::BandCost(Block &step, const flow::Target &target)
    : arch(target.arch), launchCycles(arch.launchCycles()) {
  const Fabric fabric = target.fabric();
  pcus = real(fabric.count(UnitKind::Pcu));
  bytesPerCycle =
      fabric.bytesPerCycle(fabric.capacityBytes(Memory::Hbm) > 0 ? Memory::Hbm : Memory::Ddr);
  for (Operation &op : step) {
    computeCycles += cyclesOf(&op);
    if (graph::isView(&op) || isa<graph::GatherOp>(op))
      continue;
    for (Value operand : op.getOperands()) {
      const Value source = graph::stripViews(operand);
      auto writer = source.getDefiningOp<graph::Primitive>();
      const bool movesOnce = !writer || !isa<graph::Primitive>(op);
      if (!movesOnce && (writer->getNumOperands() == 0 || graph::mayShareSection(writer, &op)))
        continue;
      const double cycles = (movesOnce ? 1 : 2) * real(graph::sizeInBytes(source)) / bytesPerCycle;
      memoryCycles += transferCycles.try_emplace(source, cycles).second ? cycles : 0;
    }
  }
}

double BandCost::cyclesOf(Operation *op) const {
  if (!isStage(op))
    return 0;
  double cycles = 1 / (pcus * real(arch.pcu.lanes));
  for (const graph::Factor &factor : cast<graph::Primitive>(op).getFactors().factors)
    cycles *= real(factor.size);
  if (!isa<graph::ContractOp>(op))
    return cycles;
  const double rate = productRate(arch.pcu, graph::multipliedTypeOf(op->getOperand(0)),
                                  graph::multipliedTypeOf(op->getOperand(1)));
  return cycles / (rate * real(2 * arch.pcu.stages));
}

double BandCost::cyclesOf(const ScoreRegion &region) const {
  double cycles = 0;
  for (const auto &[member, division] : region.members())
    cycles += division.scoreDims.isSquare() ? cyclesOf(member) : 0;
  return cycles;
}

double BandCost::sectionsOf(const ScoreRegion &region, int64_t bandCount) const {
  const int64_t stages = llvm::count_if(llvm::make_first_range(region.members()), isStage);
  return real(bandCount * stages) / std::min(pcus, mostStages);
}

bool BandCost::mayPay(const ScoreRegion &region) const {
  return cyclesOf(region) > 4 * fillPerBand * launchCycles;
}

void BandCost::add(const ScoreRegion &region) {
  maskedCycles += cyclesOf(region);
  for (const auto &[member, division] : region.members())
    if (const OpResult result = member->getResult(0);
        division.ofResult(result).isSquare() &&
        llvm::all_of(result.getUses(), [&](OpOperand &use) { return region.staysInside(use); }))
      maskedMemoryCycles += transferCycles.lookup(result);
}

double BandCost::cyclesWith(const ScoreRegion &region, ArrayRef<Band> bands) const {
  const double regions = maskedCycles / cyclesOf(region);
  const int64_t further = std::ssize(bands) - 1;
  const double cuts = further == 0 ? 0 : std::ceil(sectionsOf(region, further + 1)) - 1;
  const double share = shareOf(region, bands);
  const double masked = maskedCycles * share;
  const double compute =
      (computeCycles - maskedCycles + masked) * (1 + lossPerBand * real(further));
  const double memory = memoryCycles - maskedMemoryCycles * (1 - share) +
                        (cuts > 0 ? regions * addedBytesOf(region, bands) / bytesPerCycle : 0);
  // No load is left to hide the arithmetic of the last head.
  return std::max(compute, memory + masked / headsOf(region)) +
         (1 + regions * (cuts + fillPerBand * real(further))) * launchCycles;
}

} // namespace sn::streaming
