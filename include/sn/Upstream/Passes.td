// The passes that read MLIR's own dialects. `--sn-import` runs them, after MLIR's conversions from
// tosa. Their tests are in test/lit/Upstream.

include "mlir/Pass/PassBase.td"

def ConvertUpstreamToGraph : Pass<"convert-upstream-to-graph", "::mlir::ModuleOp"> {
  let summary = "Convert linalg on tensors, with tensor, arith and math, to composites";
  let description = [{
    Each operation of a function becomes one `graph.composite` that keeps its file and line. Scalars
    become tensors of rank 0, and `index` becomes `i64`. An argument without a name is called
    `arg0`, `arg1` and so on.

    A structured operation is read from its indexing maps and its body, whatever its name. An index
    `2 * d0 + d1` becomes a window, and a `tensor.extract` a view or a gather. A sum of products
    becomes a `graph.contract`, and any other reduction a `graph.reduce`. Sums are taken in the
    compute type and rounded once.

    A large constant of floats is marked `import.weight`, and `sn-compile` makes a weight of it.
    Each kind of operation that has no conversion gets an error, at its first place.
  }];
  let dependentDialects = ["::sn::graph::GraphDialect"];
}
