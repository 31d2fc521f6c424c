// Fusion by rules. The tests are in test/lit/Fusion.

include "mlir/Pass/PassBase.td"

def MatchRulesPass : Pass<"graph-match-rules", "::mlir::ModuleOp"> {
  let summary = "Group operators by fusion rules";
  let description = [{
    This is `-o1`. Every outermost composite gets a `group`. Those of a match also get its `rule`,
    and its heuristic as `graph.hints`. Each group's composites are moved together, in their old
    order. The module's `graph.rule_counts` says how many groups each rule fused.

    `docs/fusion.md` describes the rule files.
  }];
  let options = [
    ListOption<"files", "rules", "std::string", "Rule files">,
    Option<"addBuiltinRules", "builtin", "bool", "false",
           "Use the built-in rules even though there are files">,
    Option<"explain", "explain", "bool", "false",
           "Remark on each rule's matches, or on its nearest miss">
  ];
}
