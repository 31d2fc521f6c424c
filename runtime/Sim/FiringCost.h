// What one firing asks of the whole chip: its units, their links, the PMUs' ports and memory.

#pragma once

#include "runtime/Sim/Bounds.h"
#include "runtime/Sim/LoopCursor.h"
#include "runtime/Sim/Netlist.h"
#include "runtime/Sim/PmuShares.h"
#include "runtime/Sim/Speedups.h"
#include "runtime/Sim/Timing.h"

namespace sn {

/// All the ports to other chips. Exchanges load them alike, so they count as one resource.
inline constexpr size_t chipLinkResource = SIZE_MAX;

constexpr Limit limitOf(size_t resource, size_t linkCount) {
  if (resource == chipLinkResource)
    return Limit::ChipLink;
  return resource < linkCount ? Limit::Link : Limit::PmuPort;
}

/// Resources are the links, by their number, then the read and write side of each PMU, and
/// `chipLinkResource`.
struct Demand {
  size_t resource = 0;
  /// How long the firing would occupy the whole resource.
  double cycles = 0;
  /// Of those, the most that one stream takes. Arbiters know streams, and not firings.
  double streamCycles = 0;

  void addStream(double itsCycles) {
    cycles += itsCycles;
    streamCycles = std::max(streamCycles, itsCycles);
  }
};

struct FiringCost {
  /// The firing's time with the chip to itself, and the resource that sets that time.
  double cycles = 1;
  Limit limit = Limit::Compute;
  /// In the order of their resources.
  std::vector<Demand> demands;
  Memory memory = Memory::Ddr;
  double memoryCycles = 0;
  /// How long the firing occupies its busiest PCU.
  double pcuCycles = 0;

  ComputeCycles compute;
  double flops = 0;
  double readBytes = 0;
  double writtenBytes = 0;
  /// Per port, what leaves or enters its buffer.
  std::vector<double> bufferBytes;
};

/// Sorts a stage's firings into classes of equal cost, and prices each class when it first occurs.
class StageCosts {
public:
  /// `memory` holds the argument of an address generator.
  StageCosts(const Netlist &netlist, size_t stage, const Fabric &fabric, const Extents &extents,
             const Lengths &lengths, Memory memory, const Speedups &speedups);

  std::span<const Loop> loops() const { return cut; }
  /// From the end of a firing until its last result has left the units.
  double latencyCycles() const;
  /// Of the first block, were nothing guarded out.
  FiringCost typicalCost() const;

  size_t classOf(std::span<const int64_t> trips);
  const FiringCost &cost(size_t firingClass) const { return costs[firingClass]; }

  /// The last trip of `loop` up to which, from `trips[loop]` on, every trip has the same sequence
  /// of classes and is not the loop's last. It is less than `trips[loop]` if there is none.
  int64_t lastRegularTrip(std::span<const int64_t> trips, size_t loop) const;

private:
  struct OffChipGuard {
    BlockAffine index;
    int64_t size = 0;
    /// Within a full block, relative to its start.
    Range reach;
  };

  /// Which short blocks a firing has, and where its off-chip guards and its lengths cut it.
  struct ClassKey {
    uint32_t shortLoops = 0;
    std::vector<std::optional<int64_t>> guardOffsets;
    std::vector<int64_t> lengths;

    auto operator<=>(const ClassKey &) const = default;
  };

  FiringCost price(const ClassKey &key) const;
  /// `demands` has one for each link and each side of a PMU.
  void addConnection(FiringCost &cost, size_t port, std::span<const double> unitBytes,
                     std::span<Demand> demands) const;

  const Netlist *netlist;
  const Stage *stage;
  const Fabric *fabric;
  Memory memory;
  Speedups speedups;
  std::vector<Loop> cut;
  /// The loops whose last block is shorter than their first, each with its last trip.
  std::vector<std::pair<size_t, int64_t>> unevenLoops;
  std::optional<Raggedness> raggedness;
  std::vector<OffChipGuard> guards;
  /// Per port and unit, the first unit that gets the same multicast.
  std::vector<std::vector<uint32_t>> leaders;
  /// Per port and leading unit.
  std::vector<std::vector<PmuShares>> shares;

  std::vector<FiringCost> costs;
  std::map<ClassKey, size_t> classes;
  ClassKey lastKey;
  std::vector<int64_t> nextLengths;
  std::optional<size_t> lastClass;
};

} // namespace sn
