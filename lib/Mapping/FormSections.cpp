#include "dialects/Graph/Sections.h"
#include "lib/Mapping/DecisionNames.h"
#include "lib/Mapping/NestReader.h"
#include "lib/Mapping/SectionForming.h"
#include "lib/Mapping/Tiling.h"
#include "lib/Mapping/UnitAllocation.h"
#include "runtime/Base/Error.h"
#include "sn/Mapping/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_FORMSECTIONSPASS
#include "sn/Mapping/Passes.h.inc"

namespace {

/// Replaces ranges of stages with calls.
class Outliner {
public:
  Outliner(const BlockNests &nests, SymbolTable &symbols, int64_t &sectionCount)
      : nests(nests), values(nests.values), symbols(symbols), sectionCount(sectionCount) {}

  /// Returns the section if this is its first call.
  flow::SectionOp outline(NestRange range) {
    const Interface interface = interfaceOf(range);
    flow::SectionOp &section = sections[nests.graph.structureOf(range)];
    const bool isNew = !section;
    const ArrayRef stages = ArrayRef(nests.stages).slice(range.begin, range.size());
    OpBuilder builder(stages.back());
    const Location location = builder.getFusedLoc(
        llvm::map_to_vector(stages, [](flow::StageOp stage) { return stage.getLoc(); }));
    if (isNew)
      section = buildSection(stages, interface, location);

    const SmallVector<Value> results = valuesOf(interface.results);
    auto call =
        flow::CallOp::create(builder, location, ValueRange(results).getTypes(),
                             section.getSymName(), valuesOf(interface.arguments.getArrayRef()));
    moveUsersAfter(results, call);
    for (auto [tensor, result] : llvm::zip_equal(interface.results, call.getResults())) {
      values[tensor].replaceAllUsesWith(result);
      values[tensor] = result;
    }
    for (flow::StageOp stage : llvm::reverse(stages))
      stage.erase();
    return isNew ? section : nullptr;
  }

private:
  struct Interface {
    SetVector<size_t> arguments;
    SmallVector<size_t> results;
  };

  Interface interfaceOf(NestRange range) const {
    Interface interface;
    for (const Nest &nest : ArrayRef(nests.graph.nests).slice(range.begin, range.size())) {
      for (size_t tensor : llvm::concat<const size_t>(nest.inputs, nest.destinations))
        if (!nests.graph.isProducedIn(tensor, range))
          interface.arguments.insert(tensor);
      for (size_t tensor : nest.outputs)
        if (nests.graph.leaves(tensor, range))
          interface.results.push_back(tensor);
    }
    return interface;
  }

  SmallVector<Value> valuesOf(ArrayRef<size_t> tensors) const {
    return llvm::map_to_vector(tensors, [&](size_t tensor) { return values[tensor]; });
  }

  /// Reshapes and assignments may stand between the stages that the call replaces.
  /// All are found before one moves, since a move makes the next query renumber the block.
  static void moveUsersAfter(SmallVector<Value> pending, Operation *anchor) {
    SetVector<Operation *> found;
    while (!pending.empty())
      for (Operation *user : pending.pop_back_val().getUsers())
        if (!isa<flow::StageOp>(user) && user->isBeforeInBlock(anchor) && found.insert(user))
          llvm::append_range(pending, user->getResults());
    auto users = found.takeVector();
    llvm::sort(users, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    for (Operation *user : llvm::reverse(users))
      user->moveAfter(anchor);
  }

  flow::SectionOp buildSection(ArrayRef<flow::StageOp> stages, const Interface &interface,
                               Location location) {
    Operation *function = stages.front()->getParentOp();
    OpBuilder builder(function);
    auto section =
        flow::SectionOp::create(builder, location, "section_" + std::to_string(sectionCount++),
                                nameOf(graph::sectionTypeOf(stages.front())),
                                stages.front()->getAttrOfType<StringAttr>(graph::ruleAttrName),
                                /*expected_cycles=*/nullptr);
    symbols.insert(section);
    Block *body = builder.createBlock(&section.getBody());
    IRMapping mapping;
    for (Value argument : valuesOf(interface.arguments.getArrayRef()))
      mapping.map(argument, body->addArgument(argument.getType(), builder.getUnknownLoc()));
    for (flow::StageOp stage : stages) {
      Operation *copy = builder.clone(*stage, mapping);
      copy->removeDiscardableAttr(graph::groupAttrName);
      copy->removeDiscardableAttr(graph::ruleAttrName);
      copy->removeDiscardableAttr(graph::sectionTypeAttrName);
    }
    graph::YieldOp::create(builder, location,
                           llvm::map_to_vector(valuesOf(interface.results), [&](Value result) {
                             return mapping.lookup(result);
                           }));
    return section;
  }

  const BlockNests &nests;
  std::vector<Value> values;
  SymbolTable &symbols;
  int64_t &sectionCount;
  std::map<std::vector<int64_t>, flow::SectionOp> sections;
};

/// Records what the later passes will decide for each nest, in the form of a decision file.
class DecisionRecorder {
public:
  void record(const BlockNests &nests, NestRange range, const Machine &machine) {
    const size_t first = decisions.size();
    for (size_t nest = range.begin; nest < range.end; ++nest) {
      decisions.push_back(names.next(nests.stages[nest]));
      decisions.back().beginsSection = nest == range.begin;
    }
    ScheduleProblem problem(nests.graph, range, machine);
    const std::optional<Schedule> schedule = searchSchedule(problem).schedule;
    if (!schedule)
      return;
    TiledSection tiled = applySchedule(problem, *schedule);
    const auto hintsOf = [&](StageOrigin origin) {
      return origin.runsIt ? nests.graph.nests[range.begin + origin.nest].hints.units : UnitHints();
    };
    allocateUnits(tiled.pipeline, llvm::map_to_vector(tiled.origins, hintsOf), machine);
    const Layout &layout = problem.evaluate(*schedule);
    for (auto [index, stage] : llvm::enumerate(layout.stages)) {
      const auto [nest, runsIt] = problem.originOf(index);
      if (!runsIt)
        continue;
      decisions[first + nest].blocks.assign(stage.blocks.begin(), stage.blocks.end());
      if (stage.outputs.size() == 1)
        decisions[first + nest].bufferDepth = layout.buffers[stage.outputs.front()].depth;
    }
    for (auto [origin, stage] : llvm::zip_equal(tiled.origins, tiled.pipeline.stages))
      if (origin.runsIt && runsOnPcu(stage.kernel.kind))
        decisions[first + origin.nest].pcus = stage.units();
  }

  void write(const Path &path) const { writeDecisions(path, decisions); }

private:
  DecisionNames names;
  std::vector<Decision> decisions;
};

struct FormSectionsPass : impl::FormSectionsPassBase<FormSectionsPass> {
  using FormSectionsPassBase::FormSectionsPassBase;

  void runOnOperation() override {
    const FailureOr<Machine> machine = readMachine(getOperation());
    if (failed(machine))
      return signalPassFailure();
    try {
      if (failed(formAll(*machine)))
        signalPassFailure();
    } catch (const Error &error) {
      mlir::emitError(UnknownLoc::get(&getContext())) << error.what();
      signalPassFailure();
    }
  }

  LogicalResult formAll(const Machine &machine) {
    SymbolTable symbols(getOperation());
    int64_t sectionCount = 0;
    DecisionRecorder recorder;
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function) {
        const FailureOr<BlockNests> nests = readNests(block);
        if (failed(nests))
          return failure();
        SectionFormer former(nests->graph, machine,
                             static_cast<size_t>(std::max<int64_t>(1, maxStages)));
        const std::vector<NestRange> ranges = former.form();
        Outliner outliner(*nests, symbols, sectionCount);
        for (auto [index, range] : llvm::enumerate(ranges)) {
          if (!emitDecisions.empty())
            recorder.record(*nests, range, machine);
          if (flow::SectionOp section = outliner.outline(range))
            report(section, nests->graph, former, ArrayRef(ranges).drop_front(index));
        }
      }
    if (!emitDecisions.empty())
      recorder.write(emitDecisions.getValue());
    return success();
  }

  /// `ranges` starts with the section's own.
  void report(flow::SectionOp section, const NestGraph &graph, SectionFormer &former,
              ArrayRef<NestRange> ranges) {
    const Location end = section.getBody().front().back().getPrevNode()->getLoc();
    const Nest &first = graph.nests[ranges[0].begin];
    if (section.getRule() && ranges.size() > 1)
      if (const Nest &next = graph.nests[ranges[1].begin];
          next.group == first.group && next.type == first.type && next.hints.sections <= 1 &&
          !next.hints.beginsSection && !next.hints.searchesCuts)
        mlir::emitWarning(end) << "a group of rule '" << *section.getRule()
                               << "' is cut here: " << former.explainCut(ranges[0], ranges[1]);
    if (explain)
      mlir::emitRemark(end) << section.getSymName() << " ends after " << ranges[0].size()
                            << (ranges[0].size() == 1 ? " loop nest: " : " loop nests: ")
                            << (ranges.size() == 1 ? "the model ends here"
                                                   : former.explainCut(ranges[0], ranges[1]));
  }
};

} // namespace
} // namespace sn
