// How the firings in progress share links, PMU ports and off-chip memory.

#pragma once

#include "runtime/Sim/FiringCost.h"

namespace sn {

/// Treats firings as fluids. Links and PMU ports are shared max-min fairly, by each firing's
/// largest part of a congested resource (Ghodsi et al., "Dominant Resource Fairness", NSDI 2011).
/// Each memory serves earlier stages first, and passes on what they cannot use.
class Contention {
public:
  /// The parts of the contended resources that a firing takes at full speed.
  struct Usage {
    std::vector<std::pair<size_t, double>> parts;
    Memory memory = Memory::Ddr;
    double memoryPart = 0;
  };

  /// From 0 to 1, relative to having the chip to itself.
  struct Pace {
    double speed = 1;
    /// Meaningful below full speed.
    Limit cause = Limit::Memory;
  };

  /// Keeps only the resources that the stages' typical firings could overload together, and that
  /// are not always less loaded than another.
  Contention(std::span<const FiringCost> typical, size_t linkCount);

  Usage usageOf(const FiringCost &cost) const;
  /// Says what the stage is doing now: null for nothing. `usage` must outlive that.
  void set(size_t stage, const Usage *usage);

  /// Works out new paces if anything changed, and returns the stages that may have one.
  std::span<const size_t> update();
  Pace pace(size_t stage) const { return stages[stage].pace; }

private:
  struct Resource {
    Limit kind = Limit::Network;
    /// At full speed, in fixed point so that it cannot drift.
    int64_t load = 0;
    /// While filling: what is not given out yet, and how fast that falls as the level rises.
    double left = 0;
    double slope = 0;

    bool overloaded() const;
  };

  struct Contender {
    const Usage *usage = nullptr;
    Pace pace;
    /// What the network is known to allow it.
    Pace ceiling;
    double dominantPart = 0;
  };

  void addLoad(const Usage &usage, int sign);
  void shareMemory();
  /// Returns whether it slowed an address generator, whose memory time others may now have.
  bool shareNetwork();
  void beginFilling();
  void settle(Contender &contender);

  std::map<size_t, size_t> resourceIndex;
  std::vector<Resource> resources;
  std::vector<Contender> stages;
  /// The stages that use a contended resource or memory, in ascending order.
  std::vector<size_t> active;
  std::vector<size_t> rising;
  std::vector<size_t> congested;
  int overloads = 0;
  bool changed = false;
};

} // namespace sn
