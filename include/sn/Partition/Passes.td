// Divides a model among chips. The tests are in test/lit/Partition.

include "mlir/Pass/PassBase.td"

def Partition : Pass<"graph-partition", "::mlir::ModuleOp"> {
  let summary = "Rewrite each function as the program that every chip runs on its shard";
  let description = [{
    Needs inlined composites, and takes the number of chips from the module's target. Dimensions
    that move together, by the primitives' factors, form an *axis*. `batch` divides the axis of the
    inputs' first dimension. `weight` divides the axis that costs least for the work that it
    shares out, and goes on until every contraction's weight is divided. Where an operation needs
    a tensor in another form than it has, a `graph.exchange` supplies it.

    Arguments and results stay whole. A divided parameter gets the type of one shard, and
    `graph.shard`. On two chips, `contract(contract(x, up), down)` becomes:

    ```mlir
    %partial = graph.contract %hidden [0, 2], %down [1, 2] -> [0, 1] ...
    %all = graph.exchange "all_reduce" %partial : tensor<4x8xf32> -> tensor<2x4x8xf32>
    %sum = graph.reduce %all dims [0] ...
    ```
  }];
  let options = [
    Option<"byBatch", "batch", "bool", "false", "Divide the batch rather than the weights">,
    ListOption<"pins", "pins", "std::string", "MODULE=DIM or MODULE=none, for a module's weights">,
    Option<"explain", "explain", "bool", "false", "Describe shardings and collectives in remarks">
  ];
  let dependentDialects = ["::sn::graph::GraphDialect"];
}
