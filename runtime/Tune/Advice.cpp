#include "runtime/Tune/Advice.h"

#include "runtime/Base/Error.h"
#include "runtime/Base/Progress.h"

#include <algorithm>
#include <utility>

namespace sn {
namespace {

constexpr double leastGain = 0.01;
constexpr int64_t microbatchesToTry = 4;

using Names = std::initializer_list<std::string_view>;

struct Pruned {
  TuningConfig config;
  Words removed;
};

/// Takes out flags, spelt with one dash or two, and the values of those that are `valued`.
Pruned withoutFlags(const TuningConfig &config, Names names, Names valued = {}) {
  Pruned pruned{config};
  for (Words *words : {&pruned.config.compileArguments, &pruned.config.modelArguments}) {
    bool valueFollows = false;
    for (const std::string &word : std::exchange(*words, {})) {
      const size_t dashes = word.starts_with("--") ? 2 : word.starts_with('-');
      const std::string name = dashes > 0 ? word.substr(dashes, word.find('=') - dashes) : "";
      const bool isValued = std::ranges::count(valued, name) > 0;
      const bool goes = valueFollows || isValued || std::ranges::count(names, name) > 0;
      (goes ? pruned.removed : *words).push_back(word);
      valueFollows = isValued && word.find('=') == std::string::npos;
    }
  }
  return pruned;
}

Pruned withoutFusionLevel(const TuningConfig &config) {
  return withoutFlags(config, {"o0", "o1", "use-o1-default-rules"},
                      {"optim-level", "optimization-rules"});
}

/// Changes that might help. Only a trial tells.
class Candidates {
public:
  Candidates(const Workload &workload, const Measurement &baseline,
             std::span<const Diagnosis> diagnoses)
      : workload(workload), baseline(baseline), report(baseline.report), diagnoses(diagnoses) {
    liftRestrictions();
    cutDifferently();
    deepenBuffer();
    if (suffersFrom({Bottleneck::Network}))
      list.push_back({"Another placement may avoid the busiest links", {"--seed", "1"}});
    if (suffersFrom({Bottleneck::Memory, Bottleneck::Compute, Bottleneck::SlowStage,
                     Bottleneck::Network})) {
      narrowTypes();
      addHardware();
    }
  }

  std::vector<Advice> list;

private:
  bool suffersFrom(std::initializer_list<Bottleneck> kinds) const {
    return std::ranges::any_of(
        diagnoses, [&](const Diagnosis &each) { return std::ranges::count(kinds, each.kind) > 0; });
  }

  bool uses(Names names) const { return !withoutFlags(workload.config, names).removed.empty(); }

  Words decisionFlags(const char *name, std::string_view entries) const {
    const Path file = workload.run.reports() / "analysis" / name;
    writeFile(file, fmt::format("{{\"format_version\": 1, \"decisions\": [{}]}}\n", entries));
    return {"--mac-human-decision", file};
  }

  void liftRestrictions() {
    if (Words level = withoutFusionLevel(workload.config).removed; !level.empty()) {
      list.push_back(
          {"Searching the whole graph saves launches and off-chip traffic", {"-o3"}, level});
      if (uses({"o0"}))
        list.push_back(
            {"The built-in fusion rules save launches and off-chip traffic", {"-o1"}, level});
    }
    if (uses({"mac-human-decision"}))
      list.push_back({"The compiler's own decisions beat the pinned ones",
                      decisionFlags("no_decisions.json", "")});
    if (uses({"resources-scaling-factors"}))
      list.push_back({"Sections may use all of the chip's units",
                      {"--resources-scaling-factors", "1", "1", "1"}});
    if (uses({"max-stages"}))
      list.push_back({"Longer sections need fewer launches", {"--max-stages", "128"}});
  }

  void cutDifferently() {
    if (report.sections.size() > 1 && suffersFrom({Bottleneck::Launch}))
      list.push_back({"With the whole graph on the chip, a step needs fewer launches",
                      {"--mapping", "spatial"}});
    const bool convolves = std::ranges::any_of(report.sections, [](const SectionReport &section) {
      return std::ranges::any_of(
          section.operators, [](const Operator &each) { return each.type.starts_with("conv"); });
    });
    if (convolves && suffersFrom({Bottleneck::Memory}) && !uses({"enable-conv-tiling"}))
      list.push_back(
          {"Tiled convolutions keep their activations on the chip", {"--enable-conv-tiling"}});
    const int64_t samples = baseline.samples();
    if (samples >= microbatchesToTry && samples % microbatchesToTry == 0)
      list.push_back({"Another microbatch size balances the pipeline better",
                      {"--microbatch-size", std::to_string(samples / microbatchesToTry)}});
  }

  void deepenBuffer() {
    const auto shallow = std::ranges::find(diagnoses, Bottleneck::ShallowBuffer, &Diagnosis::kind);
    if (shallow == diagnoses.end())
      return;
    const SectionReport &section = report.sections[*shallow->section];
    const StageReport &writer = section.stages[*shallow->stage];
    if (writer.operators.empty())
      return;
    const Operator &each = section.operators[writer.operators.front()];
    list.push_back(
        {fmt::format("A second slot lets {} work while its reader does", describe(each)),
         decisionFlags("deeper_buffer.json",
                       fmt::format(R"({{"module": {}, "op_type": {}, "buffer_depth": 2}})",
                                   quoteJson(each.module), quoteJson(each.type)))});
  }

  void narrowTypes() {
    list.push_back({.why = "Contractions are faster on BF16 operands",
                    .flags = {"--graphamp-preset", "mp1"},
                    .changesNumerics = true});
    list.push_back({.why = "BF16 throughout also halves the bytes that move",
                    .flags = {"--graphamp-preset", "mp4"},
                    .changesNumerics = true});
  }

  void addHardware() {
    if (report.tilesPerChip < report.arch.tiles)
      list.push_back(
          {"The chip has idle tiles", {"--num-tiles", std::to_string(report.arch.tiles)}});
    for (const char *divided : {"weight", "batch"})
      list.push_back(
          {.why = fmt::format("Twice the chips share the work, divided by {}", divided),
           .flags = {"--n-chips", std::to_string(2 * report.chips), "--tensor-parallel", divided},
           .needsMoreChips = true});
  }

  const Workload &workload;
  const Measurement &baseline;
  const Report &report;
  std::span<const Diagnosis> diagnoses;
};

} // namespace

std::vector<Advice> findAdvice(const Workload &workload, const Measurement &baseline,
                               std::span<const Diagnosis> diagnoses) {
  std::vector<Advice> list = Candidates(workload, baseline, diagnoses).list;
  Progress progress("trying advice", std::ssize(list));
  for (Advice &advice : list) {
    const TuningConfig config =
        advice.replaces.empty() ? workload.config : withoutFusionLevel(workload.config).config;
    const Workload trial{config, workload.installation, workload.run};
    try {
      advice.secondsAfter = trial.tryFlags(advice.flags).report.seconds;
    } catch (const Error &) {
      // Many candidates do not fit the chip. The run's log has the compiler's reason.
      advice.secondsAfter = baseline.report.seconds;
    }
    progress.advance();
  }
  std::erase_if(list, [&](const Advice &advice) {
    return advice.secondsAfter >= (1 - leastGain) * baseline.report.seconds;
  });
  std::ranges::stable_sort(list, {}, &Advice::secondsAfter);
  return list;
}

} // namespace sn
