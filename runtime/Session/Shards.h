// Between the whole of a resident, which users see, and the part that each chip holds.

#pragma once

#include "runtime/Base/Files.h"
#include "runtime/Program/Program.h"

namespace sn {

/// What the chip holds, if that is one stretch of `whole`, without padding.
std::optional<Bytes> findShardInPlace(const Resident &resident, int64_t chip, Bytes whole);

/// For a resident that is divided. Neither touches the shard's padding.
void copyToShard(const Resident &resident, int64_t chip, Bytes whole, std::byte *shard);
void copyFromShard(const Resident &resident, int64_t chip, Bytes shard, std::byte *whole);

} // namespace sn
