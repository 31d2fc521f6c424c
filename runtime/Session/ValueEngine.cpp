#include "runtime/Session/ValueEngine.h"

#include "runtime/Base/Tensor.h"
#include "runtime/Base/Text.h"
#include "runtime/Program/Transfers.h"
#include "runtime/Session/Shards.h"

#include <cstring>
#include <ranges>
#include <utility>

namespace sn {
namespace {

constexpr int64_t dramLineBytes = 64;

[[noreturn]] void failWithoutValues(const Resident &resident) {
  fail("{} has no values, as it was compiled from the meta device; load them first",
       quote(resident.tensor.name));
}

/// Flips one bit of every byte. It is the lowest, so that a boolean stays one.
void corrupt(std::byte *start, int64_t bytes) {
  for (std::byte &byte : std::span(start, static_cast<size_t>(bytes)))
    byte ^= std::byte{1};
}

} // namespace

ValueEngine::ValueEngine(LoadedProgram &loaded, std::span<const Bytes> weights, int threads,
                         bool skipsChecks)
    : loaded(&loaded), workers(threads), scratchpads(static_cast<size_t>(loaded.program().chips)),
      chips(scratchpads.size()) {
  devices.reserve(chips.size());
  for (int64_t chip = 0; chip < loaded.program().chips; ++chip)
    devices.emplace_back(loaded, weights, chip);
  for (size_t graph = 0; graph < loaded.program().graphs.size(); ++graph) {
    graphs.push_back(bind(graph));
    if (!skipsChecks)
      bindChecks(graph);
  }
}

void ValueEngine::borrowInput(size_t graph, size_t input, Bytes bytes) {
  for (DeviceMemory &device : devices)
    device.borrowInput(graph, input, bytes);
}

std::byte *ValueEngine::allocateInput(size_t graph, size_t input) {
  std::byte *start = devices.front().allocateInput(graph, input);
  const auto size =
      static_cast<size_t>(hostByteSize(loaded->program().graphs[graph].inputs[input]));
  for (DeviceMemory &device : std::span(devices).subspan(1))
    device.borrowInput(graph, input, {start, size});
  return start;
}

Bytes ValueEngine::resident(size_t index) {
  const Resident &resident = loaded->program().residents[index];
  if (devices.front().isAwaited(index))
    failWithoutValues(resident);
  if (!resident.sharding.divides())
    return devices.front().resident(index);
  std::vector<std::byte> &whole = assembledResidents[index];
  whole.resize(static_cast<size_t>(hostByteSize(resident.tensor)));
  for (int64_t chip = 0; const DeviceMemory &device : devices)
    copyFromShard(resident, chip++, device.resident(index), whole.data());
  return whole;
}

void ValueEngine::writeResident(size_t index, Bytes whole) {
  for (DeviceMemory &device : devices) {
    if (packed)
      packed->forget(device.resident(index));
    device.writeResident(index, whole);
  }
}

void ValueEngine::lendResident(size_t index, Bytes whole) {
  for (DeviceMemory &device : devices)
    device.lendResident(index, whole);
}

void ValueEngine::returnLoans(std::span<const size_t> lentResidents) {
  for (DeviceMemory &device : devices)
    device.returnLoans(lentResidents);
  // An output may be an input's own memory.
  for (BoundGraph &graph : graphs)
    graph.hasRun = false;
}

void ValueEngine::requireValues() const {
  if (const std::optional<size_t> index = devices.front().findAwaited())
    failWithoutValues(loaded->program().residents[*index]);
}

std::vector<std::span<std::byte>> ValueEngine::writableMemory(bool withArenas) {
  std::vector<std::span<std::byte>> memory;
  for (DeviceMemory &device : devices)
    std::ranges::copy(device.writableMemory(withArenas), std::back_inserter(memory));
  return memory;
}

ValueEngine::BoundGraph ValueEngine::bind(size_t index) const {
  const DeviceMemory &device = devices.front();
  const Graph &graph = loaded->program().graphs[index];
  BoundGraph bound;
  for (const Launch &launch : graph.launches) {
    const std::vector<ArgumentUse> &uses = loaded->netlist(launch.section).arguments;
    std::vector<BoundExecution> &executions = bound.executions.emplace_back();
    for (const std::vector<Region> &regions : launch.iterations) {
      BoundExecution &execution = executions.emplace_back();
      execution.replicaStrides = launch.replicaStrides;
      for (size_t argument = 0; argument < regions.size(); ++argument) {
        const ArgumentUse &use = uses[argument];
        execution.arguments.push_back(
            device.locate(index, regions[argument].first(use.bytes), use.writers > 0, use.spread));
        if (!launch.replicaStrides.empty() && launch.replicaStrides[argument] != 0)
          device.requireShares(execution.arguments.back(), use.bytes,
                               launch.replicaStrides[argument]);
      }
    }
  }
  for (const Transfer &transfer : graph.transfers) {
    BoundTransfer &ends = bound.transfers.emplace_back();
    const bool copies = !isAmongReplicas(transfer);
    // A copy does not know what it moves.
    for (const int64_t spread :
         copies ? device.spreadsIn(index, transfer.regions[0]) : std::set<int64_t>{1})
      if (!copies || device.spreadsIn(index, transfer.regions[1]).contains(spread))
        for (const Region &region : transfer.regions)
          ends[spread].push_back(
              device.locate(index, region, isWrittenBy(transfer, region), spread));
  }
  return bound;
}

void ValueEngine::bindChecks(size_t index) {
  const Graph &graph = loaded->program().graphs[index];
  BoundGraph &bound = graphs[index];
  if (graph.checks.empty())
    return;
  // A check has its memory to itself for the whole step, so its address tells its writer.
  std::map<std::pair<size_t, int64_t>, BoundExecution *> lastWriters;
  for (size_t number = 0; number < graph.launches.size(); ++number) {
    const std::vector<ArgumentUse> &uses =
        loaded->netlist(graph.launches[number].section).arguments;
    for (BoundExecution &execution : bound.executions[number])
      for (size_t argument = 0; const auto [holder, offset] : execution.arguments)
        if (uses[argument++].writers > 0)
          lastWriters[{holder, offset}] = &execution;
  }
  for (const DeviceTensor &tensor : graph.checks) {
    const DeviceMemory::Location location = locate(index, tensor);
    BoundExecution *writer = lastWriters[{location.holder, location.offset}];
    (writer != nullptr ? writer->checks : bound.givenChecks).push_back({&tensor, location});
  }
}

DeviceMemory::Location ValueEngine::locate(size_t graph, const DeviceTensor &tensor) const {
  return devices.front().locate(graph, tensor.region.first(byteSize(tensor)), false,
                                spreadOf(tensor.type));
}

void ValueEngine::verify(const Check &check) const {
  const Scalar value = loadScalar(check.tensor->type, devices.front().address(check.location));
  if (value.real == 0 && value.integer == 0)
    throw FailedCheck(printable(check.tensor->name));
}

void ValueEngine::forgetExecutors() {
  for (BoundGraph &graph : graphs)
    for (std::vector<BoundExecution> &executions : graph.executions)
      for (BoundExecution &execution : executions)
        execution.executor = nullptr;
}

void ValueEngine::run(size_t index, const StepOptions &step, StepProgress &progress,
                      std::optional<ErrorSite> error) {
  const Graph &graph = loaded->program().graphs[index];
  requireValues();
  for (size_t input = 0; input < graph.inputs.size(); ++input)
    if (!devices.front().hasInput(index, input))
      fail("input {} is not set; expected {}", quote(graph.inputs[input].name),
           formatTensorType(graph.inputs[input].type, graph.inputs[input].shape));
  BoundGraph &bound = graphs[index];
  bound.hasRun = false;
  lastGraph = index;
  if (packed)
    packed->beginStep(index);
  const auto isIncluded = [&](const Launch &launch) {
    return includes(step, loaded->netlist(launch.section).section->type);
  };
  size_t transfers = 0;
  const auto copyBefore = [&](size_t position) {
    for (; transfers < graph.transfers.size() &&
           std::cmp_less_equal(graph.transfers[transfers].position, position);
         ++transfers)
      if (const Transfer &transfer = graph.transfers[transfers];
          !isAmongReplicas(transfer) && includes(step, transfer.type))
        for (const auto &[spread, ends] : bound.transfers[transfers])
          copy(transfer, spread, ends);
  };
  for (const Check &check : bound.givenChecks)
    verify(check);
  const int64_t launches = error ? std::ranges::count_if(graph.launches, isIncluded) : 0;
  int64_t started = 0;
  for (size_t number = 0; number < graph.launches.size(); ++number) {
    const Launch &launch = graph.launches[number];
    if (!isIncluded(launch))
      continue;
    ++started;
    copyBefore(number);
    for (DeviceMemory &device : devices)
      device.stageInputs(index, number);
    for (size_t iteration = 0; iteration < launch.iterations.size(); ++iteration) {
      progress.reach(graph, number, iteration);
      BoundExecution &execution = bound.executions[number][iteration];
      if (!execution.executor || loaded->routingOf(launch, iteration))
        execution.executor = &loaded->executor(launch, iteration, progress.poll());
      if (error && 2 * started > launches &&
          executeWithError(execution, launch.section, *error, started == launches))
        return;
      executeAndVerify(execution, progress.poll());
      recordRoutings(execution, loaded->routingsSetBy(launch, iteration));
    }
  }
  copyBefore(graph.launches.size());
  bound.hasRun = true;
}

/// Chips run in step, so each group counts as on the chip where it is largest.
void ValueEngine::recordRoutings(const BoundExecution &execution, Range routings) {
  for (auto number = static_cast<size_t>(routings.begin); std::cmp_less(number, routings.end);
       ++number) {
    const Routing &routing = loaded->routings()[number];
    GroupSizes sizes(static_cast<size_t>(routing.grouping.groups));
    for (const DeviceMemory &device : devices)
      for (const std::byte *next = device.address(execution.arguments[routing.argument]);
           int64_t &size : sizes) {
        size = std::clamp(loadScalar(DType::I64, next).integer, size, routing.grouping.rows);
        next += sizeof(int64_t);
      }
    loaded->record(number, std::move(sizes));
  }
}

void ValueEngine::copy(const Transfer &transfer, int64_t spread,
                       std::span<const DeviceMemory::Location> ends) {
  // The last byte of packed elements may not be full.
  const int64_t bytes =
      std::min({transfer.regions.front().bytes * spread, devices.front().roomAt(ends[0]),
                devices.front().roomAt(ends[1])});
  for (const DeviceMemory &receiver : devices) {
    const auto senders = transfer.kind == Transfer::Kind::Broadcast
                             ? std::span<const DeviceMemory>(devices)
                             : std::span(&receiver, 1);
    for (int64_t part = 0; const DeviceMemory &sender : senders) {
      const int64_t start = bytes * part++ / std::ssize(senders);
      std::copy_n(sender.address(ends[0]) + start, bytes * part / std::ssize(senders) - start,
                  receiver.address(ends[1]) + start);
    }
  }
}

void ValueEngine::average(size_t graph, const Replication &replication) {
  std::vector<float> bucket;
  for (size_t number = 0; const Transfer &transfer : loaded->program().graphs[graph].transfers) {
    const BoundTransfer &bound = graphs[graph].transfers[number++];
    if (transfer.kind != Transfer::Kind::Average && transfer.kind != Transfer::Kind::AverageShares)
      continue;
    const std::vector<DeviceMemory::Location> &locations = bound.at(1);
    // Chip by chip, since the order of a sum may depend on an element's place in its bucket.
    for (const DeviceMemory &device : devices) {
      const auto forEachGradient = [&](const auto &visit) {
        for (size_t index = 0, start = 0; index < locations.size(); ++index) {
          const size_t count = static_cast<size_t>(transfer.regions[index].bytes) / sizeof(float);
          bucket.resize(std::max(bucket.size(), start + count));
          visit(device.address(locations[index]), bucket.data() + start, count * sizeof(float));
          start += count;
        }
      };
      bucket.clear();
      forEachGradient([](std::byte *own, float *all, size_t size) { std::memcpy(all, own, size); });
      replication.sum(bucket);
      for (float &element : bucket)
        element /= static_cast<float>(replication.replicas);
      forEachGradient([](std::byte *own, float *all, size_t size) { std::memcpy(own, all, size); });
    }
  }
}

void ValueEngine::executeAndVerify(BoundExecution &execution, const Poll &poll) {
  const DeviceMemory &device = devices.front();
  // A check often guards an index in its own section, and then says best what went wrong. So one
  // that was not written yet when the section stopped must hold, unless the section reads it too.
  const auto isFresh = [&](const Check &check) {
    return !device.isResident(check.location) &&
           std::ranges::count(execution.arguments, check.location) == 1;
  };
  for (const Check &check : execution.checks | std::views::filter(isFresh))
    storeScalar(check.tensor->type, {1, 1}, device.address(check.location));
  try {
    execute(execution, workers.get(), poll);
  } catch (const Error &) {
    for (const Check &check : execution.checks | std::views::filter(isFresh))
      verify(check);
    throw;
  }
  for (const Check &check : execution.checks)
    verify(check);
}

/// All replicas have the same gradients and state, so this process runs the other replicas' shares
/// too, in place of gathering them.
void ValueEngine::execute(BoundExecution &execution, Workers &threads, const Poll &poll) {
  const int64_t shares = execution.replicaStrides.empty() ? 1 : loaded->program().minReplicas;
  for (int64_t replica = 0; replica < shares; ++replica)
    executeShare(execution, replica, threads, poll);
}

void ValueEngine::executeShare(BoundExecution &execution, int64_t replica, Workers &threads,
                               const Poll &poll) {
  for (size_t chip = 0; chip < chips.size(); ++chip) {
    if (execution.executor->scratchpadBytes() > scratchpads[chip].size())
      scratchpads[chip] = LazyMemory(execution.executor->scratchpadBytes());
    chips[chip].scratchpad = scratchpads[chip].data();
    chips[chip].arguments.clear();
    chips[chip].keepers.clear();
    const DeviceMemory &device = devices[chip];
    for (DeviceMemory::Location location : execution.arguments) {
      if (replica > 0)
        location.offset += replica * execution.replicaStrides[chips[chip].arguments.size()];
      chips[chip].arguments.push_back(device.address(location));
      chips[chip].keepers.push_back(packed && device.isResident(location)
                                        ? packed->keeperOf(device.resident(location.holder))
                                        : nullptr);
    }
  }
  execution.executor->run(chips, threads, poll);
}

bool ValueEngine::executeWithError(BoundExecution &execution, int64_t section, ErrorSite site,
                                   bool isLast) {
  const int64_t scratchpadBytes = execution.executor->scratchpadBytes();
  if (site == ErrorSite::Scratchpad) {
    if (scratchpadBytes == 0 && !isLast)
      return false;
    int64_t calls = 0;
    // Only the calling thread polls, and the error must strike at the same call every time.
    Workers alone(1);
    try {
      // The section runs on, so that what it writes off chip is wrong too.
      execute(execution, alone, [&] {
        if (++calls == (execution.executor->callCount() + 1) / 2)
          corrupt(scratchpads.front().data(), scratchpadBytes);
      });
    } catch (const Error &) {
      // A corrupt index has left its table, which is part of the same error.
      return true;
    }
    return true;
  }
  // State is hit where there is any, because nothing but a replay can bring it back.
  const std::vector<ArgumentUse> &uses = loaded->netlist(section).arguments;
  const DeviceMemory &device = devices.front();
  std::optional<size_t> hit;
  for (size_t argument = 0; argument < uses.size(); ++argument)
    if (uses[argument].writers > 0 &&
        (device.isResident(execution.arguments[argument]) || (isLast && !hit)))
      hit = argument;
  if (!hit)
    return false;
  execute(execution, workers.get(), {});
  corrupt(device.address(execution.arguments[*hit]), std::min(uses[*hit].bytes, dramLineBytes));
  return true;
}

Bytes ValueEngine::output(size_t graph, size_t index) const {
  const Graph &its = loaded->program().graphs[graph];
  const DeviceTensor &tensor =
      index < its.outputs.size() ? its.outputs[index] : its.sideOutputs[index - its.outputs.size()];
  if (!graphs[graph].hasRun)
    fail("output {} has no value until a step has finished", quote(tensor.name));
  const DeviceMemory::Location location = locate(graph, tensor);
  // The memory plan keeps all other outputs clear of every graph's steps.
  if (graph != lastGraph && devices.front().isResident(location))
    if (const Resident &resident = loaded->program().residents[location.holder]; resident.updated)
      fail("output {} is the buffer {}, which another graph may have written since; read the "
           "output before another graph runs",
           quote(tensor.name), quote(resident.tensor.name));
  return {devices.front().address(location), static_cast<size_t>(hostByteSize(tensor))};
}

} // namespace sn
