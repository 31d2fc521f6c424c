include "mlir/Pass/PassBase.td"

def Evaluate : Pass<"graph-evaluate"> {
  let summary = "Replace the body of each function without arguments by its results";
  let description = [{
    Runs the reference interpreter, so that a lit test can state the values of a graph, and check
    that a pass keeps them. See test/lit/Eval.
  }];
  let dependentDialects = ["::sn::graph::GraphDialect"];
}
