// An answer to the mapping problem of one section, and all that follows from it.

#pragma once

#include "lib/Mapping/Evaluator/Splits.h"

#include <memory_resource>

namespace sn {

/// An *axis* is a set of loops, at most one in each of the section's stages, that run through the
/// same dimension of a tensor. Tiling them alike is what lets stages hand over blocks.
struct TiledAxis {
  size_t axis = 0;
  int64_t block = 1;

  auto operator<=>(const TiledAxis &) const = default;
};

/// The axes that are tiled, outermost first. All other loops run whole within a firing.
using Schedule = std::vector<TiledAxis>;

/// What a mapping decides besides its schedule.
struct Interleaving {
  /// In which the stages use the PCUs.
  size_t turns = 1;
  /// PCUs are divided as if the pipeline filled and drained only once in this many turns or calls.
  /// More makes the stages even, and less gets one block through them sooner.
  double overlap = 1;

  auto operator<=>(const Interleaving &) const = default;
};

/// The dimensions of a slot in the order of their addresses.
using DimOrder = std::array<uint8_t, maxLoops>;

/// The buffers, the units and the time that a schedule leads to.
struct Layout {
  /// An input or an output of a stage.
  struct Port {
    size_t stage = 0;
    size_t port = 0;
  };

  struct Stage {
    explicit Stage(std::pmr::memory_resource *arena)
        : tiledLoops(arena), blocks(arena), inputs(arena), outputs(arena) {}

    /// The tiled loops, outermost first.
    std::pmr::vector<size_t> tiledLoops;
    /// Per loop.
    std::pmr::vector<int64_t> blocks;
    /// Indices into `buffers`; unused for an access that is off chip.
    std::pmr::vector<size_t> inputs;
    std::pmr::vector<size_t> outputs;
    size_t task = 0;
    /// Of its loads, or else its own.
    size_t firstTask = 0;
    /// For a stage on PCUs: its splits, and the one that it gets.
    SplitCurve *curve = nullptr;
    size_t split = 0;
    /// As in `SectionStage`.
    int64_t turn = 0;
  };

  struct Buffer {
    /// The stage whose loops give the slot its shape: the writer, or the first reader of a load.
    size_t stage = 0;
    size_t port = 0;
    bool isLoaded = false;
    bool isStored = false;
    size_t level = 0;
    int64_t readers = 0;
    /// The operand of a product for which the slot's dimensions are put in `dimOrder`.
    std::optional<Port> arrangedFor;
    DimOrder dimOrder{};
    double widthBytes = 1;
    double slotElements = 1;
    double tokens = 1;
    /// Of its load or store.
    double memoryCycles = 0;
    size_t writerTask = 0;
    size_t storeTask = 0;
    /// Chosen by the user, or 0.
    int64_t pinnedDepth = 0;
    int64_t depth = 1;
    int64_t pmus = 1;

    double slotBytes() const { return slotElements * widthBytes; }
  };

  /// A stage, or a load or store of a buffer.
  struct Task {
    int64_t units = 1;
    /// If it never waited.
    double cycles = 0;
  };

  Interleaving interleaving;
  std::vector<Stage> stages;
  std::vector<Buffer> buffers;
  /// A stage's loads, then itself, then its stores. They have units only if the layout fits.
  std::vector<Task> tasks;
  /// What the buffers need for their capacity.
  int64_t leastPmus = 0;
  /// Like `leastPmus`, but not rounded up, so that it shows every gain.
  double pmuDemand = 0;
  /// The pinned buffers that are too shallow, if the stages cannot get through with them.
  int64_t deadlockedBuffers = 0;
  bool fits = false;
  /// Of a mean call, without the launch. If the layout does not fit, this is only a lower bound.
  double cycles = 0;
  /// Of the stages.
  double firings = 0;
};

/// One dimension of the box that a block touches: `count` elements, `step` apart.
struct Span {
  int64_t count = 1;
  int64_t step = 1;
};

/// The span of an index when loop `i` runs over `extents[i]` values.
Span spanOf(const Affine &index, std::span<const int64_t> extents);

/// The PMUs that hold `depth` slots; each keeps the same addresses of all of them.
int64_t pmusToHold(const Arch &arch, const Layout::Buffer &buffer, int64_t depth);

} // namespace sn
