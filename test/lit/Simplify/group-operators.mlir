// RUN: sn-opt %s --graph-group-operators | FileCheck %s

// CHECK: graph.composite "outer" group 0 :
// CHECK: graph.composite "inner" :
// CHECK: graph.composite "fused" group 1 :
func.func @main() {
  graph.composite "outer" : () -> () with () {
    graph.composite "inner" : () -> () with () {
      graph.yield
    }
    graph.yield
  }
  graph.composite "fused" group 0 rule "mlp" : () -> () with () {
    graph.yield
  }
  return
}
