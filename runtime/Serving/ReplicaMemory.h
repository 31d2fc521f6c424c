// The fast memory of one replica's chips: weights, the caches of running sequences, and prefixes.

#pragma once

#include "runtime/Serving/Setup.h"

#include <algorithm>
#include <list>
#include <map>

namespace sn::serving {

struct Capacity {
  double whole = 0;
  /// The most of it that caches may take.
  double caches = 0;

  double cachesBeside(double weightBytes) const { return std::min(whole - weightBytes, caches); }
};

/// What is not in use stays until its room is needed. Prefixes go first, and then the weights of
/// other models, each by least recent use. Bytes are those of one chip.
class ReplicaMemory {
public:
  /// Names a block of a prompt.
  using Block = std::pair<size_t, int64_t>;

  explicit ReplicaMemory(Capacity capacity) : capacity(capacity) {}

  /// Makes this the model in use. Returns whether its weights have to be copied in.
  bool useModel(size_t model, double bytes);
  /// False if that much cannot be made free.
  bool take(double bytes);
  void give(double bytes) { ownBytes -= bytes; }

  bool has(Block block) const { return blocks.contains(block); }
  /// Holds a block that is there, or adds it in room that the caller has just given back.
  void share(Block block, double bytes);
  void release(Block block);

  /// Of running sequences.
  double cacheBytes() const { return ownBytes + sharedBytes - idleBytes; }
  double usedBytes() const { return weightBytes + ownBytes + sharedBytes; }

private:
  struct Shared {
    double bytes = 0;
    int64_t holders = 0;
    std::list<Block>::iterator place;
  };

  void makeRoom();

  Capacity capacity;
  double weightBytes = 0;
  double ownBytes = 0;
  double sharedBytes = 0;
  double idleBytes = 0;
  /// With their bytes. The one in use is the last.
  std::list<std::pair<size_t, double>> models;
  std::map<Block, Shared> blocks;
  std::list<Block> idleBlocks;
};

} // namespace sn::serving
