#include "dialects/Graph/Sections.h"
#include "dialects/Graph/TaskOps.h"
#include "lib/Mapping/Decisions/DecisionNames.h"
#include "lib/Mapping/MachineReader.h"
#include "lib/Mapping/Nests/NestAnalysis.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Spelling.h"
#include "runtime/Base/Text.h"
#include "sn/Mapping/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <set>

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_APPLYDECISIONSPASS
#include "sn/Mapping/Passes.h.inc"

namespace {

void pinSection(flow::StageOp stage, bool begins) {
  setHint(stage, hint::section,
          StringAttr::get(stage.getContext(), begins ? hint::begins : hint::continues));
}

/// Blocks of 0 leave earlier pins as they are.
void pinBlocks(flow::StageOp stage, Shape blocks) {
  if (llvm::all_of(blocks, [](int64_t block) { return block == 0; }))
    return;
  if (const FailureOr<NestHints> known = readHints(stage); succeeded(known))
    for (auto [block, earlier] : llvm::zip_equal(blocks, known->blocks))
      block = block == 0 ? earlier : block;
  setHint(stage, hint::tile, DenseI64ArrayAttr::get(stage.getContext(), blocks));
}

/// Follows the inputs' first dimension through the nests, and tiles every loop that runs through
/// it.
void pinMicrobatch(const FunctionNests &nests, int64_t batch, int64_t microbatch) {
  std::vector<int64_t> batchStrides(nests.values.size());
  for (auto [stride, value] : llvm::zip_equal(batchStrides, nests.values))
    if (const Shape shape = graph::shapeOf(value);
        isa<BlockArgument>(value) && !shape.empty() && shape[0] == batch)
      stride = elementCount(shape) / batch;
  for (auto [stage, nest] : llvm::zip_equal(nests.stages, nests.graph.nests)) {
    const Kernel &kernel = nest.kernel;
    Shape blocks(kernel.loops.size());
    for (auto [access, tensor] : llvm::zip_equal(kernel.inputs, nest.inputs))
      for (auto [dim, stride] : llvm::enumerate(rowMajorStrides(access.shape)))
        if (const std::optional<size_t> loop = loopThrough(kernel, access, dim);
            loop && stride == batchStrides[tensor] && access.shape[dim] == batch)
          blocks[*loop] = microbatch;
    for (auto [access, tensor] : llvm::zip_equal(kernel.outputs, nest.outputs))
      for (auto [dim, stride] : llvm::enumerate(rowMajorStrides(access.shape)))
        if (const std::optional<size_t> loop = loopThrough(kernel, access, dim);
            loop && blocks[*loop] != 0)
          batchStrides[tensor] = stride;
    pinBlocks(stage, blocks);
  }
}

/// Only what needs a tensor complete in off-chip memory begins another section.
void pinSpatial(const FunctionNests &nests) {
  size_t begin = 0;
  for (auto [index, earliest] : llvm::enumerate(nests.graph.earliestCompanions())) {
    if (earliest > begin || nests.graph.nests[index].type != nests.graph.nests[begin].type)
      begin = index;
    pinSection(nests.stages[index], index == begin);
  }
}

/// Why no section can hold both of two stages in a row, or empty.
std::string findForcedCut(flow::StageOp previous, flow::StageOp next) {
  if (previous->getParentOfType<func::FuncOp>() != next->getParentOfType<func::FuncOp>())
    return next->getParentOfType<ModuleOp>().getOps<graph::PipelinesOp>().empty()
               ? ""
               : "a task of the pipeline begins";
  if (previous->getBlock() != next->getBlock())
    return "a loop begins or ends";
  if (const SectionType type = graph::sectionTypeOf(next); type != graph::sectionTypeOf(previous))
    return fmt::format("sections of type {} begin", nameOf(type));
  return "";
}

class DecisionApplier {
public:
  DecisionApplier(ArrayRef<flow::StageOp> allStages, const Machine &machine) : machine(machine) {
    DecisionNames names;
    for (flow::StageOp stage : allStages) {
      const Decision name = names.next(stage);
      modules[name.module].push_back({stage, name.opType, order++});
    }
  }

  void apply(const Decision &decision) {
    if (decision.pcus > machine.pcus)
      fail("{}: it asks for {} PCUs, and the chip has {}", decision.place, decision.pcus,
           machine.pcus);
    const std::vector<Named> matches = match(decision);
    if (decision.beginsSection)
      pinSections(matches, *decision.beginsSection, decision.place);
    // A module's tile, units and depth are those of its products, if it has any.
    const bool hasProduct = llvm::any_of(matches, isProduct);
    for (Named named : matches) {
      if (hasProduct && !isProduct(named))
        continue;
      Builder builder(named.stage.getContext());
      pinBlocks(named.stage, decision.blocksFor(named.stage.getKernel().getValue()));
      if (decision.pcus != 0)
        setHint(named.stage, hint::pcus, builder.getI64IntegerAttr(decision.pcus));
      if (decision.bufferDepth != 0)
        setHint(named.stage, hint::bufferDepth, builder.getI64IntegerAttr(decision.bufferDepth));
    }
  }

  /// Once for each decision and reason. Call it last, as a later decision may override one.
  void warnOfForcedCuts(ArrayRef<flow::StageOp> allStages) const {
    std::set<std::pair<std::string, std::string>> said;
    for (const auto &[position, place] : placesOfContinues) {
      if (position == 0)
        continue;
      const std::string reason = findForcedCut(allStages[position - 1], allStages[position]);
      if (!reason.empty() && said.emplace(place, reason).second)
        emitWarning(allStages[position]->getLoc())
            << place << ": a section begins here in spite of 'continue', because " << reason;
    }
  }

private:
  struct Named {
    flow::StageOp stage;
    std::string opType;
    size_t position;
  };

  static bool isProduct(Named named) {
    return named.stage.getKernel().getValue().kind == KernelKind::Contract;
  }

  /// Each instance of a module begins a section at its first nest.
  void pinSections(const std::vector<Named> &matches, bool begins, const std::string &place) {
    for (auto [index, named] : llvm::enumerate(matches)) {
      if (begins && index > 0 && matches[index - 1].position + 1 == named.position)
        continue;
      pinSection(named.stage, begins);
      if (begins)
        placesOfContinues.erase(named.position);
      else
        placesOfContinues[named.position] = place;
    }
  }

  std::vector<Named> match(const Decision &decision) const {
    std::vector<Named> matches;
    auto collect = [&](const std::vector<Named> &nests) {
      for (auto [index, named] : llvm::enumerate(nests))
        if (decision.nest.value_or(index) == static_cast<int64_t>(index) &&
            (decision.opType.empty() || decision.opType == named.opType))
          matches.push_back(named);
    };
    const auto exact = modules.find(decision.module);
    if (decision.nest && exact != modules.end())
      collect(exact->second);
    else
      for (const auto &[path, nests] : modules)
        if (decision.coversModule(path))
          collect(nests);
    if (matches.empty()) {
      const auto paths = llvm::to_vector(llvm::make_first_range(modules));
      fail("{}: no loop nest matches {}{}", decision.place, quote(decision.module),
           exact == modules.end() ? didYouMean(decision.module, paths)
                                  : " with that 'op_type' and 'nest'");
    }
    llvm::sort(matches, [](const Named &a, const Named &b) { return a.position < b.position; });
    return matches;
  }

  const Machine &machine;
  std::map<std::string, std::vector<Named>> modules;
  /// By a stage's position, where the file has pinned it to continue a section.
  std::map<size_t, std::string> placesOfContinues;
  size_t order = 0;
};

struct ApplyDecisionsPass : impl::ApplyDecisionsPassBase<ApplyDecisionsPass> {
  using ApplyDecisionsPassBase::ApplyDecisionsPassBase;

  void runOnOperation() override {
    try {
      for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
        if ((spatial || microbatch != 0) && failed(applyFlags(function)))
          return signalPassFailure();
      if (!file.empty() && failed(applyFile()))
        signalPassFailure();
    } catch (const Error &error) {
      emitError(UnknownLoc::get(&getContext())) << error.what();
      signalPassFailure();
    }
  }

  LogicalResult applyFlags(func::FuncOp function) {
    const auto &nests = getChildAnalysis<NestAnalysis>(function);
    if (failed(nests))
      return failure();
    if (spatial)
      pinSpatial(*nests);
    const Shape first =
        function.getNumArguments() == 0 ? Shape{} : graph::shapeOf(function.getArgument(0));
    const int64_t batch = first.empty() ? 1 : first[0];
    if (microbatch > batch)
      fail("the microbatch is {}, but the batch, which is the first input's first dimension, is {}",
           int64_t{microbatch}, batch);
    if (spatialBatches > 1 && microbatch == 0 && batch % spatialBatches != 0)
      fail("the batch of {} is not {} spatial batches of one size; the first input's first "
           "dimension must hold them all",
           batch, int64_t{spatialBatches});
    if (batch > 1 && (microbatch != 0 || spatialBatches > 1))
      pinMicrobatch(*nests, batch, microbatch != 0 ? microbatch : batch / spatialBatches);
    return success();
  }

  LogicalResult applyFile() {
    const std::optional<std::vector<Decision>> decisions = readDecisions(file.getValue());
    const FailureOr<Machine> machine = readMachine(getOperation());
    if (failed(machine))
      return failure();
    if (!decisions) {
      emitWarning(UnknownLoc::get(&getContext()))
          << file << " is not in OpenRDU's schema, and the vendor's is not published, so the "
          << "compiler decides; --emit-decisions writes a file to start from";
      return success();
    }
    SmallVector<flow::StageOp> stages;
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      llvm::append_range(stages, stagesOf(function));
    DecisionApplier applier(stages, *machine);
    for (const Decision &decision : *decisions)
      applier.apply(decision);
    applier.warnOfForcedCuts(stages);
    return success();
  }
};

} // namespace
} // namespace sn
