#include "lib/Mapping/Evaluator/Machine.h"

#include "runtime/Base/Real.h"

#include <algorithm>
#include <cmath>

namespace sn {
namespace {

double inBursts(double contiguousBytes, const MemoryArch &memory) {
  const double burst = real(std::max<int64_t>(memory.burstBytes, 1));
  return std::ceil(contiguousBytes / burst) * burst / contiguousBytes;
}

} // namespace

Machine::Machine(const Fabric &fabric, double residentBytes)
    : fabric(fabric), arch(fabric.arch()), pcus(fabric.count(UnitKind::Pcu)),
      pmus(fabric.count(UnitKind::Pmu)),
      addressGenerators(fabric.count(UnitKind::AddressGenerator)),
      nearMemory(fabric.capacityBytes(Memory::Hbm) > 0 ? Memory::Hbm : Memory::Ddr),
      nearBytesPerCycle(fabric.bytesPerCycle(nearMemory)),
      farBytesPerCycle(fabric.bytesPerCycle(Memory::Ddr)),
      memoryLatencyCycles(fabric.memory(nearMemory).latencyNs * arch.clockGhz),
      signalCycles(real(arch.network.hopCycles) * (fabric.rows() + fabric.columns()) / 3.0),
      launchCycles(arch.launchCycles()) {
  const double room = real(fabric.capacityBytes(nearMemory));
  if (nearMemory == Memory::Hbm && farBytesPerCycle > 0 && residentBytes > room)
    spilledResidents = 1 - room / residentBytes;
}

void Machine::restrictTo(double pcuShare, double pmuShare, double addressGeneratorShare) {
  auto restrict = [](int64_t &count, double share, int64_t least) {
    count = std::max(least, static_cast<int64_t>(real(count) * share));
  };
  const int64_t ports = arch.pcu.inputPorts + arch.pcu.outputPorts;
  restrict(pcus, pcuShare, 1);
  restrict(pmus, pmuShare, ports);
  restrict(addressGenerators, addressGeneratorShare, ports);
}

Machine Machine::warier() const {
  Machine machine = *this;
  machine.usableLinks /= 2;
  machine.portHeadroom *= 2;
  return machine;
}

double Machine::memoryCycles(double bytes, double contiguousBytes, bool isResident) const {
  const double near =
      bytes * inBursts(contiguousBytes, fabric.memory(nearMemory)) / nearBytesPerCycle;
  if (!isResident || spilledResidents == 0)
    return near;
  const double far = bytes * inBursts(contiguousBytes, arch.ddr) / farBytesPerCycle;
  return near + spilledResidents * (far - near);
}

double Machine::signalCyclesAmong(double units) const {
  return std::min(signalCycles, real(arch.network.hopCycles) * 1.5 * std::sqrt(units));
}

double Machine::crossingRate(double pcusInArea) const {
  return real(arch.network.vectorsPerLink) * std::max(1.0, usableLinks * std::sqrt(2 * pcusInArea));
}

} // namespace sn
