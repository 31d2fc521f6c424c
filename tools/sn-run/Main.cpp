#include "runtime/Arch/Limits.h"
#include "runtime/Base/CommandLine.h"
#include "runtime/Base/Text.h"
#include "runtime/Profile/Describe.h"
#include "runtime/Program/Pef.h"
#include "tools/ResultFiles.h"
#include "tools/sn-run/Run.h"

#include <algorithm>

using namespace sn;

namespace {

constexpr int64_t maxSteps = 10'000'000;
constexpr int64_t maxThreads = 1024;
/// The options that need a run with values.
constexpr std::initializer_list<const char *> valueOptions = {
    "--inputs",     "--random-inputs", "--outputs",    "--expect",
    "--hyperparam", "--load-state",    "--save-state", "--inject-ue"};

void declareOptions(CommandLine &line, RunOptions &options, std::string &tolerance) {
  line.option("PEF", "FILE.pef", options.pef, "What sn-compile wrote");

  line.group("Inputs");
  line.option("--inputs", "FILE", options.inputs, "Tensors by name, .safetensors or .npz");
  line.flag("--random-inputs", options.randomInputs, "Seeded inputs, for a first try");
  line.flag("--skip-checks", options.skipsChecks, "Go on when one of the model's checks fails");
  line.option("--seed", "N", options.seed, "The seed of --random-inputs");
  line.flag("--timing-only", options.timingOnly, "Predict the time, without inputs or values");
  line.option("--extent", "NAME=N,...", options.extents,
              "Set a run-time extent, or each sequence's; by default its full size; repeatable");
  line.option("--expert-load", "uniform|zipf:S|FILE", options.expertLoad,
              "With --timing-only, how rows fall on experts; uniform by default");

  line.group("Running");
  line.option("--graph", "NAME", options.graph, "The graph to run, if not the PEF's first");
  line.option("-n,--num-iterations", "N", options.steps,
              "Steps on the same inputs; state carries over", 1, maxSteps);
  line.option("--threads", "N", options.threads,
              "Host threads, or 0 for one per core; they never change a result", 0, maxThreads);
  line.option("--arch-set", "KEY=VALUE", options.archOverrides,
              "Change a rate or a latency of the chip; repeatable");

  options.training.declare(line);
  line.option("--world-size,--ws", "N", options.replicas,
              "With --timing-only, predict data-parallel scaling up to N replicas", 1,
              mostReplicas);
  line.flag("--reduce-on-rdu", options.reduceOnRdu, "The RDUs average gradients, not the host");

  line.group("Results");
  line.option("--outputs", "FILE", options.outputs, "The last step's, .safetensors or .npz");
  line.option("--expect", "FILE", options.expect, "Fail unless the outputs equal these tensors");
  line.option("--tolerance", "E", tolerance,
              "The error --expect allows, relative to the largest magnitude");
  line.option("--report", "FILE.json", options.report, "The profile that sntilestat reads");
  line.option("--trace", "FILE.json", options.trace, "A timeline that Perfetto opens");
  line.option("--save-expert-load", "FILE.json", options.savedExpertLoad,
              "The rows of each expert in the last step, for --expert-load");
  line.flag("--what-if", options.whatIf,
            "Also predict the gain from doubling each resource in turn");

  line.group("Looking inside");
  line.flag("--describe", options.describe,
            "Run nothing; list the inputs, outputs, sections and memory map");
  line.option("--section", "NAME", options.section,
              "With --describe, add this section's units and routes");
}

void checkCombination(const CommandLine &line) {
  auto needs = [&](const char *option, const char *other) {
    if (line.given(option) && !line.given(other))
      throw UsageError(fmt::format("{} needs {}", option, other));
  };
  auto excludes = [&](const char *option, std::initializer_list<const char *> others) {
    for (const char *other : others)
      if (line.given(option) && line.given(other))
        throw UsageError(fmt::format("{} cannot be combined with {}", option, other));
  };
  needs("--section", "--describe");
  needs("--world-size", "--timing-only");
  needs("--expert-load", "--timing-only");
  needs("--reduce-on-rdu", "--world-size");
  needs("--seed", "--random-inputs");
  needs("--tolerance", "--expect");
  excludes("--inputs", {"--random-inputs"});
  excludes("--timing-only", valueOptions);
  excludes("--describe", valueOptions);
  excludes("--describe", {"--timing-only", "--graph", "--num-iterations", "--arch-set", "--extent",
                          "--report", "--trace", "--what-if", "--save-expert-load"});
}

void checkFiles(const RunOptions &options) {
  const FileArgument outputs{"--outputs", options.outputs};
  const FileArgument report{"--report", options.report};
  const FileArgument trace{"--trace", options.trace};
  const FileArgument load{"--save-expert-load", options.savedExpertLoad};
  requireDistinctFiles(
      {{"PEF", options.pef},
       {"--inputs", options.inputs},
       {"--expect", options.expect},
       {"--expert-load", options.expertLoad}},
      {outputs, report, trace, load, {"--save-state", options.training.saveState}});
  // A run may save its state over the one that it loaded.
  requireDistinctFiles({{"--load-state", options.training.loadState}},
                       {outputs, report, trace, load});
}

double parseTolerance(const std::string &text) {
  std::optional<double> tolerance = parseReal(text);
  if (!tolerance || *tolerance < 0)
    throw UsageError(
        fmt::format("--tolerance takes a number that is not negative, not {}", quote(text)));
  return *tolerance;
}

void describe(const RunOptions &options) {
  Pef pef = Pef::open(options.pef);
  std::string text = describeProgram(pef.program());
  if (!options.section.empty())
    text += '\n' + describeSection(pef.program(), options.section);
  fmt::print("{}", text);
}

} // namespace

int main(int argc, char **argv) {
  CommandLine line("sn-run", "Runs a compiled model on simulated RDUs, and predicts its time.",
                   {"sn-run model.pef --inputs in.safetensors --outputs out.safetensors",
                    "sn-run model.pef --timing-only --report run.json --trace trace.json",
                    "sn-run model.pef --timing-only --arch-set ddr.gigabytes_per_second=100",
                    "sn-run model.pef --what-if", "sn-run model.pef --describe"});
  RunOptions options;
  std::string tolerance = fmt::format("{}", options.tolerance);
  declareOptions(line, options, tolerance);
  return line.run(argc, argv, [&] {
    if (options.pef.empty())
      throw UsageError("a PEF is needed; write one with 'sn-compile MODEL'");
    checkCombination(line);
    checkFiles(options);
    options.tolerance = parseTolerance(tolerance);
    // `--what-if` asks about time, so on its own it needs no inputs.
    options.timingOnly |=
        options.whatIf &&
        std::ranges::none_of(valueOptions, [&](const char *option) { return line.given(option); });
    options.describe ? describe(options) : runProgram(options);
  });
}
