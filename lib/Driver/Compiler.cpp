#include "sn/Driver/Compiler.h"

#include "dialects/Flow/Target.h"
#include "dialects/Graph/GraphOps.h"
#include "dialects/Tile/TileOps.h"
#include "lib/Driver/Frontend.h"
#include "lib/Driver/MacResources.h"
#include "lib/Driver/PartitionTrials.h"
#include "lib/Driver/PhaseRunner.h"
#include "lib/Driver/PrecisionStudies.h"
#include "lib/Driver/Summary.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "runtime/Program/Buckets.h"
#include "runtime/Session/Session.h"
#include "sn/Catalog/Catalog.h"
#include "sn/Driver/Pipelines.h"
#include "sn/Driver/Registration.h"
#include "sn/Emit/Emit.h"
#include "sn/Emit/Plot.h"
#include "sn/Fusion/Passes.h"
#include "sn/Fusion/RuleRecorder.h"
#include "sn/Import/Onnx.h"
#include "sn/Partition/Passes.h"

using namespace mlir;

namespace sn {
namespace {

constexpr std::string_view resourcesFileName = "mac_resources.json";

/// The flags that steer a phase which `module` has already been through.
std::vector<std::string> findIdleFlags(ModuleOp module, const CompileOptions &options) {
  std::vector<std::string> flags;
  const auto add = [&](bool isGiven, const char *flag) {
    if (isGiven)
      flags.emplace_back(flag);
  };
  if (!module.walk([](graph::CompositeOp) { return WalkResult::interrupt(); }).wasInterrupted()) {
    add(options.fusion == FusionLevel::PerOperator, "-o0");
    add(options.fusion == FusionLevel::Rules, "-o1 and its rules");
  }
  if (phaseOf(module) >= Phase::Flow) {
    add(llvm::any_of(options.userPasses,
                     [&](const UserPasses &each) { return each.after <= phaseOf(module); }),
        "--passes-after");
    const MappingOptions &mapping = options.mapping;
    add(options.training.has_value(), "the training flags");
    add(options.recompute != Recompute::Auto, "--recompute");
    add(!options.precision.policy.changesNothing(), "the precision flags");
    add(options.precision.stochasticResults, "--enable-stoc-rounding");
    add(options.precision.stochasticAccumulators, "--tiling-accum");
    add(options.parallel.mode != TensorParallel::Auto, "--tensor-parallel");
    add(options.parallel.narrowsSums, "--collective-type");
    add(!options.parallel.pins.empty(), "--shard");
    add(options.parallel.expertGroups > 1, "--expert-parallel");
    add(options.parallel.microbatches != 0, "--microbatches");
    add(options.parallel.shardsOptimizer, "--shard-optimizer");
    add(!mapping.extents.empty(), "--extent");
    add(options.tileConvolutions, "--enable-conv-tiling");
    add(mapping.effort != MappingOptions().effort, "--effort");
    add(!mapping.decisions.empty(), "--mac-human-decision");
    add(mapping.microbatch != 0, "-mb");
    add(mapping.spatial, "--mapping");
    add(!mapping.resourceShares.empty(), "--resources-scaling-factors");
    add(mapping.maxStages != MappingOptions().maxStages, "--max-stages");
  }
  return flags;
}

/// Loads the plugins, and refuses a wrong pipeline before any long work.
void prepareUserPasses(const CompileOptions &options) {
  if (options.userPasses.empty() && options.plugins.empty())
    return;
  registerPasses();
  for (const std::string &plugin : options.plugins)
    loadPassPlugin(plugin);
  for (const UserPasses &each : options.userPasses) {
    OpPassManager unused(ModuleOp::getOperationName());
    addUserPasses(unused, each.after, options);
  }
}

/// The mapper writes its decisions before the compile is sure to succeed, so it is given a draft.
class DecisionsFile {
public:
  /// Points `path` at the draft.
  DecisionsFile(std::string &path, Path draft) : file(path), draft(std::move(draft)) {
    path = this->draft;
  }

  void commit() {
    file.write(readTextFile(draft));
    file.commit();
  }

private:
  AtomicFile file;
  Path draft;
};

class Compilation {
public:
  Compilation(const CompileOptions &options, const CompileListener &listener)
      : options(options), context(makeRegistry()), messages(context, listener, options.explain) {
    context.loadDialect<graph::GraphDialect, flow::FlowDialect, tile::TileDialect>();
    context.printOpOnDiagnostic(false);
    if (std::error_code ignored; is_directory(Path(options.model), ignored))
      fail("{} is a folder; give the model's .pt2 or .onnx file", options.model);
    name = options.name.empty() ? Path(options.model).stem().string() : options.name;
    if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos)
      fail("{} cannot name a PEF; give --pef-name a plain name, and folders to --output-folder",
           quote(name));
    prepareUserPasses(options);
    if (!options.metadata.empty())
      metadata = readTextFile(options.metadata);
  }

  void load() {
    modelStamps[options.model] = FileStamp::of(options.model);
    for (const GraphFile &other : options.otherGraphs)
      modelStamps[other.model] = FileStamp::of(other.model);
    // IR that is written refers to its weights, so those stay beside it.
    module = loadModel(context, options, messages,
                       [&] { return options.stopAfter ? resultPath("") : draftFolder() / name; });
    requireSameModels();
  }

  CompileResult run() {
    load();
    const flow::Target target = flow::readTarget(*module).value_or(flow::Target());
    options.target.chips = target.chips * target.pipelineStages;
    options.target.pipelineStages = target.pipelineStages;
    mayBeEdited = phaseOf(*module) >= Phase::Flow ||
                  llvm::any_of(options.userPasses,
                               [](const UserPasses &each) { return each.after >= Phase::Flow; });
    const Phase last = options.stopAfter.value_or(Phase::Tile);
    if (phaseOf(*module) > last)
      fail("{}: it is already past the phase '{}'", options.model,
           phaseNames[static_cast<size_t>(last)]);
    if (const std::vector<std::string> idle = findIdleFlags(*module, options); !idle.empty())
      messages.warn(fmt::format("{}: these have no effect on a file in this phase: {}; to change "
                                "them, start from the exported model",
                                options.model, join(idle)));
    requireSummableGradients();
    openEmittedFiles();
    Findings findings =
        studyPrecision(*module, options, std::bind_front(&Compilation::lowerQuietly, this));
    if (!options.rules.emit.empty())
      ruleRecorder.emplace(*module);
    lowerTo(last);
    if (ruleRecorder)
      writeRules(ruleRecorder->write());
    CompileResult result = options.stopAfter ? writeIr(last) : writeProgram();
    if (decisionsFile)
      decisionsFile->commit();
    if (rulesFile)
      rulesFile->commit();
    result.findings = std::move(findings.text);
    for (const auto &[ending, text] : findings.files)
      writeFile(result.findingFiles.emplace_back(resultPath(ending)), text);
    return result;
  }

private:
  static DialectRegistry makeRegistry() {
    DialectRegistry registry;
    registerDialects(registry);
    return registry;
  }

  /// Made on first use, as most compiles need none.
  const TemporaryFolder &draftFolder() { return drafts ? *drafts : drafts.emplace("sn-compile"); }

  void lowerTo(Phase last) {
    if (last >= Phase::Graph && hasPartitionsToTry(*module, options)) {
      PartitionTrial winner = tryPartitions(*module, options);
      // A trial records nothing on its way, and does not stop.
      if (!options.stopAfter && !ruleRecorder && !options.macResources && !decisionsFile) {
        messages.replay(winner.messages);
        messages.check(success(static_cast<bool>(winner.module)));
        module = std::move(winner.module);
        return;
      }
      options.parallel.rank = winner.rank;
    }
    PhaseRunner(module, options, messages, ruleRecorder ? &*ruleRecorder : nullptr,
                options.macResources ? &resources : nullptr)
        .runTo(last);
  }

  void lowerQuietly(OwningOpRef<ModuleOp> &variant, CompileOptions itsOptions) {
    const CompileListener nobody;
    Messages unheard(context, nobody, /*explain=*/false);
    itsOptions.mapping.emitDecisions.clear();
    PhaseRunner(variant, std::move(itsOptions), unheard).runTo(Phase::Tile);
  }

  /// Replicas and microbatches add their gradients up in FP32.
  void requireSummableGradients() {
    if (!options.training || (options.minReplicas == 0 && options.parallel.microbatches <= 1 &&
                              options.target.pipelineStages <= 1))
      return;
    std::string wideWeight;
    module->walk([&](graph::ParameterOp weight) {
      if (weight.getTrainable() && graph::dtypeOf(weight) == DType::F64 && wideWeight.empty())
        wideWeight = weight.getFirstName();
    });
    if (!wideWeight.empty())
      fail("{}: {} is float64, but replicas and microbatches add up their gradients in float32; "
           "convert the model with .float(), or train it without them",
           options.model, quote(wideWeight));
  }

  /// The IR names weights by their place in the model's file, which is read again for the PEF.
  void requireSameModels() const {
    for (const auto &[model, stamp] : modelStamps)
      if (is_regular_file(model) && FileStamp::of(model) != stamp)
        fail("{}: the file changed while it was being compiled; compile it again", model.string());
  }

  Path resultPath(std::string_view ending) const {
    return Path(options.outputFolder) / name / (name + std::string(ending));
  }

  /// A bad path stops the compile before long work. The files appear only once it has succeeded.
  void openEmittedFiles() {
    if (!options.rules.emit.empty())
      rulesFile.emplace(options.rules.emit);
    if (options.mapping.emitDecisions.empty())
      return;
    if (phaseOf(*module) >= Phase::Flow)
      fail("{}: it is already mapped, so --emit-decisions has none to record; start from the model",
           options.model);
    decisionsFile.emplace(options.mapping.emitDecisions, draftFolder() / "decisions.json");
  }

  void writeRules(const fusion::WrittenRules &rules) {
    rulesFile->write(rules.text);
    if (rules.dividedSections > 0)
      messages.warn(
          fmt::format("{}: {} of the sections will form in parts, being too large for a "
                      "pattern or not connected; --emit-decisions keeps any section whole",
                      options.rules.emit, rules.dividedSections));
    if (rules.missedGroups > 0)
      messages.warn(fmt::format("{}: {} of the groups will not form again, because their patterns "
                                "also fit elsewhere; add context with 'included: false'",
                                options.rules.emit, rules.missedGroups));
  }

  /// They would pass for the new PEF's. IR and a precision file stay, as later compiles read them.
  void removeEarlierReports(const Path &folder) const {
    removePlots(folder);
    std::error_code ignored;
    for (const Path &report :
         {folder / resourcesFileName, resultPath(".numerics.json"), resultPath(".precision.json")})
      std::filesystem::remove(report, ignored);
  }

  /// Mapped IR may have been edited, so it gets all the checks of a run that need no values.
  void tryLoading(const Program &program) const try {
    Session session(program, {}, {.timingOnly = true});
    for (const Graph &graph : program.graphs)
      session.report({.graph = graph.name});
  } catch (const Error &error) {
    fail("{}: its program cannot run: {}", options.model, error.what());
  }

  CompileResult writeIr(Phase phase) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    module->print(stream, OpPrintingFlags().enableDebugInfo().assumeVerified());
    const Path path = resultPath("." + phaseNames[static_cast<size_t>(phase)] + ".mlir");
    writeFile(path, text + "\n");
    return {path};
  }

  CompileResult writeProgram() {
    FailureOr<Program> program = buildProgram(*module, name);
    messages.check(program);
    // An optimizer that is divided among the replicas has set their number.
    program->minReplicas = program->minReplicas > 0 ? program->minReplicas : options.minReplicas;
    if (program->minReplicas > 0)
      addReplicaTransfers(*program);
    for (Resident &resident : program->residents)
      resident.hasValues &= !options.timingOnly || resident.role != Resident::Role::Parameter;
    if (mayBeEdited)
      tryLoading(*program);
    // The small files are written first and appear last, so that a full disk harms no earlier set.
    AtomicFile summary(resultPath(".compile.json"));
    summary.write(formatSummary(
        *program, {expectedSectionCycles(*module), readRuleCounts(*module), idleChipsOf(*module)}));
    AtomicFile log(resultPath(".mac.log"));
    log.write(messages.log());
    CompileResult result{resultPath(".pef")};
    messages.check(emitPef(*module, *program, result.file, metadata, [&] { requireSameModels(); }));
    summary.commit();
    log.commit();
    removeEarlierReports(result.file.parent_path());
    if (options.macResources)
      writeFile(result.file.parent_path() / resourcesFileName, resources.format(*module));
    if (options.plot)
      result.plots = writePlots(*program, result.file.parent_path());
    result.program = std::move(*program);
    return result;
  }

  CompileOptions options;
  std::optional<TemporaryFolder> drafts;
  MLIRContext context;
  Messages messages;
  std::string name;
  /// Read first, so that a bad file stops the compile before long work.
  std::string metadata;
  std::map<Path, FileStamp> modelStamps;
  OwningOpRef<ModuleOp> module;
  /// After it was mapped, by hand or by a pass of the user's.
  bool mayBeEdited = false;
  std::optional<fusion::RuleRecorder> ruleRecorder;
  MacResources resources;
  std::optional<AtomicFile> rulesFile;
  std::optional<DecisionsFile> decisionsFile;
};

} // namespace

CompileResult compile(const CompileOptions &options, const CompileListener &listener) {
  return Compilation(options, listener).run();
}

void checkModel(const CompileOptions &options, const CompileListener &listener) {
  // With a phase to stop after, the weights of an .mlir file would go to the output folder.
  CompileOptions withoutResults = options;
  withoutResults.stopAfter.reset();
  Compilation(withoutResults, listener).load();
}

std::string listOperators() {
  std::string table;
  for (const auto &[name, op] : catalog::allOperators()) {
    std::vector<std::string> parameters;
    for (const catalog::Operator::Parameter &parameter : op.parameters)
      parameters.push_back(parameter.name);
    table += fmt::format("PyTorch  {}({})\n", name, join(parameters));
  }
  for (const auto &[type, name] : onnxOperators())
    table += fmt::format("ONNX     {:<26} {}\n", type,
                         name.empty() ? "(becomes a constant or other operators)"
                                      : fmt::format(fmt::runtime(name), "N"));
  return table;
}

} // namespace sn
