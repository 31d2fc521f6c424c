#include "runtime/System/Channels.h"

#include "runtime/Base/Real.h"
#include "runtime/Program/Collectives.h"
#include "runtime/Program/Transfers.h"

namespace sn {
namespace {

double bytesOf(const Transfer &transfer) {
  double bytes = 0;
  for (const Region &region : transfer.regions)
    bytes += real(region.bytes);
  return bytes;
}

/// Of a pipeline stage.
int64_t chipsOnOneNode(const Program &program) {
  return std::min(program.chips, program.arch.node.chips);
}

} // namespace

Channels::Channels(const Program &program, Replicas replicas, const Speedups &speedups)
    : program(program), fabric(program.fabric()), replicas(replicas),
      layout(program, replicas.count), speedups(speedups) {}

void Channels::claim(std::vector<ChannelUse> &claims, int64_t pipelineStage, Kind kind,
                     double cycles) const {
  const size_t channel = channelOf(pipelineStage, kind);
  if (const auto known = std::ranges::find(claims, channel, &ChannelUse::channel);
      known != claims.end())
    known->cycles += cycles;
  else if (cycles > 0)
    claims.push_back({channel, cycles});
}

void Channels::claimMemory(std::vector<ChannelUse> &claims, const Region &region,
                           double share) const {
  if (region.bytes > 0)
    claim(claims, region.pipelineStage, region.memory == Memory::Hbm ? Hbm : Ddr,
          share * real(region.bytes) / fabric.bytesPerCycle(region.memory) /
              speedups.of(resourceOf(region.memory)));
}

void Channels::claimLinks(std::vector<ChannelUse> &claims, int64_t from, int64_t to,
                          const LinkCost &cost, double bytes) const {
  bytes /= speedups.of(Resource::ChipLink);
  claim(claims, from, PortsOut, bytes * cost.chipLinkCyclesPerByte);
  claim(claims, to, PortsIn, bytes * cost.chipLinkCyclesPerByte);
  claim(claims, from, NodeOut, bytes * cost.nodeLinkCyclesPerByte);
  claim(claims, to, NodeIn, bytes * cost.nodeLinkCyclesPerByte);
}

std::vector<ChannelUse> Channels::claimsOf(const Netlist &netlist, const Execution &execution,
                                           const SectionTiming &timing,
                                           int64_t pipelineStage) const {
  std::vector<ChannelUse> claims;
  for (size_t index = 0; const Stage &stage : netlist.stages) {
    const StageTiming &times = timing.stages[index++];
    if (usesMemory(stage.kernel->kind))
      claim(claims, pipelineStage, execution.memories[stage.argument] == Memory::Hbm ? Hbm : Ddr,
            times.memoryCycles);
    else if (stage.kernel->kind == KernelKind::Exchange)
      claimLinks(claims, pipelineStage, pipelineStage, exchangeCost(program.arch, *stage.kernel),
                 receivedBytes(*stage.kernel) * real(std::ssize(execution.iterations)));
  }
  // The section's own simulation has the last word on its time.
  for (ChannelUse &each : claims)
    each.cycles = std::min(each.cycles, real(timing.cycles));
  return claims;
}

TransferPhase Channels::copy(const Transfer &transfer) const {
  const Arch &arch = program.arch;
  const Region &from = transfer.regions[0];
  const Region &to = transfer.regions[1];
  const bool isLocal = isPrefetch(transfer);
  const bool isCommon = !isLocal && transfer.kind == Transfer::Kind::Broadcast;
  TransferPhase phase{isLocal ? "prefetch" : "send", real(from.bytes)};
  claimMemory(phase.claims, from);
  claimMemory(phase.claims, to);
  phase.latencyCycles = fabric.memory(from.memory).latencyNs * arch.clockGhz;
  if (isLocal)
    return phase;
  const int64_t chips = chipsOnOneNode(program);
  const bool staysInNode = layout.leaderOf(from.pipelineStage) == layout.leaderOf(to.pipelineStage);
  const LinkCost cost = staysInNode
                            ? shiftCost(arch, std::min(layout.chipsPerGroup, arch.node.chips),
                                        chips, chips * (to.pipelineStage - from.pipelineStage))
                            : crossingCost(arch, isCommon ? 1 : chips);
  claimLinks(phase.claims, from.pipelineStage, to.pipelineStage, cost, phase.bytes);
  phase.latencyCycles += cost.latencyCycles;
  if (isCommon && !staysInNode) {
    const LinkCost spreading = exchangeCost(arch, chips, /*scatters=*/false);
    claimLinks(phase.claims, to.pipelineStage, to.pipelineStage, spreading,
               phase.bytes * (1 - 1 / real(chips)));
    phase.latencyCycles += spreading.latencyCycles;
  }
  return phase;
}

/// A reduce-scatter adds up on the way, and so loads the links as an all-gather does.
TransferPhase Channels::halfInNode(std::string_view name, const Transfer &transfer) const {
  const int64_t members = layout.replicasPerGroup;
  const int64_t stage = transfer.regions.front().pipelineStage;
  TransferPhase phase{name, bytesOf(transfer) * (1 - 1 / real(members))};
  LinkCost cost = exchangeCost(program.arch, std::min(members, program.arch.node.chips), false);
  // On a ring, the way to the next replica leads past the rest of this one.
  if (program.arch.chipLink.topology == Topology::Ring)
    cost.chipLinkCyclesPerByte *= real(program.allChips());
  claimLinks(phase.claims, stage, stage, cost, phase.bytes);
  for (const Region &region : transfer.regions)
    claimMemory(phase.claims, region);
  phase.latencyCycles = cost.latencyCycles;
  return phase;
}

/// On a ring of the groups. Patarasuk and Yuan, "Bandwidth optimal all-reduce algorithms for
/// clusters of workstations" (JPDC 2009).
TransferPhase Channels::betweenNodes(std::string_view name, const Transfer &transfer,
                                     int64_t halves) const {
  const double steps = real(halves * (layout.groups - 1));
  const int64_t stage = transfer.regions.front().pipelineStage;
  const LinkCost cost = crossingCost(program.arch, chipsOnOneNode(program));
  TransferPhase phase{.name = name,
                      .bytes = steps * bytesOf(transfer) / real(layout.groups),
                      .latencyCycles = steps * cost.latencyCycles};
  claimLinks(phase.claims, stage, stage, cost, phase.bytes);
  return phase;
}

TransferPhase Channels::onHost(std::string_view name, const Transfer &transfer, double share,
                               bool crossesPcie) const {
  const Arch &arch = program.arch;
  const int64_t stage = transfer.regions.front().pipelineStage;
  TransferPhase phase{name, share * bytesOf(transfer)};
  claim(phase.claims, stage, Host,
        phase.bytes * real(chipsOnOneNode(program) * layout.replicasPerGroup) * arch.clockGhz /
            arch.node.hostGigabytesPerSecond);
  if (!crossesPcie)
    return phase;
  claim(phase.claims, stage, Pcie,
        phase.bytes * real(layout.replicasPerChip) * arch.clockGhz / arch.pcie.gigabytesPerSecond);
  for (const Region &region : transfer.regions)
    claimMemory(phase.claims, region, share);
  return phase;
}

Energy Channels::energyOf(const TransferPhase &phase, const Prices &prices) const {
  Energy energy;
  for (const auto &[channel, cycles] : phase.claims) {
    if (const size_t kind = channel % KindCount; kind == Ddr || kind == Hbm) {
      const Memory memory = kind == Hbm ? Memory::Hbm : Memory::Ddr;
      energy[consumerOf(memory)] += cycles * fabric.bytesPerCycle(memory);
    } else if (kind != Host) {
      energy[Consumer::ChipLink] = phase.bytes;
    }
  }
  for (auto &[consumer, amount] : energy)
    amount *= real(program.chips) * prices.ofByte(consumer);
  return energy;
}

std::vector<TransferPhase> Channels::phasesOf(const Transfer &transfer) const {
  using enum Transfer::Kind;
  if (!isAmongReplicas(transfer))
    return {copy(transfer)};
  const bool reduces = transfer.kind != GatherShares;
  const bool gathers = transfer.kind != AverageShares;
  const bool sharesNode = layout.replicasPerGroup > 1;
  const double share = 1 / real(replicas.count);
  std::vector<TransferPhase> phases;
  if (replicas.reduceOnRdu) {
    phases.push_back(
        {.name = "launch",
         .latencyCycles = program.arch.launchCycles() / speedups.of(Resource::Launch)});
    if (reduces && sharesNode)
      phases.push_back(halfInNode("reduce-scatter in the node", transfer));
  } else {
    phases.push_back(onHost("copy to the host", transfer, reduces ? 1 : share, true));
    if (reduces)
      phases.push_back(onHost("sum on the host", transfer, 1, false));
  }
  if (layout.groups > 1)
    phases.push_back(betweenNodes(!reduces   ? "all-gather between nodes"
                                  : !gathers ? "reduce-scatter between nodes"
                                             : "all-reduce between nodes",
                                  transfer, reduces && gathers ? 2 : 1));
  if (!replicas.reduceOnRdu)
    phases.push_back(onHost("copy to the RDUs", transfer, gathers ? 1 : share, true));
  else if (gathers && sharesNode)
    phases.push_back(halfInNode("all-gather in the node", transfer));
  return phases;
}

std::vector<ChannelReport> Channels::report(int64_t pipelineStage, const Timeline &timeline) const {
  constexpr std::array<std::string_view, KindCount> names = {
      "ddr",  "hbm",           "chip_link_out", "chip_link_in",
      "pcie", "node_link_out", "node_link_in",  "host_memory"};
  std::vector<ChannelReport> used;
  for (uint8_t kind = 0; kind < KindCount; ++kind)
    if (const double cycles = timeline.channelCycles[channelOf(pipelineStage, Kind{kind})];
        cycles > 0)
      used.push_back({std::string(names[kind]), std::min(cycles / timeline.cycles, 1.0)});
  return used;
}

} // namespace sn
