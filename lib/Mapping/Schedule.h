// The tiling problem of one section, and the price of an answer to it.

#pragma once

#include "lib/Mapping/CostModel.h"
#include "lib/Mapping/Relays.h"

#include <memory_resource>

namespace sn {

/// An *axis* is a set of loops, in any of the section's stages, that run through the same
/// dimension of a tensor. Tiling them alike is what lets stages hand over blocks.
struct TiledAxis {
  size_t axis = 0;
  int64_t block = 1;
};

/// The axes that are tiled, outermost first. All other loops run whole within a firing.
using Schedule = std::vector<TiledAxis>;

/// The buffers and the time that a schedule leads to.
struct Layout {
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
  };

  struct Buffer {
    /// The stage whose loops give the slot its shape: the writer, or the first reader of a load.
    size_t stage = 0;
    size_t port = 0;
    bool isLoaded = false;
    bool isStored = false;
    size_t level = 0;
    int64_t readers = 0;
    int64_t depth = 1;
    int64_t pmus = 1;
    double slotElements = 1;
    double tokens = 1;
    /// Of its load or store.
    double memoryCycles = 0;
  };

  std::vector<Stage> stages;
  std::vector<Buffer> buffers;
  int64_t pmus = 0;
  /// Like `pmus`, but not rounded up, so that it shows every gain.
  double pmuDemand = 0;
  double cycles = 0;
  /// A pinned buffer is too shallow for the stages to get through.
  bool deadlocks = false;
  /// Per axis, how many PMUs hold data along it.
  std::vector<double> pressure;
};

/// One dimension of the box that a block touches: `count` elements, `step` apart.
struct Span {
  int64_t count = 1;
  int64_t step = 1;
};

/// The span of an index when loop `i` runs over `extents[i]` values.
Span spanOf(const Affine &index, std::span<const int64_t> extents);

/// The PMUs that hold `depth` slots; each keeps the same addresses of all of them.
int64_t pmusToHold(const Arch &arch, DType type, int64_t slotElements, int64_t depth);

/// Its stages are the nests of a range, and the relays that their tensors need.
class ScheduleProblem {
public:
  ScheduleProblem(const NestGraph &whole, NestRange section, const Machine &machine);
  ScheduleProblem(const ScheduleProblem &) = delete;
  ScheduleProblem &operator=(const ScheduleProblem &) = delete;

  const Machine &machine() const { return chip; }
  size_t stageCount() const { return stages.size(); }
  const Nest &nest(size_t stage) const { return graph.nests[range.begin + stage]; }
  StageOrigin originOf(size_t stage) const {
    return relayed ? relayed->origins[stage] : StageOrigin{stage};
  }
  /// The number in the whole graph of a tensor that `nest` names.
  size_t wholeTensorOf(size_t tensor) const {
    return relayed ? relayed->wholeTensors[tensor] : tensor;
  }
  std::span<const int64_t> axisSizes() const { return sizes; }
  /// Every stage's loops belong to these axes.
  std::span<const size_t> axesOf(size_t stage) const { return stages[stage].axes; }
  /// Per axis, the block that a hint pins, or 0.
  std::span<const int64_t> pinnedBlocks() const { return pins; }
  /// Whether a heuristic would rather not have the axis tiled.
  bool prefersWhole(size_t axis) const { return keptWhole[axis]; }
  /// The PMUs that capacity may take. The rest are left for bandwidth.
  int64_t pmuBudget() const;
  /// What the section has too many of, whatever its schedule; empty if nothing.
  std::string findShortage() const;

  /// The result is valid until the next call.
  const Layout &evaluate(const Schedule &schedule);

private:
  /// An input that shares its tensor with another access of the section.
  struct Link {
    size_t stage = 0;
    size_t port = 0;
    /// Per loop of that stage, the loop of this one that runs through the same dimension.
    std::pmr::vector<std::optional<size_t>> loops;
  };

  struct Input {
    /// The writer, for a tensor of this section.
    std::optional<Link> producer;
    /// Earlier readers of the same off-chip tensor, whose load this input may share.
    std::pmr::vector<Link> twins;
    uint64_t usedLoops = 0;
  };

  struct Stage {
    std::pmr::vector<Input> inputs;
    std::pmr::vector<size_t> axes;
    std::pmr::vector<LoopRole> roles;
    UnitSpeed speed;
  };

  /// The alternative to keeping a loaded operand on chip: loading it again for each use.
  struct Refetch {
    size_t buffer = 0;
    Layout::Buffer streamed;
    double pmusSavedPerCycle = 0;
  };

  Link link(size_t fromStage, size_t fromPort, const Access &from, size_t toStage,
            const Access &to);
  void addStage(const Kernel &kernel);
  void findLinks();
  void findAxes();
  void gatherHints();

  void tileStages(const Schedule &schedule);
  size_t agreedLevel(const Link &link, size_t stage) const;
  void planOutputs(size_t stage);
  void planInput(size_t stage, size_t port);
  const Access &accessOf(const Layout::Buffer &buffer) const;
  void measure(Layout::Buffer &buffer) const;
  double scatteredCycles(size_t stage, const Volumes &block) const;
  void buildTasks();
  void sizeBuffers();
  bool refetchUntilItFits();

  /// Holds the small lists of every stage. On the heap they would fill the holes that a large
  /// model's IR has left, and each would miss the caches.
  std::pmr::monotonic_buffer_resource arena;
  std::optional<RelayedSection> relayed;
  const NestGraph &graph;
  NestRange range;
  const Machine &chip;
  std::vector<Stage> stages;
  std::vector<int64_t> sizes;
  std::vector<int64_t> pins;
  std::vector<bool> keptWhole;
  std::string pinConflict;

  // Reused between evaluations, of which a search makes thousands.
  Layout layout;
  TaskGraph taskGraph;
  std::vector<size_t> writerTasks;
  std::vector<size_t> channelBuffers;
  std::vector<int64_t> depths;
  std::vector<Refetch> refetches;
};

struct SearchResult {
  std::optional<Schedule> schedule;
  /// Without one, the limit that the section breaks.
  std::string failure;
};

/// The fastest schedule found whose buffers fit. A single nest without pins always has one.
SearchResult searchSchedule(ScheduleProblem &problem);

} // namespace sn
