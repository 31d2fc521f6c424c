// The time in which replicas average their gradients. `docs/parallelism.md` gives the rules.

#pragma once

#include "runtime/Program/Program.h"

namespace sn {

struct ReductionPhase {
  std::string_view name;
  double seconds = 0;
};

/// Replicas fill one node before the next, and share a chip if their tiles leave room.
struct ReplicaLayout {
  ReplicaLayout(const Program &program, int64_t replicas);

  int64_t perChip;
  int64_t perNode;
  int64_t nodes;
  /// In use on the fullest node, and on all nodes.
  int64_t chipsPerNode;
  int64_t chips;
};

/// The phases follow one another. Each chip averages its own shards of `gradients`, with the chips
/// of the same number in the other replicas.
std::vector<ReductionPhase> timeReduction(const Program &program,
                                          std::span<const Resident *const> gradients,
                                          int64_t replicas, bool onRdu);

} // namespace sn
