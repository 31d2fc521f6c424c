#include "runtime/Session/PackedWeights.h"

#include "runtime/Base/Computer.h"
#include "runtime/Base/Error.h"

#include <algorithm>
#include <utility>

namespace sn {
namespace {

/// While a weight is being packed it is in memory twice.
constexpr int64_t maxWeightBytes = int64_t{256} << 20;

std::atomic<int64_t> reservedBytes = 0;

/// The system can drop a file's pages when memory is short, but not a copy's.
int64_t reservableBytes() {
  static const int64_t bytes = memoryLimitBytes() / 8;
  return bytes;
}

} // namespace

PackedWeights::Reservation::Reservation(int64_t bytes) : bytes(bytes), memory(bytes) {
  reservedBytes += bytes;
}

PackedWeights::Reservation::~Reservation() { reservedBytes -= bytes; }

PackedWeights::Entry::Entry(Bytes weight, const MappedFile &file)
    : bytes(std::ssize(weight)), keeper(bytes, [weight, &file] { file.evict(weight); }) {}

PackedWeight *PackedWeights::keeperOf(Bytes weight) {
  const Bytes all = file->bytes();
  const auto start =
      reinterpret_cast<uintptr_t>(weight.data()) - reinterpret_cast<uintptr_t>(all.data());
  if (start >= all.size() || std::ssize(weight) > maxWeightBytes)
    return nullptr;
  return &entries.try_emplace(weight.data(), weight, *file).first->second.keeper;
}

void PackedWeights::beginStep(size_t graph) {
  const bool repeats = std::exchange(lastGraph, graph) == graph;
  for (auto &[start, entry] : entries) {
    if (!entry.keeper.isOffered())
      entry.copy.reset();
    else if (repeats && !entry.copy && entry.keeper.wantedBytes() > 0)
      admit(entry);
  }
}

void PackedWeights::admit(Entry &entry) {
  const int64_t wanted = entry.keeper.wantedBytes();
  const int64_t growth = std::max<int64_t>(wanted - entry.bytes * 5 / 4, 0);
  if (growth > spareBytes || reservedBytes + wanted > reservableBytes())
    return entry.keeper.decline();
  try {
    entry.keeper.provide(entry.copy.emplace(wanted).memory.data());
    spareBytes -= growth;
  } catch (const Error &) {
    // The address space is limited, and the step can do without.
    entry.keeper.decline();
  }
}

} // namespace sn
