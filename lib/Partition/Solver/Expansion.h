// Offers some nodes another division each, and finds the best of those offers to take together.

#pragma once

#include "lib/Partition/Solver/Cluster.h"

namespace sn::partition {

/// Makes one number of a cost, so that the costs of operations and exchanges add up.
struct Prices {
  /// Per function, of a cycle of its products or memory.
  std::vector<double> functions;
  /// Relative to those.
  double pointwise = 1;
  double links = 1;
  double heldByte = 0;

  double of(const Cost &cost, size_t function) const;
};

struct Offer {
  size_t node = 0;
  Division division;
};
/// No node is in it twice.
using Proposal = std::vector<Offer>;

/// Takes the offers of the subset that lowers the price most, and returns by how much.
double expand(const Problem &problem, const Cluster &cluster, const Prices &prices,
              const Proposal &proposal, Choice &choice);

} // namespace sn::partition
