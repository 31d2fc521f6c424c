#pragma once

#include "runtime/Sim/Executor.h"
#include "runtime/Sim/GroupSizes.h"
#include "runtime/Sim/Timing.h"

namespace sn {

/// Iterations of a launch that are timed together: one, or all in a row that overlap and have their
/// arguments in the same memories.
struct Execution {
  int64_t section = 0;
  size_t firstIteration = 0;
  std::span<const std::vector<Region>> iterations;
  /// Per argument.
  std::vector<Memory> memories;
  Overlap overlap;
  /// The number of the routing whose extents bound the loops.
  std::optional<size_t> routing;
};

/// One setting of the extents by a stage, in one iteration of a launch.
struct Routing {
  Grouping grouping;
  /// The argument in which the stage's section stores the sizes.
  size_t argument = 0;
  /// Among the program's graphs, and among that graph's routings.
  size_t graph = 0;
  size_t number = 0;
  /// From the last run with values, or else from the load once they are needed.
  GroupSizes sizes;
};

/// A program's sections, loaded, with each one's time and plan for values worked out once per
/// distinct situation. A reference to either is valid until an extent or a routing changes.
class LoadedProgram {
public:
  /// `program` has no structural defect, and must outlive this. Proves that every access of every
  /// launch stays inside its slot or its argument's region, or throws `Error`.
  explicit LoadedProgram(const Program &program);

  const Program &program() const { return *source; }
  const Fabric &fabric() const { return mesh; }
  const Extents &extents() const { return currentExtents; }
  const Lengths &lengths() const { return currentLengths; }
  const Netlist &netlist(int64_t section) const {
    return sections[static_cast<size_t>(section)].netlist;
  }

  /// One value, or a length for each index of the loops that select.
  void setExtent(std::string_view name, std::span<const int64_t> values);

  /// Forgets what runs with values have recorded.
  void setLoad(GroupLoad load);
  /// Indices into `routings()`: those that an iteration sets, and the one that it follows.
  Range routingsSetBy(const Launch &launch, size_t iteration) const;
  std::optional<size_t> routingOf(const Launch &launch, size_t iteration) const;
  std::span<const Routing> routings() const { return allRoutings; }
  const GroupSizes &sizesOf(size_t routing);
  void record(size_t routing, GroupSizes sizes);

  /// In order. `launch` is one of the program's.
  std::span<const Execution> executionsOf(const Launch &launch);
  const SectionTiming &timing(const Execution &execution, const Poll &poll,
                              const Speedups &speedups = {});
  std::vector<FiringReport> firings(const Execution &execution, int64_t count);
  /// Throws `Deadlock` where `timing` does.
  Executor &executor(const Launch &launch, size_t iteration, const Poll &poll);

private:
  /// The extents and the lengths that a routing gives.
  using Routed = std::pair<Extents, std::vector<int64_t>>;

  struct LoadedSection {
    Netlist netlist;
    bool followsGroups = false;
    bool isFreeOfDeadlock = false;
    std::map<std::tuple<std::vector<Memory>, Speedups, Overlap, Routed>, SectionTiming, std::less<>>
        timings;
    std::map<std::pair<Aliases, Extents>, std::unique_ptr<Executor>> executors;
  };

  struct IterationRoutings {
    Range set;
    std::optional<size_t> followed;
  };

  void findRoutings(size_t graph);
  Routed routedOf(const Execution &execution);
  void forgetRoutedTimings();
  template <typename Use>
  auto withProblem(const Execution &execution, const Speedups &speedups, const Use &use);
  void checkArguments(const Netlist &netlist, std::span<const Region> arguments) const;

  const Program *source;
  Fabric mesh;
  Extents currentExtents;
  Lengths currentLengths;
  GroupLoad currentLoad;
  std::vector<Routing> allRoutings;
  /// Only for the launches that set or follow a routing.
  std::map<const Launch *, std::vector<IterationRoutings>> routingsOfLaunches;
  std::vector<LoadedSection> sections;
  std::map<const Launch *, std::vector<Execution>> executions;
};

} // namespace sn
