#include "runtime/Sim/ValuePlan.h"

#include "runtime/Sim/Views.h"

namespace sn {
namespace {

StagePlan planThroughSlots(const Stage &stage, const Extents &extents) {
  StagePlan plan{.loops = cutLoops(*stage.kernel, extents)};
  for (const Port &port : stage.ports)
    plan.ports.push_back({port.offChip ? std::optional(stage.argument) : std::nullopt, port.buffer,
                          BlockAffine::of(port.access->address(plan.loops.size()), plan.loops,
                                          port.offChip ? 0 : port.access->level)});
  return plan;
}

/// Points `user` at the array that the load or store `transfer` copies, if that is proved right.
bool makeView(const Netlist &netlist, std::vector<StagePlan> &plans, PortId transfer, PortId user) {
  const Stage &stage = netlist.stages[transfer.stage];
  const Access &array = *stage.ports[1 - transfer.port].access;
  const std::optional<std::vector<BlockAffine>> indices =
      viewThrough({plans[transfer.stage].loops, *netlist.port(transfer).access}, array,
                  {plans[user.stage].loops, *netlist.port(user).access});
  if (!indices)
    return false;
  BlockAffine address = BlockAffine::constant(0, plans[user.stage].loops.size());
  for (size_t dim = 0; const int64_t stride : rowMajorStrides(array.shape))
    address.add(stride, (*indices)[dim++]);
  plans[user.stage].ports[user.port] = {stage.argument, std::nullopt, std::move(address)};
  return true;
}

void findViews(const Netlist &netlist, const Buffer &buffer, const Aliases &aliases,
               std::vector<StagePlan> &plans) {
  if (!buffer.writer || !buffer.holes.empty() || !netlist.stages[buffer.writer->stage].uniform)
    return;
  // No other stage may see, or change, an element earlier or later than it would on the chip.
  const auto isUndisturbed = [&](PortId port, KernelKind kind) {
    const Stage &stage = netlist.stages[port.stage];
    if (stage.kernel->kind != kind || !stage.uniform || aliases[stage.argument].isShared)
      return false;
    const ArgumentUse &use = netlist.arguments[stage.argument];
    return kind == KernelKind::Load ? use.writers == 0 : use.writers == 1 && use.readers == 0;
  };
  const PortId writer = *buffer.writer;
  if (isUndisturbed(writer, KernelKind::Load)) {
    size_t views = 0;
    for (const PortId reader : buffer.readers)
      views += makeView(netlist, plans, writer, reader) ? 1 : 0;
    plans[writer.stage].elided = views == buffer.readers.size();
  }
  if (!plans[writer.stage].elided && buffer.readers.size() == 1 &&
      isUndisturbed(buffer.readers.front(), KernelKind::Store))
    plans[buffer.readers.front().stage].elided =
        makeView(netlist, plans, buffer.readers.front(), writer);
}

/// Gives one block to each loop along which no port changes its slot and all addresses run on.
void mergeBlocks(const Stage &stage, StagePlan &plan) {
  size_t level = 0;
  for (size_t port = 0; port < plan.ports.size(); ++port)
    if (plan.ports[port].buffer)
      level = std::max(level, stage.ports[port].level());
  for (size_t index = level; index < plan.loops.size(); ++index) {
    Loop &loop = plan.loops[index];
    if (loop.block == 1)
      for (PortPlan &port : plan.ports)
        port.address.perIndex[index] = port.address.perTrip[index];
    const auto runsOn = [&](const PortPlan &port) {
      return port.address.perTrip[index] == port.address.perIndex[index] * loop.block;
    };
    if (std::ranges::all_of(plan.ports, runsOn))
      loop.block = loop.size;
  }
}

} // namespace

std::vector<StagePlan> planStages(const Netlist &netlist, const Extents &extents,
                                  const Aliases &aliases) {
  std::vector<StagePlan> plans;
  plans.reserve(netlist.stages.size());
  for (const Stage &stage : netlist.stages)
    plans.push_back(planThroughSlots(stage, extents));
  for (const Buffer &buffer : netlist.buffers)
    findViews(netlist, buffer, aliases, plans);
  for (size_t stage = 0; stage < plans.size(); ++stage)
    if (netlist.stages[stage].uniform)
      mergeBlocks(netlist.stages[stage], plans[stage]);
  return plans;
}

} // namespace sn
