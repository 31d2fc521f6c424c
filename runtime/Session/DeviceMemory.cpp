#include "runtime/Session/DeviceMemory.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "runtime/Program/Transfers.h"
#include "runtime/Session/Shards.h"

#include <cstring>
#include <limits>

namespace sn {
namespace {

/// An arena starts at a multiple of this, so that host addresses are as aligned as planned ones.
constexpr int64_t arenaAlignment = 4096;

/// The bytes that the tensor fills; its region may be padded.
Region filledRegion(const DeviceTensor &tensor) { return tensor.region.first(byteSize(tensor)); }

bool isAligned(const std::byte *start, DType type) {
  return reinterpret_cast<uintptr_t>(start) % static_cast<uintptr_t>(byteWidth(type)) == 0;
}

std::vector<std::byte> unpacked(const DeviceTensor &tensor, Bytes packed) {
  std::vector<std::byte> elements(static_cast<size_t>(hostByteSize(tensor)));
  unpackElements(tensor.type, packed.data(), elements);
  return elements;
}

bool contains(const Region &outer, const Region &inner) {
  return outer.space() == inner.space() && outer.address <= inner.address &&
         inner.end() <= outer.end();
}

/// The launch before which the input must be copied, unless all launches can read it in place.
std::optional<size_t> findStagingLaunch(const LoadedProgram &loaded, const Graph &graph,
                                        const DeviceTensor &input) {
  const Region region = filledRegion(input);
  for (const Transfer &transfer : graph.transfers)
    for (const Region &moved : transfer.regions)
      if (overlap(moved, region) && (isWrittenBy(transfer, moved) || !contains(region, moved)))
        fail("a transfer overwrites input {}; compile the model again", quote(input.name));
  std::optional<size_t> firstUse;
  for (size_t index = 0; index < graph.launches.size(); ++index) {
    const Launch &launch = graph.launches[index];
    for (const std::vector<Region> &arguments : launch.iterations) {
      for (size_t argument = 0; argument < arguments.size(); ++argument) {
        const ArgumentUse &use = loaded.netlist(launch.section).arguments[argument];
        const Region used = arguments[argument].first(use.bytes);
        if (!overlap(used, region))
          continue;
        firstUse = firstUse.value_or(index);
        if (use.writers > 0 || !contains(region, used))
          return firstUse;
      }
    }
  }
  return std::nullopt;
}

/// Whether launches write the output, and no other tensor of the graph shares its bytes.
bool standsAlone(const LoadedProgram &loaded, const Graph &graph, const DeviceTensor &output) {
  const Region region = filledRegion(output);
  for (const std::vector<DeviceTensor> *tensors : graph.hostTensors())
    for (const DeviceTensor &other : *tensors)
      if (&other != &output && overlap(filledRegion(other), region))
        return false;
  for (const Transfer &transfer : graph.transfers)
    for (const Region &moved : transfer.regions)
      if (overlap(moved, region) && moved != region)
        return false;
  bool isWritten = false;
  for (const Launch &launch : graph.launches) {
    const std::vector<ArgumentUse> &uses = loaded.netlist(launch.section).arguments;
    for (const std::vector<Region> &arguments : launch.iterations) {
      for (size_t argument = 0; argument < arguments.size(); ++argument) {
        const Region used = arguments[argument].first(uses[argument].bytes);
        if (overlap(used, region) && used != region)
          return false;
        isWritten |= used == region && uses[argument].writers > 0;
      }
    }
  }
  return isWritten;
}

} // namespace

void DeviceMemory::Holder::borrow(Bytes bytes, DType type) {
  isAwaited = false;
  if (!isAligned(bytes.data(), type))
    own(bytes);
  else // `locate` lets launches write only to a resident that is lent for that.
    start = const_cast<std::byte *>(bytes.data());
}

void DeviceMemory::Holder::own(Bytes bytes) {
  isAwaited = false;
  copy.resize(bytes.size());
  start = copy.data();
  if (!bytes.empty())
    std::memmove(start, bytes.data(), bytes.size());
}

void DeviceMemory::Holder::ownZeros(size_t size) {
  isAwaited = false;
  copy.assign(size, std::byte{0});
  start = copy.data();
}

DeviceMemory::DeviceMemory(const LoadedProgram &loaded, std::span<const Bytes> weights,
                           int64_t chip)
    : program(&loaded.program()), chip(chip), holders(program->residents.size()) {
  for (size_t index = 0; index < program->residents.size(); ++index) {
    const Resident &resident = program->residents[index];
    const auto size = static_cast<size_t>(byteSize(resident.tensor));
    if (resident.role == Resident::Role::ChipIndex)
      holders[index].own(std::as_bytes(std::span(&chip, 1)));
    else if (resident.startsAtZero)
      holders[index].ownZeros(static_cast<size_t>(hostByteSize(resident.onChip())));
    else if (!resident.hasValues)
      holders[index].isAwaited = true;
    else if (index >= weights.size() || weights[index].size() < size)
      fail("{} needs {} bytes of values", quote(resident.tensor.name), size);
    else if (spreadOf(resident.tensor.type) > 1)
      writeResident(index, unpacked(resident.tensor, weights[index]));
    else
      loadResident(index, weights[index].first(size));
    holderBytes.push_back(hostByteSize(resident.onChip()));
    const auto settle = [&](const Region &place) {
      if (const Region region = place.first(resident.filledRegion().bytes); region.bytes > 0)
        residentsByEnd[{region.space(), region.end()}] = {index, region};
    };
    settle(resident.tensor.region);
    std::ranges::for_each(resident.copies, settle);
  }
  mapArenas(loaded);
  for (const Graph &graph : program->graphs) {
    std::vector<Input> &itsInputs = inputs.emplace_back();
    for (const DeviceTensor &input : graph.inputs) {
      if (findResident(input.region))
        fail("input {} lies on a resident; compile the model again", quote(input.name));
      itsInputs.push_back({holders.size(), false, findStagingLaunch(loaded, graph, input)});
      holders.emplace_back();
      holderBytes.push_back(hostByteSize(input));
    }
    // An extent would leave a part of the caller's memory as it was.
    const bool mayLend = program->extents.empty();
    std::vector<std::optional<size_t>> &itsOutputs = outputHolders.emplace_back();
    for (const DeviceTensor &output : graph.outputs) {
      itsOutputs.emplace_back();
      if (!mayLend || findResident(output.region) || !standsAlone(loaded, graph, output))
        continue;
      itsOutputs.back() = holders.size();
      holders.push_back({address(inArena(output))});
      holderBytes.push_back(hostByteSize(output));
    }
  }
}

void DeviceMemory::loadResident(size_t index, Bytes whole) {
  const Resident &resident = program->residents[index];
  const std::optional<Bytes> inPlace = findShardInPlace(resident, chip, whole);
  if (inPlace && !resident.updated)
    holders[index].borrow(*inPlace, resident.tensor.type);
  else
    writeResident(index, whole);
}

void DeviceMemory::mapArenas(const LoadedProgram &loaded) {
  std::map<Region::Space, Range> spans;
  const auto cover = [&](const Region &region) {
    Range &span = spans.try_emplace(region.space(), Range{std::numeric_limits<int64_t>::max(), 0})
                      .first->second;
    // Only its first byte decides, since its padding may reach into a neighbour.
    if (region.bytes > 0 && !findResident(region.first(1)))
      span = {std::min(span.begin, region.address - region.address % arenaAlignment),
              std::max(span.end, region.end())};
  };
  std::set<int64_t> spreads = {1};
  for (const Graph &graph : program->graphs) {
    forEachRegion(graph, cover);
    for (const std::vector<DeviceTensor> *tensors : graph.hostTensors())
      for (const DeviceTensor &tensor : *tensors)
        spreads.insert(spreadOf(tensor.type));
    for (const Launch &launch : graph.launches)
      for (size_t argument = 0; const ArgumentUse &use : loaded.netlist(launch.section).arguments) {
        for (const std::vector<Region> &regions : launch.iterations)
          if (use.spread > 1 && !findResident(regions[argument].first(use.bytes)))
            spreads.insert(use.spread);
        ++argument;
      }
  }
  for (const auto &[space, span] : spans)
    for (const int64_t spread : spreads) {
      const Arena &arena =
          arenas[{space, spread}] = {holders.size(), span.begin, LazyMemory(span.size() * spread)};
      holders.push_back({arena.memory.data()});
      holderBytes.push_back(arena.memory.size());
    }
}

const DeviceMemory::Dwelling *DeviceMemory::findResident(const Region &region) const {
  const auto next = residentsByEnd.upper_bound({region.space(), region.address});
  return next != residentsByEnd.end() && overlap(next->second.region, region) ? &next->second
                                                                              : nullptr;
}

DeviceMemory::Location DeviceMemory::inArena(const Region &region, int64_t spread) const {
  const Arena &arena = arenas.at({region.space(), spread});
  return {arena.holder, region.bytes > 0 ? (region.address - arena.firstAddress) * spread : 0};
}

void DeviceMemory::requireShares(Location first, int64_t bytes, int64_t stride) const {
  if (!isResident(first) || stride != bytes || bytes == 0 ||
      (std::ssize(resident(first.holder)) - first.offset) / bytes < program->minReplicas)
    fail("the replicas' shares of a launch do not lie in a resident; compile the model again");
}

std::optional<std::pair<const DeviceTensor *, DeviceMemory::Location>>
DeviceMemory::findOwner(size_t graph, const Region &region) const {
  const Graph &its = program->graphs[graph];
  if (const Dwelling *dwelling = findResident(region))
    return {{&program->residents[dwelling->resident].tensor,
             {dwelling->resident, region.address - dwelling->region.address}}};
  for (size_t index = 0; index < inputs[graph].size() && region.bytes > 0; ++index) {
    const Region input = filledRegion(its.inputs[index]);
    if (!inputs[graph][index].stagedBeforeLaunch && contains(input, region))
      return {{&its.inputs[index], {inputs[graph][index].holder, region.address - input.address}}};
  }
  for (size_t index = 0; index < its.outputs.size(); ++index)
    if (const std::optional<size_t> holder = outputHolders[graph][index];
        holder && filledRegion(its.outputs[index]) == region)
      return {{&its.outputs[index], {*holder}}};
  return std::nullopt;
}

DeviceMemory::Location DeviceMemory::locate(size_t graph, const Region &region, bool written,
                                            int64_t spread) const {
  if (const Dwelling *dwelling = findResident(region)) {
    const Resident &resident = program->residents[dwelling->resident];
    if (!contains(dwelling->region, region) || (written && !resident.updated))
      fail("a launch {} {}; compile the model again",
           written ? "may not write" : "reads past the end of", quote(resident.tensor.name));
  }
  const auto owner = findOwner(graph, region);
  if (!owner)
    return inArena(region, spread);
  const auto [tensor, location] = *owner;
  if (spreadOf(tensor->type) != spread)
    fail("a launch takes {} for elements of another width; compile the model again",
         quote(tensor->name));
  return {location.holder, location.offset * spread};
}

std::set<int64_t> DeviceMemory::spreadsIn(size_t graph, const Region &region) const {
  if (const auto owner = findOwner(graph, region))
    return {spreadOf(owner->first->type)};
  std::set<int64_t> spreads;
  for (const auto &[key, arena] : arenas)
    spreads.insert(key.second);
  return spreads;
}

void DeviceMemory::lendOutput(size_t graph, size_t output, std::byte *bytes) {
  const std::optional<size_t> holder = outputHolders[graph][output];
  if (holder && isAligned(bytes, program->graphs[graph].outputs[output].type))
    holders[*holder].start = bytes;
}

void DeviceMemory::borrowInput(size_t graph, size_t input, Bytes bytes) {
  holders[inputs[graph][input].holder].borrow(bytes, program->graphs[graph].inputs[input].type);
  inputs[graph][input].isSet = true;
}

std::byte *DeviceMemory::allocateInput(size_t graph, size_t input) {
  Holder &holder = holders[inputs[graph][input].holder];
  holder.ownZeros(static_cast<size_t>(hostByteSize(program->graphs[graph].inputs[input])));
  inputs[graph][input].isSet = true;
  return holder.start;
}

void DeviceMemory::stageInputs(size_t graph, size_t launch) {
  for (size_t index = 0; index < inputs[graph].size(); ++index) {
    if (inputs[graph][index].stagedBeforeLaunch != launch)
      continue;
    const DeviceTensor &input = program->graphs[graph].inputs[index];
    std::memmove(address(inArena(input)), holders[inputs[graph][index].holder].start,
                 static_cast<size_t>(hostByteSize(input)));
  }
}

Bytes DeviceMemory::resident(size_t index) const {
  return {holders[index].start,
          static_cast<size_t>(hostByteSize(program->residents[index].onChip()))};
}

void DeviceMemory::writeResident(size_t index, Bytes whole) {
  const Resident &resident = program->residents[index];
  if (!resident.sharding.divides())
    return holders[index].own(whole);
  holders[index].ownZeros(static_cast<size_t>(hostByteSize(resident.onChip())));
  copyToShard(resident, chip, whole, holders[index].start);
}

void DeviceMemory::lendResident(size_t index, Bytes whole) {
  if (program->chips == 1)
    holders[index].borrow(whole, program->residents[index].tensor.type);
  else
    loadResident(index, whole);
}

std::optional<size_t> DeviceMemory::findAwaited() const {
  const auto found = std::ranges::find_if(holders, &Holder::isAwaited);
  return found == holders.end() ? std::nullopt : std::optional<size_t>(found - holders.begin());
}

void DeviceMemory::returnLoans(std::span<const size_t> lentResidents) {
  for (const size_t index : lentResidents)
    if (!program->residents[index].hasValues)
      holders[index] = {.isAwaited = true};
  for (std::vector<Input> &itsInputs : inputs)
    for (Input &input : itsInputs)
      input.isSet = false;
  for (size_t graph = 0; graph < outputHolders.size(); ++graph)
    for (size_t index = 0; index < outputHolders[graph].size(); ++index)
      if (const std::optional<size_t> holder = outputHolders[graph][index])
        holders[*holder].start = address(inArena(program->graphs[graph].outputs[index]));
}

std::vector<std::span<std::byte>> DeviceMemory::writableMemory(bool withArenas) {
  std::vector<std::span<std::byte>> memory;
  for (size_t index = 0; index < program->residents.size(); ++index)
    if (program->residents[index].updated)
      memory.emplace_back(holders[index].start, resident(index).size());
  if (withArenas)
    for (const auto &[key, arena] : arenas)
      memory.emplace_back(arena.memory.data(), static_cast<size_t>(arena.memory.size()));
  return memory;
}

} // namespace sn
