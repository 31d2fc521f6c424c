#include "runtime/Session/ValueEngine.h"

#include "runtime/Base/Tensor.h"
#include "runtime/Base/Text.h"

namespace sn {
namespace {

constexpr int64_t dramLineBytes = 64;

/// Flips one bit of every byte. It is the lowest, so that a boolean stays one.
void corrupt(std::byte *start, int64_t bytes) {
  for (std::byte &byte : std::span(start, static_cast<size_t>(bytes)))
    byte ^= std::byte{1};
}

} // namespace

ValueEngine::ValueEngine(LoadedProgram &loaded, std::span<const Bytes> weights, int threads)
    : loaded(&loaded), device(loaded, weights), workers(threads) {
  for (size_t graph = 0; graph < loaded.program().graphs.size(); ++graph)
    graphs.push_back(bind(graph));
}

ValueEngine::BoundGraph ValueEngine::bind(size_t index) const {
  const Graph &graph = loaded->program().graphs[index];
  BoundGraph bound;
  for (const Launch &launch : graph.launches) {
    const std::vector<ArgumentUse> &uses = loaded->netlist(launch.section).arguments;
    std::vector<Execution> &executions = bound.executions.emplace_back();
    for (const std::vector<Region> &regions : launch.iterations) {
      Execution &execution = executions.emplace_back();
      for (size_t argument = 0; argument < regions.size(); ++argument)
        execution.arguments.push_back(device.locate(
            index, {regions[argument].memory, regions[argument].address, uses[argument].bytes},
            uses[argument].writers > 0));
    }
  }
  for (const DeviceTensor &output : graph.outputs)
    bound.outputs.push_back(device.locate(
        index, {output.region.memory, output.region.address, byteSize(output)}, false));
  return bound;
}

void ValueEngine::forgetExecutors() {
  for (BoundGraph &graph : graphs)
    for (std::vector<Execution> &executions : graph.executions)
      for (Execution &execution : executions)
        execution.executor = nullptr;
}

void ValueEngine::run(size_t index, const StepOptions &step, StepProgress &progress,
                      std::optional<ErrorSite> error) {
  const Graph &graph = loaded->program().graphs[index];
  for (size_t input = 0; input < graph.inputs.size(); ++input)
    if (!device.hasInput(index, input))
      fail("input {} is not set; expected {}", quote(graph.inputs[input].name),
           formatTensorType(graph.inputs[input].type, graph.inputs[input].shape));
  BoundGraph &bound = graphs[index];
  bound.hasRun = false;
  const auto isIncluded = [&](const Launch &launch) {
    return includes(step, loaded->program(), launch);
  };
  const int64_t launches = error ? std::ranges::count_if(graph.launches, isIncluded) : 0;
  int64_t started = 0;
  for (size_t number = 0; number < graph.launches.size(); ++number) {
    const Launch &launch = graph.launches[number];
    if (!isIncluded(launch))
      continue;
    ++started;
    device.stageInputs(index, number);
    for (size_t iteration = 0; iteration < launch.iterations.size(); ++iteration) {
      progress.reach(graph, number, iteration);
      Execution &execution = bound.executions[number][iteration];
      if (!execution.executor)
        execution.executor =
            &loaded->executor(launch.section, launch.iterations[iteration], progress.poll());
      if (error && 2 * started > launches &&
          executeWithError(execution, launch.section, *error, started == launches))
        return;
      execute(execution, progress.poll());
    }
  }
  bound.hasRun = true;
}

void ValueEngine::execute(Execution &execution, const Poll &poll) {
  if (execution.executor->scratchpadBytes() > scratchpad.size())
    scratchpad = LazyMemory(execution.executor->scratchpadBytes());
  addresses.clear();
  for (const DeviceMemory::Location location : execution.arguments)
    addresses.push_back(device.address(location));
  execution.executor->run(addresses, scratchpad.data(), workers, poll);
}

bool ValueEngine::executeWithError(Execution &execution, int64_t section, ErrorSite site,
                                   bool isLast) {
  const int64_t scratchpadBytes = execution.executor->scratchpadBytes();
  if (site == ErrorSite::Scratchpad) {
    if (scratchpadBytes == 0 && !isLast)
      return false;
    int64_t calls = 0;
    try {
      // The section runs on, so that what it writes off chip is wrong too.
      execute(execution, [&] {
        if (++calls == (execution.executor->callCount() + 1) / 2)
          corrupt(scratchpad.data(), scratchpadBytes);
      });
    } catch (const Error &) {
      // A corrupt index has left its table, which is part of the same error.
      return true;
    }
    return true;
  }
  // State is hit where there is any, because nothing but a replay can bring it back.
  const std::vector<ArgumentUse> &uses = loaded->netlist(section).arguments;
  std::optional<size_t> hit;
  for (size_t argument = 0; argument < uses.size(); ++argument)
    if (uses[argument].writers > 0 &&
        (device.isResident(execution.arguments[argument]) || (isLast && !hit)))
      hit = argument;
  if (!hit)
    return false;
  execute(execution, {});
  corrupt(device.address(execution.arguments[*hit]), std::min(uses[*hit].bytes, dramLineBytes));
  return true;
}

Bytes ValueEngine::output(size_t graph, size_t index) const {
  const DeviceTensor &tensor = loaded->program().graphs[graph].outputs[index];
  if (!graphs[graph].hasRun)
    fail("output {} has no value until a step has finished", quote(tensor.name));
  return {device.address(graphs[graph].outputs[index]), static_cast<size_t>(byteSize(tensor))};
}

} // namespace sn
