#pragma once

#include "lib/Partition/Plan.h"

namespace sn::partition {

/// What the choice of shardings and collectives needs to know of the hardware.
struct Cluster {
  Cluster(const Fabric &fabric, int64_t chips);

  /// How to scatter a large all-reduce before it is gathered. None for a small one, which is
  /// quicker in one step.
  Sharding scatteringOf(mlir::Value partial) const;

  int64_t chips;
  double linkBytesPerCycle;
  /// What one more exchange costs however little it sends.
  double exchangeCycles;
  double memoryBytesPerCycle;
  double flopsPerCycle;
};

/// Gives nodes their divisions, an axis at a time. A node that has one keeps it.
class Search {
public:
  Search(Plan &plan, const Cluster &cluster) : plan(plan), cluster(cluster) {}

  /// Throws `Error` if no input has a batch of two or more.
  void divideBatch(mlir::ModuleOp module);
  /// In the cheapest way, whatever that costs.
  void divideAxis(unsigned axis);
  void divideWeights();
  /// Where a sum is narrowed at once, lets each chip narrow its part before that is gathered.
  void narrowBeforeGathering();

private:
  struct Offer {
    Share share;
    double addedCycles = 0;
    /// The time, on one chip, of the operations whose weights it divides.
    double dividedCycles = 0;

    double price() const { return dividedCycles > 0 ? addedCycles / dividedCycles : HUGE_VAL; }
  };

  /// Returns the nodes that it gave a division.
  llvm::SmallVector<Node *> divide(unsigned axis, Share share);
  Offer tryOut(unsigned axis, Share share);
  Offer bestOffer(unsigned axis);
  double workCycles(const Node &node) const;
  double conversionCycles(mlir::Value value) const;

  Plan &plan;
  Cluster cluster;
};

/// The operand of a contraction, or the large table of a gather, that is a weight.
llvm::SmallVector<unsigned, 2> weightOperandsOf(const Node &node);

} // namespace sn::partition
