// Spreads divisions from node to node, along the dimensions that move together.

#pragma once

#include "lib/Partition/Solver/Expansion.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace sn::partition {

class DivisionSearch {
public:
  /// With `dividesWeights`, each node that has weight factors must divide one, and nothing else.
  /// Pinned nodes always must.
  DivisionSearch(const Problem &problem, const Cluster &cluster, bool dividesWeights)
      : problem(problem), cluster(cluster), dividesWeights(dividesWeights) {}

  /// Gives whole nodes the divisions that spread from `seeds`, whatever that costs.
  void impose(const Proposal &seeds, Choice &choice) const;
  /// The same from each node that must be divided and is not.
  void imposeDuties(Choice &choice) const;
  /// Spreads each division of each node, and takes what lowers the price, until little does.
  void improve(const Prices &prices, Choice &choice) const;

private:
  bool mustDivide(const Node &node) const;
  bool permits(const Node &node, const Division &division) const;
  Proposal spread(const Proposal &seeds, llvm::function_ref<bool(const Offer &)> accepts) const;
  /// Where the proposal reads or gives a whole tensor, the nodes beyond may become whole with it.
  void addWholeNeighbours(Proposal &proposal, const Choice &choice) const;
  /// In the order in which they are tried.
  Proposal listSeeds() const;
  /// These two return their gain.
  double offerWhole(const Prices &prices, Choice &choice) const;
  double sweep(const Proposal &seeds, const Prices &prices, Choice &choice) const;

  const Problem &problem;
  const Cluster &cluster;
  bool dividesWeights;
};

} // namespace sn::partition
