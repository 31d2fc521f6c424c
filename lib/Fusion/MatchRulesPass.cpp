#include "dialects/Graph/GraphOps.h"
#include "lib/Fusion/Declared.h"
#include "lib/Fusion/ReadOperators.h"
#include "runtime/Base/Error.h"
#include "runtime/Base/Text.h"
#include "sn/Catalog/Catalog.h"
#include "sn/Fusion/Matcher.h"
#include "sn/Fusion/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace sn {

#define GEN_PASS_DEF_MATCHRULESPASS
#include "sn/Fusion/Passes.h.inc"

namespace {

using namespace fusion;

constexpr llvm::StringLiteral ruleCountsAttrName = "graph.rule_counts";

/// The catalogue's names, and any others that the module uses.
std::vector<std::string> operatorNames(ModuleOp module) {
  std::vector<std::string> names;
  for (const auto &entry : catalog::allOperators())
    names.push_back(entry.first.substr(0, entry.first.find('.')));
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    for (graph::CompositeOp composite : function.getOps<graph::CompositeOp>())
      names.push_back(composite.getOpType().str());
  return names;
}

DictionaryAttr hintsOf(const Heuristic &heuristic, Builder builder) {
  NamedAttrList hints;
  hints.set("heuristic", builder.getStringAttr(heuristic.name));
  if (heuristic.tensorParallelDim)
    hints.set("tp_dim", builder.getStringAttr(*heuristic.tensorParallelDim));
  for (const auto &[key, count] : heuristic.counts)
    hints.set(key, builder.getI64IntegerAttr(count));
  return hints.getDictionary(builder.getContext());
}

/// `rule` is null for an operator that no rule took.
void label(graph::CompositeOp composite, int64_t group, const Rule *rule) {
  composite.setGroup(group);
  if (composite.removeRuleAttr())
    composite->removeDiscardableAttr(graph::hintsAttrName);
  if (rule == nullptr)
    return;
  composite.setRule(rule->name);
  if (rule->heuristic)
    composite->setDiscardableAttr(graph::hintsAttrName,
                                  hintsOf(*rule->heuristic, Builder(composite.getContext())));
}

/// An identity, or a view that only later groups read, leaves nothing in its group's section. So
/// that reports still list it, the group's computation before it takes on its origin.
void keepOrigins(const BlockOperators &operators, const Match &match) {
  auto kind = [&](OperatorId id) { return operators.graph[id].kind; };
  auto computes = [&](OperatorId id) {
    return kind(id) == Operator::Kind::Compute || kind(id) == Operator::Kind::Cast;
  };
  DenseSet<OperatorId> isRead;
  for (const OperatorId id : llvm::reverse(match.operators))
    if (computes(id) || isRead.contains(id))
      isRead.insert_range(operators.graph[id].inputs);

  auto heir = llvm::find_if(match.named, computes);
  for (auto id = match.named.begin(); id != match.named.end() && heir != match.named.end(); ++id) {
    if (computes(*id)) {
      heir = id;
    } else if (kind(*id) == Operator::Kind::Identity || !isRead.contains(*id)) {
      const Location origin = operators.operations[*id].back()->getLoc();
      for (Operation &op : operators.operations[*heir].back()->getRegion(0).front())
        op.setLoc(FusedLoc::get(op.getContext(), {op.getLoc(), origin}));
    }
  }
}

class MatchRulesPass : public impl::MatchRulesPassBase<MatchRulesPass> {
public:
  using MatchRulesPassBase::MatchRulesPassBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const std::optional<RuleLoader> loader = loadRules();
    if (!loader)
      return signalPassFailure();
    groupCount = 0;
    counts.clear();
    for (const Rule &rule : loader->rules())
      counts[rule.name] = 0;
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      for (Block &block : function)
        if (!block.getOps<graph::CompositeOp>().empty() && failed(fuse(block, loader->rules())))
          return signalPassFailure();
    // Without composites, the module has been here before and its groups stand.
    if (groupCount > 0 || !module->hasAttr(ruleCountsAttrName))
      recordCounts();
  }

private:
  std::optional<RuleLoader> loadRules() {
    // These messages begin with their place in the rule file.
    const Location nowhere = UnknownLoc::get(&getContext());
    try {
      RuleLoader loader(operatorNames(getOperation()));
      for (const std::string &file : files)
        loader.addFile(file);
      if (addBuiltinRules || files.empty())
        loader.addBuiltinRules();
      for (const std::string &warning : loader.warnings())
        emitWarning(nowhere, warning);
      return loader;
    } catch (const Error &error) {
      emitError(nowhere, error.what());
      return std::nullopt;
    }
  }

  LogicalResult fuse(Block &block, std::vector<Rule> rules) {
    const BlockOperators operators = readOperators(block);
    const Location nowhere = UnknownLoc::get(&getContext());
    try {
      std::vector<std::string> warnings;
      llvm::append_range(rules, declaredRules(operators.graph, warnings));
      for (const std::string &warning : warnings)
        emitWarning(nowhere, warning);
    } catch (const Error &error) {
      return emitError(nowhere, error.what());
    }
    const Matching matching = matchRules(operators.graph, rules, explain);
    auto placeOf = [&](const Finding &finding) -> Location {
      if (finding.where)
        return operators.operations[*finding.where].back()->getLoc();
      return nowhere;
    };
    for (const Finding &warning : matching.warnings)
      emitWarning(placeOf(warning), warning.message);
    for (const Finding &miss : matching.nearMisses)
      emitRemark(placeOf(miss), miss.message);
    for (const Match &match : matching.matches) {
      ++counts[rules[match.rule].name];
      keepOrigins(operators, match);
    }

    for (const Group &group : formGroups(operators.graph, matching.matches)) {
      const Rule *rule = group.match ? &rules[matching.matches[*group.match].rule] : nullptr;
      for (const OperatorId id : group.operators)
        for (Operation *op : operators.operations[id]) {
          op->moveBefore(block.getTerminator());
          if (auto composite = dyn_cast<graph::CompositeOp>(op))
            label(composite, groupCount, rule);
        }
      ++groupCount;
    }
    return success();
  }

  void recordCounts() {
    Builder builder(&getContext());
    SmallVector<NamedAttribute> entries;
    for (const auto &[name, count] : counts) {
      entries.emplace_back(name, builder.getI64IntegerAttr(count));
      if (explain && count > 0)
        emitRemark(builder.getUnknownLoc())
            << "rule " << quote(name) << " fused " << countOf(count, "group");
    }
    getOperation()->setDiscardableAttr(ruleCountsAttrName, builder.getDictionaryAttr(entries));
  }

  int64_t groupCount = 0;
  std::map<std::string, int64_t> counts;
};

} // namespace

std::map<std::string, int64_t> readRuleCounts(ModuleOp module) {
  std::map<std::string, int64_t> counts;
  if (auto entries = module->getAttrOfType<DictionaryAttr>(ruleCountsAttrName))
    for (const NamedAttribute entry : entries)
      if (auto count = dyn_cast<IntegerAttr>(entry.getValue()))
        counts[entry.getName().str()] = static_cast<int64_t>(count.getValue().getLimitedValue());
  return counts;
}

} // namespace sn
