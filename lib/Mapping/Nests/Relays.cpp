#include "lib/Mapping/Nests/Relays.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_map>

namespace sn {
namespace {

/// The readers that a tensor has yet to serve, and the room for them in its latest buffer.
struct Supply {
  int64_t freePatterns = 0;
  int64_t readers = 0;
};

std::unordered_map<size_t, Supply> findCrowdedTensors(const NestGraph &graph, NestRange range,
                                                      int64_t mostReaders) {
  std::pmr::monotonic_buffer_resource nodes;
  std::pmr::unordered_map<size_t, Supply> supplies(&nodes);
  for (size_t nest = range.begin; nest < range.end; ++nest)
    for (size_t tensor : graph.nests[nest].inputs)
      if (graph.isProducedIn(tensor, range)) {
        const int64_t stores = graph.leaves(tensor, range) ? 1 : 0;
        ++supplies.try_emplace(tensor, Supply{mostReaders - stores}).first->second.readers;
      }
  std::erase_if(supplies, [](const auto &entry) {
    return entry.second.readers <= entry.second.freePatterns;
  });
  return {supplies.begin(), supplies.end()};
}

/// A relay has the writer's dimensions and extents, so that it can be tiled like the writer.
Nest relayOf(const NestGraph &graph, size_t tensor, size_t from, size_t to) {
  const Nest &writer = graph.nests[graph.tensors[tensor].producer.value_or(0)];
  const size_t port = writer.outputPortOf(tensor);
  const Access &written = writer.kernel.outputs[port];
  Kernel copy{.body = {.arguments = {computeType(written.type)}, .results = {0}}};
  Access access{.type = written.type, .shape = written.shape};
  for (size_t dim = 0; dim < access.shape.size(); ++dim) {
    copy.loops.push_back(loopLike(writer.kernel, written, dim, access.shape[dim]));
    access.indices.push_back(unitIndex(access.shape.size(), dim));
  }
  copy.inputs = copy.outputs = {access};
  // The model's own nests count from 0.
  const int64_t identity = ~(writer.identity << 16 | static_cast<int64_t>(port));
  return {.kernel = std::move(copy), .inputs = {from}, .outputs = {to}, .identity = identity};
}

} // namespace

std::optional<RelayedSection> addRelays(const NestGraph &graph, NestRange range,
                                        int64_t mostReaders) {
  std::unordered_map<size_t, Supply> supplies = findCrowdedTensors(graph, range, mostReaders);
  if (supplies.empty() || mostReaders < 2)
    return std::nullopt;
  RelayedSection section;
  const auto addTensor = [&](size_t whole, bool escapes) {
    section.graph.tensors.push_back({.bytes = graph.tensors[whole].bytes,
                                     .escapes = escapes,
                                     .isResident = graph.tensors[whole].isResident});
    section.wholeTensors.push_back(whole);
    return section.wholeTensors.size() - 1;
  };
  // From a tensor of the whole graph to the one that its next reader takes.
  std::unordered_map<size_t, size_t> current;
  const auto numberOf = [&](size_t whole) {
    const auto [entry, isNew] = current.try_emplace(whole);
    if (isNew)
      entry->second = addTensor(whole, graph.leaves(whole, range));
    return entry->second;
  };
  for (size_t index = 0; index < range.size(); ++index) {
    Nest nest = graph.nests[range.begin + index];
    for (size_t &input : nest.inputs) {
      if (const auto crowded = supplies.find(input); crowded != supplies.end()) {
        Supply &supply = crowded->second;
        if (supply.freePatterns == 1 && supply.readers > 1) {
          const size_t copy = addTensor(input, /*escapes=*/false);
          section.graph.append(relayOf(graph, input, numberOf(input), copy));
          section.origins.push_back({index, /*runsIt=*/false});
          current[input] = copy;
          supply.freePatterns = mostReaders;
        }
        --supply.freePatterns;
        --supply.readers;
      }
      input = numberOf(input);
    }
    for (std::vector<size_t> *written : {&nest.destinations, &nest.outputs})
      std::ranges::transform(*written, written->begin(), numberOf);
    section.graph.append(std::move(nest));
    section.origins.push_back({index});
  }
  return section;
}

} // namespace sn
