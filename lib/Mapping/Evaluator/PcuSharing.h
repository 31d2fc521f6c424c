#pragma once

#include "lib/Mapping/Evaluator/Splits.h"
#include "lib/Mapping/Evaluator/TaskGraph.h"

namespace sn {

/// Divides the PCUs among a section's stages so as to shorten its longest path.
///
/// That is the problem of sizing gates, and is solved in the same way, by Lagrangian relaxation
/// (Chen, Chu and Wong, 1999). One unit of *weight* flows back from the section's end, and round by
/// round more of it takes the later arrival at each event. A stage's PCUs go with the square root
/// of its work times its weight. The shares are then rounded to splits.
class PcuSharing {
public:
  struct Claim {
    size_t task = 0;
    SplitCurve *curve = nullptr;
    UnitHints hints;
    /// The result: an index into the curve.
    size_t split = 0;
  };

  std::vector<Claim> claims;

  /// Sets each claim's split and its task's cycles. The graph must be connected, and `pcus` must
  /// suffice for the pins and one for each other claim. Units that would shorten the section and
  /// its launch by next to nothing are left idle.
  void share(TaskGraph &graph, int64_t pcus, double launchCycles);

private:
  /// A claim that is not pinned.
  struct Share {
    Claim *claim = nullptr;
    double least = 1;
    double most = 1;
    double pcus = 1;
    std::span<const Split> splits;
    /// The choices at the generous and at the frugal end of a bisection, and the one between.
    size_t generous = 0;
    size_t frugal = 0;
    size_t tried = 0;
  };
  /// How the weight that reaches an event divides among its causes, and how much that is.
  struct TaskWeights {
    double ofEnd = 0;
    double ofOwnCycles = 0;
    double ofService = 0;
    double atStart = 0;
    double atFinish = 0;
    /// On its cycles because they set the pace, and because one token's part of them delays others.
    double forPace = 0;
    double forFill = 0;
  };
  struct ChannelWeights {
    double ofStart = 1;
    double ofFinish = 0;
  };

  int64_t takePins(TaskGraph &graph, int64_t pcus);
  void guessWeights(const TaskGraph &graph, double pcus);
  void reweigh(const TaskGraph &graph, double cycles);
  void spreadWeights(const TaskGraph &graph);
  /// Returns the scale: the PCUs per square root of weighted work.
  double shareOut(TaskGraph &graph, double pcus, double largestScale);
  void findSplits();
  size_t worthItsPrice(const Share &share, double scale) const;
  void roundToSplits(const TaskGraph &graph, int64_t pcus, double scale, double largestScale);
  /// Leaves in `frugal` the choices at the value nearest to `generous` with which they fit.
  template <typename Choose>
  void bisect(double generous, double frugal, int steps, int64_t pcus, Choose choose);

  std::vector<Share> shares;
  std::vector<TaskWeights> taskWeights;
  std::vector<ChannelWeights> channelWeights;
  std::vector<double> scratch;
};

} // namespace sn
