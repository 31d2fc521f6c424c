// The chip as the evaluator sees it. The simulator shares none of the evaluator's code.

#pragma once

#include "runtime/Arch/Fabric.h"

namespace sn {

/// The part of a chip that a section may plan with.
struct Machine {
  /// `residentBytes` is the size of the model's weights and other state.
  explicit Machine(const Fabric &fabric, double residentBytes = 0);

  /// Leaves these shares of the units, but always enough for one loop nest.
  void restrictTo(double pcuShare, double pmuShare, double addressGeneratorShare);

  /// The same chip, with more room left on its links and ports.
  Machine warier() const;

  /// The cycles for which a transfer in runs of `contiguousBytes` occupies off-chip memory.
  double memoryCycles(double bytes, double contiguousBytes, bool isResident) const;
  /// Like `signalCycles`, in a section of so many units.
  double signalCyclesAmong(double units) const;
  /// The vectors a cycle that can be exchanged at random within the area of so many PCUs.
  double crossingRate(double pcus) const;

  Fabric fabric;
  Arch arch;
  int64_t pcus;
  int64_t pmus;
  int64_t addressGenerators;
  /// Holds all tensors, but for the share `spilledResidents` of the residents, which is in DDR.
  /// Equal layers share a section, so each of its weights is in DDR for that share of the calls.
  Memory nearMemory;
  double spilledResidents = 0;
  double nearBytesPerCycle;
  double farBytesPerCycle;
  double memoryLatencyCycles;
  /// Of a token or a credit between two stages at a typical distance.
  double signalCycles;
  double launchCycles;
  /// Of the links that cross an area, the share that the router's trees fill before one is full.
  double usableLinks = 0.2;
  /// Ports are planned this much faster than their traffic, which is not spread quite evenly.
  double portHeadroom = 1.25;
};

} // namespace sn
