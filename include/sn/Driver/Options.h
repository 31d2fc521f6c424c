// What a user can ask of the compiler. `sn-compile --help` explains each field.

#pragma once

#include "sn/Autodiff/Options.h"
#include "sn/Mapping/Effort.h"
#include "sn/Partition/Options.h"
#include "sn/Precision/Options.h"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sn {

/// In the order in which they run.
enum class Phase : uint8_t { Import, Graph, Flow, Tile };

inline const std::vector<std::string> phaseNames = {"import", "graph", "flow", "tile"};

enum class FusionLevel : uint8_t { PerOperator, Rules, WholeGraph };

enum class Recompute : uint8_t { Auto, None, Layers };

inline const std::vector<std::string> recomputeNames = {"auto", "none", "layers"};

struct TargetOptions {
  /// Empty for the chip that an `.mlir` file names, or else `defaultArch`.
  std::string arch;
  std::vector<std::string> overrides;
  /// 0 for all.
  int64_t tiles = 0;
  /// 0 for as many as an `.mlir` file names, or else one for each pipeline stage.
  int64_t chips = 0;
  /// They divide `chips`; 0 for as many as an `.mlir` file names, or else one.
  int64_t pipelineStages = 0;
};

/// For a target of several chips.
struct ParallelOptions {
  TensorParallel mode = TensorParallel::Auto;
  /// The terms of FP32 sums travel in BF16.
  bool narrowsSums = false;
  /// Which of `Auto`'s candidates is on trial, or has won; -1 for the one expected to be fastest.
  int64_t rank = -1;
  /// Each is `MODULE=DIM` or `MODULE=none`.
  std::vector<std::string> pins;
  /// Of chips, each of which holds an equal part of the experts.
  int64_t expertGroups = 1;
  /// 0 leaves them to the compiler.
  int64_t microbatches = 0;
  bool shardsOptimizer = false;
};

struct RuleOptions {
  /// Without any, the built-in rules apply.
  std::vector<std::string> files;
  bool addBuiltin = false;
  /// Where to write the sections as rules, or empty.
  std::string emit;
};

struct MappingOptions {
  Effort effort = Effort::Normal;
  /// The most loop nests in a section.
  int64_t maxStages = 128;
  /// Files, or empty.
  std::string decisions;
  std::string emitDecisions;
  /// 0 leaves it to the compiler.
  int64_t microbatch = 0;
  bool spatial = false;
  int64_t spatialBatches = 1;
  /// Of the PCUs, PMUs and address generators; empty for all.
  std::vector<double> resourceShares;
  /// Each is `NAME=BUFFERS:DIM`.
  std::vector<std::string> extents;
};

struct GraphFile {
  std::string name;
  std::string model;
};

/// An input or output that stays on the device, in the buffer `region`.
struct RegionBinding {
  /// Empty for every graph.
  std::string graph;
  std::string tensor;
  std::string region;
};

/// A pipeline in MLIR's own syntax, which runs on the module.
struct UserPasses {
  Phase after = Phase::Import;
  std::string pipeline;
};

struct CompileOptions {
  std::string model;
  std::string graphName = "main";
  std::vector<GraphFile> otherGraphs;
  std::vector<RegionBinding> regions;
  /// Empty for the model's stem.
  std::string name;
  std::string outputFolder = "out";
  /// A file that the PEF carries along, or empty.
  std::string metadata;
  std::map<std::string, int64_t> dims;
  std::map<std::string, std::string> constants;

  /// Nothing for a forward pass alone.
  std::optional<TrainingOptions> training;
  Recompute recompute = Recompute::Auto;
  /// What `Recompute::Auto` has found that it must free, on each chip.
  int64_t missingBytes = 0;
  /// The fewest copies that train together, or 0 without data parallelism.
  int64_t minReplicas = 0;
  PrecisionOptions precision;
  TargetOptions target;
  ParallelOptions parallel;
  FusionLevel fusion = FusionLevel::WholeGraph;
  RuleOptions rules;
  bool tileConvolutions = false;
  MappingOptions mapping;
  int64_t seed = 0;
  /// Shared libraries that register passes.
  std::vector<std::string> plugins;
  std::vector<UserPasses> userPasses;

  std::optional<Phase> stopAfter;
  bool timingOnly = false;
  bool explain = false;
  bool plot = false;
  bool macResources = false;
};

/// Throws `UsageError` if the options ask for what so many pipeline stages and chips cannot do.
void requireOptionsToSuit(const CompileOptions &options, int64_t chipsPerStage, int64_t stages);

} // namespace sn
