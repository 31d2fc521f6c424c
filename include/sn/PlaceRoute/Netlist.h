// The problem that the placer and the router share: which units must talk, and how much.

#pragma once

#include "dialects/Flow/Pipeline.h"
#include "runtime/Program/Program.h"

namespace sn {

/// What moves between one port of a stage's units and the PMUs of one buffer.
struct Connection {
  size_t stage = 0;
  size_t buffer = 0;
  /// From the stage to the buffer, rather than the other way.
  bool writes = false;
  int stagePort = 0;
  int pmuPort = 0;
  /// The port of the units by which it goes, which on a shared PCU is not the stage's.
  int unitPort = 0;
  /// Of its stage. Connections of different turns are seldom busy together.
  size_t busyTurn = 0;
  /// What leaves the sources while the stage runs, in units of one link's bandwidth.
  double load = 0;
  /// The part of `load` that one unit of the stage moves.
  double loadPerUnit = 0;
  /// Per unit of the stage's line, the PMUs it must exchange data with. None is empty, and those of
  /// a write cover the buffer, so that no port is left unconnected.
  std::vector<Range> pmusOfUnit;

  bool operator==(const Connection &) const = default;
};

struct Circuit {
  /// In the order of the stages, and within one its inputs before its outputs.
  std::vector<Connection> connections;
  /// Per stage, its *line*: its units in the order of the addresses that they take most data from
  /// or give most to. Units that share a multicast are neighbours in it.
  std::vector<std::vector<int64_t>> lines;

  bool operator==(const Circuit &) const = default;
};

Circuit findCircuit(const Pipeline &pipeline, const Arch &arch);

/// The local indices that a unit counts through. Units are numbered row-major over the split.
std::vector<Range> shareOf(const SectionStage &stage, int64_t unit);

/// A seat for every unit of every stage, and for every PMU of every buffer.
struct Placement {
  std::vector<std::vector<Seat>> stages;
  std::vector<std::vector<Seat>> buffers;

  bool operator==(const Placement &) const = default;
};

/// A section with the configuration of every unit, and neither switch settings nor labels.
Section configureUnits(const Pipeline &pipeline, const Placement &placement);

} // namespace sn
