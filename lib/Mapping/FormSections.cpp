#include "lib/Mapping/BodyFusion.h"
#include "lib/Mapping/NestReader.h"
#include "lib/Mapping/SectionForming.h"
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
    for (auto [tensor, result] : llvm::zip_equal(interface.results, call.getResults())) {
      moveUsersAfter(values[tensor], call);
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
  static void moveUsersAfter(Value value, Operation *anchor) {
    for (Operation *user : llvm::to_vector(value.getUsers())) {
      if (isa<flow::StageOp>(user) || !user->isBeforeInBlock(anchor))
        continue;
      user->moveAfter(anchor);
      for (Value result : user->getResults())
        moveUsersAfter(result, user);
    }
  }

  flow::SectionOp buildSection(ArrayRef<flow::StageOp> stages, const Interface &interface,
                               Location location) {
    Operation *function = stages.front()->getParentOp();
    OpBuilder builder(function);
    auto section =
        flow::SectionOp::create(builder, location, "section_" + std::to_string(sectionCount++),
                                nameOf(sectionTypeOf(stages.front())),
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

struct FormSectionsPass : impl::FormSectionsPassBase<FormSectionsPass> {
  using FormSectionsPassBase::FormSectionsPassBase;

  void runOnOperation() override {
    const FailureOr<Machine> machine = readMachine(getOperation());
    if (failed(machine))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    int64_t sectionCount = 0;
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function) {
        const FailureOr<BlockNests> nests = readNests(block);
        if (failed(nests))
          return signalPassFailure();
        Outliner outliner(*nests, symbols, sectionCount);
        form(nests->graph, *machine, outliner);
      }
  }

  void form(const NestGraph &graph, const Machine &machine, Outliner &outliner) {
    SectionFormer former(graph, machine, static_cast<size_t>(std::max<int64_t>(1, maxStages)));
    const std::vector<NestRange> ranges = former.form();
    for (auto [index, range] : llvm::enumerate(ranges)) {
      flow::SectionOp section = outliner.outline(range);
      if (!section || !explain)
        continue;
      const std::string reason = index + 1 == ranges.size()
                                     ? "the model ends here"
                                     : former.explainCut(range, ranges[index + 1]);
      mlir::emitRemark(section.getBody().front().back().getPrevNode()->getLoc())
          << section.getSymName() << " ends after " << range.size()
          << (range.size() == 1 ? " loop nest: " : " loop nests: ") << reason;
    }
  }
};

} // namespace
} // namespace sn
