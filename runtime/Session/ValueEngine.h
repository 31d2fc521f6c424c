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

  /// Allocates only the first time that it meets a launch. With `error`, it corrupts that memory
  /// in the second half of the step, and stops there.
  void run(size_t graph, const StepOptions &step, StepProgress &progress,
           std::optional<ErrorSite> error = {});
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
  /// False, with nothing done, if the execution has no such memory to corrupt.
  bool executeWithError(Execution &execution, int64_t section, ErrorSite site, bool isLast);

  LoadedProgram *loaded;
  DeviceMemory device;
  std::vector<BoundGraph> graphs;
  Workers workers;
  /// All sections share it, as nothing stays on chip between executions.
  LazyMemory scratchpad;
  std::vector<std::byte *> addresses;
};

} // namespace sn
