#include "runtime/Arch/ArchLoader.h"
#include "runtime/Arch/Mismatches.h"
#include "runtime/Base/CommandLine.h"
#include "runtime/Base/ModelFiles.h"
#include "runtime/Base/Text.h"
#include "runtime/Cost/Prices.h"
#include "sn/Driver/Compiler.h"
#include "tools/ResultFiles.h"
#include "tools/sn-compile/FusionFlags.h"
#include "tools/sn-compile/MappingFlags.h"
#include "tools/sn-compile/MultigraphFlags.h"
#include "tools/sn-compile/ParallelFlags.h"
#include "tools/sn-compile/PrecisionFlags.h"
#include "tools/sn-compile/TrainingFlags.h"

#include <algorithm>

using namespace sn;

namespace {

/// The flags that are not fields of `CompileOptions` as they stand.
struct RawFlags {
  std::vector<std::string> dims;
  std::vector<std::string> constants;
  FusionFlags fusion;
  MappingFlags mapping;
  MultigraphFlags multigraph;
  ParallelFlags parallel;
  PrecisionFlags precision;
  TrainingFlags training;
  std::vector<std::string> userPasses;
  std::string stopAfter;
  bool check = false;
  bool listOperators = false;
  bool listArchs = false;
  bool printArch = false;
  bool printCost = false;
};

void declareOptions(CommandLine &line, CompileOptions &options, RawFlags &flags) {
  line.option("MODEL", "FILE", options.model,
              "A .pt2 from torch.export.save, .onnx, .mlir or .mlirbc");
  line.flag("--check", flags.check, "Only read the model, and list all that is not supported");
  line.flag("--list-operators", flags.listOperators, "List the supported operators");
  line.option("--dim", "NAME=N", flags.dims, "Bind a dynamic dimension; repeatable");
  line.option("--constant", "NAME=VALUE", flags.constants,
              "Fix an input of one element, such as a merged decoder's flag; repeatable");
  flags.training.declare(line);
  flags.precision.declare(line);
  flags.multigraph.declare(line, options);

  line.group("Chip");
  line.option("--arch", "NAME|FILE.yaml", options.target.arch, "The chip; sn30 by default");
  line.option("--arch-set", "KEY=VALUE", options.target.overrides,
              "Change one key of its description; repeatable");
  line.option("--num-tiles", "N", options.target.tiles, "Tiles to use; all by default", 1);
  line.flag("--list-archs", flags.listArchs, "List the built-in chips");
  line.flag("--print-arch", flags.printArch, "Print the chip's description with every key");
  line.flag("--print-cost", flags.printCost, "Print the chip's area and peak power as JSON");

  flags.parallel.declare(line, options);
  flags.fusion.declare(line, options.rules);

  line.group("Mapping");
  flags.mapping.declare(line, options.mapping);
  line.option("--seed", "N", options.seed, "Selects the placement and stochastic rounding's draws");

  line.group("Your own passes");
  line.option("--load-pass-plugin", "FILE.so", options.plugins,
              "Load a library of passes; repeatable");
  line.option("--passes-after", "PHASE=PIPELINE", flags.userPasses,
              "Run passes after import, graph, flow or tile; repeatable");

  line.group("Results");
  line.option("--pef-name", "NAME", options.name, "By default the model's stem");
  line.option("--output-folder", "FOLDER", options.outputFolder, "Results go to FOLDER/NAME/");
  line.option("--pef-metadata", "FILE.json", options.metadata, "Stored in the PEF as it is");
  line.flag("--timing-only", options.timingOnly,
            "Leave the weights out; the PEF then runs only with sn-run --timing-only");
  line.flag("--explain", options.explain, "Say why each decision was taken");
  line.flag("--plot", options.plot, "Draw the section graph and each floor plan as SVG");
  line.flag("--mac-resources", options.macResources,
            "Write mac_resources.json: each section's estimates and IR");
  line.choice("--compile-to", phaseNames, flags.stopAfter,
              "Stop after this phase, and write its IR");
}

void checkEmittedFiles(const CompileOptions &options) {
  const std::string &decisions = options.mapping.emitDecisions;
  if (!decisions.empty() && options.stopAfter.value_or(Phase::Tile) < Phase::Flow)
    throw UsageError("--emit-decisions needs sections, so --compile-to must be 'flow' or later");
  std::vector<FileArgument> read{{"MODEL", options.model},
                                 {"--arch", options.target.arch},
                                 {"--mac-human-decision", options.mapping.decisions},
                                 {"--pef-metadata", options.metadata}};
  for (const std::string &file : options.rules.files)
    read.push_back({"--optimization-rules", file});
  for (const GraphFile &graph : options.otherGraphs)
    read.push_back({"--graph", graph.model});
  for (const FileArgument &file : read)
    requireDistinctFiles({file},
                         {{"--emit-rules", options.rules.emit}, {"--emit-decisions", decisions}});
}

Phase phaseNamed(const std::string &name) {
  const std::optional<Phase> phase = enumNamed<Phase>(name, phaseNames);
  if (!phase)
    throw UsageError(fmt::format("{} is no phase; they are {}", quote(name), join(phaseNames)));
  return *phase;
}

void interpret(const RawFlags &flags, CompileOptions &options) {
  flags.multigraph.interpret(options);
  if (options.model.empty())
    throw UsageError("a MODEL is needed");
  flags.mapping.interpret(options.mapping);
  options.training = flags.training.interpret();
  options.recompute = flags.training.recomputation();
  // IR may have its backward pass already.
  if (options.recompute == Recompute::Layers && !options.training && !isIrFile(options.model))
    warn("--recompute has no effect without --optimizer or --training-config");
  flags.parallel.interpret(options);
  options.precision = flags.precision.interpret();
  for (const std::string &dim : flags.dims) {
    const auto [name, text] = parseAssignment(dim, "--dim");
    const std::optional<int64_t> size = parseInteger(text);
    if (!size || *size < 0)
      throw UsageError(fmt::format("--dim {} takes a size, not {}", name, quote(text)));
    options.dims[name] = *size;
  }
  for (const std::string &constant : flags.constants) {
    const auto [name, text] = parseAssignment(constant, "--constant");
    options.constants[name] = text;
  }
  if (!flags.stopAfter.empty())
    options.stopAfter = phaseNamed(flags.stopAfter);
  for (const std::string &passes : flags.userPasses) {
    const auto [phase, pipeline] = parseAssignment(passes, "--passes-after");
    options.userPasses.push_back({phaseNamed(phase), pipeline});
    if (options.userPasses.back().after > options.stopAfter.value_or(Phase::Tile))
      throw UsageError(fmt::format("--passes-after {} comes later than --compile-to {}", phase,
                                   flags.stopAfter));
  }
  flags.fusion.interpret(options);
  checkEmittedFiles(options);
  if (options.stopAfter && options.plot)
    throw UsageError("--plot draws a finished program, so it cannot be combined with --compile-to");
  if (options.stopAfter && options.macResources)
    throw UsageError(
        "--mac-resources needs every phase, so it cannot be combined with --compile-to");
}

void printResult(const CompileResult &result) {
  fmt::print("{}", result.findings);
  for (const Path &file : result.findingFiles)
    fmt::print("Wrote {}\n", file.string());
  if (result.program) {
    size_t launches = 0;
    for (const Graph &graph : result.program->graphs)
      launches += graph.launches.size();
    fmt::print("Compiled for {}: {}, {} launch{} a step\n", result.program->arch.name,
               countOf(std::ssize(result.program->sections), "section"), launches,
               launches == 1 ? "" : "es");
  }
  fmt::print("Wrote {}\n", result.file.string());
  if (!result.plots.empty())
    fmt::print("Drew {} SVG pictures beside it\n", result.plots.size());
}

void printChip(const RawFlags &flags, const TargetOptions &target) {
  if (flags.printArch && flags.printCost)
    throw UsageError("--print-arch cannot be combined with --print-cost");
  const Arch arch = loadArch(target.arch.empty() ? defaultArch : target.arch, target.overrides);
  for (const std::string &mismatch : findMismatches(arch))
    warn(fmt::format("{}: {}", arch.name, mismatch));
  fmt::print("{}", flags.printArch ? printArch(arch) : formatCost(arch));
}

void run(const RawFlags &flags, CompileOptions &options) {
  if (flags.listOperators) {
    fmt::print("{}", listOperators());
  } else if (flags.check) {
    interpret(flags, options);
    checkModel(options, {warn, {}});
    fmt::print("Every operator of {} is supported\n", options.model);
  } else if (flags.listArchs) {
    for (const BuiltinArch &arch : builtinArchs())
      fmt::print("{:<12} {}\n", arch.name, arch.summary);
  } else if (flags.printArch || flags.printCost) {
    printChip(flags, options.target);
  } else {
    interpret(flags, options);
    printResult(
        compile(options, {warn, [](const std::string &text) { fmt::print("{}\n", text); }}));
  }
}

} // namespace

int main(int argc, char **argv) {
  CommandLine line("sn-compile",
                   "Compiles a model to a placed and routed program for a simulated RDU.",
                   {"sn-compile model.pt2 --arch sn30", "sn-compile model.pt2 -o0 --explain --plot",
                    "sn-compile --arch sn40 --print-arch"});
  CompileOptions options;
  RawFlags flags;
  declareOptions(line, options, flags);
  const std::vector<std::string> respelt = respellVendorFlags({argv, argv + argc});
  std::vector<const char *> words(respelt.size());
  std::ranges::transform(respelt, words.begin(), &std::string::c_str);
  return line.run(static_cast<int>(words.size()), words.data(), [&] { run(flags, options); });
}
