// How the firings in progress share links, PMU ports, PCUs and off-chip memory.

#pragma once

#include "runtime/Sim/FiringCost.h"

namespace sn {

/// Treats firings as fluids. A link or PMU port that is full serves its streams in turn, so the
/// heaviest streams of the firings that it holds back all get one rate (Bonald and Roberts's
/// bottleneck max fairness, "Multi-Resource Fairness", SIGMETRICS 2015). Each memory and each
/// shared PCU serves earlier iterations and then earlier stages first, and passes on what they
/// cannot use.
class Contention {
public:
  /// The parts of the contended resources that a firing takes at full speed.
  struct Usage {
    struct Part {
      size_t resource = 0;
      double total = 0;
      double ofOneStream = 0;
    };

    std::vector<Part> parts;
    Memory memory = Memory::Ddr;
    double memoryPart = 0;
    /// Of each PCU that it shares.
    double pcuPart = 0;
  };

  /// From 0 to 1, relative to having the chip to itself.
  struct Pace {
    double speed = 1;
    /// Meaningful below full speed. `Compute` is for PCUs that other stages are using.
    Limit cause = Limit::Memory;
  };

  /// Keeps only the resources that the stages' typical firings could overload together, and that
  /// are not always less loaded than another.
  Contention(std::span<const FiringCost> typical, size_t linkCount,
             std::span<const std::vector<size_t>> sharers);

  Usage usageOf(size_t stage, const FiringCost &cost) const;
  /// Says what the stage is doing now: null for nothing. `usage` must outlive that.
  void set(size_t stage, int64_t iteration, const Usage *usage);

  /// Works out new paces if anything changed, and returns the stages that may have one.
  std::span<const size_t> update();
  Pace pace(size_t stage) const { return stages[stage].pace; }

private:
  /// One firing's use of an overloaded resource.
  struct Claim {
    size_t stage = 0;
    const Usage::Part *part = nullptr;
    /// What all else allows the firing.
    double speed = 0;
  };

  struct Resource {
    Limit kind = Limit::Link;
    /// At full speed, in fixed point so that it cannot drift.
    int64_t load = 0;
    std::vector<Claim> claims;
    /// The largest part of the resource that one stream gets.
    double level = 0;
    /// Whether the claims are listed in their stages' `binding` yet.
    bool hasBound = false;

    bool overloaded() const;
  };

  struct Contender {
    const Usage *usage = nullptr;
    int64_t iteration = 0;
    /// Indices into `pcusLeft`.
    std::vector<size_t> sharedPcus;
    Pace pace;
    /// What the network is known to allow it.
    Pace ceiling;
    /// The parts of `usage` whose resources have set a level.
    std::vector<const Usage::Part *> binding;
  };

  void addLoad(const Usage &usage, int sign);
  void serveInOrder();
  /// Returns whether it slowed a stage whose time on a memory or a PCU others may now have.
  bool shareNetwork();
  void gatherClaims();
  /// What memory and the levels allow, but for that of the resource `except`.
  Pace allowedPace(size_t stage, std::optional<size_t> except = {}) const;
  /// The level at which the claims fill the resource.
  static double fill(std::vector<Claim> &claims);

  std::map<size_t, size_t> resourceIndex;
  std::vector<Resource> resources;
  std::vector<Contender> stages;
  /// Per set of stages that share PCUs, what the stages served so far leave of those.
  std::vector<double> pcusLeft;
  /// The stages that use a contended resource or memory, in the order in which they are served.
  std::vector<size_t> active;
  std::vector<size_t> congested;
  int overloads = 0;
  bool changed = false;
};

} // namespace sn
