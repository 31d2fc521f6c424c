#include "runtime/Serving/ReplicaMemory.h"

#include <algorithm>

namespace sn::serving {

bool ReplicaMemory::useModel(size_t model, double bytes) {
  const auto found = std::ranges::find(models, model, &std::pair<size_t, double>::first);
  if (found != models.end()) {
    models.splice(models.end(), models, found);
    return false;
  }
  models.emplace_back(model, bytes);
  weightBytes += bytes;
  makeRoom();
  return true;
}

bool ReplicaMemory::take(double bytes) {
  if (cacheBytes() + bytes > capacity.cachesBeside(models.back().second))
    return false;
  ownBytes += bytes;
  makeRoom();
  return true;
}

void ReplicaMemory::makeRoom() {
  while (ownBytes + sharedBytes > capacity.cachesBeside(weightBytes) && !idleBlocks.empty()) {
    const double bytes = blocks.extract(idleBlocks.front()).mapped().bytes;
    idleBlocks.pop_front();
    sharedBytes -= bytes;
    idleBytes -= bytes;
  }
  while (usedBytes() > capacity.whole && models.size() > 1) {
    weightBytes -= models.front().second;
    models.pop_front();
  }
}

void ReplicaMemory::share(Block block, double bytes) {
  const auto [entry, isNew] = blocks.try_emplace(block, Shared{.bytes = bytes});
  if (isNew) {
    sharedBytes += bytes;
  } else if (entry->second.holders == 0) {
    idleBlocks.erase(entry->second.place);
    idleBytes -= bytes;
  }
  ++entry->second.holders;
}

void ReplicaMemory::release(Block block) {
  Shared &shared = blocks.at(block);
  if (--shared.holders == 0) {
    shared.place = idleBlocks.insert(idleBlocks.end(), block);
    idleBytes += shared.bytes;
  }
}

} // namespace sn::serving
