#include "runtime/Profile/Analysis.h"

#include "runtime/Profile/Causes.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

namespace sn {
namespace {

Bound findBound(const SectionUse &use) {
  const SectionReport &section = *use.section;
  if (section.launchCycles() > section.executionCycles)
    return Bound::Launch;
  if (section.why.whatIf.empty())
    return static_cast<Bound>(section.limit);
  const std::optional<Resource> resource = mostHelpful(use);
  const std::optional<Limit> limit = resource ? limitOf(*resource) : std::nullopt;
  return limit ? static_cast<Bound>(*limit) : Bound::Several;
}

/// Collects the source lines of operators, without repeats and in order of arrival.
class SourceList {
public:
  explicit SourceList(const SectionReport &section) : operators(section.operators) {}

  void add(size_t operatorIndex) {
    const std::string &source = operators[operatorIndex].source;
    if (!source.empty() && seen.insert(source).second)
      sources.push_back(source);
  }
  void add(const StageReport &stage) {
    for (int64_t index : stage.operators)
      add(index);
  }
  std::vector<std::string> take() { return std::move(sources); }

private:
  std::span<const Operator> operators;
  std::set<std::string_view> seen;
  std::vector<std::string> sources;
};

std::vector<std::string> sourcesOf(const SectionReport &section) {
  SourceList list(section);
  for (const StageReport *stage : busiestStages(section))
    list.add(*stage);
  // Those that became address patterns have no stage.
  for (size_t index = 0; index < section.operators.size(); ++index)
    list.add(index);
  return list.take();
}

} // namespace

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

double percent(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

double weightOfSections(const Report &report) {
  return 1.0 / std::max<size_t>(report.pipelineStages.size(), 1);
}

double waitingCycles(const Report &report) {
  double cycles = 0;
  for (const PipelineStageReport &stage : report.pipelineStages)
    cycles += stage.otherChipsCycles + stage.prefetchCycles;
  return std::max(cycles * weightOfSections(report) -
                      (report.reduction ? report.reduction->exposedCycles : 0),
                  0.0);
}

std::string describeChips(const Report &report, int64_t pipelineStage) {
  const int64_t count = report.chips / std::max<int64_t>(std::ssize(report.pipelineStages), 1);
  const int64_t first = pipelineStage * count;
  return count == 1 ? fmt::format("chip {}", first)
                    : fmt::format("chips {}-{}", first, first + count - 1);
}

std::string rduName(int64_t chip) {
  return fmt::format("/XRDU_{}/RDU_{}", chip / chipsPerXrdu, chip % chipsPerXrdu);
}

std::vector<TileUse> idleTiles(int64_t chips, int64_t tilesPerChip) {
  std::vector<TileUse> uses;
  for (int64_t chip = 0; chip < chips; ++chip)
    for (int64_t tile = 0; tile < tilesPerChip; ++tile)
      uses.push_back({fmt::format("{}/TILE_{}", rduName(chip), tile)});
  return uses;
}

std::vector<TileUse> analyzeTiles(const Report &report) {
  std::vector<TileUse> uses = idleTiles(report.chips, report.arch.tiles);
  for (const TileReport &tile : report.tiles) {
    TileUse &use = uses[tile.chip * report.arch.tiles + tile.tile];
    use.owner = TileOwner{.command = report.program};
    if (report.cycles == 0)
      continue;
    use.idle = percent(tile.idleCycles, report.cycles);
    use.execution = percent(tile.executionCycles, report.cycles);
    use.programLoad = percent(tile.programLoadCycles, report.cycles);
    use.argumentLoad = percent(tile.argumentLoadCycles, report.cycles);
  }
  return uses;
}

std::string_view nameOf(Bound bound) {
  constexpr std::array names{"compute",  "memory",    "link",   "unit_port",
                             "pmu_port", "chip_link", "launch", "several"};
  return names[static_cast<size_t>(bound)];
}

std::string_view nameOf(Limit limit) { return nameOf(static_cast<Bound>(limit)); }

std::optional<double> gainOf(const SectionUse &use, Resource resource) {
  const std::map<Resource, double> &whatIf = use.section->why.whatIf;
  const auto found = whatIf.find(resource);
  if (found == whatIf.end())
    return std::nullopt;
  return percent(use.seconds - found->second, use.seconds);
}

std::optional<Resource> mostHelpful(const SectionUse &use) {
  // More compute includes more ports and links, and gains most where those are what is lacking.
  const bool waitsForData = causeOf(use.section->limit) && use.section->limit != Limit::ChipLink;
  for (const auto &[resource, seconds] : bestResources(use.section->why))
    if (limitOf(resource) && gainOf(use, resource) >= helpfulPercent &&
        !(resource == Resource::Compute && waitsForData))
      return resource;
  return std::nullopt;
}

std::vector<SectionUse> analyzeSections(const Report &report) {
  Fabric fabric(report.arch, report.tilesPerChip);
  int64_t pcus = fabric.count(UnitKind::Pcu);
  int64_t pmus = fabric.count(UnitKind::Pmu);
  std::vector<SectionUse> uses;
  uses.reserve(report.sections.size());
  for (const SectionReport &section : report.sections)
    uses.push_back(
        {.section = &section,
         .seconds = section.cycles() / report.arch.cyclesPerSecond(),
         .percentOfStep = weightOfSections(report) * percent(section.cycles(), report.cycles),
         .pcuPercent = percent(section.pcus, pcus),
         .pmuPercent = percent(section.pmus, pmus),
         .offChipBytes = section.ddr.bytes() + section.hbm.bytes(),
         .sources = sourcesOf(section)});
  for (SectionUse &use : uses)
    use.bound = findBound(use);
  std::ranges::stable_sort(uses, std::greater{}, &SectionUse::seconds);
  return uses;
}

Bound mainBoundOf(const Report &report) {
  std::map<Bound, int64_t> cycles{{Bound::Memory, 0}};
  for (const SectionUse &use : analyzeSections(report))
    cycles[use.bound] += use.section->cycles();
  for (const PipelineStageReport &stage : report.pipelineStages)
    cycles[Bound::Memory] += stage.prefetchCycles;
  return std::ranges::max_element(cycles, {}, [](const auto &each) { return each.second; })->first;
}

std::vector<const StageReport *> busiestStages(const SectionReport &section) {
  std::vector<const StageReport *> stages;
  stages.reserve(section.stages.size());
  for (const StageReport &stage : section.stages)
    stages.push_back(&stage);
  std::ranges::stable_sort(stages, std::greater{}, &StageReport::busyCycles);
  return stages;
}

std::vector<std::string> sourcesOf(const SectionReport &section, const StageReport &stage) {
  SourceList list(section);
  list.add(stage);
  return list.take();
}

std::vector<std::string> linesChargedFor(const SectionReport &section, const StageReport &stage) {
  std::vector<std::string> sources = sourcesOf(section, stage);
  if (sources.empty())
    sources.emplace_back(noLine);
  return sources;
}

ExpectedError expectedErrorOf(const Report &report) {
  const std::vector<SectionReport> &sections = report.sections;
  if (std::ranges::count(sections, SectionType::Backward, &SectionReport::type) > 0)
    return expectedErrorOf(report.arch, WorkloadKind::Training);
  const bool isOperator = sections.size() == 1 && sections.front().operators.size() == 1;
  return expectedErrorOf(report.arch, isOperator ? WorkloadKind::Operator : WorkloadKind::Other);
}

} // namespace sn
