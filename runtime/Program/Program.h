// The contents of a PEF: the contract between the compiler and the simulator.
//
// There is no model graph, no edge list and no time estimate here. What feeds what is found by
// walking the switch settings.

#pragma once

#include "runtime/Arch/Fabric.h"
#include "runtime/Base/Quantization.h"
#include "runtime/Program/Kernel.h"

#include <array>
#include <map>

namespace sn {

/// The ports of a unit that its kernel's first input and first output use.
struct FirstPorts {
  int input = 0;
  int output = 0;

  bool operator==(const FirstPorts &) const = default;
};

/// A PCU or an address generator. The units of one stage fire together, and each works on its own
/// share of the block. Several stages may sit on one PCU, if it has the ports and passes for all.
struct StageUnit {
  Seat seat;
  /// Its control group: an index into `Section::stages`.
  int64_t stage = 0;
  /// Its operation: an index into `Section::kernels`.
  int64_t kernel = 0;
  /// The local indices that it counts through, per loop.
  std::vector<Range> share;
  /// For an address generator, the launch argument that holds its off-chip address.
  int64_t argument = 0;
  FirstPorts ports;

  bool operator==(const StageUnit &) const = default;
};

/// One part of a buffer. It keeps its own addresses of every slot and drops all others. Input port
/// 0 takes the writes, and output port `i` serves reader `i`.
struct Pmu {
  Site site;
  /// Its control group. The PMUs of one buffer pass tokens and credits together.
  int64_t buffer = 0;
  DType type = DType::F32;
  /// In elements, within a slot.
  Range addresses;
  /// In slots.
  int64_t depth = 1;

  bool operator==(const Pmu &) const = default;
};

/// A way into or out of a switch: a link to a neighbour, or a port of a unit on one of its seats.
struct SwitchPort {
  /// Unset for a unit's port.
  std::optional<Direction> link;
  int seat = 0;
  int port = 0;

  auto operator<=>(const SwitchPort &) const = default;
};

/// Packets of `flow` that enter the switch by `from` leave by each of `to`. A unit's output port
/// sends on the flow of the one setting that names it. Several ports may merge into one flow.
struct SwitchSetting {
  Site site;
  int64_t flow = 0;
  SwitchPort from;
  std::vector<SwitchPort> to;

  bool operator==(const SwitchSetting &) const = default;
};

/// An operator of the user's model. For reports only.
struct Operator {
  std::string type;
  std::string module;
  /// `file.py:line`, or empty.
  std::string source;

  auto operator<=>(const Operator &) const = default;
};

/// For reports only.
struct StageLabel {
  std::string name;
  /// Indices into `Section::operators`.
  std::vector<int64_t> operators;

  bool operator==(const StageLabel &) const = default;
};

enum class SectionType : uint8_t { Forward, Backward, GradientNorm, Optimizer };

/// `fwd`, `bckwd`, `gradnorm` or `opt`, as the vendor spells them.
std::string_view nameOf(SectionType type);
std::optional<SectionType> parseSectionType(std::string_view name);

/// One configuration of the fabric. Every chip of a pipeline stage runs the same one.
struct Section {
  std::string name;
  SectionType type = SectionType::Forward;
  /// The fusion rule that formed it, or empty.
  std::string rule;
  int64_t argumentCount = 0;
  std::vector<Kernel> kernels;
  std::vector<StageUnit> units;
  std::vector<Pmu> pmus;
  std::vector<SwitchSetting> switches;
  /// Off-chip memory and shared PCUs serve earlier stages first.
  std::vector<StageLabel> stages;
  std::vector<Operator> operators;
  /// A stage goes on to a launch's next iteration without waiting for the section to drain.
  bool overlapsIterations = false;

  bool operator==(const Section &) const = default;
};

/// Bytes of off-chip memory, at the same place on every chip of a pipeline stage.
struct Region {
  Memory memory = Memory::Ddr;
  int64_t address = 0;
  int64_t bytes = 0;
  int64_t pipelineStage = 0;

  /// What its addresses count in.
  using Space = std::pair<int64_t, Memory>;
  Space space() const { return {pipelineStage, memory}; }
  int64_t end() const { return address + bytes; }
  Region first(int64_t count) const { return {memory, address, count, pipelineStage}; }
  auto operator<=>(const Region &) const = default;
};

inline bool overlap(const Region &left, const Region &right) {
  return left.space() == right.space() &&
         Range{left.address, left.end()}.overlaps({right.address, right.end()});
}

/// Loads a section and runs it once per entry of `iterations`, each a list of its arguments. More
/// than one entry needs a chip whose launches loop.
struct Launch {
  int64_t section = 0;
  std::vector<std::vector<Region>> iterations;
  int64_t pipelineStage = 0;
  /// Per argument, the bytes from one replica's share to the next one's. Empty unless each replica
  /// works on a share of its own.
  std::vector<int64_t> replicaStrides;

  bool operator==(const Launch &) const = default;
};

/// Moves bytes without the fabric, and so while launches run. It starts once the launches and
/// transfers before it are done with its regions, and later ones that need them wait for it.
struct Transfer {
  enum class Kind : uint8_t {
    /// From the first region to the second, which may be of another pipeline stage.
    Copy,
    /// The same, of bytes that all of a stage's chips have. Each sends a part to all of the
    /// other's.
    Broadcast,
    /// Replaces FP32 gradients by their mean over the replicas.
    Average,
    /// The same, where each replica reads only its own share afterwards.
    AverageShares,
    /// Gives every replica the shares that the others have written.
    GatherShares,
  };

  Kind kind = Kind::Copy;
  /// It is part of the steps that include this type.
  SectionType type = SectionType::Forward;
  /// So many of its graph's launches stand before it.
  int64_t position = 0;
  std::vector<Region> regions;

  bool operator==(const Transfer &) const = default;
};

/// A row-major tensor in off-chip memory.
struct DeviceTensor {
  std::string name;
  DType type = DType::F32;
  Shape shape;
  Region region;

  bool operator==(const DeviceTensor &) const = default;
};

/// The bytes of the elements on the chip. The tensor's region may be larger.
int64_t byteSize(const DeviceTensor &tensor);
/// The same on this computer, which packs no elements.
int64_t hostByteSize(const DeviceTensor &tensor);

/// How a tensor is divided among a pipeline stage's chips: each holds `chunk` indices of dimension
/// `dim`, and padding where they lie beyond its end.
struct Sharding {
  int64_t dim = 0;
  /// 0 if every chip holds the whole tensor.
  int64_t chunk = 0;
  /// So many chips in a row hold the same chunk.
  int64_t replicas = 1;
  /// The dimension is so many equal runs, and a chunk has its share of each.
  int64_t pieces = 1;

  bool divides() const { return chunk != 0; }
  int64_t startOn(int64_t chip) const { return chip / replicas * chunk; }
  Shape shapeOnChip(Shape whole) const;
  auto operator<=>(const Sharding &) const = default;
};

/// A tensor that outlives a step and that all graphs share: a weight, a buffer, the state of an
/// optimizer, a hyperparameter, or a gradient that the host may read or write.
struct Resident {
  enum class Role : uint8_t {
    Constant,
    Parameter,
    Buffer,
    OptimizerState,
    Hyperparameter,
    Gradient,
    /// An `I64` that the loader sets to each chip's number.
    ChipIndex,
  };

  /// Its shape is the whole tensor's, and its region that of one chip's shard.
  DeviceTensor tensor;
  /// Other names of a tied weight.
  std::vector<std::string> aliases;
  Role role = Role::Constant;
  /// Some section writes it.
  bool updated = false;
  /// False for a model on the meta device, whose PEF runs for timing only.
  bool hasValues = true;
  /// Its values are all zero bytes, which take no room in the PEF.
  bool startsAtZero = false;
  Sharding sharding;
  /// Where other pipeline stages hold it too, if no section writes it.
  std::vector<Region> copies;
  /// Each replica holds one of so many equal runs of a chip's shard, and its region is that run's.
  int64_t replicaShares = 1;
  /// If set, it holds the codes of floats, and the host reads and writes those floats. Its scales
  /// are the resident whose name has `scalesSuffix` after its own.
  Quantization quantization;

  bool isStored() const { return hasValues && !startsAtZero; }
  /// In the PEF, which holds the whole tensor and not its shards.
  int64_t storedBytes() const;
  DeviceTensor onChip() const;
  /// As the host reads it: `F32` if it is quantised, and otherwise with elements of under a byte
  /// packed into `U8`, if those fill the last dimension.
  DeviceTensor forHost() const;
  /// The bytes of its region that it fills.
  Region filledRegion() const { return tensor.region.first(byteSize(onChip()) / replicaShares); }
  bool operator==(const Resident &) const = default;
};

/// An entry point. A step gives the values of its launches and transfers in order, though each
/// pipeline stage works through its own. An input or output is whole on every chip of one stage.
struct Graph {
  std::string name;
  std::vector<DeviceTensor> inputs;
  std::vector<DeviceTensor> outputs;
  std::vector<Launch> launches;
  /// One element each, which the host reads as soon as it is written. If it is zero the step stops,
  /// with the tensor's name as its message.
  std::vector<DeviceTensor> checks;
  /// What a call gives besides the tensors that it returns: the Python numbers among its results,
  /// and as `input/NAME` what it leaves in each input that it writes to.
  std::vector<DeviceTensor> sideOutputs;
  /// By position.
  std::vector<Transfer> transfers;

  /// All that the host fills or reads.
  std::array<const std::vector<DeviceTensor> *, 4> hostTensors() const {
    return {&inputs, &outputs, &checks, &sideOutputs};
  }
  bool operator==(const Graph &) const = default;
};

/// Calls `visit` with each region of the host's tensors, the launches and the transfers.
template <typename Visit>
void forEachRegion(const Graph &graph, const Visit &visit) {
  for (const auto *tensors : graph.hostTensors())
    for (const DeviceTensor &tensor : *tensors)
      visit(tensor.region);
  for (const Launch &launch : graph.launches)
    for (const std::vector<Region> &arguments : launch.iterations)
      for (const Region &argument : arguments)
        visit(argument);
  for (const Transfer &transfer : graph.transfers)
    for (const Region &region : transfer.regions)
      visit(region);
}

struct Program {
  std::string name;
  Arch arch;
  /// In use on each chip.
  int64_t tiles = 1;
  /// In each pipeline stage. A stage's chips run the same launches, in step.
  int64_t chips = 1;
  int64_t pipelineStages = 1;
  /// The fewest copies that may train together, or 0 if the program is not data parallel.
  int64_t minReplicas = 0;
  /// The run-time extents and their full sizes.
  std::map<std::string, int64_t> extents;
  std::vector<Resident> residents;
  std::vector<Section> sections;
  std::vector<Graph> graphs;

  int64_t allChips() const { return chips * pipelineStages; }
  Fabric fabric() const { return {arch, tiles}; }
  bool operator==(const Program &) const = default;
};

} // namespace sn
