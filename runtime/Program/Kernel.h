// What a stage does: a loop nest, the addresses it reads and writes, and its arithmetic.

#pragma once

#include "runtime/Base/ScalarProgram.h"
#include "runtime/Base/Shape.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace sn {

inline constexpr size_t maxLoops = 32;

/// Runs over `size` indices, a `block` of them per firing; the last block may be short. The
/// *global* index is `trip * block + local`.
struct Loop {
  int64_t size = 1;
  int64_t block = 1;
  /// Its indices are combined into one element of the output.
  bool reduced = false;
  /// If not empty, this run-time extent bounds the loop.
  std::string extent;
  /// If an extent of the kernel is *ragged*, it has a length for each index of this loop.
  bool selects = false;
  /// How many of the extent's elements one index stands for, as a block of keys does.
  int64_t extentUnit = 1;

  int64_t trips() const { return ceilDiv(size, block); }
  /// Where the loop ends if its extent has this value.
  int64_t sizeAt(int64_t value) const { return std::min(size, ceilDiv(value, extentUnit)); }
  bool operator==(const Loop &) const = default;
};

/// How `rows` that fall into `groups`, as tokens on experts, lie in tiles of up to `tileRows`. Each
/// group begins a new tile. The groups form `parts` equal runs, each with tiles of its own.
struct Grouping {
  int64_t rows = 0;
  int64_t groups = 0;
  int64_t tileRows = 0;
  int64_t parts = 0;

  bool empty() const { return *this == Grouping(); }
  /// The most tiles that a part can need.
  int64_t tiles() const;
  bool operator==(const Grouping &) const = default;
};

/// The extents that stages set, and not the host: the tiles in use, and the rows in each.
inline constexpr std::string_view tilesExtent = "#tiles";
inline constexpr std::string_view rowsExtent = "#rows";
inline bool isSetOnChip(std::string_view extent) {
  return extent == tilesExtent || extent == rowsExtent;
}

/// `offset` plus a multiple of each loop's index.
struct Affine {
  int64_t offset = 0;
  /// One per loop.
  std::vector<int64_t> coefficients;

  bool operator==(const Affine &) const = default;
};

/// Holds where `0 <= index < size`, on global indices.
struct Guard {
  Affine index;
  int64_t size = 0;

  bool operator==(const Guard &) const = default;
};

/// The address pattern of one input or output: element `indices` of a row-major array of `shape`.
///
/// Off chip the array is a launch argument, and indices are global. On chip it is one slot of a
/// buffer. The stage moves to the next slot whenever one of its first `level` loops advances, so
/// those loops contribute their local index, and the others their global one.
struct Access {
  DType type = DType::F32;
  Shape shape;
  /// One per dimension of `shape`.
  std::vector<Affine> indices;
  /// Where one fails, a read gives `fill` and a write is dropped. Nowhere else may an index leave
  /// its dimension.
  std::vector<Guard> guards;
  Scalar fill;
  /// On chip only.
  int64_t level = 0;

  /// The element's position in the array, for a kernel of `loopCount` loops.
  Affine address(size_t loopCount) const;
  bool usesLoop(size_t loop) const;
  bool operator==(const Access &) const = default;
};

/// An index that comes from data. It must lie in `[0, size)`, and adds `stride` elements per unit
/// to the off-chip address.
struct Indirection {
  int64_t size = 0;
  int64_t stride = 0;

  bool operator==(const Indirection &) const = default;
};

/// The first three run on PCUs, and the others on address generators.
enum class KernelKind : uint8_t {
  /// `outputs = body(inputs, counters)`.
  Map,
  /// `outputs = combiner(outputs, body(inputs, counters))`, from `initial`. The outputs have
  /// compute types, and hold the partial results between firings.
  Reduce,
  /// `outputs[0] += inputs[0] * inputs[1]`, from zero, in the output's type. A `body` gives the two
  /// factors from codes, zeros and scales instead, as `Widening.h` has it.
  Contract,
  /// Copies off-chip `inputs[0]` to `outputs[0]`.
  Load,
  /// Copies `inputs[0]` to off-chip `outputs[0]`.
  Store,
  /// A load in which `inputs[1 + i]` supplies `indirections[i]`.
  Gather,
  /// A store in which `inputs[1 + i]` supplies `indirections[i]`. With a combiner, it stores
  /// `combiner(old, new)`.
  Scatter,
  /// Copies `inputs[0]` of chip `counters[0]` to `outputs[0]` of chip `counters[1]`, or of every
  /// chip if there is no second counter. Both are on chip. The loops of `counters[1]` are reduced.
  Exchange,
};

std::string_view nameOf(KernelKind kind);
std::optional<KernelKind> parseKernelKind(std::string_view name);
constexpr bool runsOnPcu(KernelKind kind) { return kind <= KernelKind::Contract; }
/// One of its ports is a launch argument, in off-chip memory.
constexpr bool usesMemory(KernelKind kind) {
  return !runsOnPcu(kind) && kind != KernelKind::Exchange;
}

/// A stage fires once per block, in the order of `loops`, outermost first. Input and output `i` use
/// the unit's port `i`, unless they are off chip.
struct Kernel {
  KernelKind kind = KernelKind::Map;
  std::vector<Loop> loops;
  std::vector<Access> inputs;
  std::vector<Access> outputs;
  /// Integer arguments of `body`, after the inputs; on global indices.
  std::vector<Affine> counters;
  ScalarProgram body;
  /// Takes the accumulators, then as many new values. It is associative and commutative.
  ScalarProgram combiner;
  /// The combiner's identity, per output.
  std::vector<Scalar> initial;
  std::vector<Indirection> indirections;
  /// If not empty, the one output is the number of rows in each group, as `I64`, and is stored.
  /// That sets `tilesExtent` and `rowsExtent` for the executions after this one.
  Grouping sets;

  /// Whether a loop ends at an extent that is set on chip.
  bool followsGroups() const;
  bool readsOffChip(size_t input) const {
    return input == 0 && (kind == KernelKind::Load || kind == KernelKind::Gather);
  }
  bool writesOffChip() const { return kind == KernelKind::Store || kind == KernelKind::Scatter; }
  /// The access that goes to the launch argument, for a kind that `usesMemory`.
  const Access &offChipAccess() const { return (writesOffChip() ? outputs : inputs).front(); }
  /// The pipeline stages of a PCU that the body and the combiner take.
  int64_t operationCount() const { return body.operationCount() + combiner.operationCount(); }
  int64_t firings() const { return tokens(static_cast<int64_t>(loops.size())); }
  /// The slots that an on-chip access of this level goes through in one launch.
  int64_t tokens(int64_t level) const;

  bool operator==(const Kernel &) const = default;
};

/// The least range of a slot that covers what a unit touches through an on-chip `access`, over all
/// firings. `share` is the unit's range of local indices, per loop.
Range touchedAddresses(const Kernel &kernel, const Access &access, std::span<const Range> share);

/// The chips that take part in an exchange.
int64_t chipsOf(const Kernel &exchange);
/// What one chip receives over its links, on average, per iteration of an exchange.
double linkBytesPerIteration(const Kernel &exchange);

/// Says why the kernel is ill-formed, if it is. It does not check addresses against their arrays.
std::optional<std::string> findDefect(const Kernel &kernel);

} // namespace sn
