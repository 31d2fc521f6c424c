// A chip as data. The compiler and the simulator read the same description.

#pragma once

#include "runtime/Arch/Coefficients.h"

#include <cstdint>
#include <string>

namespace sn {

/// One off-chip memory of one chip. A capacity of 0 means that the chip has none.
struct MemoryArch {
  double capacityGib = 0;
  double gigabytesPerSecond = 0;
  /// The share of that rate which transfers sustain.
  double efficiency = 1;
  /// The share of that which one stage's transfer reaches alone, as it has only some channels.
  double streamShare = 1;
  double latencyNs = 0;
  /// A contiguous run occupies the channels for a whole number of bursts.
  int64_t burstBytes = 0;

  int64_t capacityBytes() const { return static_cast<int64_t>(capacityGib * (1LL << 30)); }
  bool operator==(const MemoryArch &) const = default;
};

/// How the chips of a node are joined.
enum class Topology : uint8_t { AllToAll, Ring, Switch };

/// Members mirror the YAML keys, which `docs/chips.md` explains.
struct Arch {
  std::string name;
  double clockGhz = 0;
  int64_t tiles = 0;
  /// Tiles and memory channels are spread evenly over the dies.
  int64_t dies = 0;

  /// A grid of PCUs and PMUs, with address generators on its west and east edges.
  struct Tile {
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t addressGenerators = 0;
    /// Rows of `C` for a PCU and `M` for a PMU, with `/` between them. It repeats over the mesh.
    std::string pattern = "CM/MC";
    bool operator==(const Tile &) const = default;
  } tile;

  struct Pcu {
    /// 32-bit SIMD lanes. As a systolic array a PCU is `2 * lanes` by `stages` BF16 multipliers.
    int64_t lanes = 0;
    int64_t stages = 0;
    /// How often a vector may go round the pipeline, for a body longer than `stages`.
    int64_t passes = 0;
    /// Also the limits of an address generator.
    int64_t inputPorts = 0;
    int64_t outputPorts = 0;
    /// Of contractions, relative to those in BF16. With a narrow rate of 0 the chip widens to BF16.
    double fp32Rate = 0;
    double int8Rate = 0;
    double fp8Rate = 0;
    double fp64Rate = 1.0 / 32;
    /// Without it, the chip widens BF16 to FP32.
    bool hasBf16 = true;
    /// The share of its peak rate that a busy PCU sustains.
    double efficiency = 1;
    bool operator==(const Pcu &) const = default;
  } pcu;

  struct Pmu {
    int64_t capacityKib = 0;
    /// Vectors read per cycle, shared among the readers. One is written per cycle.
    int64_t readPorts = 0;
    /// Read patterns that it can hold.
    int64_t readers = 0;

    int64_t capacityBytes() const { return capacityKib * 1024; }
    bool operator==(const Pmu &) const = default;
  } pmu;

  struct Network {
    int64_t hopCycles = 0;
    /// What any port of a unit moves in a cycle.
    int64_t vectorBytes = 0;
    /// Per cycle and direction.
    int64_t vectorsPerLink = 0;
    /// Streams that may share one direction of a link.
    int64_t flowsPerLink = 0;
    /// What a hop from one die to another takes besides.
    int64_t dieCrossingCycles = 0;

    int64_t linkBytesPerCycle() const { return vectorBytes * vectorsPerLink; }
    bool operator==(const Network &) const = default;
  } network;

  MemoryArch ddr;
  MemoryArch hbm;

  struct Launch {
    double dispatchUs = 0;
    double programLoadUs = 0;
    double argumentLoadUs = 0;
    /// Whether the chip can repeat a section with new arguments inside one launch.
    bool loops = false;

    double totalUs() const { return dispatchUs + programLoadUs + argumentLoadUs; }
    bool operator==(const Launch &) const = default;
  } launch;

  struct Pcie {
    double gigabytesPerSecond = 0;
    bool operator==(const Pcie &) const = default;
  } pcie;

  struct ChipLink {
    /// Per port and direction.
    double gigabytesPerSecond = 0;
    int64_t ports = 0;
    double latencyNs = 0;
    Topology topology = Topology::AllToAll;
    bool operator==(const ChipLink &) const = default;
  } chipLink;

  struct Node {
    int64_t chips = 1;
    /// Of the host's memory, for all its chips together.
    double hostGigabytesPerSecond = 1;
    bool operator==(const Node &) const = default;
  } node;

  struct NodeLink {
    /// Per node and direction.
    double gigabytesPerSecond = 1;
    double latencyNs = 0;
    bool operator==(const NodeLink &) const = default;
  } nodeLink;

  /// Habits of the stack that runs on the chip, where it does less than it could. 0 sets no limit.
  struct Software {
    /// The most that one block of a buffer may fill.
    int64_t pmusPerBlock = 0;
    /// Whether a backward pass computes large values again, in place of loading them.
    bool recomputes = true;
    /// A language model's prompts and caches are padded to this many tokens times a power of two.
    int64_t shortestLength = 0;
    /// Whether a language model's keys and values are kept in FP32.
    bool hasFp32Cache = false;
    /// A lookup of entries this large, such as experts, waits for the host as a launch does.
    int64_t hostLookupKib = 0;
    bool operator==(const Software &) const = default;
  } software;

  Coefficients cost;

  double cyclesPerSecond() const { return clockGhz * 1e9; }
  double launchCycles() const { return launch.totalUs() * 1e3 * clockGhz; }
  bool operator==(const Arch &) const = default;
};

} // namespace sn
