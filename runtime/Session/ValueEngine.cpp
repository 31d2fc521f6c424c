#include "runtime/Session/ValueEngine.h"

#include "runtime/Base/Tensor.h"
#include "runtime/Base/Text.h"

namespace sn {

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

void ValueEngine::run(size_t index, const StepOptions &step, StepProgress &progress) {
  const Graph &graph = loaded->program().graphs[index];
  for (size_t input = 0; input < graph.inputs.size(); ++input)
    if (!device.hasInput(index, input))
      fail("input {} is not set; expected {}", quote(graph.inputs[input].name),
           formatTensorType(graph.inputs[input].type, graph.inputs[input].shape));
  BoundGraph &bound = graphs[index];
  bound.hasRun = false;
  for (size_t number = 0; number < graph.launches.size(); ++number) {
    const Launch &launch = graph.launches[number];
    if (!includes(step, loaded->program(), launch))
      continue;
    device.stageInputs(index, number);
    for (size_t iteration = 0; iteration < launch.iterations.size(); ++iteration) {
      progress.reach(graph, number, iteration);
      Execution &execution = bound.executions[number][iteration];
      if (!execution.executor)
        execution.executor =
            &loaded->executor(launch.section, launch.iterations[iteration], progress.poll());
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

Bytes ValueEngine::output(size_t graph, size_t index) const {
  const DeviceTensor &tensor = loaded->program().graphs[graph].outputs[index];
  if (!graphs[graph].hasRun)
    fail("output {} has no value until a step has finished", quote(tensor.name));
  return {device.address(graphs[graph].outputs[index]), static_cast<size_t>(byteSize(tensor))};
}

} // namespace sn
