#include "runtime/Tune/Candidates.h"

#include "runtime/Arch/Limits.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Analysis.h"
#include "runtime/Profile/Labels.h"
#include "runtime/Program/DecisionsFormat.h"
#include "runtime/Tune/Flags.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <ranges>

namespace sn {
namespace {

/// Below this share of the step, in percent, faster execution is not worth a compile.
constexpr double leastExecutionPercent = 10;
/// Nor is narrowing tensors that are less than this share of the off-chip traffic.
constexpr double leastTrafficPercent = 2;
constexpr int64_t microbatchesToTry = 4;
constexpr int64_t smallTileRows = 32;
constexpr int64_t largeTileRows = 256;
constexpr int64_t unitsFactor = 4;

class Proposer {
public:
  Proposer(const Measurement &baseline, std::span<const Diagnosis> diagnoses,
           const Words &arguments, const Path &folder)
      : baseline(baseline), report(baseline.report), diagnoses(diagnoses), arguments(arguments),
        folder(folder) {}

  std::vector<Cure> propose() && {
    changeFusion();
    liftLimits();
    int64_t executionCycles = 0;
    for (const SectionReport &section : report.sections)
      executionCycles += section.executionCycles;
    if (percent(executionCycles, report.cycles) < leastExecutionPercent)
      return std::move(cures);
    retile();
    changeMicrobatch();
    deepenBuffers();
    widenSlowStage();
    if (worst({Bottleneck::Link}))
      add("placement", "Another placement avoids the busiest links",
          {"--seed", valueOfFlag(arguments, {"seed"}) == "1" ? "2" : "1"});
    lowerPrecision();
    narrowTypes();
    reshard();
    return std::move(cures);
  }

private:
  Advice &add(std::string kind, std::string why, Words flags) {
    return cures.emplace_back(Cure{std::move(kind), {std::move(why), std::move(flags)}}).advice;
  }

  /// Of these kinds, the one about the largest part of the step, or null.
  const Diagnosis *worst(std::initializer_list<Bottleneck> kinds) const {
    const auto found = std::ranges::find_if(
        diagnoses, [&](const Diagnosis &each) { return std::ranges::count(kinds, each.kind) > 0; });
    return found == diagnoses.end() ? nullptr : &*found;
  }

  bool uses(FlagNames names) const { return hasFlag(arguments, names); }

  Words writeDecisions(const char *name, const Json &decisions) const {
    writeJsonFile(folder / name,
                  {{"format_version", decisionsFormatVersion}, {"decisions", decisions}});
    return {"--mac-human-decision", folder / name};
  }

  /// The new file takes the place of the user's, so it repeats what that one pins.
  Words pin(const char *name, const std::vector<Json> &additions) const {
    Json decisions = Json::array();
    if (const std::optional<std::string> own = valueOfFlag(arguments, {"mac-human-decision"})) {
      const JsonDocument document = JsonDocument::read(*own);
      if (document.root().isObject() && document.root().find("decisions"))
        decisions = document.root()["decisions"].json();
    }
    for (const Json &addition : additions)
      decisions.push_back(addition);
    return writeDecisions(name, decisions);
  }

  static Json decisionFor(const Operator &each, const char *key, Json value) {
    return {{"module", each.module}, {"op_type", each.type}, {key, std::move(value)}};
  }

  /// The operator by which a decision file names the diagnosed stage, or null.
  const Operator *operatorOf(const Diagnosis &diagnosis) const {
    const SectionReport &section = report.sections[*diagnosis.section];
    const std::vector<int64_t> &operators = section.stages[*diagnosis.stage].operators;
    return operators.empty() ? nullptr : &section.operators[operators.front()];
  }

  /// `o0`, `o1` or `o3`. The last level given counts, and rules without a level imply `o1`.
  std::string fusionLevel() const {
    for (const std::string &word : std::views::reverse(arguments))
      if (hasFlag({word}, {"o0", "o1", "o3"}))
        return word.substr(word.find('o'), 2);
    return valueOfFlag(arguments, {"optim-level"})
        .value_or(uses({"optimization-rules", "use-o1-default-rules"}) ? "o1" : "o3");
  }

  void changeFusion() {
    const std::string level = fusionLevel();
    const bool ownRules = uses({"optimization-rules"});
    if (level != "o3")
      add("mode", "Searching the whole graph saves launches and off-chip traffic", {"-o3"});
    if (level == "o0" && !ownRules)
      add("rules", "The built-in fusion rules save launches and off-chip traffic", {"-o1"});
    if (ownRules && !uses({"use-o1-default-rules"}))
      add("rules", "The built-in fusion rules fuse what the given ones leave",
          {"-o1", "--use-o1-default-rules"});
    if (report.launches.size() > 1 && worst({Bottleneck::Launch}) &&
        valueOfFlag(arguments, {"mapping"}) != "spatial")
      add("mode", "With the whole graph on the chip, a step needs fewer launches",
          {"--mapping", "spatial"});
  }

  void liftLimits() {
    if (uses({"mac-human-decision"}))
      add("units", "The compiler's own decisions beat the pinned ones",
          writeDecisions("no_decisions.json", Json::array()));
    if (uses({"resources-scaling-factors"}))
      add("units", "Sections may use all of the chip's units",
          {"--resources-scaling-factors", "1", "1", "1"});
    if (valueOfFlag(arguments, {"recompute"}) == "layers")
      add("mode", "Only as many layers run twice as it takes to fit", {"--recompute", "auto"});
    if (uses({"max-stages"}))
      add("mode", "Longer sections need fewer launches", {"--max-stages", "128"});
    if (report.tilesPerChip < report.arch.tiles)
      add("units", "The chip has idle tiles", {"--num-tiles", std::to_string(report.arch.tiles)});
  }

  void retile() {
    const bool convolves = std::ranges::any_of(report.sections, [](const SectionReport &section) {
      return std::ranges::any_of(
          section.operators, [](const Operator &each) { return each.type.starts_with("conv"); });
    });
    if (convolves && worst({Bottleneck::Memory}) && !uses({"enable-conv-tiling"}) &&
        fusionLevel() != "o0")
      add("tiling", "Tiled convolutions keep their activations on the chip",
          {"--enable-conv-tiling"});

    const Diagnosis *slowest =
        worst({Bottleneck::Memory, Bottleneck::Compute, Bottleneck::SlowStage, Bottleneck::Link,
               Bottleneck::UnitPort, Bottleneck::PmuPort, Bottleneck::Several});
    if (!slowest)
      return;
    const SectionReport &section = report.sections[*slowest->section];
    const std::vector<const StageReport *> stages = busiestStages(section);
    const auto product = std::ranges::find(stages, KernelKind::Contract, &StageReport::kind);
    if (product == stages.end() || (*product)->operators.empty())
      return;
    const Operator &each = section.operators[(*product)->operators.front()];
    const bool rereads = slowest->kind == Bottleneck::Memory;
    const Json tile = {{"rows", rereads ? largeTileRows : smallTileRows}};
    add("tiling",
        rereads ? fmt::format("Larger tiles of {} read its operands less often", describe(each))
                : fmt::format("Smaller tiles of {} fill the pipeline sooner", describe(each)),
        pin("other_tiles.json", {decisionFor(each, "tile", tile)}));
  }

  void changeMicrobatch() {
    const int64_t samples = baseline.samples();
    std::vector<int64_t> sizes{samples / microbatchesToTry};
    if (const auto given =
            parseInteger(valueOfFlag(arguments, {"mb", "microbatch-size"}).value_or(std::string())))
      sizes = {*given / 2, std::min(*given, samples) * microbatchesToTry};
    for (const int64_t size : sizes)
      if (size >= 1 && samples > 1)
        add("microbatch", "Another microbatch size balances the pipeline better",
            {"--microbatch-size", std::to_string(std::min(size, samples))});
  }

  void deepenBuffers() {
    std::vector<Json> decisions;
    const Operator *first = nullptr;
    for (const Diagnosis &diagnosis : diagnoses)
      if (diagnosis.kind == Bottleneck::ShallowBuffer && operatorOf(diagnosis)) {
        first = first ? first : operatorOf(diagnosis);
        decisions.push_back(decisionFor(*operatorOf(diagnosis), "buffer_depth", 2));
      }
    if (first)
      add("buffer depth",
          fmt::format("A second slot lets {} work while its reader does", describe(*first)),
          pin("deeper_buffers.json", decisions));
  }

  void widenSlowStage() {
    const Diagnosis *slow = worst({Bottleneck::SlowStage});
    if (!slow || !operatorOf(*slow))
      return;
    const int64_t units = report.sections[*slow->section].stages[*slow->stage].units;
    if (units * unitsFactor < Fabric(report.arch, report.tilesPerChip).count(UnitKind::Pcu))
      add("units",
          fmt::format("More PCUs let {} keep up with its pipeline", describe(*operatorOf(*slow))),
          pin("more_pcus.json", {decisionFor(*operatorOf(*slow), "pcus", units * unitsFactor)}));
  }

  void lowerPrecision() {
    // An app's default, `legacy`, is already BF16 wherever `mp1` is.
    const std::string preset =
        valueOfFlag(arguments, {"graphamp-preset"}).value_or(baseline.python ? "legacy" : "mp0");
    auto offer = [&](const char *narrower, const char *why) {
      add("precision", why, {"--graphamp-preset", narrower}).changesNumerics = true;
    };
    if (preset == "mp0")
      offer("mp1", "Contractions are faster on BF16 operands");
    if (preset != "mp4")
      offer("mp4", "BF16 throughout speeds up contractions and halves the bytes that move");
  }

  void narrowTypes() {
    const auto offer = [&](std::string why, Words flags) {
      add(std::string(narrowTypesKind), std::move(why), std::move(flags)).changesNumerics = true;
    };
    const auto matters = [&](int64_t bytesPerChip) {
      return percent(bytesPerChip * report.chips, report.offChipBytes) >= leastTrafficPercent;
    };
    const bool hasFixedWeights = report.flops > 0 && baseline.fixedWeightBytes > 0;
    const std::string current = valueOfFlag(arguments, {"weight-type"}).value_or("");
    for (const auto &[type, bits] : {std::pair{"int8", 8}, {"fp8", 8}, {"int4", 4}, {"mxfp4", 4}})
      if (hasFixedWeights && matters(baseline.fixedWeightBytes) &&
          (current.empty() || (current.ends_with('8') && bits == 4)))
        offer(fmt::format("Weights of {} bits are fewer bytes to read", bits),
              {"--weight-type", type});
    for (const auto &[type, rate] :
         {std::pair{"int8", report.arch.pcu.int8Rate}, {"fp8", report.arch.pcu.fp8Rate}})
      if (hasFixedWeights && rate > 1 && !uses({"activation-type"}) &&
          (current.empty() || current == type))
        offer(fmt::format("This chip multiplies {} {:g} times as fast as BF16", type, rate),
              {"--weight-type", type, "--activation-type", type});
    const bool trains = std::ranges::any_of(report.sections, [](const SectionReport &section) {
      return section.type != SectionType::Forward;
    });
    for (const char *type : {"int8", "fp8"})
      if (!trains && matters(baseline.updatedWeightBytes) && !uses({"cache-type"}))
        offer("A cache of 8 bits is fewer bytes to read", {"--cache-type", type});
  }

  void reshard() {
    const std::string current = valueOfFlag(arguments, {"tensor-parallel"}).value_or("auto");
    for (const char *divided : {"auto", "weight", "batch"})
      if (report.chips > 1 && current != divided)
        add("sharding", fmt::format("--tensor-parallel {} suits these chips better", divided),
            {"--tensor-parallel", divided});
    if (2 * report.chips <= mostChipsPerProgram)
      add("sharding", "Twice the chips share the work",
          {"--n-chips", std::to_string(2 * report.chips), "--tensor-parallel", "auto"})
          .needsMoreChips = true;
    if (worst({Bottleneck::ChipLink}) && valueOfFlag(arguments, {"collective-type"}) != "bf16")
      add("sharding", "Partial sums in BF16 are half as many bytes", {"--collective-type", "bf16"})
          .changesNumerics = true;
    if (worst({Bottleneck::ChipLink}))
      add("sharding", "Half the chips have less to exchange",
          {"--n-chips", std::to_string(report.chips / 2)});
  }

  const Measurement &baseline;
  const Report &report;
  std::span<const Diagnosis> diagnoses;
  const Words &arguments;
  const Path &folder;
  std::vector<Cure> cures;
};

} // namespace

std::vector<Cure> proposeCures(const Measurement &baseline, std::span<const Diagnosis> diagnoses,
                               const Words &arguments, const Path &folder) {
  return Proposer(baseline, diagnoses, arguments, folder).propose();
}

} // namespace sn
