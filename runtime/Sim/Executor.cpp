#include "runtime/Sim/Executor.h"

#include "runtime/Kernels/Interruption.h"
#include "runtime/Sim/Errors.h"

#include <cstring>

namespace sn {
namespace {

LocalAffine coefficientsOf(const BlockAffine &function) {
  LocalAffine local;
  std::ranges::copy(function.perIndex, local.coefficients.begin());
  return local;
}

int64_t valueAtStart(const BlockAffine &function, std::span<const int64_t> trips,
                     std::span<const Range> share) {
  int64_t value = function.at(trips);
  for (size_t loop = 0; loop < share.size(); ++loop)
    value += function.perIndex[loop] * share[loop].begin;
  return value;
}

HostOperand &operandAt(HostCall &call, size_t port) {
  return port < call.inputs.size() ? call.inputs[port] : call.outputs[port - call.inputs.size()];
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

} // namespace

HostKernel &KernelCache::get(size_t kernel) {
  if (!kernels[kernel])
    kernels[kernel] = makeHostKernel(section->kernels[kernel]);
  return *kernels[kernel];
}

Executor::Executor(const Netlist &netlist, KernelCache &kernels, const Extents &extents,
                   const std::vector<bool> &aliased, const Poll &poll)
    : netlist(&netlist) {
  std::vector<StagePlan> plans = planStages(netlist, extents, aliased);
  schedule = scheduleCalls(netlist, plans, poll);
  runners.reserve(plans.size());
  for (size_t stage = 0; stage < plans.size(); ++stage)
    runners.push_back(makeRunner(netlist.stages[stage], std::move(plans[stage]), kernels));
}

Executor::Runner Executor::makeRunner(const Stage &stage, StagePlan plan,
                                      KernelCache &kernels) const {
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
    addPart(runner, *stage.units.front(), std::move(block), kernels);
    return runner;
  }
  for (const bool first : {true, false})
    for (const StageUnit *unit : stage.units)
      if (beginsReduction(loops, unit->counters) == first)
        addPart(runner, *unit, unit->counters, kernels);
  return runner;
}

void Executor::addPart(Runner &runner, const StageUnit &unit, std::vector<Range> share,
                       KernelCache &kernels) const {
  const std::vector<Loop> &loops = runner.plan.loops;
  const Kernel &kernel = netlist->section->kernels[static_cast<size_t>(unit.kernel)];
  Part part{&kernels.get(static_cast<size_t>(unit.kernel)), std::move(share)};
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
  if (kernel.kind == KernelKind::Exchange) {
    std::vector<LocalAffine> &guards = part.call.outputs[0].guards;
    guards.insert(guards.end(), part.call.counters.begin(), part.call.counters.end());
  }
  runner.parts.push_back(std::move(part));
}

std::byte *Executor::baseOf(const Runner &runner, size_t port, const ChipMemory &chip) {
  const PortPlan &plan = runner.plan.ports[port];
  if (plan.argument)
    return chip.arguments[*plan.argument];
  return plan.buffer ? chip.scratchpad + runner.slots[port] : nullptr;
}

bool Executor::aim(const Runner &runner, Part &part) {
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

void Executor::compute(const Runner &runner, Part &part, std::span<const ChipMemory> chips,
                       Workers &workers) {
  for (const ChipMemory &chip : chips) {
    for (size_t port = 0; port < runner.slots.size(); ++port)
      operandAt(part.call, port).base = baseOf(runner, port, chip);
    part.kernel->run(part.call, workers);
  }
}

void Executor::exchange(const Runner &runner, Part &part, std::span<const ChipMemory> chips,
                        Workers &workers) {
  HostCall &call = part.call;
  const std::span<LocalAffine> guards =
      std::span(call.outputs[0].guards).last(call.counters.size());
  for (size_t sender = 0; sender < chips.size(); ++sender) {
    for (size_t receiver = 0; receiver < chips.size(); ++receiver) {
      for (size_t end = 0; end < guards.size(); ++end)
        guards[end].offset =
            call.counters[end].offset - static_cast<int64_t>(end == 0 ? sender : receiver);
      call.inputs[0].base = baseOf(runner, 0, chips[sender]);
      call.outputs[0].base = baseOf(runner, 1, chips[receiver]);
      part.kernel->run(call, workers);
    }
  }
}

void Executor::dropUnownedAddresses(size_t stage, const ChipMemory &chip) {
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

void Executor::run(std::span<const ChipMemory> chips, Workers &workers, const Poll &poll) {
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
    try {
      for (Part &part : runner.parts)
        if (aim(runner, part))
          (stage.kernel->kind == KernelKind::Exchange ? exchange : compute)(runner, part, chips,
                                                                            workers);
    } catch (const Cancelled &) {
      throw;
    } catch (const Error &error) {
      fail("in {} of section '{}': {}", netlist->describeStage(index), netlist->section->name,
           error.what());
    }
    for (const ChipMemory &chip : chips)
      dropUnownedAddresses(index, chip);
    runner.cursor.advance();
    if (poll)
      poll();
  }
}

} // namespace sn
