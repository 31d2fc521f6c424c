#pragma once

#include "runtime/Program/Kernel.h"

namespace sn {

Affine operator+(Affine lhs, const Affine &rhs);
Affine operator+(Affine index, int64_t offset);
Affine operator*(Affine index, int64_t factor);

/// Visits every affine function of the kernel's loops.
template <typename Visitor>
void forEachIndex(Kernel &kernel, Visitor visit) {
  for (auto *accesses : {&kernel.inputs, &kernel.outputs})
    for (Access &access : *accesses) {
      for (Affine &index : access.indices)
        visit(index);
      for (Guard &guard : access.guards)
        visit(guard.index);
    }
  for (Affine &counter : kernel.counters)
    visit(counter);
}

/// The loops of a nest under construction. A reshape needs the quotient and remainder of an index;
/// splitting a loop into two digits keeps both affine. Indices made before a split stay valid.
class LoopSpace {
public:
  /// Room is left for the loops that a transfer of one of the nest's blocks adds.
  static constexpr size_t loopLimit = maxLoops / 2;

  /// Returns the new loop's index.
  Affine addLoop(int64_t size, bool reduced = false);
  /// An index that comes from data: it is never split, and `take` must remove it before `finish`.
  Affine addUnknown(int64_t size);
  /// Removes `unknown` from `index` and returns the coefficient that it had.
  static int64_t take(Affine &index, const Affine &unknown);

  /// The values that `index` takes lie in this range.
  Range rangeOf(const Affine &index) const;
  bool staysWithin(const Affine &index, int64_t size) const;
  /// The moduli at which `index` may fall into digits without any split.
  std::vector<int64_t> digitBoundaries(const Affine &index) const;

  struct Digits {
    Affine quotient;
    Affine remainder;
  };
  /// Floor division, if both results are affine, after splitting a loop if `maySplit`.
  std::optional<Digits> divide(const Affine &index, int64_t modulus, bool maySplit);

  /// Gives `kernel` these loops, untiled, and rewrites its indices in terms of them.
  void finish(Kernel &kernel) const;

private:
  struct Variable {
    int64_t size = 1;
    bool reduced = false;
    bool unknown = false;
    bool root = true;
    /// If split, it equals `high * variables[high + 1].size + (high + 1)`.
    std::optional<size_t> high;
  };

  Affine add(Variable variable);
  /// In terms of the variables that are not split.
  Affine expand(Affine index) const;
  void splitAcross(const Affine &expanded, int64_t modulus);
  void appendLeaves(size_t variable, std::vector<size_t> &leaves) const;

  std::vector<Variable> variables;
};

} // namespace sn
