// What a transfer's kind and regions say of it.

#pragma once

#include "runtime/Program/Program.h"

namespace sn {

/// Any other transfer copies its first region to its second.
inline bool isAmongReplicas(const Transfer &transfer) {
  return transfer.kind > Transfer::Kind::Broadcast;
}

/// A copy within one pipeline stage.
inline bool isPrefetch(const Transfer &transfer) {
  return !isAmongReplicas(transfer) &&
         transfer.regions[0].pipelineStage == transfer.regions[1].pipelineStage;
}

/// `region` is an element of `transfer.regions`, not a copy of one.
inline bool isWrittenBy(const Transfer &transfer, const Region &region) {
  return isAmongReplicas(transfer) || &region != transfer.regions.data();
}

} // namespace sn
