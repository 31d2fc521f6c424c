#include "dialects/Flow/RepeatOp.h"
#include "dialects/Graph/TaskOps.h"
#include "lib/Mapping/Decisions/DecisionNames.h"
#include "lib/Mapping/MachineReader.h"
#include "lib/Mapping/Search/Explanations.h"
#include "lib/Mapping/Search/SectionForming.h"
#include "lib/Mapping/SectionWriter.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "sn/Mapping/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Threading.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_MAPSECTIONSPASS
#include "sn/Mapping/Passes.h.inc"

namespace {

LogicalResult checkTileable(flow::StageOp stage, const Kernel &kernel) {
  size_t rank = 0;
  for (const Access &access : llvm::concat<const Access>(kernel.inputs, kernel.outputs))
    rank = std::max(rank, access.shape.size());
  if (kernel.loops.size() + rank > maxLoops)
    return stage.emitOpError() << "has " << kernel.loops.size() << " loops over tensors of rank "
                               << rank << ", and a unit has " << maxLoops << " counters";
  if (!kernel.writesOffChip() && !llvm::all_of(kernel.outputs, [&](const Access &output) {
        return coversOnce(kernel, output);
      }))
    return stage.emitOpError() << "must write each dimension of its outputs with one loop; run "
                                  "--flow-refine-loops first";
  return success();
}

/// Records the mapping of each nest in the form of a decision file.
class DecisionRecorder {
public:
  void record(ArrayRef<flow::StageOp> stages, const TiledSection &tiled) {
    for (auto [index, stage, choice] : llvm::enumerate(stages, tiled.choices)) {
      Decision &decision = decisions.emplace_back(names.next(stage));
      decision.beginsSection = index == 0;
      decision.blocks = choice.blocks;
      decision.pcus = choice.pcus;
      decision.bufferDepth = choice.bufferDepth;
    }
  }

  void write(const Path &path) const { writeDecisions(path, decisions); }

private:
  DecisionNames names;
  std::vector<Decision> decisions;
};

/// Maps one function. It changes the IR only once all is decided.
class FunctionMapper {
public:
  FunctionMapper(const FunctionNests &nests, const Machine &machine, size_t mostStages,
                 SymbolTable &symbols, int64_t &sectionCount)
      : nests(nests), machine(machine), cache(machine), prices(nests.graph, cache, mostStages),
        former(nests.graph, machine, prices, mostStages), writer(nests, symbols),
        sectionCount(sectionCount) {}

  LogicalResult search() {
    for (auto [stage, nest] : llvm::zip_equal(nests.stages, nests.graph.nests))
      if (failed(checkTileable(stage, nest.kernel)))
        return failure();
    for (const auto &[range, recurrence] : nests.rounds)
      if (machine.arch.launch.loops && recurrence.trips > 1)
        prices.loop(range, recurrence);
    ranges = former.form();
    return findSections();
  }

  /// Ends once every section can be routed, or cannot be cut.
  LogicalResult runTrials(MLIRContext *context, Effort effort, const SectionTimer &timer,
                          const SectionRouter &router) {
    while (true) {
      SmallVector<Stake> stakes;
      for (Section &section : sections)
        if (section.calls > 0)
          stakes.push_back({&section.contest, section.calls});
      holdContests(stakes, effort, machine.launchCycles, [&](std::span<Contest *const> contests) {
        parallelForEach(context, contests, [&](Contest *contest) { contest->runTrial(timer); });
      });
      if (!router || !cutCrowdedSections(context, router))
        return success();
      if (failed(findSections()))
        return failure();
    }
  }

  void write(bool explain, DecisionRecorder *recorder) {
    for (auto [index, range] : llvm::enumerate(ranges)) {
      Section &section = sections[sectionOfRange[index]];
      const TiledSection &tiled = section.contest.winner();
      if (recorder != nullptr)
        recorder->record(ArrayRef(nests.stages).slice(range.begin, range.size()), tiled);
      if (!section.op) {
        section.name = nameOfSection(sectionCount++);
        section.op = writer.writeSection(range, tiled, section.name);
        report(section, ArrayRef(ranges).drop_front(index), explain);
      }
      writer.replaceWithCall(range, section.op);
    }
  }

private:
  struct Section {
    Contest contest;
    /// 0 once it has been cut.
    double calls = 0;
    bool isCrowded = false;
    std::string name;
    flow::SectionOp op;
  };

  static std::string nameOfSection(int64_t number) { return "section_" + std::to_string(number); }

  /// Ranges of equal structure share a section.
  LogicalResult findSections() {
    sectionOfRange.clear();
    for (Section &section : sections)
      section.calls = 0;
    for (const NestRange range : ranges) {
      const auto [entry, isNew] =
          sectionsByStructure.try_emplace(nests.graph.structureOf(range), sections.size());
      if (isNew && failed(addSection(range)))
        return failure();
      sectionOfRange.push_back(entry->second);
      sections[entry->second].calls += static_cast<double>(flow::runsOf(nests.stages[range.begin]));
    }
    return success();
  }

  /// Says whether it has cut any.
  bool cutCrowdedSections(MLIRContext *context, const SectionRouter &router) {
    parallelForEach(context, sections, [&](Section &section) {
      section.isCrowded =
          section.isCrowded || (std::isinf(section.contest.simulatedCycles()) &&
                                !router(section.contest.winner().pipeline, machine.fabric));
    });
    std::vector<NestRange> shorter;
    for (auto [range, number] : llvm::zip_equal(ranges, sectionOfRange))
      llvm::append_range(shorter, sections[number].isCrowded ? former.cutCrowded(range)
                                                             : std::vector{range});
    std::swap(ranges, shorter);
    return ranges.size() > shorter.size();
  }

  LogicalResult addSection(NestRange range) {
    for (size_t nest = range.begin; nest < range.end; ++nest)
      if (prices.earliestCompanionOf(nest) > range.begin)
        return nests.stages[nest]->emitOpError()
               << "needs a tensor complete in off-chip memory, so it must begin another section";
    const auto &[mappings, failure] = prices.schedulesOf(range);
    if (mappings.empty())
      return emitError(writer.locationOf(range))
             << nameOfSection(sectionCount + std::ssize(sections)) << " does not fit "
             << machine.arch.name << ": " << failure
             << "; use a larger chip, or relax what pins the mapping: --mapping spatial, -mb or a "
                "decision file";
    sections.push_back({Contest(nests.graph, range, cache, mappings, prices.recurrenceOf(range))});
    return success();
  }

  std::string explainEnd(ArrayRef<NestRange> rest) {
    flow::StageOp last = nests.stages[rest.front().end - 1];
    if (rest.size() > 1 && nests.stages[rest[1].begin]->getBlock() == last->getBlock())
      return former.explainCut(rest.front(), rest[1]);
    if (isa<flow::RepeatOp>(last->getParentOp()))
      return "a round of its loop ends here";
    if (rest.size() == 1)
      return "the model ends here";
    return isa<flow::RepeatOp>(nests.stages[rest[1].begin]->getParentOp())
               ? "a loop begins here"
               : "a task of the pipeline ends here";
  }

  /// `rest` starts with the section's own range.
  void report(Section &section, ArrayRef<NestRange> rest, bool explain) {
    const NestRange range = rest.front();
    const Location end = nests.stages[range.end - 1]->getLoc();
    const Nest &first = nests.graph.nests[range.begin];
    if (section.op.getRule() && rest.size() > 1)
      if (const Nest &next = nests.graph.nests[range.end];
          next.group == first.group && next.type == first.type && next.hints.sections <= 1 &&
          !next.hints.beginsSection && !next.hints.searchesCuts)
        emitWarning(end) << "a group of rule '" << *section.op.getRule()
                         << "' is cut here: " << former.explainCut(range, rest[1]);
    if (!explain)
      return;
    const TiledSection &tiled = section.contest.winner();
    emitRemark(end) << section.name << " ends after "
                    << countOf(static_cast<int64_t>(range.size()), "loop nest") << ": "
                    << explainEnd(rest);
    emitRemark(section.op.getLoc()) << section.name << " " << explainTiles(tiled);
    const size_t slowest = tiled.origins[slowestStageOf(tiled.pipeline)].nest;
    emitRemark(nests.stages[range.begin + slowest]->getLoc())
        << section.name << " " << explainUnits(section.contest);
  }

  const FunctionNests &nests;
  const Machine &machine;
  SplitCache cache;
  RangePrices prices;
  SectionFormer former;
  SectionWriter writer;
  int64_t &sectionCount;
  std::vector<NestRange> ranges;
  std::vector<size_t> sectionOfRange;
  std::vector<Section> sections;
  std::map<std::vector<int64_t>, size_t> sectionsByStructure;
};

class MapSectionsPass : public impl::MapSectionsPassBase<MapSectionsPass> {
public:
  using MapSectionsPassBase::MapSectionsPassBase;
  MapSectionsPass(MapSectionsPassOptions options, Effort effort, SectionTimer timer,
                  SectionRouter router)
      : MapSectionsPassBase(std::move(options)), effort(effort), timer(std::move(timer)),
        router(std::move(router)) {}

  void runOnOperation() override {
    const FailureOr<Machine> machine = readMachine(getOperation());
    if (failed(machine))
      return signalPassFailure();
    try {
      if (failed(mapAll(*machine)))
        signalPassFailure();
    } catch (const Error &error) {
      mlir::emitError(UnknownLoc::get(&getContext())) << error.what();
      signalPassFailure();
    }
  }

private:
  LogicalResult mapAll(const Machine &machine) {
    SymbolTable symbols(getOperation());
    int64_t sectionCount = 0;
    DecisionRecorder recorder;
    // The tasks of a pipeline are mapped as one, so that equal layers share their sections.
    auto parts = llvm::to_vector_of<Operation *>(getOperation().getOps<func::FuncOp>());
    if (!getOperation().getOps<graph::PipelinesOp>().empty())
      parts = {getOperation()};
    for (Operation *part : parts) {
      const NestAnalysis &nests = part == getOperation() ? getAnalysis<NestAnalysis>()
                                                         : getChildAnalysis<NestAnalysis>(part);
      if (failed(nests))
        return failure();
      FunctionMapper mapper(*nests, machine, static_cast<size_t>(std::max<int64_t>(1, maxStages)),
                            symbols, sectionCount);
      if (failed(mapper.search()) || failed(mapper.runTrials(&getContext(), effort, timer, router)))
        return failure();
      mapper.write(explain, emitDecisions.empty() ? nullptr : &recorder);
    }
    if (!emitDecisions.empty())
      recorder.write(emitDecisions.getValue());
    return success();
  }

  Effort effort = Effort::Fast;
  SectionTimer timer;
  SectionRouter router;
};

} // namespace

std::unique_ptr<Pass> createMapSectionsPass(MapSectionsPassOptions options, Effort effort,
                                            SectionTimer timer, SectionRouter router) {
  return std::make_unique<MapSectionsPass>(std::move(options), effort, std::move(timer),
                                           std::move(router));
}

} // namespace sn
