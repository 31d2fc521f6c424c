#pragma once

#include "runtime/Session/DeviceMemory.h"
#include "runtime/Session/Step.h"

namespace sn {

/// Runs the launches of a step for their values.
class ValueEngine {
public:
  /// `loaded` and the bytes of `weights` must outlive it.
  ValueEngine(LoadedProgram &loaded, std::span<const Bytes> weights, int threads);

  DeviceMemory &memory() { return device; }
  /// Call it when an extent has changed.
  void forgetExecutors();

  /// Allocates only the first time that it meets a launch.
  void run(size_t graph, const StepOptions &step, StepProgress &progress);
  /// Throws `Error` unless a step of the graph has finished.
  Bytes output(size_t graph, size_t index) const;

private:
  struct Execution {
    std::vector<DeviceMemory::Location> arguments;
    Executor *executor = nullptr;
  };

  struct BoundGraph {
    /// Per launch and iteration.
    std::vector<std::vector<Execution>> executions;
    std::vector<DeviceMemory::Location> outputs;
    bool hasRun = false;
  };

  BoundGraph bind(size_t graph) const;
  void execute(Execution &execution, const Poll &poll);

  LoadedProgram *loaded;
  DeviceMemory device;
  std::vector<BoundGraph> graphs;
  Workers workers;
  /// All sections share it, as nothing stays on chip between executions.
  LazyMemory scratchpad;
  std::vector<std::byte *> addresses;
};

} // namespace sn
