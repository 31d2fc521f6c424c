#include "runtime/Sim/BandExecutor.h"

#include "runtime/Kernels/GatheredScatter.h"
#include "runtime/Kernels/Interruption.h"
#include "runtime/Kernels/PackedWeight.h"
#include "runtime/Sim/Calls.h"
#include "runtime/Sim/ScratchAllocator.h"
#include "runtime/Sim/Waves.h"

#include <atomic>
#include <utility>

namespace sn::host {
namespace {

/// Where an array is on this computer.
struct Home {
  enum class Kind : uint8_t {
    Argument,
    Scratchpad,
    /// Only the current tile is kept, in the memory of the thread that works on that tile.
    Lane,
  };

  Kind kind = Kind::Scratchpad;
  /// The argument's number, or an offset in bytes.
  int64_t place = 0;
};

/// Gives arrays their places as steps come to write them, and frees each after its last reader.
class Tenancy {
public:
  int64_t admit(int64_t bytes, size_t lastStep) {
    bytes = roundUp(bytes, ScratchAllocator::alignment);
    const int64_t start = allocator.allocate(bytes);
    leases.emplace(lastStep, Range{start, start + bytes});
    return start;
  }

  void endStep(size_t step) {
    for (; !leases.empty() && leases.begin()->first <= step; leases.erase(leases.begin()))
      allocator.release(leases.begin()->second.begin, leases.begin()->second.size());
  }

  int64_t peakBytes() const { return allocator.peakBytes(); }

private:
  ScratchAllocator allocator;
  std::multimap<size_t, Range> leases;
};

/// A nest, ready for one thread to call.
struct Caller {
  std::unique_ptr<HostKernel> kernel;
  HostCall call;

  explicit Caller(const Nest &nest) : kernel(prepare(nest)), call(wholeCallOf(nest)) {}

  static std::unique_ptr<HostKernel> prepare(const Nest &nest) {
    if (!nest.epilogue.empty())
      return makeContraction(nest.kernel, nest.epilogue);
    return nest.gathered.empty() ? makeHostKernel(nest.kernel)
                                 : makeGatheredScatter(nest.kernel, nest.gathered);
  }
};

class BandExecutor final : public Executor {
public:
  BandExecutor(const Netlist &netlist, MergedSection merged)
      : netlist(netlist), section(std::move(merged)), homes(section.arrays.size()),
        isCommon(section.arrays.size()) {
    const std::vector<ArrayUses> uses = findUses(section);
    std::vector<size_t> waveOf(section.nests.size());
    for (Wave &wave : formWaves(section, uses, formBands(section, uses))) {
      std::vector<Step> steps;
      for (Band &band : wave) {
        for (const size_t nest : band.nests)
          waveOf[nest] = waves.size();
        steps.push_back(makeStep(std::move(band), uses));
      }
      waves.push_back(std::move(steps));
    }
    placeWholeArrays(uses, waveOf);
  }

  int64_t scratchpadBytes() const override { return wholeArrayBytes; }

  int64_t callCount() const override {
    int64_t calls = 0;
    for (const std::vector<Step> &wave : waves)
      for (const Step &step : wave)
        calls += step.band.tiles() * std::ssize(step.band.nests);
    return calls;
  }

  void run(std::span<const ChipMemory> chips, Workers &workers, const Poll &poll) override {
    const Interruption interruption(poll);
    if (callers.size() < workers.threads())
      callers.resize(workers.threads());
    for (size_t array = 0; array < homes.size(); ++array)
      isCommon[array] =
          homes[array].kind == Home::Kind::Argument &&
          std::ranges::all_of(chips, [&](const ChipMemory &chip) {
            return chip.arguments[homes[array].place] == chips[0].arguments[homes[array].place];
          });
    firstChip = chips.data();
    for (const std::vector<Step> &wave : waves) {
      // Several chips keep the threads busy with each step by itself.
      if (wave.size() > 1 && chips.size() == 1) {
        runSideBySide(wave, chips[0], workers);
        continue;
      }
      for (const Step &step : wave) {
        const size_t receivers = markCommonResults(step.band) ? 1 : chips.size();
        if (section.nests[step.band.nests.front()].kernel.kind == KernelKind::Exchange)
          exchange(step.band.nests.front(), chips, receivers, workers);
        else
          runStep(step, chips.first(receivers), workers);
      }
    }
  }

private:
  struct Step {
    /// Its ordered loops come last.
    Band band;
    /// The tiles in a row that one thread must run in order.
    int64_t orderedTiles = 1;
    int64_t laneBytes = 0;
    /// A rough time on one chip.
    int64_t cycles = 0;
  };

  /// A caller and where its tile starts, per shared loop of its band.
  struct Cursor {
    Caller caller;
    Shape starts;
  };

  Step makeStep(Band band, std::span<const ArrayUses> uses) {
    std::ranges::stable_sort(band.shared, {}, &SharedLoop::isOrdered);
    Step step;
    for (const SharedLoop &loop : band.shared)
      step.orderedTiles *= loop.isOrdered ? loop.trips() : 1;
    Tenancy lane;
    for (size_t member = 0; member < band.nests.size(); ++member) {
      const Nest &nest = section.nests[band.nests[member]];
      step.cycles += roughCycles(section, band, member);
      for (size_t port = nest.kernel.inputs.size(); port < nest.arrays.size(); ++port) {
        const size_t array = nest.arrays[port];
        if (!band.holds(section.arrays[array], uses[array]))
          continue;
        shrinkToTile(band, member, array, uses[array]);
        homes[array] = {Home::Kind::Lane,
                        lane.admit(section.arrays[array].bytes(), uses[array].readers.back().nest)};
      }
      lane.endStep(band.nests[member]);
    }
    step.laneBytes = lane.peakBytes();
    step.band = std::move(band);
    return step;
  }

  void shrinkToTile(const Band &band, size_t member, size_t array, const ArrayUses &uses) {
    Access &written = section.nests[uses.writer->nest].access(uses.writer->port);
    for (const SharedLoop &loop : band.shared) {
      const size_t dim = *dimWalkedBy(written, loop.loops[member]);
      for (const Use reader : uses.readers) {
        Access &read = section.nests[reader.nest].access(reader.port);
        read.shape[*findSameDim(written, dim, read)] = loop.block;
      }
      written.shape[dim] = loop.block;
    }
    section.arrays[array].elements = elementCount(written.shape);
  }

  void placeWholeArrays(std::span<const ArrayUses> uses, std::span<const size_t> waveOf) {
    for (size_t array = 0; array < homes.size(); ++array)
      if (const std::optional<size_t> argument = section.arrays[array].argument)
        homes[array] = {Home::Kind::Argument, static_cast<int64_t>(*argument)};
    Tenancy scratchpad;
    const auto placeResults = [&](const Nest &nest, size_t wave) {
      for (const size_t array : std::span(nest.arrays).subspan(nest.kernel.inputs.size())) {
        if (homes[array].kind != Home::Kind::Scratchpad)
          continue;
        size_t lastWave = wave;
        for (const Use reader : uses[array].readers)
          lastWave = std::max(lastWave, waveOf[reader.nest]);
        homes[array].place = scratchpad.admit(section.arrays[array].bytes(), lastWave);
      }
    };
    for (size_t wave = 0; wave < waves.size(); ++wave) {
      for (const Step &step : waves[wave])
        for (const size_t index : step.band.nests)
          placeResults(section.nests[index], wave);
      scratchpad.endStep(wave);
    }
    wholeArrayBytes = scratchpad.peakBytes();
  }

  /// Whether all chips would compute the same for themselves, so that the first does it for all.
  bool markCommonResults(const Band &band) {
    bool areCommon = true;
    const auto forEachPort = [&](const auto &visit) {
      for (const size_t index : band.nests)
        for (size_t port = 0; const size_t array : section.nests[index].arrays)
          visit(section.nests[index], port++, array);
    };
    forEachPort([&](const Nest &nest, size_t port, size_t array) {
      if (nest.writes(port))
        isCommon[array] = homes[array].kind != Home::Kind::Argument;
      // With one counter, an exchange gives all chips the same, however its inputs differ.
      const bool isSent = nest.kernel.kind == KernelKind::Exchange && !nest.writes(port);
      areCommon &= isSent ? nest.kernel.counters.size() == 1 : isCommon[array];
    });
    forEachPort([&](const Nest &nest, size_t port, size_t array) {
      if (nest.writes(port))
        isCommon[array] = areCommon;
    });
    return areCommon;
  }

  std::byte *baseOf(size_t array, const ChipMemory &chip, std::byte *lane) const {
    const auto [kind, place] = homes[array];
    if (kind == Home::Kind::Argument)
      return chip.arguments[place];
    if (kind == Home::Kind::Lane)
      return lane + place;
    return (isCommon[array] ? *firstChip : chip).scratchpad + place;
  }

  PackedWeight *keeperFor(const Nest &nest, size_t port, const ChipMemory &chip) const {
    const auto [kind, place] = homes[nest.arrays[port]];
    PackedWeight *keeper = kind == Home::Kind::Argument ? chip.keepers[place] : nullptr;
    if (nest.kernel.kind == KernelKind::Contract && port < 2)
      return keeper;
    // A gather reads little of its table, which a language model's last product often shares.
    if (keeper != nullptr && !nest.kernel.readsOffChip(port) && nest.gathered.empty())
      keeper->decline();
    return nullptr;
  }

  Cursor &cursorOf(size_t lane, size_t nest, size_t sharedLoops) {
    callers[lane].resize(section.nests.size());
    std::optional<Cursor> &cursor = callers[lane][nest];
    if (!cursor)
      cursor = {Caller(section.nests[nest]), Shape(sharedLoops)};
    return *cursor;
  }

  void exchange(size_t index, std::span<const ChipMemory> chips, size_t receivers,
                Workers &workers) {
    const Nest &nest = section.nests[index];
    Caller &caller = cursorOf(0, index, 0).caller;
    runExchange(*caller.kernel, caller.call, chips.size(), receivers, workers,
                [&](size_t sender, size_t receiver) {
                  caller.call.inputs[0].base = baseOf(nest.arrays[0], chips[sender], nullptr);
                  caller.call.outputs[0].base = baseOf(nest.arrays[1], chips[receiver], nullptr);
                });
    Interruption::offer();
  }

  void runStep(const Step &step, std::span<const ChipMemory> chips, Workers &workers) {
    const int64_t tiles = step.band.tiles();
    // After an error or an interruption, only earlier tiles go on: their error would come first.
    std::atomic<int64_t> failed = std::ssize(chips) * tiles;
    const auto runTiles = [&](Range items, const Workers::Lane &lane) {
      for (int64_t number = items.begin * step.orderedTiles;
           number < items.end * step.orderedTiles && number < failed; ++number) {
        try {
          runTile(step.band, number % tiles, chips[number / tiles], lane);
        } catch (...) {
          failed = number;
          throw;
        }
      }
    };
    workers.share(std::ssize(chips) * (tiles / step.orderedTiles), std::ssize(chips) * step.cycles,
                  step.laneBytes, runTiles);
  }

  void runSideBySide(std::span<const Step> wave, const ChipMemory &chip, Workers &workers) {
    int64_t cycles = 0;
    int64_t laneBytes = 0;
    for (const Step &step : wave) {
      cycles += step.cycles;
      laneBytes = std::max(laneBytes, step.laneBytes);
    }
    workers.deal(std::ssize(wave), cycles, laneBytes, [&](Range items, const Workers::Lane &lane) {
      for (const Step &step : wave.subspan(items.begin, items.size()))
        for (int64_t tile = 0; tile < step.band.tiles(); ++tile)
          runTile(step.band, tile, chip, lane);
    });
  }

  void runTile(const Band &band, int64_t tile, const ChipMemory &chip, const Workers::Lane &lane) {
    for (size_t member = 0; member < band.nests.size(); ++member)
      runNest(band, member, tile, chip, lane);
  }

  void runNest(const Band &band, size_t member, int64_t tile, const ChipMemory &chip,
               const Workers::Lane &lane) {
    const Nest &nest = section.nests[band.nests[member]];
    Cursor &cursor = cursorOf(lane.number, band.nests[member], band.shared.size());
    HostCall &call = cursor.caller.call;
    call.accumulate = false;
    for (size_t index = band.shared.size(); index-- > 0; tile /= band.shared[index].trips()) {
      const SharedLoop &shared = band.shared[index];
      const size_t loop = shared.loops[member];
      const int64_t start = tile % shared.trips() * shared.block;
      moveStart(nest, call, loop, start - std::exchange(cursor.starts[index], start));
      call.sizes[loop] = std::min(shared.block, shared.size - start);
      call.accumulate |= nest.kernel.loops[loop].reduced && start > 0;
    }
    for (size_t port = 0; port < nest.arrays.size(); ++port) {
      operandAt(call, port).base = baseOf(nest.arrays[port], chip, lane.memory);
      operandAt(call, port).keeper = keeperFor(nest, port, chip);
    }
    runAsStage(
        netlist, nest.stage, [&] { cursor.caller.kernel->run(call, lane.workers); },
        nest.gatherStage);
    Interruption::offer();
  }

  void moveStart(const Nest &nest, HostCall &call, size_t loop, int64_t distance) const {
    call.advance(loop, distance);
    // Every tile of such an array lies at the same place.
    for (size_t port = 0; port < nest.arrays.size(); ++port)
      if (homes[nest.arrays[port]].kind == Home::Kind::Lane)
        operandAt(call, port).address.advance(loop, -distance);
  }

  const Netlist &netlist;
  MergedSection section;
  std::vector<std::vector<Step>> waves;
  /// Per array.
  std::vector<Home> homes;
  /// Per array, in the current execution: it is the same on all chips, which share the first one's.
  std::vector<bool> isCommon;
  const ChipMemory *firstChip = nullptr;
  int64_t wholeArrayBytes = 0;
  /// Per lane and nest, from its first call on.
  std::vector<std::vector<std::optional<Cursor>>> callers;
};

} // namespace

std::unique_ptr<Executor> makeBandExecutor(const Netlist &netlist, MergedSection section) {
  double bytes = 0;
  for (const Array &array : section.arrays)
    bytes += array.argument ? 0 : static_cast<double>(array.bytes());
  if (bytes > static_cast<double>(ScratchAllocator::capacityBytes) / 2)
    return nullptr;
  return std::make_unique<BandExecutor>(netlist, std::move(section));
}

} // namespace sn::host
