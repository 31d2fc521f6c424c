// Where on this computer the bytes of off-chip memory are, for one chip of each pipeline stage.

#pragma once

#include "runtime/Base/Files.h"
#include "runtime/Session/LazyMemory.h"
#include "runtime/Sim/LoadedProgram.h"

#include <set>

namespace sn {

/// Residents stay in the PEF until they are written, and inputs in their owner's memory. All else
/// lies at its planned address in one lazily mapped arena per memory. Kernels take elements of
/// under a byte unpacked, so those have arenas of their own, in which addresses are spread out.
class DeviceMemory {
public:
  /// The same on every chip, and right even after a resident or an input moves.
  struct Location {
    size_t holder = 0;
    int64_t offset = 0;

    bool operator==(const Location &) const = default;
  };

  /// `weights` has each resident's initial values, whole and packed, and must outlive this.
  DeviceMemory(const LoadedProgram &loaded, std::span<const Bytes> weights, int64_t chip);

  /// Of elements whose type has that `spreadOf`. Throws `Error` for a region that straddles a
  /// resident, or that is `written` in a read-only one.
  Location locate(size_t graph, const Region &region, bool written, int64_t spread) const;
  /// The spreads that the elements in a region may have.
  std::set<int64_t> spreadsIn(size_t graph, const Region &region) const;
  /// Throws `Error` unless each replica's share, `stride` bytes after the last, is in a resident.
  void requireShares(Location first, int64_t bytes, int64_t stride) const;
  std::byte *address(Location location) const {
    return holders[location.holder].start + location.offset;
  }

  /// The bytes from there to the end of the tensor or arena.
  int64_t roomAt(Location location) const { return holderBytes[location.holder] - location.offset; }

  bool hasInput(size_t graph, size_t input) const { return inputs[graph][input].isSet; }
  void borrowInput(size_t graph, size_t input, Bytes bytes);
  /// Memory of its own for the input, which the caller fills.
  std::byte *allocateInput(size_t graph, size_t input);
  /// Copies the inputs that cannot stay where they are, if this launch is the first to need them.
  void stageInputs(size_t graph, size_t launch);

  /// This chip's shard, if the resident is divided.
  Bytes resident(size_t index) const;
  void writeResident(size_t index, Bytes whole);
  /// For a resident without values. One chip works in `whole` itself, if that is aligned.
  void lendResident(size_t index, Bytes whole);
  /// Has whole steps write an output to `bytes`, unless it is not theirs alone to fill.
  void lendOutput(size_t graph, size_t output, std::byte *bytes);
  bool isAwaited(size_t index) const { return holders[index].isAwaited; }
  /// The first resident that has no values at present.
  std::optional<size_t> findAwaited() const;
  /// Forgets the inputs, the lent outputs, and those of `lentResidents` that the PEF lacks.
  void returnLoans(std::span<const size_t> lentResidents);
  /// The residents that a step writes, and on request the arenas.
  std::vector<std::span<std::byte>> writableMemory(bool withArenas);
  bool isResident(Location location) const { return location.holder < program->residents.size(); }

private:
  /// The host memory of a resident, an arena, an input or an output.
  struct Holder {
    std::byte *start = nullptr;
    std::vector<std::byte> copy;
    /// A resident that the PEF has no values for, and that is neither lent nor written.
    bool isAwaited = false;

    void borrow(Bytes bytes, DType type);
    void own(Bytes bytes);
    void ownZeros(size_t size);
  };

  struct Arena {
    size_t holder = 0;
    int64_t firstAddress = 0;
    LazyMemory memory;
  };

  struct Input {
    size_t holder = 0;
    bool isSet = false;
    /// Set if its region is also written, so that it must be copied to the arena.
    std::optional<size_t> stagedBeforeLaunch;
  };

  /// Where a resident, or a copy of one, lies.
  struct Dwelling {
    size_t resident = 0;
    Region region;
  };

  /// The one that shares bytes with the region, or null.
  const Dwelling *findResident(const Region &region) const;
  void loadResident(size_t index, Bytes whole);
  void mapArenas(const LoadedProgram &loaded);
  /// The resident, input or lent output that the region lies in, and its place there on the chip.
  std::optional<std::pair<const DeviceTensor *, Location>> findOwner(size_t graph,
                                                                     const Region &region) const;
  Location inArena(const Region &region, int64_t spread) const;
  Location inArena(const DeviceTensor &tensor) const {
    return inArena(tensor.region, spreadOf(tensor.type));
  }

  const Program *program;
  int64_t chip;
  /// The residents come first.
  std::vector<Holder> holders;
  std::vector<int64_t> holderBytes;
  /// Those that are not empty, by end address.
  std::map<std::pair<Region::Space, int64_t>, Dwelling> residentsByEnd;
  /// By memory and spread.
  std::map<std::pair<Region::Space, int64_t>, Arena> arenas;
  /// Per graph.
  std::vector<std::vector<Input>> inputs;
  /// Per graph and output, its holder if it can be lent.
  std::vector<std::vector<std::optional<size_t>>> outputHolders;
};

} // namespace sn
