#pragma once

#include "runtime/Session/DeviceMemory.h"
#include "runtime/Session/PackedWeights.h"
#include "runtime/Session/ProcessWorkers.h"
#include "runtime/Session/Step.h"

namespace sn {

/// Runs the launches of a step for their values: one after another, and each on all chips of its
/// pipeline stage in step.
class ValueEngine {
public:
  /// `loaded` and the bytes of `weights` must outlive it.
  ValueEngine(LoadedProgram &loaded, std::span<const Bytes> weights, int threads, bool skipsChecks);

  /// These are `DeviceMemory`'s, for all chips at once, and on whole tensors.
  void borrowInput(size_t graph, size_t input, Bytes bytes);
  std::byte *allocateInput(size_t graph, size_t input);
  /// A divided resident is put together anew by each call.
  Bytes resident(size_t index);
  void writeResident(size_t index, Bytes whole);
  void lendResident(size_t index, Bytes whole);
  void lendOutput(size_t graph, size_t output, std::byte *bytes) {
    devices.front().lendOutput(graph, output, bytes);
  }
  void returnLoans(std::span<const size_t> lentResidents);
  std::vector<std::span<std::byte>> writableMemory(bool withArenas);

  /// Lets contractions keep packed copies of the weights that lie in `file`.
  void packWeightsOf(std::shared_ptr<const MappedFile> file) { packed.emplace(std::move(file)); }

  /// Call it when an extent has changed.
  void forgetExecutors();

  /// Allocates only the first two times that it meets a launch. With `error`, it corrupts that
  /// memory in the second half of the step, and stops there. Throws `FailedCheck`.
  void run(size_t graph, const StepOptions &step, StepProgress &progress,
           std::optional<ErrorSite> error = {});
  /// Replaces the gradients in each of the graph's buckets by their mean over the replicas.
  void average(size_t graph, const Replication &replication);
  /// The side outputs count after the others. Throws `Error` unless a step of the graph has
  /// finished, or if another graph may have overwritten the output since.
  Bytes output(size_t graph, size_t index) const;

private:
  struct Check {
    const DeviceTensor *tensor = nullptr;
    DeviceMemory::Location location;
  };

  /// One iteration of a launch.
  struct BoundExecution {
    std::vector<DeviceMemory::Location> arguments;
    std::span<const int64_t> replicaStrides;
    Executor *executor = nullptr;
    /// The checks that it is the last to write.
    std::vector<Check> checks;
  };

  /// Its regions, for each spread that their elements may have.
  using BoundTransfer = std::map<int64_t, std::vector<DeviceMemory::Location>>;

  struct BoundGraph {
    /// Per launch and iteration.
    std::vector<std::vector<BoundExecution>> executions;
    /// Per transfer and region.
    std::vector<BoundTransfer> transfers;
    /// Those that no launch writes, as they are inputs or residents.
    std::vector<Check> givenChecks;
    bool hasRun = false;
  };

  void requireValues() const;
  BoundGraph bind(size_t graph) const;
  void bindChecks(size_t graph);
  DeviceMemory::Location locate(size_t graph, const DeviceTensor &tensor) const;
  void verify(const Check &check) const;
  void recordRoutings(const BoundExecution &execution, Range routings);
  void copy(const Transfer &transfer, int64_t spread, std::span<const DeviceMemory::Location> ends);
  void executeAndVerify(BoundExecution &execution, const Poll &poll);
  void execute(BoundExecution &execution, Workers &threads, const Poll &poll);
  void executeShare(BoundExecution &execution, int64_t replica, Workers &threads, const Poll &poll);
  /// False, with nothing done, if the execution has no such memory to corrupt.
  bool executeWithError(BoundExecution &execution, int64_t section, ErrorSite site, bool isLast);

  LoadedProgram *loaded;
  /// Per chip.
  std::vector<DeviceMemory> devices;
  std::map<size_t, std::vector<std::byte>> assembledResidents;
  std::vector<BoundGraph> graphs;
  /// The one that has begun a step last.
  size_t lastGraph = 0;
  std::optional<PackedWeights> packed;
  ProcessWorkers workers;
  /// Per chip. All sections share one, as nothing stays on chip between executions.
  std::vector<LazyMemory> scratchpads;
  std::vector<ChipMemory> chips;
};

} // namespace sn
