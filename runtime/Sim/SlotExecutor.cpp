#include "runtime/Sim/SlotExecutor.h"

#include "runtime/Kernels/Interruption.h"
#include "runtime/Sim/Calls.h"
#include "runtime/Sim/Schedule.h"

#include <cstring>

namespace sn {
namespace {

LocalAffine coefficientsOf(const BlockAffine &function) {
  return localAffineOf(0, function.perIndex);
}

int64_t valueAtStart(const BlockAffine &function, std::span<const int64_t> trips,
                     std::span<const Range> share) {
  int64_t value = function.at(trips);
  for (size_t loop = 0; loop < share.size(); ++loop)
    value += function.perIndex[loop] * share[loop].begin;
  return value;
}

bool beginsReduction(std::span<const Loop> loops, std::span<const Range> share) {
  for (size_t loop = 0; loop < loops.size(); ++loop)
    if (loops[loop].reduced && share[loop].begin != 0)
      return false;
  return true;
}

bool reduceIntoSameElements(std::span<const Loop> loops, std::span<const Range> left,
                            std::span<const Range> right) {
  for (size_t loop = 0; loop < loops.size(); ++loop)
    if (loops[loop].reduced ? left[loop].size() == 0 : left[loop] != right[loop])
      return false;
  return std::ranges::any_of(loops, &Loop::reduced);
}

class SlotExecutor final : public Executor {
public:
  SlotExecutor(const Netlist &netlist, const Extents &extents, const Aliases &aliases,
               const Poll &poll);

  int64_t scratchpadBytes() const override { return schedule.scratchpadBytes; }
  int64_t callCount() const override { return std::ssize(schedule.calls); }
  void run(std::span<const ChipMemory> chips, Workers &workers, const Poll &poll) override;

private:
  /// A unit, or all the units of a uniform stage.
  struct Part {
    HostKernel *kernel = nullptr;
    std::vector<Range> share;
    /// Another unit has begun the reduction that this one works on.
    bool continuesReduction = false;
    std::vector<BlockAffine> counters;
    HostCall call;
  };

  struct Runner {
    StagePlan plan;
    LoopCursor cursor;
    std::vector<Part> parts;
    /// Per port.
    std::vector<std::vector<BlockAffine>> guards;
    /// Per port that uses a buffer, where in a scratchpad its current slot is.
    std::vector<int64_t> slots;
  };

  Runner makeRunner(const Stage &stage, StagePlan plan);
  void addPart(Runner &runner, const StageUnit &unit, std::vector<Range> share);
  static std::byte *baseOf(const Runner &runner, size_t port, const ChipMemory &chip);
  /// Points the call at the current block. False if the part has no share of it.
  static bool aim(const Runner &runner, Part &part);
  static void compute(const Runner &runner, KernelKind kind, Part &part,
                      std::span<const ChipMemory> chips, Workers &workers);
  void dropUnownedAddresses(size_t stage, const ChipMemory &chip);

  const Netlist *netlist;
  /// Per kernel of the section, once a part needs it.
  std::vector<std::unique_ptr<HostKernel>> kernels;
  Schedule schedule;
  std::vector<Runner> runners;
};

SlotExecutor::SlotExecutor(const Netlist &netlist, const Extents &extents, const Aliases &aliases,
                           const Poll &poll)
    : netlist(&netlist), kernels(netlist.section->kernels.size()) {
  std::vector<StagePlan> plans = planStages(netlist, extents, aliases);
  schedule = scheduleCalls(netlist, plans, poll);
  runners.reserve(plans.size());
  for (size_t stage = 0; stage < plans.size(); ++stage)
    runners.push_back(makeRunner(netlist.stages[stage], std::move(plans[stage])));
}

SlotExecutor::Runner SlotExecutor::makeRunner(const Stage &stage, StagePlan plan) {
  LoopCursor cursor(plan.loops);
  Runner runner{std::move(plan), std::move(cursor)};
  if (runner.plan.elided)
    return runner;
  const std::vector<Loop> &loops = runner.plan.loops;
  runner.slots.resize(stage.ports.size());
  for (const Port &port : stage.ports) {
    std::vector<BlockAffine> &guards = runner.guards.emplace_back();
    for (const Guard &guard : port.access->guards)
      guards.push_back(BlockAffine::of(guard.index, loops));
  }
  if (stage.uniform) {
    std::vector<Range> block;
    block.reserve(loops.size());
    for (const Loop &loop : loops)
      block.push_back({0, loop.block});
    addPart(runner, *stage.units.front(), std::move(block));
    return runner;
  }
  for (const bool first : {true, false})
    for (const StageUnit *unit : stage.units)
      if (beginsReduction(loops, unit->share) == first)
        addPart(runner, *unit, unit->share);
  return runner;
}

void SlotExecutor::addPart(Runner &runner, const StageUnit &unit, std::vector<Range> share) {
  const std::vector<Loop> &loops = runner.plan.loops;
  const Kernel &kernel = netlist->section->kernels[static_cast<size_t>(unit.kernel)];
  std::unique_ptr<HostKernel> &prepared = kernels[static_cast<size_t>(unit.kernel)];
  if (!prepared)
    prepared = makeHostKernel(kernel);
  Part part{prepared.get(), std::move(share)};
  part.continuesReduction = !beginsReduction(loops, part.share) ||
                            std::ranges::any_of(runner.parts, [&](const Part &earlier) {
                              return reduceIntoSameElements(loops, earlier.share, part.share);
                            });
  for (const Affine &counter : kernel.counters)
    part.call.counters.push_back(
        coefficientsOf(part.counters.emplace_back(BlockAffine::of(counter, loops))));
  for (size_t port = 0; port < runner.plan.ports.size(); ++port) {
    HostOperand operand{.address = coefficientsOf(runner.plan.ports[port].address)};
    for (const BlockAffine &guard : runner.guards[port])
      operand.guards.push_back(coefficientsOf(guard));
    (port < kernel.inputs.size() ? part.call.inputs : part.call.outputs)
        .push_back(std::move(operand));
  }
  runner.parts.push_back(std::move(part));
}

std::byte *SlotExecutor::baseOf(const Runner &runner, size_t port, const ChipMemory &chip) {
  const PortPlan &plan = runner.plan.ports[port];
  if (plan.argument)
    return chip.arguments[*plan.argument];
  return plan.buffer ? chip.scratchpad + runner.slots[port] : nullptr;
}

bool SlotExecutor::aim(const Runner &runner, Part &part) {
  const std::span<const int64_t> trips = runner.cursor.trips();
  HostCall &call = part.call;
  call.accumulate = part.continuesReduction;
  for (size_t index = 0; index < trips.size(); ++index) {
    const Loop &loop = runner.plan.loops[index];
    call.sizes[index] = clipShare(part.share[index], loop, trips[index]).size();
    if (call.sizes[index] == 0)
      return false;
    call.accumulate = call.accumulate || (loop.reduced && trips[index] != 0);
  }
  for (size_t port = 0; port < runner.slots.size(); ++port) {
    HostOperand &operand = operandAt(call, port);
    operand.address.offset = valueAtStart(runner.plan.ports[port].address, trips, part.share);
    for (size_t guard = 0; guard < runner.guards[port].size(); ++guard)
      operand.guards[guard].offset = valueAtStart(runner.guards[port][guard], trips, part.share);
  }
  for (size_t counter = 0; counter < part.counters.size(); ++counter)
    call.counters[counter].offset = valueAtStart(part.counters[counter], trips, part.share);
  return true;
}

void SlotExecutor::compute(const Runner &runner, KernelKind kind, Part &part,
                           std::span<const ChipMemory> chips, Workers &workers) {
  if (kind == KernelKind::Exchange)
    return runExchange(*part.kernel, part.call, chips.size(), chips.size(), workers,
                       [&](size_t sender, size_t receiver) {
                         part.call.inputs[0].base = baseOf(runner, 0, chips[sender]);
                         part.call.outputs[0].base = baseOf(runner, 1, chips[receiver]);
                       });
  for (const ChipMemory &chip : chips) {
    for (size_t port = 0; port < runner.slots.size(); ++port)
      operandAt(part.call, port).base = baseOf(runner, port, chip);
    part.kernel->run(part.call, workers);
  }
}

void SlotExecutor::dropUnownedAddresses(size_t stage, const ChipMemory &chip) {
  const Runner &runner = runners[stage];
  for (size_t port = netlist->stages[stage].kernel->inputs.size(); port < runner.slots.size();
       ++port) {
    const std::optional<size_t> index = runner.plan.ports[port].buffer;
    if (!index || !runner.cursor.closes(netlist->port({stage, port}).level()))
      continue;
    const Buffer &buffer = netlist->buffers[*index];
    for (const Range hole : buffer.holes)
      std::memset(baseOf(runner, port, chip) + hole.begin * byteWidth(buffer.type), 0,
                  static_cast<size_t>(hole.size() * byteWidth(buffer.type)));
  }
}

void SlotExecutor::run(std::span<const ChipMemory> chips, Workers &workers, const Poll &poll) {
  const Interruption interruption(poll);
  for (Runner &runner : runners)
    runner.cursor.rewind();
  auto nextSlot = schedule.slots.begin();
  for (const uint32_t index : schedule.calls) {
    Runner &runner = runners[index];
    const Stage &stage = netlist->stages[index];
    for (size_t port = 0; port < runner.slots.size(); ++port) {
      const PortPlan &plan = runner.plan.ports[port];
      if (!plan.buffer || !runner.cursor.opens(stage.ports[port].level()))
        continue;
      runner.slots[port] = *nextSlot++;
      // What its units leave out must not depend on what the slot held before.
      if (stage.ports[port].isOutput && !stage.uniform)
        for (const ChipMemory &chip : chips)
          std::memset(baseOf(runner, port, chip), 0,
                      static_cast<size_t>(netlist->buffers[*plan.buffer].slotBytes()));
    }
    runAsStage(*netlist, index, [&] {
      for (Part &part : runner.parts)
        if (aim(runner, part))
          compute(runner, stage.kernel->kind, part, chips, workers);
    });
    for (const ChipMemory &chip : chips)
      dropUnownedAddresses(index, chip);
    runner.cursor.advance();
    if (poll)
      poll();
  }
}

} // namespace

std::unique_ptr<Executor> makeSlotExecutor(const Netlist &netlist, const Extents &extents,
                                           const Aliases &aliases, const Poll &poll) {
  return std::make_unique<SlotExecutor>(netlist, extents, aliases, poll);
}

} // namespace sn
