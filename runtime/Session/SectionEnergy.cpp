#include "runtime/Session/SectionEnergy.h"

#include "runtime/Base/Real.h"
#include "runtime/Program/Widening.h"
#include "runtime/Sim/UnitWork.h"

namespace sn {
namespace {

double joulesOfPcus(const Kernel &kernel, const StageTiming &timing, const Arch &arch,
                    const Prices &prices) {
  if (kernel.kind == KernelKind::Contract)
    return timing.flops / 2 * prices.ofMultiplyAdd(productTypeOf(kernel, arch.pcu));
  // The cycles of FP64 are those of its emulation, so its operations count as many.
  const double vectors =
      timing.compute.ofAllUnits * arch.pcu.efficiency / real(pipelinePasses(kernel, arch));
  return vectors * real(arch.pcu.lanes * kernel.operationCount()) * prices.ofOperation();
}

} // namespace

std::vector<Energy> energyOfStages(const Netlist &netlist, const SectionTiming &timing,
                                   std::span<const Memory> memories, const Arch &arch,
                                   const Prices &prices) {
  std::vector<Energy> stages;
  double estimatedByteHops = 0;
  for (const Stage &stage : netlist.stages) {
    const StageTiming &counted = timing.stages[stages.size()];
    const Kernel &kernel = *stage.kernel;
    Energy &energy = stages.emplace_back();
    for (size_t port = 0; port < stage.ports.size(); ++port) {
      const double bytes = counted.bufferBytes[port];
      energy[Consumer::Pmu] += bytes * prices.ofByte(Consumer::Pmu);
      energy[Consumer::Network] += bytes * real(stage.ports[port].hops);
    }
    estimatedByteHops += energy[Consumer::Network];
    if (runsOnPcu(kernel.kind)) {
      energy[Consumer::Pcu] = joulesOfPcus(kernel, counted, arch, prices);
    } else if (usesMemory(kernel.kind)) {
      const Consumer memory = consumerOf(memories[stage.argument]);
      energy[memory] = (counted.readBytes + counted.writtenBytes) * prices.ofByte(memory);
    } else {
      const double elements = counted.bufferBytes.back() / packedWidth(kernel.outputs[0].type);
      energy[Consumer::ChipLink] =
          elements * linkBytesPerIteration(kernel) * prices.ofByte(Consumer::ChipLink);
    }
  }
  // Links count their bytes for the whole section. Each stage's longest routes give its share.
  double byteHops = 0;
  for (const auto &[link, bytes] : timing.linkBytes)
    byteHops += bytes;
  for (Energy &energy : stages)
    energy[Consumer::Network] *=
        byteHops / std::max(estimatedByteHops, 1.0) * prices.ofByte(Consumer::Network);
  return stages;
}

} // namespace sn
