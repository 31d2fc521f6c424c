// Turns the simulator's figures into answers: where the time went, and why.

#pragma once

#include "runtime/Arch/Accuracy.h"
#include "runtime/Profile/Report.h"

namespace sn {

/// 0 if `whole` is.
double ratio(double part, double whole);
/// `part` as a percentage of `whole`, or 0 of nothing.
double percent(double part, double whole);

/// One over the number of pipeline stages. The stages run at once, so only this share of a
/// section's cycles counts towards the step.
double weightOfSections(const Report &report);
/// How long a chip waits, on average, for other pipeline stages and for weights. The wait for other
/// replicas is left out.
double waitingCycles(const Report &report);
/// Such as `chip 2` or `chips 4-7`.
std::string describeChips(const Report &report, int64_t pipelineStage);

/// As in the vendor's nodes.
inline constexpr int64_t chipsPerXrdu = 2;

/// `/XRDU_1/RDU_0` for chip 2.
std::string rduName(int64_t chip);

/// A report has no process and no user, and its command is the program's name.
struct TileOwner {
  std::optional<int64_t> pid;
  std::string user;
  std::string command;
};

/// One row of the vendor's tile table. The states are in percent and add up to 100.
struct TileUse {
  /// Such as `/XRDU_0/RDU_1/TILE_3`.
  std::string name;
  /// Nobody owns a tile that no program was compiled for.
  std::optional<TileOwner> owner;
  double idle = 100;
  double execution = 0;
  double programLoad = 0;
  double argumentLoad = 0;

  bool active() const { return execution + programLoad + argumentLoad > 0; }
};

/// Every tile of so many chips, in ascending order.
std::vector<TileUse> idleTiles(int64_t chips, int64_t tilesPerChip);
/// Every tile of the chips in use, over one step.
std::vector<TileUse> analyzeTiles(const Report &report);

/// The resource that a section would need more of to be faster. The first six are a `Limit`.
/// `Several` means that the report's what-if found no one resource that helps.
enum class Bound : uint8_t { Compute, Memory, Link, UnitPort, PmuPort, ChipLink, Launch, Several };

std::string_view nameOf(Bound bound);
std::string_view nameOf(Limit limit);

/// A section's figures over all its calls in one step.
struct SectionUse {
  /// Points into the report.
  const SectionReport *section = nullptr;
  double seconds = 0;
  double percentOfStep = 0;
  /// Of the units on the tiles in use.
  double pcuPercent = 0;
  double pmuPercent = 0;
  double offChipBytes = 0;
  Bound bound = Bound::Compute;
  /// Each `file.py:line` once; those of the busiest stages come first.
  std::vector<std::string> sources;
};

/// What twice as much of the resource saves the section, in percent, if the report says.
std::optional<double> gainOf(const SectionUse &use, Resource resource);
/// Of the resources that are a `Limit`, the one of which more gains most, if that helps at all.
std::optional<Resource> mostHelpful(const SectionUse &use);

/// Slowest first.
std::vector<SectionUse> analyzeSections(const Report &report);
/// The bound under which the step spends the most time.
Bound mainBoundOf(const Report &report);

/// The section's stages, busiest first.
std::vector<const StageReport *> busiestStages(const SectionReport &section);

/// The source lines of a stage's operators, each once.
std::vector<std::string> sourcesOf(const SectionReport &section, const StageReport &stage);

/// The lines that share a stage's time and energy: its sources, or else `noLine`.
std::vector<std::string> linesChargedFor(const SectionReport &section, const StageReport &stage);
inline constexpr const char *noLine = "(no line)";

/// For workloads of the kind that the report shows.
ExpectedError expectedErrorOf(const Report &report);

} // namespace sn
