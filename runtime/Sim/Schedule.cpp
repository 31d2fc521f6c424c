#include "runtime/Sim/Schedule.h"

#include "runtime/Base/Error.h"
#include "runtime/Sim/ScratchAllocator.h"

#include <cassert>
#include <deque>
#include <queue>

namespace sn {
namespace {

constexpr size_t maxCalls = size_t{1} << 27;
constexpr size_t callsPerPoll = 1 << 14;

class Scheduler {
public:
  Scheduler(const Netlist &netlist, std::span<const StagePlan> plans)
      : netlist(netlist), plans(plans), buffers(netlist.buffers.size()) {
    for (size_t index = 0; index < plans.size(); ++index) {
      StageProgress &stage = stages.emplace_back(StageProgress{LoopCursor(plans[index].loops)});
      for (size_t port = 0; port < plans[index].ports.size() && !plans[index].elided; ++port) {
        const std::optional<size_t> buffer = plans[index].ports[port].buffer;
        if (!buffer)
          continue;
        const Port &wired = netlist.port({index, port});
        std::vector<Reader> &readers = buffers[*buffer].readers;
        stage.ports.push_back({*buffer, wired.level(), wired.isOutput, readers.size()});
        if (wired.isOutput)
          buffers[*buffer].writer = index;
        else
          readers.push_back({index});
      }
    }
  }

  Schedule run(const Poll &poll) {
    for (size_t last = stages.size(); last-- > 0;) {
      while (!plans[last].elided && !stages[last].cursor.done()) {
        call(choose(last));
        if (schedule.calls.size() % callsPerPoll == 0 && poll)
          poll();
        if (schedule.calls.size() > maxCalls)
          fail("section '{}' has over {} blocks to compute; use --timing-only, or a larger chip",
               netlist.section->name, maxCalls);
      }
    }
    schedule.scratchpadBytes = allocator.peakBytes();
    return std::move(schedule);
  }

private:
  struct SlotPort {
    size_t buffer = 0;
    size_t level = 0;
    bool isOutput = false;
    /// For an input, its place among the buffer's readers.
    size_t reader = 0;
  };

  struct StageProgress {
    LoopCursor cursor;
    /// Inputs come first.
    std::vector<SlotPort> ports;
    bool queued = false;
  };

  struct Reader {
    size_t stage = 0;
    int64_t released = 0;
  };

  /// Slots are counted from the start of the execution.
  struct BufferProgress {
    size_t writer = 0;
    std::vector<Reader> readers;
    int64_t published = 0;
    int64_t freed = 0;
    /// The offsets of the slots from number `freed` on.
    std::deque<int64_t> live;
    int64_t lastFreedOffset = 0;
  };

  /// The stage that must move before this one can.
  std::optional<size_t> findBlocker(size_t index) const {
    const StageProgress &stage = stages[index];
    for (const SlotPort &port : stage.ports) {
      const BufferProgress &buffer = buffers[port.buffer];
      if (!stage.cursor.opens(port.level))
        continue;
      if (!port.isOutput && buffer.readers[port.reader].released == buffer.published)
        return buffer.writer;
      if (port.isOutput && std::ssize(buffer.live) >= netlist.buffers[port.buffer].depth)
        return std::ranges::min(buffer.readers, {}, &Reader::released).stage;
    }
    return std::nullopt;
  }

  /// Data in slots moves on first, from the downstream end. New data enters only when `goal` needs
  /// it, so that few slots are live at a time.
  size_t choose(size_t goal) {
    while (!consumers.empty()) {
      const size_t stage = consumers.top();
      consumers.pop();
      stages[stage].queued = false;
      if (!stages[stage].cursor.done() && !findBlocker(stage))
        return stage;
    }
    while (const std::optional<size_t> blocker = findBlocker(goal))
      goal = *blocker;
    assert(!stages[goal].cursor.done() && "a deadlock must be found before scheduling");
    return goal;
  }

  void consider(size_t index) {
    StageProgress &stage = stages[index];
    if (stage.queued || stage.ports.empty() || stage.ports.front().isOutput)
      return;
    stage.queued = true;
    consumers.push(index);
  }

  int64_t bytesOf(size_t buffer) const {
    return roundUp(netlist.buffers[buffer].slotBytes(), ScratchAllocator::alignment);
  }

  void call(size_t index) {
    StageProgress &stage = stages[index];
    schedule.calls.push_back(static_cast<uint32_t>(index));
    for (const SlotPort &port : stage.ports) {
      BufferProgress &buffer = buffers[port.buffer];
      if (!stage.cursor.opens(port.level))
        continue;
      if (port.isOutput)
        buffer.live.push_back(allocator.allocate(bytesOf(port.buffer), buffer.lastFreedOffset));
      const int64_t slot = port.isOutput ? buffer.published : buffer.readers[port.reader].released;
      schedule.slots.push_back(buffer.live[static_cast<size_t>(slot - buffer.freed)]);
    }
    for (const SlotPort &port : stage.ports)
      if (stage.cursor.closes(port.level))
        leaveSlot(port);
    stage.cursor.advance();
    consider(index);
  }

  void leaveSlot(const SlotPort &port) {
    BufferProgress &buffer = buffers[port.buffer];
    ++(port.isOutput ? buffer.published : buffer.readers[port.reader].released);
    int64_t finished = buffer.published;
    for (const Reader &reader : buffer.readers) {
      finished = std::min(finished, reader.released);
      if (port.isOutput)
        consider(reader.stage);
    }
    if (finished == buffer.freed)
      return;
    buffer.lastFreedOffset = buffer.live.front();
    allocator.release(buffer.live.front(), bytesOf(port.buffer));
    buffer.live.pop_front();
    ++buffer.freed;
    consider(buffer.writer);
  }

  const Netlist &netlist;
  std::span<const StagePlan> plans;
  std::vector<StageProgress> stages;
  std::vector<BufferProgress> buffers;
  /// Stages that read slots and may have become ready.
  std::priority_queue<size_t> consumers;
  ScratchAllocator allocator;
  Schedule schedule;
};

} // namespace

Schedule scheduleCalls(const Netlist &netlist, std::span<const StagePlan> stages,
                       const Poll &poll) {
  return Scheduler(netlist, stages).run(poll);
}

} // namespace sn
